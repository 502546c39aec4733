"""Time zones. A date is the time on its own clock, so the trace notes where code depends on which clock that is."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import tzinfo
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..ir.date_use import DateUse
from ..ir.expressions.expr import FALSE, Expr, in_order, lookup
from ..utils.arrays import BOOL, F64, I64, Array
from ..utils.dates import MILLISECONDS_PER_DAY, to_milliseconds, zone_of
from .cells import Cell
from .session import current, file_cannot_read_if, refuse

_FIRST_YEAR, _LAST_YEAR = 1950, 2099
_START, _END = (pd.Timestamp(year, 1, 1).value // 10**6 for year in (_FIRST_YEAR, _LAST_YEAR + 1))


def note_use(cell: Cell, use: DateUse) -> None:
    """Of the input columns on whose clock the dates still are."""
    session = current()
    for each in in_order([cell.expr], session.converted_dates) if cell.dtype.kind == "M" else ():
        if each.op == "input" and each.parameter.unsupported_dtype == "dates":
            session.date_uses[each] = session.date_uses.get(each, DateUse()).joined(use)
        elif each in session.parsed_offsets and (use.reads_instant or use.assumes_utc):
            offset, expected = session.parsed_offsets[each]
            is_same = offset.is_nan() if np.isnan(expected) else offset.equals(expected)
            file_cannot_read_if(~is_same & ~each.is_nan(), "a date's offset from UTC is not that of the sample")


def clock_of(cell: Cell) -> Expr:
    """For code that reads local fields."""
    note_use(cell, DateUse(reads_clock=True))
    return cell.expr


def instant_of(cell: Cell) -> Expr:
    """For code that converts, subtracts or compares. It is on the clock of the cell's dtype, whatever the data's."""
    offset, expected = current().parsed_offsets.get(cell.expr, (None, np.nan))
    if offset is None or np.isnan(expected):
        note_use(cell, DateUse(reads_instant=True))
        return cell.expr
    file_cannot_read_if(
        offset.is_nan() & ~cell.is_missing, "a date has no offset from UTC, as those of the sample have"
    )
    return converted(cell.expr - (offset - expected))


def converted(expr: Expr, given: Expr | None = None) -> Expr:
    """Marks dates as independent of the data's zone. They must be another expression than the `given` ones."""
    expr = expr + 0 if expr is given and expr not in current().converted_dates else expr
    current().converted_dates.add(expr)
    return expr


def note_passed_on(cells: Iterable[Cell]) -> None:
    """What a later step does with computed dates is not known here."""
    for cell in cells:
        if cell.expr.op != "input":
            note_use(cell, DateUse(reads_clock=True, reads_instant=True))


def fixed_offset(zone: tzinfo | None) -> float | None:
    """In milliseconds, with 0 for no zone. None if the offset changes."""
    offset = pd.Timedelta(0) if zone is None else zone.utcoffset(None)
    return None if offset is None else offset.total_seconds() * 1000


def utc_of(cell: Cell) -> Expr:
    if (offset := fixed_offset(zone_of(cell.dtype))) is None:
        refuse_changing_offset(cell)
    return instant_of(cell) - offset if offset else instant_of(cell)


def refuse_changing_offset(cell: Cell) -> NoReturn:
    refuse(
        f"the file has only the local times of {zone_of(cell.dtype)}, and one hour of those occurs twice each year",
        "Give the sample these dates in UTC, and compute with them before `tz_convert`.",
    )


def on_clock_of(utc: Expr, zone: tzinfo) -> Expr:
    """The zone's offset is looked up among its changes."""
    if (offset := fixed_offset(zone)) is not None:
        return utc + offset if offset else utc
    cause = f"a date is outside the years {_FIRST_YEAR} to {_LAST_YEAR}, for which the file knows the time zone {zone}"
    file_cannot_read_if((utc < _START) | (utc >= _END), cause)
    changes, offsets = _changes_of(zone)
    return utc + lookup(_count_reached(utc, changes), dict(enumerate(offsets.tolist())), offsets[0], F64)


def is_skipped_or_repeated(local: Expr, zone: tzinfo | None) -> Expr:
    """Whether a change of the zone's offset leaves the local time without an instant, or with two."""
    if zone is None or fixed_offset(zone) is not None:
        return FALSE
    changes, offsets = _changes_of(zone)
    bounds = np.sort(np.concatenate([changes + offsets[:-1], changes + offsets[1:]]))
    return lookup(_count_reached(local, bounds), dict.fromkeys(range(1, len(bounds), 2), True), False, BOOL)


def _count_reached(x: Expr, bounds: Array) -> Expr:
    return x.apply("count_below", dtype=I64, parameter=tuple(np.nextafter(bounds, -np.inf).tolist()))


def _changes_of(zone: Any) -> tuple[Array, Array]:
    """In milliseconds: the times at which the zone's offset changes, and the offsets around them.

    It changes at most once a day, and a bisection finds the second.
    """

    def offsets_at(utc: Array) -> Array:
        return to_milliseconds(pd.Series(pd.to_datetime(utc, unit="ms", utc=True)).dt.tz_convert(zone)) - utc

    days = np.arange(_START, _END + 1, MILLISECONDS_PER_DAY)
    offsets = offsets_at(days)
    before = np.flatnonzero(np.diff(offsets))
    low, high = days[before] // 1000, days[before + 1] // 1000
    while (high - low > 1).any():
        middle = (low + high) // 2
        is_early = offsets_at(middle * 1000) == offsets[before]
        low, high = np.where(is_early, middle, low), np.where(is_early, high, middle)
    return high * 1000.0, offsets[[0, *(before + 1)]]
