"""Imputers. Ahead of trees they fold into the direction that a missing value takes at each split."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ....frontend.context import Context
from ....frontend.set_output import as_output_of
from ....ir.categories import is_missing, map_categories
from ....ir.column_ops import Replace
from ....ir.conditions import holds_no_value, input_of, is_infinite
from ....ir.missing_text import MISSING, resolved, respelled, spelled
from ....ir.table import Column, Container, Table, hstack
from ....utils.arrays import BOOL, F64


def impute(context: Context, model: Any, table: Table) -> Table:
    table = _with_none_for_nulls(table.aligned_with(model))
    table = table.floats() if model.strategy in ("mean", "median") else table.validated()
    statistics = model.statistics_
    keeps_empty = getattr(model, "keep_empty_features", False)
    kept = [i for i, fill in enumerate(statistics) if keeps_empty or fill == fill]
    fills = statistics[kept].astype(getattr(model, "_fill_dtype", statistics.dtype))
    columns = [_fill(table.columns[i], model.missing_values, fill, table) for i, fill in zip(kept, fills, strict=True)]
    return imputer_output(model, Table(columns, table.container, is_object_array=table.is_object_array), table)


def imputer_output(model: Any, filled: Table, given: Table) -> Table:
    if model.add_indicator:
        filled = hstack([filled, _indicators(model.indicator_, given, model.missing_values)], filled.container)
    return as_output_of(model, filled)


def indicate_missing(context: Context, model: Any, table: Table) -> Table:
    table = _with_none_for_nulls(table.aligned_with(model))
    indicators = _indicators(model, table.validated(), model.missing_values)
    for i, column in enumerate(table.columns):
        if table.dtype.kind == "f":
            context.reject_values(column, is_infinite(input_of(column)), "is infinite")
            if not is_missing(model.missing_values):
                context.reject_values(column, holds_no_value(column), "is NaN")
        if model.error_on_new and model.features == "missing-only" and i not in model.features_:
            is_new = input_of(_indicator(column, model.missing_values)).equals(1)
            context.reject_values(column, is_new, "is missing for the first time")
    is_sparse = table.is_sparse and model.missing_values != 0 if model.sparse == "auto" else model.sparse
    return indicators.sparse() if is_sparse else as_output_of(model, indicators)


def _with_none_for_nulls(table: Table) -> Table:
    """scikit-learn reads a null among the texts of polars or Arrow as None, which an imputer of NaN lets through."""
    if not table.is_polars_or_arrow:
        return table
    return table.map(lambda column: resolved(column, [None]))


def _marker(column: Column, missing_values: Any) -> Any:
    """The number that marks a missing entry in this column, or None if it cannot occur there."""
    if is_missing(missing_values):
        return math.nan if column.dtype.kind == "f" else None
    if isinstance(missing_values, str):
        return None
    return float(column.dtype.type(missing_values)) if column.dtype.kind == "f" else missing_values


def _text_markers(column: Column, missing_values: Any) -> tuple[Column, list[Any]]:
    """The column as the imputer reads it, and the texts that mark a missing entry there."""
    if missing_values is pd.NA:
        return resolved(column), list(MISSING)
    can_occur = isinstance(missing_values, str) or is_missing(missing_values)
    return resolved(column, [missing_values]), [spelled(missing_values)] * can_occur


def _fill(column: Column, missing_values: Any, fill: Any, table: Table) -> Column:
    if column.is_text:
        column, markers = _text_markers(column, missing_values)
        return respelled(column, dict.fromkeys(markers, spelled(fill)))
    marker = _marker(column, missing_values)
    # Text among numbers can only go on to an encoder, as an unseen category.
    if marker is None or isinstance(fill, str):
        return column
    column = column.cast(F64) if table.is_object_array and column.dtype.kind == "f" else column
    return column.then(Replace(marker, -0.0 if table.is_sparse and fill == 0 else fill))


def _indicators(indicator: Any, table: Table, missing_values: Any) -> Table:
    columns = [_indicator(table.columns[i], missing_values) for i in np.asarray(indicator.features_)]
    return Table(columns, Container.ARRAY).cast(BOOL)


def _indicator(column: Column, missing_values: Any) -> Column:
    if column.is_text:
        column, keys = _text_markers(column, missing_values)
    else:
        keys = [] if (marker := _marker(column, missing_values)) is None else [marker]
    return map_categories(column, keys, [1] * len(keys), 0)
