"""Arithmetic and comparisons on dates and durations. They are exact to the microsecond."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo

import numpy as np
import pandas as pd

from ..ir.expressions.expr import Expr
from ..utils.arrays import F64, I64
from ..utils.dates import MILLISECONDS_PER_DAY, unit_of, zone_name, zone_of
from .cells import Cell, as_number, literal
from .session import current, file_cannot_read_if, refuse
from .zones import converted, fixed_offset, instant_of, is_skipped_or_repeated, refuse_changing_offset, utc_of


def compute_on_dates(name: str, function: Callable[..., Expr] | None, cells: Sequence[Cell]) -> Cell:
    """`function` is the ufunc of that name, on expressions."""
    a, b = cells[0], cells[-1]
    kinds = "".join(each.dtype.kind if each.is_temporal else "1" for each in cells)
    durations = [each.dtype for each in (a, b) if each.dtype.kind == "m"]
    duration = durations[0] if durations else np.dtype(f"m8[{unit_of((a if a.is_temporal else b).dtype)}]")
    results = {
        "add": {"Mm": a.dtype, "mM": b.dtype, "mm": duration},
        "subtract": {"MM": duration, "Mm": a.dtype, "mm": duration},
        "multiply": {"m1": duration, "1m": duration},
        "divide": {"mm": F64, "m1": duration},
        "floor_divide": {"mm": I64},
        **{each: {"m": duration} for each in ("absolute", "negative")},
        **{each: {"MM": a.dtype, "mm": duration} for each in ("minimum", "maximum", "fmin", "fmax")},
    }
    if (dtype := results.get(name, {}).get(kinds)) is None or function is None:
        refuse(f"`{name}` of {' and '.join(str(each.dtype) for each in cells)} cannot be traced")
    if (name, kinds) == ("subtract", "MM"):
        return Cell(converted((microseconds(utc_of(a)) - microseconds(utc_of(b))) / 1000), dtype)
    if name.endswith("divide") and kinds == "mm":
        in_nanoseconds = "ns" in (unit_of(a.dtype), unit_of(b.dtype))
        return Cell(function(ticks(a.expr, in_nanoseconds), ticks(b.expr, in_nanoseconds)), dtype)
    for cell in cells:
        if fixed_offset(zone_of(cell.dtype)) is None:
            refuse_changing_offset(cell)
    if kinds == "MM":
        _require_same_zone(a, b)
        return Cell(function(instant_of(a), instant_of(b)), dtype)
    return Cell(function(*(as_number(each).expr.cast(F64) for each in cells)), dtype)


def compare_dates(compare: Callable[[Expr, Expr], Expr], a: Cell, b: Cell) -> Expr:
    """Local times are in the order of their instants, except within the hour that the end of summer time repeats."""
    zone = zone_of(a.dtype) or zone_of(b.dtype)
    a, b = (_as_date_in(zone, each) for each in (a, b))
    if zone_name(a.dtype) != zone_name(b.dtype) and a.is_temporal and b.is_temporal:
        return compare(utc_of(a), utc_of(b))
    first, second = instant_of(a), instant_of(b)
    are_repeated = is_skipped_or_repeated(first, zone) & is_skipped_or_repeated(second, zone)
    file_cannot_read_if(
        are_repeated & ((first - second).apply("absolute") < MILLISECONDS_PER_DAY),
        f"two dates that are compared lie in the hour that occurs twice in {zone}",
    )
    return compare(first, second)


def _as_date_in(zone: tzinfo | None, cell: Cell) -> Cell:
    """pandas reads text that a column is compared with on that column's clock."""
    if not isinstance(cell.literal, str | datetime):
        return cell
    when = pd.Timestamp(cell.literal)
    if zone is not None and (when.tz is not None or isinstance(cell.literal, str)):
        when = when.tz_localize(zone) if when.tz is None else when.tz_convert(zone)
    return literal(when)


def _require_same_zone(a: Cell, b: Cell) -> None:
    if zone_name(a.dtype) != zone_name(b.dtype):
        refuse("dates in two time zones are combined", "Convert both to UTC first.")


def microseconds(milliseconds: Expr) -> Expr:
    """A double holds the milliseconds of a date before 2109 closely enough to give these back."""
    return (milliseconds * 1000).apply("rint")


def ticks(milliseconds: Expr, in_nanoseconds: bool) -> Expr:
    """Of a duration: the whole number that pandas holds, as the double that it rounds that to."""
    is_difference = milliseconds.op == "divide" and milliseconds.operands[0].op == "subtract"
    if is_difference and milliseconds in current().converted_dates:  # it was computed in microseconds
        return milliseconds.operands[0] * 1000 if in_nanoseconds else milliseconds.operands[0]
    return (milliseconds * 1e6).apply("rint") if in_nanoseconds else microseconds(milliseconds)
