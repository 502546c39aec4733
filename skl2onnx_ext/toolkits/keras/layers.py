"""The converter of each layer and of each operation of `keras.ops`. It takes a `Call`, and the arguments of that."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ...lowering.linear import emit_linear, emit_linear_of_columns
from ...lowering.links import emit_expm1, emit_log1p
from ...onnx_utils.builder import Value
from ...utils.arrays import Array
from . import categories
from .activations import emit_activation, is_activation
from .network import as_numpy, keras, keras_class_name
from .tensors import Call, Tensor, UnreadError, is_tensor

Converter = Callable[..., Tensor]


def converter_of(op: Any) -> Converter:
    name, is_layer = keras_class_name(op) or "", isinstance(op, keras().Layer)
    if getattr(op, "quantization_mode", None):
        raise UnreadError("is quantized")
    if is_activation(name):
        return lambda call, x: emit_activation(call, x, name, op)
    if (converter := (_LAYERS if is_layer else _OPERATIONS).get(name)) is None:
        raise UnreadError("has no converter")
    return converter


def _emit_activation(call: Call, x: Tensor) -> Tensor:
    """The attribute `activation` holds a function or a layer."""
    function = call.op.activation
    if isinstance(function, keras().Layer):
        return converter_of(function)(replace(call, op=function), x)
    name = getattr(function, "__name__", repr(function))
    if not is_activation(name) or function is not getattr(keras().activations, name, None):
        raise UnreadError(f"has the activation {name}")
    return emit_activation(call, x, name, function)


def _emit_dense(call: Call, x: Tensor) -> Tensor:
    weights, bias = as_numpy(call.op.kernel), as_numpy(call.op.bias) if call.op.use_bias else 0.0
    linear = replace(call, shape=(*x.shape[:-1], weights.shape[1]))
    if x.ndim > 1:
        return _emit_activation(call, linear.along(x, -1, lambda rows: emit_linear(rows, weights, bias)))
    columns = call.emitter.finite_columns(x, call.dtype)
    product = emit_linear_of_columns(columns, weights, bias, call.working_dtype, call.context.emit_columns)
    return _emit_activation(call, linear.result(product))


def _emit_prelu(call: Call, x: Tensor) -> Tensor:
    value = call.matrix(x)
    return call.result(value.emit("Relu") - (-value).emit("Relu") * call.operand(call.op.alpha))


def _emit_normalization(call: Call, x: Tensor) -> Tensor:
    layer, value = call.op, call.matrix(x)
    mean = call.operand(layer.mean)
    spread = call.operand(np.maximum(np.sqrt(as_numpy(layer.variance)), keras().config.epsilon()))
    return call.result(value * spread + mean if layer.invert else (value - mean) / spread)


def _emit_rescaling(call: Call, x: Tensor) -> Tensor:
    if keras().config.image_data_format() == "channels_first" and np.ndim(call.op.scale):
        raise UnreadError("scales channels that come first")
    return call.result(call.matrix(x) * call.operand(call.op.scale) + call.operand(call.op.offset))


def _spread(call: Call, x: Tensor, weight: Any) -> Array:
    """A weight that has the layer's axes, in a shape that broadcasts to `x`."""
    axes = call.axes(x, call.op.axis)
    return as_numpy(weight).reshape([size if i in axes else 1 for i, size in enumerate(x.shape)])


def _emit_scaled(call: Call, x: Tensor, scale: Any, offset: Any = None) -> Tensor:
    y = call.matrix(x)
    y = y if scale is None else y * call.operand(_spread(call, x, scale))
    return call.result(y if offset is None else y + call.operand(_spread(call, x, offset)))


def _emit_batch_normalization(call: Call, x: Tensor) -> Tensor:
    layer = call.op
    centered = call.result(call.matrix(x) - call.operand(_spread(call, x, layer.moving_mean)))
    scale = (as_numpy(layer.gamma) if layer.scale else 1) / np.sqrt(as_numpy(layer.moving_variance) + layer.epsilon)
    return _emit_scaled(call, centered, scale, layer.beta if layer.center else None)


def _mean(x: Value) -> Value:
    return x.sum() / x.width


def _emit_layer_normalization(call: Call, x: Tensor) -> Tensor:
    layer = call.op

    def standardize(rows: Value) -> Value:
        centered = rows - _mean(rows)
        return (rows if layer.rms_scaling else centered) / (_mean(centered * centered) + layer.epsilon).emit("Sqrt")

    offset = None if layer.rms_scaling else layer.beta
    return _emit_scaled(call, call.along(x, layer.axis, standardize), layer.gamma, offset)


def _emit_rms_normalization(call: Call, x: Tensor) -> Tensor:
    y = call.along(x, call.op.axis, lambda rows: rows / (_mean(rows * rows) + call.op.epsilon).emit("Sqrt"))
    return call.result(call.matrix(y) * call.operand(call.op.scale))


def _unit_rows(rows: Value, least: float) -> Value:
    return rows / rows.graph.emit("Max", (rows * rows).sum(), least**2).emit("Sqrt")


def _emit_dot(call: Call, inputs: Sequence[Tensor]) -> Tensor:
    """Each slice of the first input along its axis, times each slice of the second."""
    layer, slices = call.op, []
    for x, axis in zip(inputs, np.broadcast_to(layer.axes, 2).tolist(), strict=True):
        if layer.normalize:
            x = replace(call, shape=x.shape).along(x, axis, partial(_unit_rows, least=keras().config.epsilon()))
        (own,) = call.axes(x, axis)
        slices.append(np.moveaxis(x, own, -1).reshape(-1, x.shape[own]))
    pairs = replace(call, shape=(len(slices[0]), *slices[1].shape))
    return call.along(_merge("Mul")(pairs, [slices[0][:, None], slices[1]]), -1, Value.sum)


