"""Steps that change each column independently. They add an op to each column, and no node: trees fold them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.own_code.roles import emit_own_function, emit_own_inverse
from ....frontend.set_output import as_in_training, as_output_of
from ....ir.categories import map_categories
from ....ir.column_ops import Function, OnStoredEntries, Op, SklearnStep
from ....ir.table import Column, Container, Table
from ....lowering.features.materialize import emit_columns, emit_function
from ....lowering.features.scalers import SCALERS
from ....onnx_utils.builder import Value
from ....registry.entry import SubEstimators
from ....registry.reached import reached_by
from ....utils.arrays import F32, F64, DType
from .numpy_functions import function_op


def scale(class_name: str, context: Context, model: Any, table: Table) -> Table:
    return as_output_of(model, _with_sklearn_step(model, class_name, table.aligned_with(model).floats()))


def binarize(context: Context, model: Any, table: Table) -> Table:
    return as_output_of(model, _with_sklearn_step(model, "Binarizer", table.aligned_with(model).numbers()))


def discretize(context: Context, model: Any, table: Table) -> Table:
    table = table.aligned_with(model)
    dtype = np.dtype(model.dtype or (F32 if table.float_dtype == F32 else F64))
    bins = _with_sklearn_step(model, "KBinsDiscretizer", table.cast(dtype))
    if model.encode == "ordinal":
        return as_output_of(model, bins)
    indicators = [
        map_categories(column, [i], [1], 0)
        for column, n_bins in zip(bins.columns, model.n_bins_, strict=True)
        for i in range(n_bins)
    ]
    one_hot = Table(indicators).cast(dtype)
    return one_hot.sparse() if model.encode == "onehot" else as_output_of(model, one_hot)


def cast(context: Context, model: Any, table: Table) -> Table:
    return table.cast(np.dtype(model.dtype))


def round_to_float(context: Context, model: Any, table: Table) -> Table:
    return table.rounded_to_float()


def emit_function_transformer(context: Context, model: Any, table: Table) -> Table:
    """Only `np.reciprocal` needs nodes: it distinguishes -0.0 from 0.0, which no threshold can."""
    if table.names is not None and hasattr(model, "feature_names_in_"):
        table = table.aligned_with(model)
    table = table.numbers() if model.validate else table
    op = function_op(model.func, model.kw_args)
    if op is None and model.func not in (None, np.float32, np.float64):
        return _emit_traced_function(context, model, table)
    table = replace(table, names=None, labels=None) if callable(model.feature_names_out) else table
    if model.func is None:
        return as_output_of(model, table)
    if model.func is np.float32 or model.func is np.float64:
        return table.cast(np.dtype(model.func))
    assert op is not None
    if table.is_sparse and op(np.zeros(1))[0] != 0:
        raise UnsupportedModelError(f"{model.func.__name__} does not keep the zeros of a sparse matrix. Make it dense.")
    columns = [_with_function(column, op, table.is_sparse) for column in table.columns]
    if model.func is np.reciprocal:
        dtype = context.precision.working_dtype(F32 if all(column.dtype == F32 for column in columns) else F64)
        computed = Table.derived(emit_columns(columns, dtype), "reciprocal", ([each] for each in columns)).columns
        columns = [each.cast(column.dtype) for each, column in zip(computed, columns, strict=True)]
    return as_output_of(model, replace(table, columns=columns, is_object_array=False))


def _emit_traced_function(context: Context, model: Any, table: Table) -> Table:
    if len(getattr(model, "feature_names_in_", ())) == len(table) and not model.validate:
        table = as_in_training(table, model.feature_names_in_)
    result = emit_own_function(context, model.func, model.kw_args, table)
    is_renamed = model.feature_names_out is not None and result.is_frame and not result.is_vector
    return as_output_of(model, replace(result, names=None, labels=None) if is_renamed else result)


def emit_function_inverse(context: Context, model: Any, y: Value) -> Value:
    if model.inverse_func is None:
        return y
    op = function_op(model.inverse_func, model.inv_kw_args)
    return emit_function(op, y) if op else emit_own_inverse(context, model.inverse_func, y, None, model.inv_kw_args)


def emit_scaler_inverse(class_name: str, context: Context, model: Any, y: Value) -> Value:
    return SCALERS[class_name].emit_inverse_transform(model, y, list(range(y.width)))


def _with_function(column: Column, op: Function, is_sparse: bool) -> Column:
    """A nullable or sparse pandas column comes as float64, but numpy computes in the dtype that it holds."""
    if not column.is_text and not column.is_extension_dtype:
        widened = column.cast(F64) if _can_overflow(column, column.dtype, op) else column
        return _with_op(widened, OnStoredEntries(op) if is_sparse else op)
    if column.is_text or column.pandas_dtype is None or column.pandas_dtype.kind not in "biuf":
        return _with_op(column.cast(F64), op)
    held = getattr(column.pandas_dtype, "numpy_dtype", None) or column.pandas_dtype.subtype
    with np.errstate(all="ignore"):
        dtype = F64 if _can_overflow(column, held, op) else op(np.ones(1, held)).dtype
        pandas_dtype = op.function(pd.Series([1]).astype(column.pandas_dtype), **op.arguments).dtype
    result = _with_op(column.cast(dtype if dtype.kind == "f" else F64), op)
    return replace(result, is_extension_dtype=True, pandas_dtype=pandas_dtype)


def _can_overflow(column: Column, dtype: DType, op: Function) -> bool:
    """Integer arithmetic wraps around, and is then not monotone. Where ordinary values do that, this refuses."""
    name = op.function.__name__
    if dtype.kind == "f" or name not in ("square", "reciprocal", "negative", "absolute"):
        return False
    if name == "reciprocal" or (name == "negative" and dtype.kind != "i") or (name == "square" and dtype.itemsize < 8):
        raise UnsupportedModelError(
            f"{name} overflows or truncates on column {column.name!r}, of {dtype}. Refit with it as floats."
        )
    return True


def _with_op(column: Column, op: Op) -> Column:
    """Learns the dtype of the result by trying the op."""
    with np.errstate(all="ignore"):
        return column.then(op, op(np.ones(1, column.dtype)).dtype)


def _with_sklearn_step(model: Any, class_name: str, table: Table) -> Table:
    ops = [SklearnStep(model, i, table.is_sparse, class_name) for i in range(len(table))]
    dtype = _with_op(table.columns[0], ops[0]).dtype
    columns = [column.then(op, dtype) for op, column in zip(ops, table.columns, strict=True)]
    return Table(columns, Container.SPARSE if table.is_sparse else Container.ARRAY)


def is_traced(model: Any) -> bool:
    """Whatever wraps its function."""
    function = model.func
    return not (function is None or isinstance(function, np.ufunc) or function in (np.clip, np.float32, np.float64))


def in_functions(model: Any) -> SubEstimators:
    return reached_by(
        func=model.func, kw_args=model.kw_args, inverse_func=model.inverse_func, inv_kw_args=model.inv_kw_args
    )
