"""Dates and durations: `pd.to_datetime`, and the fields of `.dt` and of a single date."""

import calendar
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta, timezone
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...ir.conditions import is_whole
from ...ir.date_use import DateUse
from ...ir.expressions.expr import NAN, Expr, constant, evaluate, lookup, where
from ...utils.arrays import BOOL, F64, I32, I64, OBJECT
from ...utils.dates import MILLISECONDS_PER_DAY, unit_of, zone_name, zone_of
from .. import calendar as gregorian
from ..broadcasting import as_array, cell_of, elementwise
from ..calendar import date_from_days, day_of_week, days_of, quotient, remainder
from ..cells import Cell, as_text, concat, example_of, number, text
from ..date_arithmetic import microseconds, ticks
from ..date_parsing import from_digits, from_fields, is_not_a_time, parse_dates, parse_iso_format
from ..paths import decide
from ..proxies import Accessor, Array, Frame, Rows, Scalar, Series
from ..registry import RULES, attribute, call, rule
from ..session import current, file_cannot_read_if, python_raises_if, refuse
from ..zones import clock_of, converted, fixed_offset, instant_of, is_skipped_or_repeated, note_use, on_clock_of, utc_of

_DATE_DTYPE = pd.to_datetime(pd.Series(["2024-12-31"])).dtype
_COLUMNS = {"year": "Y", "month": "m", "day": "d", "hour": "H", "minute": "M", "second": "S"}


class _IsoDate(NamedTuple):
    year: Scalar
    week: Scalar
    weekday: Scalar


def _scaled(x: Expr, unit: str) -> Expr:
    factor = pd.Timedelta(1, unit) / pd.Timedelta(1, "ms")
    return x.cast(F64) * factor if factor >= 1 else x.cast(F64) / round(1 / factor)


@rule("pandas.to_datetime")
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
    coerces = errors == "coerce"

    def parsed(cell: Cell) -> Cell:
        if cell.dtype.kind == "M":
            return _in_utc(cell) if utc else cell
        if cell.expr.op == "to_text" and format in ("%Y%m%d", "%Y%m"):
            cell = number(cell.expr.operands[0])
        if cell.is_text:
            is_alone = isinstance(arg, Scalar)
            dates = parse_dates(cell.expr, format, dayfirst, coerces or is_alone, is_alone)
            clock = _within_bounds(dates.clock, _DATE_DTYPE)
            if not coerces and is_alone:
                _require(~clock.is_nan() | is_not_a_time(cell.expr), "the text is not a date")
            elif not coerces:
                is_invalid = dates.is_read & clock.is_nan() & ~is_not_a_time(cell.expr)
                python_raises_if(is_invalid, "a date does not exist, or is out of bounds")
            return _with_offset(clock, dates.offset, utc)
        if format in ("%Y%m%d", "%Y%m", "%Y"):
            expr = from_digits(cell.expr.cast(F64), format)
        elif format is None:
            expr = _scaled(cell.expr, unit or "ns")
        else:
            refuse(f"numbers cannot be read in the date format {format!r}")
        dtype = _DATE_DTYPE if unit is None else pd.to_datetime(pd.Series([1]), unit=unit).dtype
        expr = converted(_within_bounds(expr, dtype))
        if not coerces:
            python_raises_if(expr.is_nan() & ~cell.is_missing, "a value is not a date")
        return Cell(expr, pd.DatetimeTZDtype(unit_of(dtype), "UTC") if utc else dtype)

    if isinstance(arg, Frame | dict):
        columns = {_COLUMNS[str(label).lower().removesuffix("s")]: each for label, each in arg.items()}
        result = elementwise(partial(_assembled, list(columns), coerces), *columns.values())
        return to_datetime(result, utc=True) if utc else result
    is_index = isinstance(arg, Array) or (isinstance(arg, Series) and arg.rows_.index is None)
    return date_index(elementwise(parsed, arg)) if is_index else elementwise(parsed, arg)


