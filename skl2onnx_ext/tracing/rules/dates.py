"""Dates and durations: `pd.to_datetime`, and the fields of `.dt` and of a single date."""

import calendar
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...ir.expressions.expr import TRUE, Expr, constant, lookup
from ...utils.arrays import BOOL, F64, I32, I64, OBJECT
from ...utils.dates import MILLISECONDS_PER_DAY, to_milliseconds, unit_of
from .. import calendar as gregorian
from ..broadcasting import as_array, elementwise
from ..calendar import date_from_days, day_of_week, days_of, quotient, remainder
from ..cells import Cell, concat, number, text
from ..date_parsing import from_digits, from_fields, parse_dates
from ..lookups import count_below
from ..proxies import Accessor, Array, Frame, Rows, Scalar, Series
from ..registry import RULES, attribute, rule
from ..session import python_raises_if, refuse

_DATE_DTYPE = pd.to_datetime(pd.Series(["2024-12-31"])).dtype
_COLUMNS = {"year": "Y", "month": "m", "day": "d", "hour": "H", "minute": "M", "second": "S"}


class _IsoDate(NamedTuple):
    year: Scalar
    week: Scalar
    weekday: Scalar


def _scaled(x: Expr, unit: str) -> Expr:
    factor = pd.Timedelta(1, unit) / pd.Timedelta(1, "ms")
    return x.cast(F64) * factor if factor >= 1 else x.cast(F64) / round(1 / factor)


@rule("pandas.to_datetime", "pandas.Timestamp")
def to_datetime(
    arg: Any,
    errors: str = "raise",
    dayfirst: bool = False,
    *,
    utc: bool = False,
    format: str | None = None,
    unit: str | None = None,
    infer_datetime_format: Any = None,
    cache: bool = True,
) -> Any:
    def parsed(cell: Cell) -> Cell:
        is_utc = utc
        if cell.dtype.kind == "M":
            if utc and str(getattr(cell.dtype, "tz", "UTC")) != "UTC":
                refuse("the file knows no time zones", "Convert the dates to UTC before the pipeline.")
            return cell.with_dtype(pd.DatetimeTZDtype(tz="UTC")) if utc else cell
        if cell.expr.op == "to_text" and format in ("%Y%m%d", "%Y%m"):
            cell = number(cell.expr.operands[0])
        if cell.is_text:
            expr, is_marked = parse_dates(cell.expr, format, dayfirst)
            is_utc = utc or is_marked
        elif format in ("%Y%m%d", "%Y%m", "%Y"):
            expr = from_digits(cell.expr.cast(F64), format, TRUE)
        elif format is None:
            expr = _scaled(cell.expr, unit or "ns")
        else:
            refuse(f"numbers cannot be read in the date format {format!r}")
        if errors != "coerce":
            python_raises_if(expr.is_nan() & ~cell.is_missing, "a value is not a date")
        dtype = _DATE_DTYPE if unit is None else pd.to_datetime(pd.Series([1]), unit=unit).dtype
        return Cell(expr, pd.DatetimeTZDtype(np.datetime_data(dtype)[0], "UTC") if is_utc else dtype)

    if isinstance(arg, Frame | dict):
        columns = {_COLUMNS[str(label).lower().removesuffix("s")]: each for label, each in arg.items()}

        def assembled(*cells: Cell) -> Cell:
            expr = from_fields({name: each.expr.cast(F64) for name, each in zip(columns, cells, strict=True)}, TRUE)
            if errors != "coerce":
                python_raises_if(expr.is_nan(), "the fields do not make a date")
            return Cell(expr, _DATE_DTYPE)

        return elementwise(assembled, *columns.values())
    return date_index(elementwise(parsed, arg)) if isinstance(arg, Array) else elementwise(parsed, arg)


@rule("datetime.datetime.strptime")
def strptime(value: Scalar, format: str) -> Any:
    result = to_datetime(value, "coerce", format=format)
    if Scalar(number(result.cell_.is_missing)):
        raise ValueError("the text does not match the format")
    return result


class DateIndex(Series):
    """It has the fields of `.dt` itself."""

    def rule_name_(self, name: str) -> str:
        return f"dt.{name}" if f"dt.{name}" in RULES else super().rule_name_(name)


@rule("pandas.DatetimeIndex")
def date_index(data: Any) -> DateIndex:
    cell = to_datetime(Series(data.cell_ if isinstance(data, Series) else as_array(data).cells_[0], Rows())).cell_
    return DateIndex(cell, replace(data.rows_, index=None))


