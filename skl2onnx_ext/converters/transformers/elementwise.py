"""Steps that change each column by itself. They add no node ahead of trees, only an op to each column."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ...errors import UnsupportedModelError
from ...ir.categories import map_categories
from ...ir.column_ops import Function, Op, SklearnStep
from ...ir.table import Column, Container, Table
from ...lowering.features.materialize import emit_columns, emit_function
from ...lowering.features.scalers import SCALERS
from ...onnx_utils.builder import Value
from ...readers.sklearn.reader import matched
from ...utils.arrays import F32, F64
from ...utils.class_names import dispatch_by_mro, isinstance_by_name
from .compose import as_output_of

if TYPE_CHECKING:
    from ..context import Context

#: Each function, with the points where it turns or stops being defined.
FUNCTIONS: dict[Any, tuple[float, ...]] = {
    **dict.fromkeys((np.log, np.log2, np.log10, np.sqrt, np.abs, np.fabs, np.square, np.reciprocal), (0,)),
    **dict.fromkeys((np.exp, np.expm1, np.exp2, np.cbrt, np.tanh, np.sinh, np.arcsinh, np.arctan, special.expit), ()),
    **dict.fromkeys((np.negative, np.sign, np.floor, np.ceil, np.trunc, np.rint, np.clip), ()),
    np.log1p: (-1,),
    special.logit: (0, 1),
}
_EXACT = (
    np.sqrt,
    np.abs,
    np.fabs,
    np.square,
    np.reciprocal,
    np.negative,
    np.sign,
    np.floor,
    np.ceil,
    np.trunc,
    np.rint,
)
_CASTS = (np.float32, np.float64)


def scaler(kind: str) -> Callable[[Context, Any, Table], Table]:
    return lambda context, model, table: as_output_of(model, _fitted(model, kind, matched(model, table).floats()))


def binarizer(context: Context, model: Any, table: Table) -> Table:
    return as_output_of(model, _fitted(model, "Binarizer", matched(model, table).numbers()))


def discretizer(context: Context, model: Any, table: Table) -> Table:
    table = matched(model, table)
    dtype = np.dtype(model.dtype or (F32 if table.dtype == F32 else F64))
    bins = _fitted(model, "KBinsDiscretizer", table.cast(dtype))
    if model.encode == "ordinal":
        return as_output_of(model, bins)
    flags = [
        map_categories(column, [i], [1], 0)
        for column, count in zip(bins.columns, model.n_bins_, strict=True)
        for i in range(count)
    ]
    one_hot = Table(flags).cast(dtype)
    return one_hot.sparse() if model.encode == "onehot" else as_output_of(model, one_hot)


def cast(context: Context, model: Any, table: Table) -> Table:
    return table.cast(np.dtype(model.dtype))


def round_to_float(context: Context, model: Any, table: Table) -> Table:
    return table.rounded_to_float()


def function_transformer(context: Context, model: Any, table: Table) -> Table:
    if table.names is not None and hasattr(model, "feature_names_in_"):
        table = matched(model, table)
    table = table.numbers() if model.validate else table
    if model.func is None:
        return as_output_of(model, table)
    if any(model.func is each for each in _CASTS):
        return table.cast(np.dtype(model.func))
    op = _function(model.func, model.kw_args)
    if table.is_sparse and op(np.zeros(1))[0] != 0:
        raise UnsupportedModelError(f"{model.func.__name__} does not keep the zeros of a sparse matrix. Make it dense.")
    changed = [_applied(op, _safe_for(op, column)) for column in table.columns]
    if model.func is np.reciprocal:  # it tells -0.0 from 0.0, which no threshold can
        dtype = F32 if all(column.dtype == F32 for column in changed) or context.site.precision == "float" else F64
        values = Table.over(emit_columns(changed, dtype), "reciprocal").columns
        changed = [value.cast(column.dtype) for value, column in zip(values, changed, strict=True)]
    return as_output_of(model, Table(changed, table.container, table.names, table.names_are_arbitrary))


def transformed_target(context: Context, model: Any, table: Table) -> Value:
    return _inverse(model.transformer_, context.regress(model.regressor_, table))


def cast_regressor(context: Context, model: Any, table: Table) -> Value:
    return context.regress(model.estimator, table).cast(np.dtype(model.dtype))


def _inverse(step: Any, y: Value) -> Value:
    if isinstance_by_name(step, "sklearn.Pipeline"):
        for _, inner in reversed(step.steps):
            y = y if inner is None or isinstance(inner, str) else _inverse(inner, y)
        return y
    kind = dispatch_by_mro(step, {f"sklearn.{name}": name for name in (*SCALERS, "FunctionTransformer")})
    if kind in SCALERS:
        return SCALERS[kind][1](step, y, list(range(y.width)))
    if kind is None:
        raise UnsupportedModelError(
            f"the inverse of {type(step).__name__} is unknown. Use a scaler or a numpy function for the target, "
            "or export `regressor_` and undo the transform when serving."
        )
    return y if step.inverse_func is None else emit_function(_function(step.inverse_func, step.inv_kw_args), y)


def _function(function: Any, arguments: dict[str, Any] | None) -> Function:
    arguments = arguments or {}
    is_known = any(function is each for each in FUNCTIONS)
    takes = {"a_min", "a_max", "min", "max"} if function is np.clip else set()
    if not is_known or not set(arguments) <= takes or not all(np.ndim(value) == 0 for value in arguments.values()):
        raise UnsupportedModelError(
            f"its function {getattr(function, '__name__', function)!r} is arbitrary code, which has no ONNX form. "
            f"Pass one of numpy's own ({', '.join(each.__name__ for each in FUNCTIONS)}), apply it outside the "
            "pipeline, or write a transformer class and register a converter for it."
        )
    return Function(function, FUNCTIONS[function], function is np.clip or function in _EXACT, arguments)


def _safe_for(op: Function, column: Column) -> Column:
    """Arithmetic that stays in integers wraps round, and is then monotone nowhere."""
    if column.is_text or column.is_extension_dtype:
        return column.cast(F64)
    name, kind = op.function.__name__, column.dtype.kind
    if kind == "f" or name not in ("square", "reciprocal", "negative", "absolute"):
        return column
    if name == "reciprocal" or (name == "negative" and kind != "i") or (name == "square" and column.dtype.itemsize < 8):
        raise UnsupportedModelError(
            f"{name} overflows or truncates on column {column.name!r}, of {column.dtype}. Refit with it as floats."
        )
    return column.cast(F64)


def _applied(op: Op, column: Column) -> Column:
    with np.errstate(all="ignore"):
        return column.then(op, op(np.ones(1, column.dtype)).dtype)


def _fitted(model: Any, kind: str, table: Table) -> Table:
    ops = [SklearnStep(model, i, table.is_sparse, kind) for i in range(len(table))]
    dtype = _applied(ops[0], table.columns[0]).dtype
    columns = [column.then(op, dtype) for op, column in zip(ops, table.columns, strict=True)]
    return Table(columns, Container.SPARSE if table.is_sparse else Container.ARRAY)
