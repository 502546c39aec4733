"""PolynomialFeatures and Normalizer.

skl2onnx's converter of the first needs a ReduceProd of doubles, which onnxruntime 1.18 lacks. ONNX's operator
Normalizer returns only float32, and its MAX ignores the sign.
"""

from collections.abc import Callable
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.set_output import as_output_of
from ....ir.column_ops import Cast, Sparsify
from ....ir.table import Container, Table
from ....lowering.features.gather import WideMatrix
from ....lowering.features.materialize import emit_columns
from ....onnx_utils.builder import Value
from ....utils.arrays import F64, I64, DType


def emit_polynomial_features(context: Context, model: Any, table: Table) -> Table:
    """Each term is a product of `degree` columns, where an appended column of ones pads the terms of lower degree."""
    graph, table = context.graph, table.aligned_with(model).floats()
    x = context.emit_columns(table.columns, context.precision.working_dtype(table.dtype))
    with_ones = graph.emit("Pad", x, graph.constant([0, 0, 0, 1], I64), 1, width=x.width + 1)
    factors = np.full((len(model.powers_), max(model.powers_.sum(axis=1).max(), 1)), x.width)
    for row, powers in zip(factors, model.powers_, strict=True):
        row[: powers.sum()] = np.repeat(np.arange(x.width), powers)[::-1]  # in the order that scikit-learn multiplies
    terms = reduce(Value.__mul__, [with_ones.take(columns) for columns in factors.T])
    result = Table.derived(terms, "products", (compress(table.columns, powers) for powers in model.powers_))
    return result.sparse() if table.is_sparse else as_output_of(model, result)


def emit_normalizer(context: Context, model: Any, table: Table) -> Table:
    table = table.aligned_with(model).numbers().floats()
    dtype = context.precision.working_dtype(table.dtype)
    if table.is_sparse:
        rows = emit_row_function(table, lambda x: emit_sparse_unit_rows(context, x, model.norm), dtype)
        return Table.from_tensor(rows, "Normalizer", Container.SPARSE)
    x = context.emit_columns(table.columns, dtype)
    min_norm = 10 * np.finfo(table.dtype).eps  # scikit-learn leaves a dense row as it is if its norm is almost zero
    return as_output_of(model, Table.from_tensor(emit_unit_rows(x, model.norm, min_norm), "Normalizer"))


def emit_row_function(table: Table, function: Callable[[Value], Value], dtype: DType) -> Value:
    """`function` of the table as a matrix of `dtype`. Of a whole `WideMatrix`, the result is one too."""
    tensor = table.columns[0].source.tensor
    is_whole = len(table) == tensor.width and all(
        each.source.tensor is tensor
        and each.source.index == i
        and all(isinstance(op, Cast | Sparsify) for op in each.ops)
        for i, each in enumerate(table.columns)
    )
    if isinstance(tensor, WideMatrix) and is_whole and np.can_cast(tensor.dtype, table.dtype):
        return tensor.then(lambda x: function(x.cast(dtype)))
    return function(emit_columns(table.columns, dtype))


def emit_sparse_unit_rows(context: Context, x: Value, norm: str) -> Value:
    """For a sparse matrix, scikit-learn adds and divides in float64, whatever the dtype."""
    if norm == "max":
        return emit_unit_rows(x, norm)
    wide = context.precision.working_dtype(F64)
    length = (x * x).cast(wide).sum().emit("Sqrt") if norm == "l2" else x.emit("Abs").cast(wide).sum()
    return (x.cast(wide) / x.graph.where(length > 0, length, 1)).cast(x.dtype)


def emit_unit_rows(x: Value, norm: str, min_norm: float = 0.0) -> Value:
    """Each row divided by its "l1", "l2" or "max" norm, unless that is zero or below `min_norm`."""
    length = (
        (x * x).sum().emit("Sqrt") if norm == "l2" else x.emit("Abs").sum() if norm == "l1" else x.emit("Abs").max()
    )
    return x / x.graph.where(~(length >= min_norm) if min_norm else length.equal(0), 1, length)


def emit_sum_in_order(x: Value) -> Value:
    """Of each row, from left to right. ReduceSum adds in an order of its own."""
    graph = x.graph
    return graph.emit(
        "Gather", graph.emit("CumSum", x, graph.constant(1, I64)), graph.constant([-1], I64), width=1, axis=1
    )
