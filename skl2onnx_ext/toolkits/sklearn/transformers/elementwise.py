"""Steps that change each column independently. They add an op to each column, and no node: trees fold them."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.own_code.roles import emit_own_function, emit_own_inverse
from ....frontend.set_output import as_in_training, as_output_of
from ....ir.categories import map_categories
from ....ir.conditions import input_of, is_infinite
from ....ir.table import Container, Table
from ....lowering.features.computed_columns import with_function
from ....lowering.features.materialize import emit_columns
from ....onnx_utils.builder import Value
from ....registry.entry import SubEstimators
from ....registry.reached import reached_by
from ....utils.arrays import F32, F64
from .column_step import SklearnStep
from .numpy_functions import NumpyFunction
from .scalers import SCALERS


def scale(class_name: str, context: Context, model: Any, table: Table) -> Table:
    result = _with_sklearn_step(model, class_name, table.aligned_with(model).floats())
    for column in result.columns if getattr(model, "standardize", False) else ():  # its inner scaler validates again
        context.reject_values(column, is_infinite(input_of(column)), "is so large that its power overflows")
    return as_output_of(model, result)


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
    function = NumpyFunction.of(model.func, model.kw_args)
    if function is None and model.func not in (None, np.float32, np.float64):
        return _emit_traced_function(context, model, table)
    table = replace(table, names=None, labels=None) if callable(model.feature_names_out) else table
    if model.func is None:
        return as_output_of(model, table)
    if function is None:  # np.float32 or np.float64
        return table.cast(np.dtype(model.func))
    if table.is_sparse and function(np.zeros(1))[0] != 0:
        raise UnsupportedModelError(f"{model.func.__name__} does not keep the zeros of a sparse matrix. Make it dense.")
    columns = [
        with_function(column, function.expression, context.precision.working_dtype(F64), context.node.label)
        if function.wraps_around(column) and not table.is_sparse
        else function.applied_to(column, table.is_sparse)
        for column in table.columns
    ]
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
    if (function := NumpyFunction.of(model.inverse_func, model.inv_kw_args)) is None:
        return emit_own_inverse(context, model.inverse_func, y, None, model.inv_kw_args)
    return emit_columns([function.applied_to(each) for each in Table.from_tensor(y, "y").columns], y.dtype)


def emit_scaler_inverse(class_name: str, context: Context, model: Any, y: Value) -> Value:
    return SCALERS[class_name].emit_inverse_transform(model, y, list(range(y.width)))


def _with_sklearn_step(model: Any, class_name: str, table: Table) -> Table:
    ops = [SklearnStep(model, i, table.is_sparse, class_name) for i in range(len(table))]
    with np.errstate(all="ignore"):
        dtype = ops[0](np.ones(1, table.columns[0].dtype)).dtype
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
