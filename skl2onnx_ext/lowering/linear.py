"""Linear models: `x @ weights + bias`, where `weights` is `[inputs, outputs]`."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from ..ir.column_ops import Cast, Sparsify
from ..ir.table import Column, Source
from ..onnx_utils.builder import Value
from ..onnx_utils.control_flow import emit_chunked
from ..passes.folding.piecewise import EncodedStrings, PiecewiseConstant, tabulate, to_piecewise
from ..utils.arrays import I64, Array, DType, group_by
from .cost_model import MIN_WIDE_COLUMNS, pairwise_chunk_rows
from .features.gather import WideMatrix, emit_source_codes, emit_sources
from .features.lookups import emit_lookups


def emit_linear(x: Value, weights: Array, bias: ArrayLike = 0.0) -> Value:
    """In the dtype of `x`."""
    graph, width = x.graph, weights.shape[1]
    matrix, row = graph.emit_matrix(weights, x.dtype), np.broadcast_to(bias, width)
    if row.any() and graph.target.allows("Gemm"):  # Add is slow to broadcast over a few columns
        result = graph.emit("Gemm", x, matrix, row, width=width)
    else:
        result = graph.emit("MatMul", x, matrix, width=width)
        result = result + row if row.any() else result
    graph.note_product(x, result)
    return result


def emit_linear_of_columns(
    columns: Sequence[Column],
    weights: Array,
    bias: ArrayLike,
    dtype: DType,
    emit_columns: Callable[[Sequence[Column], DType], Value],
) -> Value:
    """`emit_linear(emit_columns(columns, dtype), ...)`, without the wide matrices of encoders and vectorizers.

    The columns that encode one source add up to a function of that source, which is looked up. The counts of a
    vocabulary are computed for a few rows at a time.
    """
    groups = group_by(range(len(columns)), lambda i: _common_origin(columns[i]))
    groups = {origin: group for origin, group in groups.items() if origin is not None and len(group) > 1}
    rest = np.setdiff1d(np.arange(len(columns)), [i for group in groups.values() for i in group])
    terms = [emit_linear(emit_columns([columns[i] for i in rest], dtype), weights[rest], bias)] if len(rest) else []
    for origin, group in groups.items():
        own, offset = [columns[i] for i in group], 0.0 if terms else bias
        if isinstance(origin, WideMatrix):
            terms.append(_emit_of_wide_matrix(origin, own, weights[group], offset, dtype))
        else:
            index, table = _emit_bins(to_piecewise([*map(tabulate, own)]), weights[group])
            terms.append(index.ravel().gather_from(table + offset, dtype))
    return reduce(Value.__add__, terms)


def _common_origin(column: Column) -> Source | WideMatrix | None:
    """What the column shares with others that can be weighed together with it."""
    if any(op.is_discrete for op in column.ops):
        return column.source
    tensor = column.source.tensor
    if not isinstance(tensor, WideMatrix) or tensor.width < MIN_WIDE_COLUMNS or not tensor.graph.target.has_loops:
        return None
    keeps_values = all(isinstance(op, Sparsify) or (isinstance(op, Cast) and op.dtype.kind == "f") for op in column.ops)
    return tensor if keeps_values else None


def _emit_of_wide_matrix(
    matrix: WideMatrix, columns: Sequence[Column], weights: Array, bias: ArrayLike, dtype: DType
) -> Value:
    spread = np.zeros((matrix.width, weights.shape[1]))
    np.add.at(spread, [column.source.index for column in columns], weights)
    rows = pairwise_chunk_rows(matrix.width)
    return emit_chunked(
        [matrix.input], rows, lambda chunk: emit_linear(matrix.compute(chunk[0]).cast(dtype), spread, bias)
    )


def _emit_bins(functions: Sequence[PiecewiseConstant], weights: Array) -> tuple[Value, Array]:
    """The bin of the functions' common source, and `[bins, outputs]`: their weighted sum in each."""
    source = functions[0].source
    if isinstance(source, EncodedStrings):
        index, codes = emit_source_codes(source), np.arange(len(source.categories) + 1)
        values = (each.values[np.searchsorted(each.cuts, codes)] for each in functions)
    else:
        cuts = np.unique(np.concatenate([each.cuts for each in functions]))
        bins = PiecewiseConstant(source, cuts, np.arange(len(cuts) + 1.0), len(cuts) + 1)
        index = emit_lookups(emit_sources([source]), [bins], I64).value
        values = (
            np.r_[each.values[np.searchsorted(each.cuts, cuts)], each.values[-1], each.missing] for each in functions
        )
    return index, reduce(np.add, map(np.outer, values, weights))