def _merge(op_type: str) -> Converter:
    def emit(call: Call, inputs: Sequence[Any]) -> Tensor:
        return call.result(reduce(partial(call.context.graph.emit, op_type), map(call.operand, inputs)))

    return emit


def _binary(op_type: str) -> Converter:
    def emit(call: Call, *operands: Any) -> Tensor:
        if any(is_tensor(each) and each.ndim != len(call.shape) for each in operands):
            raise UnreadError("mixes the rows")
        return _merge(op_type)(call, operands)

    return emit


def _unary(function: Callable[[Value], Value]) -> Converter:
    return lambda call, x: call.result(function(call.matrix(x)))


def _reduction(function: Callable[[Value], Value]) -> Converter:
    return lambda call, x: call.along(x, call.op.axis, function)


def _pooling(function: Callable[[Value], Value]) -> Converter:
    return lambda call, x: call.along(x, 1 if call.op.data_format == "channels_last" else 2, function)


def _reshape(call: Call, x: Tensor) -> Tensor:
    if x.size != np.prod(call.shape):
        raise UnreadError("mixes the rows")
    is_transposed = getattr(call.op, "data_format", None) == "channels_first" and x.ndim > 1
    return (np.moveaxis(x, 0, -1) if is_transposed else x).reshape(call.shape)


def _concatenate(call: Call, inputs: Sequence[Tensor]) -> Tensor:
    if not all(map(is_tensor, inputs)):
        raise UnreadError("joins a constant")
    return np.concatenate(inputs, call.axes(inputs[0], call.op.axis)[0])


def _stack(call: Call, inputs: Sequence[Tensor]) -> Tensor:
    (axis,) = call.axes(np.empty(call.shape, bool), call.op.axis)
    return _concatenate(call, [np.expand_dims(each, axis) for each in inputs])


def _index(call: Call, x: Tensor, key: Any) -> Tensor:
    first, *rest = key if isinstance(key, tuple | list) else (key,)
    is_plain = all(isinstance(each, int | slice | type(...) | None) for each in (first, *rest))
    takes_every_row = first == slice(None) or (first is ... and sum(each is not None for each in rest) <= x.ndim)
    if not (is_plain and takes_every_row):
        raise UnreadError("takes other than slices of the columns")
    return np.array(x[None][(first, *rest)], object).reshape(call.shape)


_UNCHANGED_IN_PREDICTION = (
    *("Identity", "TFDIdentity", "ActivityRegularization"),
    *("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", "SpatialDropout1D"),
)
_RESHAPING = ("Flatten", "Reshape")
_MERGES = {"Add": "Add", "Subtract": "Sub", "Multiply": "Mul", "Maximum": "Max", "Minimum": "Min"}

_LAYERS: dict[str, Converter] = {
    **dict.fromkeys((*_UNCHANGED_IN_PREDICTION, *_RESHAPING), _reshape),
    **{name: _merge(op_type) for name, op_type in _MERGES.items()},
    "Average": lambda call, inputs: call.result(call.matrix(_merge("Add")(call, inputs)) / len(inputs)),
    **dict.fromkeys(("Concatenate", "TFDConcat"), _concatenate),
    "Dot": _emit_dot,
    "Permute": lambda call, x: x.transpose([each - 1 for each in call.op.dims]),
    "RepeatVector": lambda call, x: np.broadcast_to(x, call.shape),
    "GlobalAveragePooling1D": _pooling(_mean),
    "GlobalMaxPooling1D": _pooling(Value.max),
    "Dense": _emit_dense,
    "Activation": _emit_activation,
    "PReLU": _emit_prelu,
    "Normalization": _emit_normalization,
    "Rescaling": _emit_rescaling,
    "BatchNormalization": _emit_batch_normalization,
    "LayerNormalization": _emit_layer_normalization,
    "RMSNormalization": _emit_rms_normalization,
    "UnitNormalization": _reduction(partial(_unit_rows, least=1e-12)),
    **dict.fromkeys(("StringLookup", "IntegerLookup"), categories.emit_lookup),
    **dict.fromkeys(("Hashing", "HashedCrossing"), categories.emit_hash),
    "Discretization": categories.emit_discretization,
    "CategoryEncoding": categories.emit_category_encoding,
    "Embedding": categories.emit_embedding,
}
_OPERATIONS: dict[str, Converter] = {
    **{name: _binary(op_type) for name, op_type in {**_MERGES, "Divide": "Div", "TrueDivide": "Div"}.items()},
    **{name: _unary(partial(Value.emit, op_type=name)) for name in ("Exp", "Log", "Sqrt", "Abs")},
    "Absolute": _unary(lambda x: x.emit("Abs")),
    "Negative": _unary(Value.__neg__),
    "Square": _unary(lambda x: x * x),
    "Log1p": _unary(emit_log1p),
    "Expm1": _unary(emit_expm1),
    "Clip": lambda call, x: _merge("Min")(call, [_merge("Max")(call, [x, call.op.x_min]), call.op.x_max]),
    "Sum": _reduction(Value.sum),
    "Mean": _reduction(_mean),
    "Cast": lambda call, x: call.emitter.cast(x, call.dtype),
    **dict.fromkeys(("Reshape", "ExpandDims", "Squeeze"), _reshape),
    "Concatenate": _concatenate,
    "Stack": _stack,
    "GetItem": _index,
}
#: The layers whose result does not depend on the mask that an embedding with `mask_zero` attaches to its own.
IGNORE_MASKS = {*_LAYERS, "InputLayer", "Functional", "Sequential", "ReLU", "LeakyReLU", "ELU"}
IGNORE_MASKS -= {"Subtract", "Multiply", "Maximum", "Minimum", "GlobalAveragePooling1D"}
