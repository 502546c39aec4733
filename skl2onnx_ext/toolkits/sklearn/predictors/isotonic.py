"""IsotonicRegression."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.set_output import as_output_of
from ....ir.conditions import input_of
from ....ir.table import Table
from ....lowering.features.interpolation import emit_interpolation
from ....onnx_utils.builder import Value
from ....utils.arrays import F64


def emit_isotonic(context: Context, model: Any, table: Table) -> Value:
    """Python rounds the input to the dtype of the knots."""
    knots = model.X_thresholds_
    (column,) = table.aligned(1, None).cast(knots.dtype).columns
    x = context.emit_columns([column], context.precision.working_dtype(F64))
    result, (low, high) = emit_interpolation(x, knots, model.y_thresholds_), knots[[0, -1]].tolist()
    if model.out_of_bounds == "clip" or len(knots) == 1:
        return result
    if model.out_of_bounds == "raise":
        is_outside = (input_of(column) < low) | (input_of(column) > high)
        context.reject_values(column, is_outside, f"is outside the training range from {low:g} to {high:g}")
    return x.graph.where((x >= low) & (x <= high), result, np.nan)


def emit_isotonic_column(context: Context, model: Any, table: Table) -> Table:
    result = emit_isotonic(context, model, table).cast(context.precision.working_dtype(model.X_thresholds_.dtype))
    return as_output_of(model, replace(Table.from_tensor(result, type(model).__name__), is_vector=True))
