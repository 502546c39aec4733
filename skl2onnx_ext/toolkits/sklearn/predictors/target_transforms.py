"""Regressors that apply a function to the prediction of an inner one."""

from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.outputs import tensor_output
from ....ir.table import Table
from ....onnx_utils.builder import Value
from ....program.predictions import ModelOutputs


def emit_transformed_target(context: Context, model: Any, table: Table) -> Value:
    return context.emit_inverse_transform(model.transformer_, context.emit_regression(model.regressor_, table))


def emit_cast_regressor(context: Context, model: Any, table: Table) -> Value:
    return context.emit_regression(model.estimator, table).cast(np.dtype(model.dtype))


def emit_cast_regressor_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    return ModelOutputs([tensor_output("variable", emit_cast_regressor(context, model, table))])


def logarithm_of_target(model: Any) -> np.ufunc | None:
    return next((each for each in (np.log, np.log2, np.log10, np.log1p) if model.func is each), None)
