"""Looks cells up in the tables that the code holds: dicts, sets and Series."""

import datetime
import math
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from ..ir.categories import is_missing
from ..ir.date_use import DateUse
from ..ir.expressions.expr import FALSE, Expr, constant, is_in, lookup, where
from ..utils.arrays import F64, I64, OBJECT, DType, next_after
from .cells import TEXT_DTYPE, Cell, literal
from .session import note_compared, refuse
from .zones import note_use


def _key_of(cell: Cell, key: Any) -> Any:
    """The key as the cell's expression would hold it, or None if the cell can never equal it."""
    key = key.value if isinstance(key, Enum) else key
    if cell.is_text:
        return str(key) if isinstance(key, str | pd.Interval) else None
    if cell.is_temporal:
        is_date = isinstance(key, str | datetime.date | np.datetime64)
        return literal(pd.Timestamp(key) if is_date else key).expr.parameter
    return np.asarray(key).item() if isinstance(key, int | float | np.number | np.bool_) else None


def _table(cell: Cell, keys: Sequence[Any], values: Sequence[Any], default: Any, dtype: DType) -> Expr:
    """The value at each key. Among the keys, a missing value matches a missing cell."""
    note_use(cell, DateUse(reads_instant=True))
    if not (cell.is_text or cell.is_temporal or cell.alternative):
        note_compared(cell.expr, keys)
    views = [cell, *([cell.alternative] if cell.alternative else [])]
    result = constant(default, dtype)
    for view in sorted(views, key=lambda each: each.is_text):
        own = {_key_of(view, key): value for key, value in zip(keys, values, strict=True) if not is_missing(key)}
        own.pop(None, None)
        found = lookup(view.expr, own, default, dtype)
        result = found if result.is_constant else where(is_in(view.expr, own), found, result)
    if_missing = next((value for key, value in zip(keys, values, strict=True) if is_missing(key)), default)
    is_same = if_missing is default or if_missing == default
    if is_same and not (cell.is_text and any(isinstance(key, str) and not key for key in keys)):
        return result
    return where(cell.is_missing, constant(if_missing, dtype), result)


def count_below(x: Expr, edges: Sequence[Any], includes_equal: bool) -> Expr:
    """How many of the ascending edges lie below the value. None does for NaN."""
    cuts = np.asarray(edges)
    cuts = cuts.astype(I64 if x.dtype.kind in "iu" and cuts.dtype.kind in "iu" else F64)
    if includes_equal and len(cuts) and cuts[0] == -np.inf:  # no cut can lie below this edge
        return count_below(x, edges[1:], includes_equal) + (~x.is_nan()).cast(I64)
    cuts = next_after(cuts, -1) if includes_equal else cuts[cuts < np.inf]
    if not len(cuts):
        return constant(0, I64)
    return x.cast(cuts.dtype).apply("count_below", dtype=I64, parameter=tuple(cuts.tolist()))


def interpolate(cell: Cell, xp: Any, fp: Any, left: float | None = None, right: float | None = None) -> Cell:
    """As `np.interp`."""
    x, xp, fp = cell.expr.cast(F64), np.asarray(xp, F64), np.asarray(fp, F64)
    segment = count_below(x, xp.tolist(), includes_equal=True)
    start, base, slope = (
        lookup(segment, dict(enumerate(each.tolist(), 1)), 0.0, F64) for each in (xp, fp, np.diff(fp) / np.diff(xp))
    )
    inside = where(x > xp[-1], fp[-1] if right is None else right, slope * (x - start) + base)
    return Cell(where(x < xp[0], fp[0] if left is None else left, inside), F64)


def contains(keys: Iterable[Any], cells: Sequence[Cell]) -> Expr:
    """With several cells, each key is a tuple."""
    cell, listed = _as_one(cells, list(keys))
    return _table(cell, listed, [True] * len(listed), False, np.dtype(bool))


def look_up(keys: Iterable[Any], values: Any, cells: Sequence[Cell], default: Any = np.nan) -> Cell:
    """`values` is a list, or a Series whose dtype the result keeps. A NaN `default` is the column's missing value."""
    cell, listed = _as_one(cells, list(keys))
    series = values if isinstance(values, pd.Series) else pd.Series(list(values) or [np.nan], dtype=OBJECT)
    items = series.tolist()[: len(listed)]
    present = [each for each in (*items, default) if not is_missing(each)]
    if any(isinstance(each, str | pd.Interval) for each in present):
        spelled = ["" if is_missing(each) else str(each) for each in (*items, default)]
        found = _table(cell, listed, spelled[:-1], spelled[-1], OBJECT)
        absent = [is_missing(each) for each in (*items, default)]
        missing = _table(cell, listed, absent[:-1], absent[-1], np.dtype(bool)) if any(absent) else FALSE
        is_all_text = all(isinstance(each, str) for each in present)
        return Cell(found, TEXT_DTYPE if is_all_text else OBJECT, missing)
    if not all(isinstance(each, int | float | np.number | np.bool_) for each in present):
        return _look_up_dates(cell, listed, items, default)
    shown = series.dtype if series.dtype.kind in "biuf" and is_missing(default) else np.array(present or [1.0]).dtype
    numbers = [math.nan if is_missing(each) else each for each in (*items, default)]
    computed = shown if shown.kind == "f" or len(present) == len(numbers) else F64
    computed = getattr(computed, "numpy_dtype", computed)
    has_missing_item = len(present) + is_missing(default) < len(numbers) and shown.kind in "iu"
    return Cell(_table(cell, listed, numbers[:-1], numbers[-1], computed), F64 if has_missing_item else shown)


def _look_up_dates(cell: Cell, keys: Sequence[Any], items: Sequence[Any], default: Any) -> Cell:
    cells = [literal(each) for each in (*items, default)]
    *values, fallback = (each.expr.parameter for each in cells)
    return Cell(_table(cell, keys, values, fallback, F64), next(each.dtype for each in cells if each.is_temporal))


def _as_one(cells: Sequence[Cell], keys: list[Any]) -> tuple[Cell, list[Any]]:
    """One cell in place of several: a number made of the position of each value among those of its part of the keys."""
    if len(cells) == 1:
        return cells[0], keys
    rows = [key if isinstance(key, tuple) and len(key) == len(cells) else None for key in keys]
    combined, numbers, stride = constant(0, I64), [0] * len(keys), 1
    for i, cell in enumerate(cells):
        parts = [None if row is None else np.nan if is_missing(row[i]) else row[i] for row in rows]
        code = {part: n for n, part in enumerate(dict.fromkeys(parts), 1) if part is not None}
        found = _table(cell, list(code), [n * stride for n in code.values()], 0, I64)
        combined = found if combined.is_constant and not i else combined + found
        numbers = [total + code.get(part, 0) * stride for total, part in zip(numbers, parts, strict=True)]
        stride *= len(code) + 2
    if stride > 2**53:
        refuse("a table has too many combinations of keys")
    return Cell(combined, I64), [-1 if row is None else total for row, total in zip(rows, numbers, strict=True)]