def _assembled(letters: list[str], coerces: bool, *cells: Cell) -> Cell:
    """pandas adds the time to the date, so it may be any number. Its releases differ on dates with odd fields."""
    fields = {name: each.expr.cast(F64) for name, each in zip(letters, cells, strict=True)}
    year, month, day = (fields.pop(name) for name in "Ymd")
    digits = year * 10_000 + month * 100 + day  # pandas 2 reads these
    is_present, expr = ~digits.is_nan(), from_digits(digits, "%Y%m%d")
    are_whole = is_whole(year) & is_whole(month) & is_whole(day)
    is_in_range = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    is_odd = (year < 1000) | (year > 9999) | ~are_whole | (~expr.is_nan() & ~is_in_range)
    file_cannot_read_if(is_present & is_odd, "the year, the month or the day is out of range")
    expr = _within_bounds(expr, _DATE_DTYPE)
    if not coerces:
        python_raises_if(expr.is_nan() & is_present & ~is_odd, "the fields do not make a date")
    for name, value in fields.items():
        expr += _scaled(value, {"H": "h", "M": "min", "S": "s"}[name])
    return Cell(converted(expr), _DATE_DTYPE)


def _within_bounds(milliseconds: Expr, dtype: Any) -> Expr:
    """NaN for a date that the dtype cannot hold. Nanoseconds, the unit of pandas 2, reach from 1677 to 2262."""
    if unit_of(dtype) != "ns":
        return milliseconds
    return where(milliseconds.apply("absolute") < 2.0**63 / 1e6, milliseconds, NAN)


def _with_offset(clock: Expr, offset: Expr, utc: bool) -> Cell:
    """Parsed text keeps its own clock, unless it is converted to UTC. The sample shows which offset its dtype has."""
    session, unit = current(), unit_of(_DATE_DTYPE)
    if utc:
        in_utc = clock if offset is NAN else clock - where(offset.is_nan(), 0, offset)
        return Cell(converted(in_utc, clock), pd.DatetimeTZDtype(unit, "UTC"))
    if offset is NAN:
        return Cell(clock, _DATE_DTYPE)
    expected = next((each for each in evaluate([offset], session.example_rows)[0].tolist() if each == each), np.nan)
    session.parsed_offsets[clock] = offset, expected
    if np.isnan(expected):
        return Cell(clock, _DATE_DTYPE)
    return Cell(clock, pd.DatetimeTZDtype(unit, timezone(timedelta(milliseconds=expected))))


def _in_utc(cell: Cell) -> Cell:
    if fixed_offset(zone_of(cell.dtype)) == 0 and cell.expr.op == "input":
        note_use(cell, DateUse(assumes_utc=True))
        expr = cell.expr
    else:
        expr = utc_of(cell)
    return Cell(converted(expr, cell.expr), pd.DatetimeTZDtype(unit_of(cell.dtype), "UTC"))


@rule("datetime.datetime.strptime")
def strptime(value: Scalar, format: str) -> Any:
    dates = parse_dates(as_text(value.cell_).expr, format, dayfirst=False, coerces=True, is_alone=True)
    _require(~dates.clock.is_nan(), "the text does not match the format")
    return value.with_cells_([_with_offset(dates.clock, dates.offset, utc=False)])


def _require(condition: Expr, problem: str) -> None:
    if not decide(condition):
        raise ValueError(problem)


def _from_iso_format(has_time: bool, value: Any) -> Scalar:
    dates = parse_iso_format(as_text(cell_of(value)).expr, has_time)
    _require(~dates.clock.is_nan(), "the text is not in ISO format")
    return Scalar(_with_offset(dates.clock, dates.offset, utc=False))


rule("datetime.datetime.fromisoformat")(partial(_from_iso_format, True))
rule("datetime.date.fromisoformat")(partial(_from_iso_format, False))


