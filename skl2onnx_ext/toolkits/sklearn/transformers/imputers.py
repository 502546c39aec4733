"""Imputers. Ahead of trees they fold into the direction that a missing value takes at each split."""

import math
from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.set_output import as_output_of
from ....ir.categories import is_missing, map_categories, with_missing_marker
from ....ir.column_ops import Replace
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
    is_sparse = table.is_sparse and model.missing_values != 0 if model.sparse == "auto" else model.sparse
    return indicators.sparse() if is_sparse else as_output_of(model, indicators)


def _with_none_for_nulls(table: Table) -> Table:
    """scikit-learn reads a null among the texts of polars or Arrow as None, which an imputer of NaN lets through."""
    if not table.is_polars_or_arrow:
        return table
    return table.map(
        lambda column: column.noting(missing_markers=(None,), null_is_none=True) if column.is_text else column
    )


def _marker(column: Column, missing_values: Any) -> Any:
    """The value that marks a missing entry as this column carries it, or None if it cannot occur there."""
    if column.is_text and column.notes.null_is_none and isinstance(missing_values, float):
        return None
    if column.is_text:
        return "" if is_missing(missing_values) else missing_values if isinstance(missing_values, str) else None
    if is_missing(missing_values):
        return math.nan if column.dtype.kind == "f" else None
    if isinstance(missing_values, str):
        return None
    return float(column.dtype.type(missing_values)) if column.dtype.kind == "f" else missing_values


def _fill(column: Column, missing_values: Any, fill: Any, table: Table) -> Column:
    marker = _marker(column, missing_values)
    if column.is_text and marker not in (None, str(fill)):
        return with_missing_marker(column, [missing_values]).then(Replace(marker, str(fill)))
    # Text among numbers can only go on to an encoder, as an unseen category.
    if column.is_text or marker is None or isinstance(fill, str):
        return column
    column = column.cast(F64) if table.is_object_array and column.dtype.kind == "f" else column
    return column.then(Replace(marker, -0.0 if table.is_sparse and fill == 0 else fill))


def _indicators(indicator: Any, table: Table, missing_values: Any) -> Table:
    def indicator_of(column: Column) -> Column:
        marker = _marker(column, missing_values)
        keys = [] if marker is None else [marker]
        return map_categories(with_missing_marker(column, [missing_values]), keys, [1] * len(keys), 0)

    return Table([indicator_of(table.columns[i]) for i in np.asarray(indicator.features_)], Container.ARRAY).cast(BOOL)
