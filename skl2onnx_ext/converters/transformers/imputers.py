"""Imputers, which fold into the side that a missing value takes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ...ir.categories import is_missing, map_categories
from ...ir.column_ops import Replace
from ...ir.table import Column, Container, Table, hstack
from ...readers.sklearn.reader import matched
from ...utils.arrays import BOOL, F64
from .compose import as_output_of

if TYPE_CHECKING:
    from ..context import Context


def impute(context: Context, model: Any, table: Table) -> Table:
    table = matched(model, table)
    table = table.floats() if model.strategy in ("mean", "median") else table.validated()
    statistics = model.statistics_
    keeps_empty = getattr(model, "keep_empty_features", False)
    kept = [i for i, fill in enumerate(statistics) if keeps_empty or fill == fill]
    fills = statistics[kept].astype(getattr(model, "_fill_dtype", statistics.dtype))
    columns = [_fill(table.columns[i], model.missing_values, fill, table) for i, fill in zip(kept, fills, strict=True)]
    filled = Table(columns, table.container, is_object_array=table.is_object_array)
    if model.add_indicator:
        filled = hstack([filled, _missing_flags(model.indicator_, table, model.missing_values)], table.container)
    return as_output_of(model, filled)


def indicate_missing(context: Context, model: Any, table: Table) -> Table:
    flags = _missing_flags(model, matched(model, table).validated(), model.missing_values)
    is_sparse = table.is_sparse and model.missing_values != 0 if model.sparse == "auto" else model.sparse
    return flags.sparse() if is_sparse else as_output_of(model, flags)


def _marker(column: Column, missing_values: Any) -> Any:
    """As the column carries it, or None if it cannot occur there."""
    if column.is_text:
        return "" if is_missing(missing_values) else missing_values if isinstance(missing_values, str) else None
    if is_missing(missing_values):
        return math.nan if column.dtype.kind == "f" else None
    if isinstance(missing_values, str):
        return None
    return float(column.dtype.type(missing_values)) if column.dtype.kind == "f" else missing_values


def _fill(column: Column, missing_values: Any, fill: Any, table: Table) -> Column:
    marker = _marker(column, missing_values)
    if column.is_text:
        return column if marker in (None, str(fill)) else column.then(Replace(marker, str(fill)))
    if marker is None or isinstance(fill, str):  # text among numbers can only go on to an encoder, as an unseen level
        return column
    column = column.cast(F64) if table.is_object_array and column.dtype.kind == "f" else column
    return column.then(Replace(marker, -0.0 if table.is_sparse and fill == 0 else fill))


def _missing_flags(indicator: Any, table: Table, missing_values: Any) -> Table:
    def flag(column: Column) -> Column:
        marker = _marker(column, missing_values)
        return map_categories(column, *(([], []) if marker is None else ([marker], [1])), 0)

    return Table([flag(table.columns[i]) for i in np.asarray(indicator.features_)], Container.ARRAY).cast(BOOL)
