"""The layers that turn values into indices, and those that read indices."""

import math
from collections.abc import Sequence

import numpy as np

from ...ir.categories import map_categories, read_categories
from ...ir.conditions import holds_no_value, input_of, is_unseen
from ...ir.expressions.expr import Expr, where
from ...ir.table import Column
from ...onnx_utils.builder import Value
from ...passes.folding.formulas import with_formula
from ...utils.arrays import F32, F64, I32, I64, OBJECT, astype_quiet, next_after
from .network import as_numpy, keras
from .tensors import Call, Emitter, Tensor, UnreadError, columns_in, tensor_of

#: The most combinations of indices for which a hash is tabulated.
_MAX_HASHED = 2**20
#: Up to this width a one-hot encoding stays symbolic, so that a dense layer looks its weights up.
_MAX_LOOKED_UP = 4096
#: The index of the mask token, in the encodings that leave it out.
_MASKED = -1


def emit_lookup(call: Call, x: Tensor) -> Tensor:
    """The vocabulary starts with the mask token, if the result is an index, and with the token for unknown values."""
    layer = call.op
    if layer.invert or layer.num_oov_indices > 1 or layer.output_mode == "tf_idf":
        raise UnreadError("has `invert`, `tf_idf` or several indices for unknown values")
    has_mask = layer.mask_token is not None
    unknown = int(has_mask and layer.output_mode == "int")
    vocabulary, first = np.array(layer.get_vocabulary(), OBJECT).tolist(), unknown + layer.num_oov_indices
    index_of = {token: i for i, token in enumerate(vocabulary[first:], first)}
    if has_mask:
        index_of[layer.mask_token] = 0 if layer.output_mode == "int" else _MASKED
    indices = []
    for given in call.emitter.cast(x, OBJECT if layer.vocabulary_dtype == "string" else I64).flat:
        column, keys = read_categories(given, list(index_of))
        if column.is_text:
            call.context.reject_values(column, holds_no_value(column), "is missing")
        if not layer.num_oov_indices:
            call.context.reject_values(column, is_unseen(column, keys), "holds a value outside the vocabulary")
        indices.append(map_categories(column, keys, index_of.values(), unknown if layer.num_oov_indices else 0))
    call.context.parts.inner_columns += indices
    return _emit_encoded(call, tensor_of(indices, x.shape), len(vocabulary))


def emit_discretization(call: Call, x: Tensor) -> Tensor:
    """A boundary belongs to the upper bin, and NaN to the last. Every back end compares in float32."""
    if call.op.compute_dtype != "float32":
        raise UnreadError("compares doubles")
    cuts = tuple(next_after(astype_quiet(call.op.bin_boundaries, F32), -1).tolist())

    def bin_of(value: Expr) -> Expr:
        return where(value.is_nan(), len(cuts), value.apply("count_below", dtype=I64, parameter=cuts).cast(F64))

    bins = [with_formula(each.cast(F32), bin_of) for each in x.flat]
    call.context.parts.inner_columns += bins
    return _emit_encoded(call, tensor_of(bins, x.shape), len(cuts) + 1)


def emit_category_encoding(call: Call, x: Tensor, count_weights: Tensor | None = None) -> Tensor:
    if count_weights is not None:
        raise UnreadError("has `count_weights`")
    return _emit_encoded(call, checked_indices(call.emitter, x, call.op.num_tokens), call.op.num_tokens)


def emit_embedding(call: Call, x: Tensor) -> Tensor:
    rows = _emit_indices(call, checked_indices(call.emitter, x, call.op.input_dim))
    vectors = rows.gather_from(as_numpy(call.op.embeddings), call.working_dtype)
    return call.result(vectors.reshape(-1, math.prod(call.shape)))


def emit_hash(call: Call, inputs: Tensor | Sequence[Tensor]) -> Tensor:
    """Hashing and HashedCrossing of indices. The layer itself gives the result for each combination of those."""
    layer, is_crossing = call.op, not isinstance(inputs, np.ndarray)
    tensors = list(inputs) if is_crossing else [np.asarray(inputs)]
    depths = [call.emitter.depths.get(each.flat[0], math.inf) if each.size == 1 else math.inf for each in tensors]
    if math.prod(depths) > _MAX_HASHED:
        raise UnreadError("hashes values that no lookup or discretization has limited to a few")
    grid = np.indices([int(each) for each in depths], I64).reshape(len(tensors), -1, 1)
    plain = type(layer).from_config({**layer.get_config(), "output_mode": "int", "sparse": False, "dtype": "int64"})
    operands = [keras().ops.convert_to_tensor(each) for each in grid]
    table = as_numpy(plain(operands if is_crossing else operands[0])).ravel()
    position = _emit_indices(call, tensors[0])
    for each, depth in zip(tensors[1:], depths[1:], strict=True):
        position = position * depth + _emit_indices(call, each)
    return _emit_encoded(call, call.emitter.result(position.gather_from(table, I32), tensors[0].shape), layer.num_bins)


def checked_indices(emitter: Emitter, x: Tensor, depth: int) -> Tensor:
    """Rejects those outside `range(depth)`, on which the back ends disagree. A fraction is cut off."""

    def is_inside(value: Expr) -> Expr:
        return (value > -1) & (value < depth)

    def whole(value: Expr) -> Expr:
        return where(is_inside(value), value.apply("trunc"), 0)

    def checked(column: Column) -> Column:
        if emitter.depths.get(column, math.inf) <= depth:
            return column
        number = column.cast(F64)
        emitter.context.cannot_read(column, ~is_inside(input_of(number)), f"gives an index outside 0 to {depth - 1}")
        return with_formula(number, whole)

    return tensor_of([checked(each) for each in x.flat], x.shape)


def _emit_indices(call: Call, x: Tensor) -> Value:
    return call.context.emit_columns(columns_in(x), F32 if call.context.precision.float32_only else F64).cast(I64)


def _emit_encoded(call: Call, x: Tensor, depth: int) -> Tensor:
    """Indices below `depth`, in the layer's `output_mode`."""
    mode = call.op.output_mode
    if mode == "int":
        indices = [each.cast(I64) for each in x.flat]
        call.emitter.depths.update(dict.fromkeys(indices, depth))
        return tensor_of(indices, call.shape)
    if mode != "one_hot" and x.ndim != 1:
        raise UnreadError(f"has the mode {mode!r} for an input without exactly two axes")
    width, indices_value = call.shape[-1], _emit_indices(call, x)
    is_one_hot = mode == "one_hot" or x.size == 1
    if is_one_hot and width <= _MAX_LOOKED_UP:
        found = call.emitter.result(indices_value, x.shape).flat
        return tensor_of([map_categories(each, [i], [1], 0) for each in found for i in range(width)], call.shape)
    hits = indices_value.reshape(-1, x.size, 1).equal(np.arange(width)).cast(F32)
    if is_one_hot:
        return call.result(hits.reshape(-1, x.size * width))
    counts = hits.sum(keep=False, width=width)
    return call.result(counts if mode == "count" else counts.clip(0, 1))