@rule("datetime.datetime", "datetime.date")
def make_date(year: Any, month: Any, day: Any, hour: Any = 0, minute: Any = 0, second: Any = 0) -> Scalar:
    cells = list(map(cell_of, (year, month, day, hour, minute, second)))
    if any(each.is_text or each.number_dtype.kind == "f" for each in cells):
        raise TypeError("the fields of a date must be integers")
    fields = {name: each.expr.cast(F64) for name, each in zip("YmdHMS", cells, strict=True)}
    is_valid = (fields["Y"] >= 1) & (fields["Y"] <= 9999) & (fields["S"] < 60)
    expr = from_fields(fields, reduce(Expr.__and__, [fields[each] >= 0 for each in "HMS"], is_valid))
    _require(~expr.is_nan(), "a field of the date is out of range")
    return Scalar(Cell(converted(expr), _DATE_DTYPE))


@rule("pandas.Timestamp")
def make_timestamp(*values: Any, unit: str | None = None, **fields: Any) -> Any:
    if len(values) == 1 and fields:
        refuse(f"`Timestamp` cannot be traced with `{next(iter(fields))}`", "Use `tz_localize` or `tz_convert`.")
    return to_datetime(values[0], unit=unit) if len(values) == 1 else call("datetime.datetime", *values, **fields)


@rule("datetime.timedelta")
def make_duration(days: Any = 0, seconds: Any = 0, *, minutes: Any = 0, hours: Any = 0, weeks: Any = 0) -> Scalar:
    given = zip((weeks, days, hours, minutes, seconds), ("W", "D", "h", "min", "s"), strict=True)
    total = reduce(
        Expr.__add__,
        [_scaled(cell_of(value).expr, unit) for value, unit in given if isinstance(value, Scalar) or value],
    )
    _require(total.apply("absolute") < 1e9 * MILLISECONDS_PER_DAY, "the duration is missing, or too long")
    return Scalar(Cell(microseconds(total) / 1000, np.dtype("m8[us]")))


@rule("pandas.Timedelta")
def make_timedelta(value: Any = None, unit: str = "ns", **parts: Any) -> Any:
    return call("datetime.timedelta", **parts) if value is None else to_timedelta(value, unit)


class DateIndex(Series):
    """It has the fields of `.dt` itself."""

    def with_cells_(self, cells: Sequence[Cell], rows: Rows | None = None) -> Series:
        return (DateIndex if cells[0].is_temporal else Series)(cells[0], rows or self.rows_, self.name)

    def example_(self) -> Any:
        return pd.Index(super().example_())

    def rule_name_(self, name: str) -> str:
        return f"dt.{name}" if f"dt.{name}" in RULES else super().rule_name_(name)


@rule("pandas.DatetimeIndex")
def date_index(data: Any) -> DateIndex:
    column = data if isinstance(data, Series) else Series(as_array(data).cells_[0], as_array(data).rows_)
    cell = to_datetime(column.with_cells_(column.cells_, replace(column.rows_, index="default"))).cell_
    return DateIndex(cell, replace(column.rows_, index=None), column.name)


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
    expr = _FIELDS[name](clock_of(X.cell_))
    dtype = BOOL if expr.dtype == BOOL else I64 if name == "days" or isinstance(X, Scalar) else I32
    result = X.with_cells_([Cell(expr, dtype)])
    return (lambda: result) if name == "weekday" and isinstance(X, Scalar) else result


for _name in _FIELDS:
    attribute(f"dt.{_name}")(partial(_field, _name))


@rule("dt.total_seconds")
def total_seconds(X: Any) -> Any:
    """A column is divided as a whole number. A single duration adds its microseconds to its seconds."""
    in_nanoseconds = unit_of(X.cell_.dtype) == "ns"
    if not isinstance(X, Scalar):
        return X.with_cells_([number(ticks(X.cell_.expr, in_nanoseconds) / (1e9 if in_nanoseconds else 1e6))])
    total = ticks(X.cell_.expr, in_nanoseconds=False)
    return X.with_cells_([number(quotient(total, 1e6) + remainder(total, 1e6) / 1e6)])


