"""Linear models: `x @ weights + bias`, where `weights` is `[inputs, outputs]`."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from ..ir.table import Column
from ..onnx_utils.builder import Value
from ..passes.folding.piecewise import EncodedStrings, PiecewiseConstant, tabulate, to_piecewise
from ..utils.arrays import I64, Array, DType, group_by
from .features.gather import emit_source_codes, emit_sources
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
    """`emit_linear(emit_columns(columns, dtype), ...)`, without the matrix of a one-hot encoding.

    The columns that encode one source add up to a function of that source, which is looked up.
    """
    discrete = (i for i, column in enumerate(columns) if any(op.is_discrete for op in column.ops))
    groups = [each for each in group_by(discrete, lambda i: columns[i].source).values() if len(each) > 1]
    rest = np.setdiff1d(np.arange(len(columns)), [i for group in groups for i in group])
    terms = [emit_linear(emit_columns([columns[i] for i in rest], dtype), weights[rest], bias)] if len(rest) else []
    for group in groups:
        index, table = _emit_bins(to_piecewise([tabulate(columns[i]) for i in group]), weights[group])
        terms.append(index.ravel().gather_from(table if terms else table + bias, dtype))
    return reduce(Value.__add__, terms)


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
