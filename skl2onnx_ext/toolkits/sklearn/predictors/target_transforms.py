"""Regressors that apply a function to the prediction of an inner one."""

from typing import Any

import numpy as np

from ....frontend.context import Context
from ....ir.table import Table
from ....onnx_utils.builder import Value


def emit_transformed_target(context: Context, model: Any, table: Table) -> Value:
    return context.emit_inverse_transform(model.transformer_, context.emit_regression(model.regressor_, table))


def emit_cast_regressor(context: Context, model: Any, table: Table) -> Value:
    return context.emit_regression(model.estimator, table).cast(np.dtype(model.dtype))


def logarithm_of_target(model: Any) -> np.ufunc | None:
    return next((each for each in (np.log, np.log2, np.log10, np.log1p) if model.func is each), None)
