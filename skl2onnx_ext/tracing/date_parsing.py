"""`pd.to_datetime` of text, as a test against a pattern, splits at the separators, and arithmetic."""

import calendar
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ..ir.expressions.expr import NAN, Expr, constant, evaluate, inputs_of, lookup, where
from ..ir.expressions.text import Case, Pattern
from ..utils.arrays import BOOL, F64
from .calendar import days_from_date, days_in_month, quotient, remainder, timestamp
from .session import batch_changes_if, current, refuse

_FIELDS = {
    **dict.fromkeys("mdHMS", "[0-9]{1,2}"),
    **{"Y": "[0-9]{4}", "y": "[0-9]{2}", "b": "[A-Za-z]{3}", "B": "[A-Za-z]{3,9}"},
}
_TIME = r"[T ][0-9]{1,2}:[0-9]{1,2}(?::[0-9]{1,2}(?:\.[0-9]{1,9})?)?"
_DATE = "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}"
_ISO = f"{_DATE}(?:{_TIME})?"
_UTC = r"(?:Z|\+00:00)"
_N_EXAMPLES = 40


def parse_dates(text: Expr, format: str | None, dayfirst: bool) -> tuple[Expr, bool]:
    """Milliseconds, with NaN for text that is no date in the format, and whether the text is marked as UTC."""
    examples = [each for each in evaluate([text], current().example_rows)[0] if each and each != "nan"]
    is_iso = format in (None, "ISO8601", "mixed") or re.fullmatch(r"%Y-%m-%d[T ]%H:%M:%S(\.%f|Z|%z)+", format or "")
    if not is_iso:
        assert format is not None
        _suggest_examples(text, format)
        return _parse_in_format(text, format), False
    if dayfirst or (examples and not re.fullmatch(f"{_ISO}{_UTC}?", examples[0])):
        refuse(
            f"`to_datetime` guesses the format of {examples[:1]} anew for each batch, or it has a time zone",
            "Pass `format=`, or use ISO dates such as '2024-12-31 23:59:00'.",
        )
    example = examples[0] if examples else "2024-12-31"
    _suggest_examples(text, guess_datetime_format(example).replace("%z", "Z" if example.endswith("Z") else "+00:00"))
    is_utc = re.search(f"{_UTC}$", example) is not None
    result = _parse_iso(text, is_utc)
    if text.op == "concat" or any(each.op == "concat" for each in text.operands):
        batch_changes_if(result.is_nan())  # pandas would guess another format for odd parts
    return result, is_utc


def _suggest_examples(text: Expr, format: str) -> None:
    seconds = np.random.default_rng(0).integers(9 * 10**8, 19 * 10**8, _N_EXAMPLES)
    edges = pd.to_datetime(["2024-02-29", "2023-12-31", "2021-01-01", "2000-03-01", "1969-12-31"])
    examples = list(pd.to_datetime(seconds, unit="s").append(edges).strftime(format))
    for each in (leaf for leaf in inputs_of([text]) if leaf.is_text):
        current().date_texts[each] = examples if each is text or text.op in ("where", "strip") else []


def _checked(text: Expr, pattern: str, stand_in: str) -> tuple[Expr, Expr]:
    """Whether the text has the pattern, and the text with `stand_in` where it has not."""
    is_valid = text.apply("matches", dtype=BOOL, parameter=Pattern(rf"\A(?:{pattern})\Z", re.ASCII))
    return is_valid, where(is_valid, text, stand_in)


def _cut(text: Expr, separator: str) -> tuple[Expr, Expr]:
    return text.apply("part", parameter=(separator, 1, 0)), text.apply("part", parameter=(separator, 1, -1))


def _number(digits: Expr) -> Expr:
    return digits.apply("to_number", dtype=F64, parameter=True)


def _parse_iso(text: Expr, is_utc: bool) -> Expr:
    """Zeros are appended to the time, so that it always has its three fields."""
    is_valid, whole = _checked(text, f"{_DATE}{_TIME}{_UTC}" if is_utc else _ISO, "1970-1-1")
    before, after = _cut(whole, "T")
    date, time = _cut(before, " ")[0], _cut(after, " ")[1]
    if is_utc:
        time = _cut(_cut(time, "Z")[0], "+")[0]
    time = where(whole.apply("matches", dtype=BOOL, parameter=Pattern(":")), time, "0:0") + ":0"
    fields = {
        name: _number(part.apply("part", parameter=(separator, -1, position)))
        for names, part, separator in (("Ymd", date, "-"), ("HMS", time, ":"))
        for position, name in enumerate(names)
    }
    return from_fields(fields, is_valid)


def _parse_in_format(text: Expr, format: str) -> Expr:
    if format in ("%Y%m%d", "%Y%m"):
        is_valid, digits = _checked(text, "[0-9]" * len(pd.Timestamp(0).strftime(format)), "0")
        return from_digits(_number(digits), format, is_valid)
    names, separators = re.findall(r"%(.)", format), re.split(r"%.", format)
    if not set(names) <= set(_FIELDS) or not all(separators[1:-1]) or re.search(r"[0-9A-SU-Za-z]", "".join(separators)):
        refuse(f"the date format {format!r} cannot be traced", "Use %Y %y %m %b %B %d %H %M %S with separators.")
    fields_after = [*(_FIELDS[name] for name in names), ""]
    pattern = "".join(re.escape(before) + field for before, field in zip(separators, fields_after, strict=True))
    is_valid, rest = _checked(text, pattern, pd.Timestamp(0).strftime(format))
    rest, fields = _cut(rest, separators[0])[1] if separators[0] else rest, {}
    for name, after in zip(names, separators[1:], strict=True):
        value, rest = _cut(rest, after) if after else (rest, rest)
        if name in "bB":
            months = calendar.month_abbr if name == "b" else calendar.month_name
            numbers = {months[i].lower(): i for i in range(1, 13)}
            fields["m"] = lookup(value.apply("case", parameter=Case("lower")), numbers, np.nan, F64)
        elif name == "y":
            fields["Y"] = _number(value) + where(_number(value) < 69, constant(2000, F64), 1900)
        else:
            fields[name] = _number(value)
    return from_fields(fields, is_valid)


def from_digits(digits: Expr, format: str, is_valid: Expr) -> Expr:
    """From a number such as 20241231."""
    names, fields = re.findall(r"%(.)", format), {}
    for name in names[:0:-1]:
        digits, fields[name] = quotient(digits, 100), remainder(digits, 100)
    return from_fields({"Y": digits, **fields}, is_valid)


def from_fields(fields: Mapping[str, Expr], is_valid: Expr) -> Expr:
    """By their letters in a format. A date that does not exist gives NaN."""
    year, month, day = (fields.get(name, constant(default, F64)) for name, default in (("Y", 1900), ("m", 1), ("d", 1)))
    is_valid = is_valid & (month >= 1) & (month <= 12) & (day >= 1) & (day <= days_in_month(year, month))
    time = None
    for name, limit, milliseconds in (("H", 24, 3_600_000), ("M", 60, 60_000), ("S", 60, 1000)):
        if name in fields:
            is_valid = is_valid & (fields[name] < limit)
            time = fields[name] * milliseconds if time is None else time + fields[name] * milliseconds
    return timestamp(where(is_valid, days_from_date(year, month, day), NAN), time)