@rule("pandas.to_timedelta")
def to_timedelta(arg: Any, unit: str = "ns") -> Any:
    def converted(cell: Cell) -> Cell:
        if cell.is_text:
            refuse("text cannot be read as a duration", "Split it into numbers.")
        return cell if cell.is_temporal else Cell(_scaled(cell.expr, unit), np.dtype("m8[ns]"))

    return elementwise(converted, arg)


@attribute("Series.dt")
def accessor(X: Series) -> Accessor:
    if not X.cell_.is_temporal:
        raise AttributeError("Can only use .dt accessor with datetimelike values")
    return Accessor("dt", X)


def _part(position: int) -> Callable[[Expr], Expr]:
    return lambda ms: date_from_days(days_of(ms))[position]


def _time(unit: int, count: int) -> Callable[[Expr], Expr]:
    return lambda ms: remainder(quotient(ms, unit), count)


_year, _month, _day = map(_part, range(3))


def _days_in_month(ms: Expr) -> Expr:
    return gregorian.days_in_month(_year(ms), _month(ms))


def _is_month_end(ms: Expr) -> Expr:
    return _day(ms).equals(_days_in_month(ms))


_FIELDS: dict[str, Callable[[Expr], Expr]] = {
    **{"year": _year, "month": _month, "day": _day},
    **{"hour": _time(3_600_000, 24), "minute": _time(60_000, 60), "second": _time(1000, 60)},
    **dict.fromkeys(("dayofweek", "day_of_week", "weekday"), lambda ms: day_of_week(days_of(ms))),
    **dict.fromkeys(("dayofyear", "day_of_year"), lambda ms: gregorian.day_of_year(days_of(ms))),
    **dict.fromkeys(("days_in_month", "daysinmonth"), _days_in_month),
    "quarter": lambda ms: quotient(_month(ms) + 2, 3),
    "is_leap_year": lambda ms: gregorian.is_leap_year(_year(ms)),
    "is_month_start": lambda ms: _day(ms).equals(1),
    "is_month_end": _is_month_end,
    "is_quarter_start": lambda ms: _day(ms).equals(1) & remainder(_month(ms), 3).equals(1),
    "is_quarter_end": lambda ms: _is_month_end(ms) & remainder(_month(ms), 3).equals(0),
    "is_year_start": lambda ms: _day(ms).equals(1) & _month(ms).equals(1),
    "is_year_end": lambda ms: _day(ms).equals(31) & _month(ms).equals(12),
    "days": days_of,
    "seconds": _time(1000, 86_400),
}


def _field(name: str, X: Any) -> Any:
    expr = _FIELDS[name](X.cell_.expr)
    dtype = BOOL if expr.dtype == BOOL else I64 if name == "days" or isinstance(X, Scalar) else I32
    result = X.with_cells_([Cell(expr, dtype)])
    return (lambda: result) if name == "weekday" and isinstance(X, Scalar) else result


for _name in _FIELDS:
    attribute(f"dt.{_name}")(partial(_field, _name))


@rule("dt.total_seconds")
def total_seconds(X: Any) -> Any:
    """pandas first rounds a long count of nanoseconds to a double."""
    milliseconds = X.cell_.expr
    return X.with_cells_([number(milliseconds * 1e6 / 1e9 if unit_of(X.cell_.dtype) == "ns" else milliseconds / 1000)])


@rule("dt.isocalendar")
def isocalendar(X: Any) -> Any:
    days = days_of(X.cell_.expr)
    exprs = (*gregorian.iso_year_and_week(days), day_of_week(days) + 1)
    if isinstance(X, Scalar):
        return _IsoDate(*(Scalar(Cell(each, I64)) for each in exprs))
    return Frame(["year", "week", "day"], [Cell(each, pd.UInt32Dtype()) for each in exprs], X.rows_)


@rule("dt.floor")
def floor(X: Any, freq: str) -> Any:
    step = pd.Timedelta(pd.tseries.frequencies.to_offset(freq).nanos) / pd.Timedelta(1, "ms")
    return X.with_cells_([Cell(quotient(X.cell_.expr, step) * step, X.cell_.dtype)])


@rule("dt.normalize")
def normalize(X: Any) -> Any:
    return X.with_cells_([Cell(days_of(X.cell_.expr) * MILLISECONDS_PER_DAY, X.cell_.dtype)])


attribute("dt.date")(lambda X: (lambda: normalize(X)) if isinstance(X, Scalar) else normalize(X))


