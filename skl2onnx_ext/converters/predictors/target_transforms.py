"""Regressors that apply a function to the prediction of an inner one."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.table import Table
from ...lowering.features.materialize import emit_function
from ...lowering.features.scalers import SCALERS
from ...onnx_utils.builder import Value
from ...utils.class_names import find_base, isinstance_by_name, require_inherited_behaviour
from ..context import Context
from ..numpy_functions import function_op

_INVERTIBLE = {f"sklearn.{name}" for name in (*SCALERS, "FunctionTransformer")}


def emit_transformed_target(context: Context, model: Any, table: Table) -> Value:
    return _emit_inverse_transform(model.transformer_, context.emit_regression(model.regressor_, table))


def emit_cast_regressor(context: Context, model: Any, table: Table) -> Value:
    return context.emit_regression(model.estimator, table).cast(np.dtype(model.dtype))


def _emit_inverse_transform(step: Any, y: Value) -> Value:
    if isinstance_by_name(step, "sklearn.Pipeline"):
        for _, inner in reversed(step.steps):
            y = y if inner is None or isinstance(inner, str) else _emit_inverse_transform(inner, y)
        return y
    base = find_base(type(step), _INVERTIBLE)
    if base is None:
        raise UnsupportedModelError(
            f"the inverse of {type(step).__name__} is unknown. Use a scaler or a numpy function for the target, "
            "or export `regressor_` and undo the transform when serving."
        )
    require_inherited_behaviour(step, base)
    if base.__name__ in SCALERS:
        return SCALERS[base.__name__].emit_inverse_transform(step, y, list(range(y.width)))
    return y if step.inverse_func is None else emit_function(function_op(step.inverse_func, step.inv_kw_args), y)
