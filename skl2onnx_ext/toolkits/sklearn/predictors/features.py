"""A predictor's input as numbers in the graph."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ....frontend.context import Context
from ....ir.table import Table
from ....lowering.linear import emit_linear_of_columns
from ....onnx_utils.builder import Value, require_file_size
from ....utils.arrays import F32, F64, Array, DType


def numbers_for(model: Any, table: Table) -> Table:
    return table.aligned_with(model).numbers()


def dtype_with(context: Context, table: Table, weights: Array) -> DType:
    """The dtype in which to compute from this input and these weights: numpy's."""
    return context.working_dtype(table) if weights.dtype == F32 else context.precision.working_dtype(F64)


def emit_features(context: Context, model: Any, table: Table) -> Value:
    """In float64, unless the precision rules that out."""
    return context.emit_columns(numbers_for(model, table).columns, context.precision.working_dtype(F64))


def emit_weighted(context: Context, table: Table, weights: Array, bias: ArrayLike) -> Value:
    """`table @ weights + bias`."""
    dtype = dtype_with(context, table, weights)
    return emit_linear_of_columns(table.columns, weights, bias, dtype, context.emit_columns)


def as_dense(matrix: Any) -> Array:
    if not sparse.issparse(matrix):
        return np.asarray(matrix)
    require_file_size(matrix.shape[0] * matrix.shape[1] * F32.itemsize)
    return matrix.toarray()


def as_columns(values: Any) -> Array:
    """A vector as a matrix with one column."""
    return np.reshape(values, (len(values), -1))