@rule("dt.tz_localize")
def tz_localize(X: Any, tz: Any) -> Any:
    if tz is not None:
        refuse("the file knows no time zones", "Convert the dates before the pipeline.")
    return X.with_cells_([X.cell_.with_dtype(X.example_().dt.tz_localize(None).dtype)])


@rule("dt.tz_convert")
def tz_convert(X: Series, tz: Any) -> Any:
    """The zone's offset is looked up among its changes."""
    if str(getattr(X.cell_.dtype, "tz", None)) != "UTC":
        refuse("the file can convert dates only from UTC", "Convert the dates before the pipeline.")
    changes, offsets = _offsets_of(tz or "UTC")
    period = count_below(X.cell_.expr, changes, includes_equal=True)
    local = X.cell_.expr + lookup(period, dict(enumerate(offsets)), offsets[0], F64)
    return X.with_cells_([Cell(local, X.example_().dt.tz_convert(tz).dtype)])


@lru_cache(maxsize=8)
def _offsets_of(tz: Any) -> tuple[list[float], list[float]]:
    """In milliseconds: the times from 1950 to 2100 at which the zone's offset changes, and the offsets around them."""
    if tz == "UTC":
        return [], [0.0]
    times = pd.Series(pd.date_range("1950", "2100", freq="30min", tz="UTC"))
    utc = to_milliseconds(times)
    offsets = to_milliseconds(times.dt.tz_convert(tz)) - utc
    changes = np.flatnonzero(np.diff(offsets)) + 1
    return utc[changes].tolist(), offsets[[0, *changes]].tolist()


def _spelled(field: str, spell: Callable[[int], str], values: range) -> Callable[[Expr], Expr]:
    return lambda ms: lookup(_FIELDS[field](ms), {each: spell(each) for each in values}, "", OBJECT)


_DIRECTIVES: dict[str, Callable[[Expr], Expr]] = {
    "Y": lambda ms: _year(ms).cast(I64).apply("to_text", dtype=OBJECT),
    **{letter: _spelled(name, "{:02}".format, range(60)) for name, letter in _COLUMNS.items() if letter != "Y"},
    "j": _spelled("dayofyear", "{:03}".format, range(1, 367)),
    "q": _spelled("quarter", str, range(1, 5)),
    "y": lambda ms: lookup(remainder(_year(ms), 100), {each: f"{each:02}" for each in range(100)}, "", OBJECT),
    "w": _spelled("weekday", lambda day: str((day + 1) % 7), range(7)),
    "A": _spelled("weekday", calendar.day_name.__getitem__, range(7)),
    "a": _spelled("weekday", calendar.day_abbr.__getitem__, range(7)),
    "B": _spelled("month", calendar.month_name.__getitem__, range(1, 13)),
    "b": _spelled("month", calendar.month_abbr.__getitem__, range(1, 13)),
}


@rule("dt.strftime")
def strftime(X: Any, date_format: str) -> Any:
    parts = re.split(r"%(.)", date_format)
    if unknown := set(parts[1::2]) - set(_DIRECTIVES):
        refuse(f"the directive %{min(unknown)} of `strftime` cannot be traced")
    exprs = [_DIRECTIVES[each](X.cell_.expr) if i % 2 else constant(each, OBJECT) for i, each in enumerate(parts)]
    return X.with_cells_([text(reduce(concat, exprs), X.cell_.is_missing)])


@rule("dt.to_period")
def to_period(X: Series, freq: str) -> Any:
    """As its text, which is all that an encoder or `astype(str)` sees of it."""
    formats = {"Y": "%Y", "Q": "%YQ%q", "M": "%Y-%m", "D": "%Y-%m-%d"}
    if freq not in formats:
        refuse(f"periods of frequency {freq!r} cannot be traced")
    return X.with_cells_([strftime(X, formats[freq]).cell_.with_dtype(pd.PeriodDtype(freq))])


rule("dt.toordinal")(lambda X: Scalar(Cell(days_of(X.cell_.expr) + pd.Timestamp(0).toordinal(), I64)))
rule("dt.timestamp")(lambda X: Scalar(number(X.cell_.expr / 1000)))
rule("dt.isoweekday")(lambda X: X.dayofweek + 1)
attribute("dt.week", "dt.weekofyear")(lambda X: isocalendar(X).week)
rule("dt.day_name")(lambda X: strftime(X, "%A"))
rule("dt.month_name")(lambda X: strftime(X, "%B"))
