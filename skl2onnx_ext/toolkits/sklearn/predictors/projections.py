"""Predictors that also project their input: partial least squares and linear discriminant analysis."""

from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.set_output import as_output_of
from ....ir.column_ops import plain_copy
from ....ir.table import Table
from ....lowering.linear import emit_linear
from ....onnx_utils.builder import Value
from ....utils.arrays import Array
from .features import dtype_with, numbers_for


def emit_partial_least_squares(context: Context, model: Any, table: Table) -> Value:
    """Older releases of scikit-learn divide by the deviations before they apply the weights. A probe shows which."""
    weights, clone = (model._coef_ if hasattr(model, "_coef_") else model.coef_).T, plain_copy(model)
    clone._x_mean, clone.intercept_ = np.zeros(len(weights)), 0.0
    probe = np.linspace(1, 2, len(weights))[None]
    given = clone.predict(probe).ravel()
    weights = min(weights, weights / model._x_std[:, None], key=lambda each: np.abs(probe @ each - given).max())
    return emit_linear(_emit_centered(context, model, table, model._x_mean), weights, model.intercept_)


def emit_partial_least_squares_scores(context: Context, model: Any, table: Table) -> Table:
    return _emit_projection(context, model, table, model._x_mean, model.x_rotations_ / model._x_std[:, None])


def emit_discriminant_scores(context: Context, model: Any, table: Table) -> Table:
    if model.solver == "lsqr":
        raise UnsupportedModelError("with solver='lsqr' it has no `transform`. Refit with solver='svd' or 'eigen'.")
    mean = model.xbar_ if model.solver == "svd" else np.zeros(1, model.scalings_.dtype)
    return _emit_projection(context, model, table, mean, model.scalings_[:, : model._max_components])


def _emit_projection(context: Context, model: Any, table: Table, mean: Array, weights: Array) -> Table:
    scores = emit_linear(_emit_centered(context, model, table, mean), weights)
    dtype = context.precision.working_dtype(np.result_type(numbers_for(model, table).float_dtype, weights))
    return as_output_of(model, Table.from_tensor(scores.cast(dtype), type(model).__name__))


def _emit_centered(context: Context, model: Any, table: Table, mean: Array) -> Value:
    table = numbers_for(model, table)
    return context.emit_columns(table.columns, dtype_with(context, table, mean)) - mean