@rule("dt.isocalendar")
def isocalendar(X: Any) -> Any:
    days = days_of(clock_of(X.cell_))
    exprs = (*gregorian.iso_year_and_week(days), day_of_week(days) + 1)
    if isinstance(X, Scalar):
        return _IsoDate(*(Scalar(Cell(each, I64)) for each in exprs))
    return Frame(["year", "week", "day"], [Cell(each, pd.UInt32Dtype()) for each in exprs], X.rows_)


@rule("dt.floor")
def floor(X: Any, freq: str) -> Any:
    step = pd.Timedelta(pd.tseries.frequencies.to_offset(freq).nanos) / pd.Timedelta(1, "ms")
    floored = quotient(clock_of(X.cell_), step) * step
    python_raises_if(is_skipped_or_repeated(floored, zone_of(X.cell_.dtype)), "`floor` gives an ambiguous local time")
    return X.with_cells_([Cell(floored, X.cell_.dtype)])


@rule("dt.normalize")
def normalize(X: Any) -> Any:
    return X.with_cells_([Cell(days_of(clock_of(X.cell_)) * MILLISECONDS_PER_DAY, X.cell_.dtype)])


attribute("dt.date")(lambda X: (lambda: normalize(X)) if isinstance(X, Scalar) else normalize(X))


@rule("dt.tz_localize")
def tz_localize(X: Any, tz: Any) -> Any:
    dtype = example_of(X.cell_).dt.tz_localize(tz).dtype
    if fixed_offset(zone_of(dtype)) is None:
        refuse(f"a local time in {tz} can be skipped or occur twice", "Convert the dates to UTC before the pipeline.")
    expr = clock_of(X.cell_) if tz is None else instant_of(X.cell_)  # only dates without a zone can get one
    return X.with_cells_([Cell(converted(expr, X.cell_.expr), dtype)])


@rule("dt.tz_convert")
def tz_convert(X: Any, tz: Any) -> Any:
    dtype = example_of(X.cell_).dt.tz_convert(tz).dtype
    is_same = zone_name(dtype) == zone_name(X.cell_.dtype)
    local = instant_of(X.cell_) if is_same else on_clock_of(utc_of(X.cell_), zone_of(dtype) or timezone.utc)
    return X.with_cells_([Cell(converted(local, X.cell_.expr), dtype)])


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
    exprs = [_DIRECTIVES[each](clock_of(X.cell_)) if i % 2 else constant(each, OBJECT) for i, each in enumerate(parts)]
    return X.with_cells_([text(reduce(concat, exprs), X.cell_.is_missing)])


@rule("dt.to_period")
def to_period(X: Series, freq: str) -> Any:
    """As its text, which is all that an encoder or `astype(str)` sees of it."""
    formats = {"Y": "%Y", "Q": "%YQ%q", "M": "%Y-%m", "D": "%Y-%m-%d"}
    if freq not in formats:
        refuse(f"periods of frequency {freq!r} cannot be traced")
    return X.with_cells_([strftime(X, formats[freq]).cell_.with_dtype(pd.PeriodDtype(freq))])


rule("dt.toordinal")(lambda X: Scalar(Cell(days_of(clock_of(X.cell_)) + pd.Timestamp(0).toordinal(), I64)))
rule("dt.timestamp")(lambda X: Scalar(number(microseconds(utc_of(X.cell_)) / 1e6)))
rule("dt.isoweekday")(lambda X: X.dayofweek + 1)
attribute("dt.week", "dt.weekofyear")(lambda X: isocalendar(X).week)
rule("dt.day_name")(lambda X: strftime(X, "%A"))
rule("dt.month_name")(lambda X: strftime(X, "%B"))
