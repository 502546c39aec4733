"""`pd.to_datetime` of text, as a test against a pattern, splits at the separators, and arithmetic.

The file reads fewer spellings than pandas. So text outside its pattern is missing only if pandas cannot read it either,
and otherwise fails the run.
"""

import calendar
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ..ir.conditions import is_full_match, is_whole
from ..ir.date_use import DateUse
from ..ir.expressions.expr import NAN, TRUE, Expr, constant, evaluate, inputs_of, is_in, lookup, where
from ..ir.expressions.text import DIGITS, Case
from ..onnx_utils.contract import ISO_8601
from ..utils.arrays import F64
from .calendar import days_from_date, days_in_month, quotient, remainder, timestamp
from .inputs import input_behind
from .session import batch_changes_if, current, file_cannot_read_if, refuse

_OFFSET = r"(?:Z|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?)"
#: For each directive: what the file reads, and at least all that pandas reads.
_FIELDS = {
    **dict.fromkeys("mdHM", ("[0-9]{1,2}", r"\s?\d{1,2}")),
    "S": ("[0-5]?[0-9]", r"\s?\d{1,2}"),
    "Y": ("[0-9]{4}", r"-?\d{4}"),
    "y": ("[0-9]{2}", r"\d{2}"),
    "f": ("[0-9]{1,9}", r"\d*"),
    "b": ("[A-Za-z]{3}", r"\w{3}"),
    "B": ("[A-Za-z]{3,9}", r"\w{3,9}"),
    "z": (_OFFSET, r"\s*(?:Z|[+-]\d).*"),
}
_DATE = "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}"
_ISO = rf"{_DATE}(?:[T ][0-9]{{1,2}}:[0-9]{{1,2}}(?::[0-5]?[0-9](?:\.[0-9]{{1,9}})?)?{_OFFSET}?)?"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_ANY_DATE = rf"(?:.*\d.*|(?:.*[^a-z])?{_MONTH}(?:[^a-z].*)?)"
_NOT_A_TIME = ("", "NaT", "nat", "NAT", "nan", "NaN", "NAN")
_UTC = " UTC"
_N_EXAMPLES = 40
#: From 2109 on, a double is too coarse for microseconds, and would round the last ones of a day up.
_MAX_DAYS_WITH_MICROSECONDS = 50_000


@dataclass(frozen=True, eq=False)
class ParsedDates:
    #: Milliseconds on the text's own clock. NaN if it is no date.
    clock: Expr
    #: From UTC, in milliseconds. NaN if the text has none.
    offset: Expr
    #: Whether the text has the file's pattern.
    is_read: Expr


def parse_dates(text: Expr, format: str | None, dayfirst: bool, coerces: bool, is_alone: bool) -> ParsedDates:
    """`is_alone` says that pandas gets the values one by one. Else it guesses a format from the first of the batch."""
    if format == "mixed":
        refuse("format='mixed' reads spellings of dates that the file cannot", "Pass their format, or 'ISO8601'.")
    examples = [each for each in evaluate([text], current().example_rows)[0] if each not in _NOT_A_TIME]
    if format.endswith(" %Z") if format else examples and examples[0].endswith(_UTC):
        return _parse_in_utc(text, format, dayfirst, coerces, is_alone)
    may_be_date, is_guessed = _ANY_DATE if format is None else r"\s*-?\d{4}.*", format is None
    if format in (None, ISO_8601):
        if dayfirst or (examples and not re.fullmatch(_ISO, examples[0])):
            refuse(
                f"`to_datetime` guesses the format of {examples[:1]} anew for each batch",
                "Pass `format=`, or use ISO dates such as '2024-12-31 23:59:00'.",
            )
        shown = (guess_datetime_format(examples[0]) if examples else None) or "%Y-%m-%d"
        # Whether another spelling is coerced depends on the first row, so the file then reads only the sample's.
        format = shown if is_guessed and coerces and examples and not is_alone else ISO_8601
    else:
        assert format is not None
        shown, may_be_date = format, _pattern_of(format, is_exact=False)
    _suggest_examples(text, shown, examples)
    if not is_alone:
        _note_format(text, format)
    fields, offset, is_read = _iso_fields(text) if format == ISO_8601 else _fields_in_format(text, format)
    parsed = ParsedDates(from_fields(fields, is_read), offset, is_read)
    is_doubtful = is_full_match(text, f"{may_be_date}|now|today", re.I | re.S) if coerces else ~is_not_a_time(text)
    spelling = "such as 2024-12-31 23:59:00" if format == ISO_8601 else f"in the format {format}"
    file_cannot_read_if(~is_read & is_doubtful, f"text is not a date {spelling}")
    if coerces and is_guessed:  # pandas may take such a month for the day
        file_cannot_read_if(is_read & (fields["m"] > 12) & (fields["d"] <= 12), f"text is not a date {spelling}")
    joined = [each for each in (text, *text.operands) if each.op == "concat" and each.operands[1].parameter != "Z"]
    if is_guessed and joined:
        batch_changes_if(parsed.clock.is_nan())  # pandas would guess another format for odd parts
    return parsed


def _parse_in_utc(text: Expr, format: str | None, dayfirst: bool, coerces: bool, is_alone: bool) -> ParsedDates:
    """Text that ends in " UTC" is read as if it ended in "Z"."""
    has_suffix = is_full_match(text, f".*[0-9]{_UTC}") & ~is_full_match(text, f".*{_UTC}.+")
    file_cannot_read_if(~has_suffix & is_full_match(text, r".*\d.*", re.S), "a date does not end in UTC")
    marked = where(has_suffix, _cut(text, _UTC)[0] + "Z", text)
    parsed = parse_dates(marked, format and format.replace(" %Z", "%z"), dayfirst, coerces, is_alone)
    for leaf in inputs_of([text]):
        if examples := current().date_texts.get(leaf):
            current().date_texts[leaf] = [each.removesuffix("Z") + _UTC for each in examples]
    return parsed


def parse_iso_format(text: Expr, has_time: bool) -> ParsedDates:
    """As `fromisoformat`, which takes more spellings since Python 3.11. None of them starts without a year."""
    fraction, zone = (r"{1,9}", "Z|") if sys.version_info >= (3, 11) else (r"{3}(?:[0-9]{3})?", "")
    clock = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
    time = rf"(?:[T ]{clock}(?::[0-5][0-9](?:\.[0-9]{fraction})?)?(?:{zone}[+-]{clock})?)?"
    is_read = is_full_match(text, "[0-9]{4}-[0-9]{2}-[0-9]{2}" + time * has_time)
    file_cannot_read_if(~is_read & is_full_match(text, r"\d{4}.*", re.S), "text is not a date in the usual ISO format")
    examples = [each for each in evaluate([text], current().example_rows)[0] if each]
    _suggest_examples(text, (guess_datetime_format(examples[0]) if examples else None) or "%Y-%m-%d", examples)
    fields, offset, _ = _iso_fields(text)
    return ParsedDates(from_fields(fields, is_read), offset if has_time else NAN, is_read)


def _note_format(text: Expr, format: str) -> None:
    """Only if the code parses every row of an input as it is, so that a real date there would pass through."""
    session, leaf = current(), input_behind(text)
    if leaf is not None and leaf.parameter.is_unchanged and all(each is TRUE for each in session.masks):
        session.date_uses[leaf] = session.date_uses.get(leaf, DateUse()).joined(DateUse(frozenset([format])))


def is_not_a_time(text: Expr) -> Expr:
    """Whether pandas takes it for a missing date, whatever `errors` says."""
    return is_in(text, _NOT_A_TIME)


def _suggest_examples(text: Expr, format: str, given: list[str]) -> None:
    """With the offset of the sample, because pandas takes only one in a batch."""
    seconds = np.random.default_rng(0).integers(9 * 10**8, 19 * 10**8, _N_EXAMPLES)
    edges = pd.to_datetime(["2024-02-29", "2023-12-31", "2021-01-01", "2000-03-01", "1969-12-31"])
    offset = re.search(f"{_OFFSET}$", given[0]) if given else None
    spelling = format.replace("%z", offset[0] if offset else "Z")
    examples = list(pd.to_datetime(seconds, unit="s").append(edges).strftime(spelling))
    for each in (leaf for leaf in inputs_of([text]) if leaf.is_text):
        current().date_texts[each] = examples if text.op in ("where", "strip") else []


def _pattern_of(format: str, is_exact: bool) -> str:
    """The texts that the file reads, or else at least all that pandas reads."""
    names, separators = re.findall(r"%(.)", format), re.split(r"%.", format)
    body = re.sub(f"(%z|Z|{_UTC})$", "", format)
    has_separators = all(re.split(r"%.", body)[1:-1]) or format in ("%Y%m%d", "%Y%m")
    if not set(names) <= set(_FIELDS) or "%z" in body or not has_separators or re.search(r"(?<!%)[0-9A-SU-Za-z]", body):
        refuse(f"the date format {format!r} cannot be traced", "Use %Y %y %m %b %B %d %H %M %S %f %z with separators.")
    if is_exact:
        literals = list(map(re.escape, separators))
    else:
        literals = [r"\s+".join(map(re.escape, re.split(r"\s+", each))) for each in separators]
    fields = [*(_FIELDS[name][not is_exact] for name in names), ""]
    return "".join(before + field for before, field in zip(literals, fields, strict=True))


def _cut(text: Expr, separator: str) -> tuple[Expr, Expr]:
    """At the first separator. Both parts are the whole text if it has none."""
    return text.apply("part", parameter=(separator, 1, 0)), text.apply("part", parameter=(separator, 1, -1))


def _number(digits: Expr, has_fraction: bool = False) -> Expr:
    return digits.apply("to_number", dtype=F64, parameter=has_fraction or DIGITS)


def _as_method(text: Expr, result: Expr, *name_and_parameters: str | int) -> Expr:
    """`result`, which the accelerator computes straight from the text, in far fewer steps."""
    return text.apply("method", result, dtype=result.dtype, parameter=name_and_parameters)


def _without_offset(time: Expr) -> tuple[Expr, Expr]:
    """The text before an offset such as +02:00, +0200, +02 or Z, and that in milliseconds, with NaN for none."""
    is_ahead, is_behind = is_full_match(time, r".*[Z+].*"), is_full_match(time, r".*-.*")
    # Now each has one of the two signs, and what follows it is a number before and after a colon.
    marked = where(is_full_match(time, r".*[+-].*"), time, _cut(time, "Z")[0] + "+0") + ":0"
    before_plus, after_plus = _cut(marked, "+")
    hours, minutes = (_number(_cut(after_plus, "-")[1].apply("part", parameter=(":", -1, i))) for i in range(2))
    has_no_colon = is_full_match(time, r".*[+-][0-9]{4}")
    total = where(has_no_colon, hours - quotient(hours, 100) * 40, hours * 60 + minutes) * 60_000
    return _cut(before_plus, "-")[0], where(is_ahead, total, where(is_behind, total * -1, NAN))


def _iso_fields(text: Expr) -> tuple[dict[str, Expr], Expr, Expr]:
    """With the offset, and whether the text has the pattern. Zeros are appended, so that a time has three fields."""
    is_read = is_full_match(text, _ISO)
    whole = where(is_read, text, "1970-1-1")
    before, after = _cut(whole, "T")
    date, time = _cut(before, " ")[0], _cut(after, " ")[1]
    time, offset = _without_offset(where(is_full_match(whole, ".*:.*"), time, "0:0"))
    fields = {
        name: _number(part.apply("part", parameter=(separator, -1, position)), has_fraction=name == "S")
        for names, part, separator in (("Ymd", date, "-"), ("HMS", time + ":0", ":"))
        for position, name in enumerate(names)
    }
    fields = {name: _as_method(whole, each, "iso_field", i) for i, (name, each) in enumerate(fields.items())}
    return fields, _as_method(whole, offset, "iso_offset"), is_read


def _fields_in_format(text: Expr, format: str) -> tuple[dict[str, Expr], Expr, Expr]:
    """As `_iso_fields`."""
    stand_in = pd.Timestamp(0, tz="UTC").strftime(format)
    if format in ("%Y%m%d", "%Y%m"):
        is_read = is_full_match(text, "[0-9]" * len(stand_in))
        return fields_of_digits(_number(where(is_read, text, "0")), format), NAN, is_read
    is_read, offset = is_full_match(text, _pattern_of(format, is_exact=True)), NAN
    body = format.removesuffix("%z").replace("%S.%f", "%S")  # the seconds are read with their fraction
    names, separators = re.findall(r"%(.)", body), re.split(r"%.", body)
    rest = where(is_read, text, stand_in)
    rest, fields = _cut(rest, separators[0])[1] if separators[0] else rest, {}
    for position, (name, after) in enumerate(zip(names, separators[1:], strict=True), 1):
        value, rest = _cut(rest, after) if after else (rest, rest)
        if position == len(names) and format.endswith("%z"):
            before, offset = _without_offset(rest)
            value = value if after else _as_method(rest, before, "before_offset")
            offset = _as_method(rest, offset, "utc_offset")
        if name in "bB":
            months = calendar.month_abbr if name == "b" else calendar.month_name
            numbers = {months[i].lower(): i for i in range(1, 13)}
            fields["m"] = lookup(value.apply("case", parameter=Case("lower")), numbers, np.nan, F64)
        elif name == "y":
            fields["Y"] = _number(value) + where(_number(value) < 69, constant(2000, F64), 1900)
        elif name == "f":
            fields["S"] = fields.get("S", constant(0, F64)) + _number(
                constant("0.", value.dtype) + value, has_fraction=True
            )
        else:
            fields[name] = _number(value, has_fraction=name == "S" and "%f" in format)
    return fields, offset, is_read


def from_digits(digits: Expr, format: str) -> Expr:
    """From a number such as 20241231. pandas reads it as text, in which a month or a day may have one digit."""
    n_fields = format.count("%")
    is_read = (digits >= 10.0 ** (2 * n_fields + 1)) & (digits < 10.0 ** (2 * n_fields + 2))
    is_read &= is_whole(digits)
    size = digits.apply("absolute")
    is_doubtful = (size >= 10.0 ** (n_fields + 2)) & (size < 10.0 ** (2 * n_fields + 2))
    file_cannot_read_if(is_doubtful & ~is_read, f"a number does not have the digits of the date format {format}")
    return from_fields(fields_of_digits(digits, format), is_read)


def fields_of_digits(digits: Expr, format: str) -> dict[str, Expr]:
    fields = {}
    for name in re.findall(r"%(.)", format)[:0:-1]:
        digits, fields[name] = quotient(digits, 100), remainder(digits, 100)
    return {"Y": digits, **fields}


def from_fields(fields: Mapping[str, Expr], is_valid: Expr = TRUE) -> Expr:
    """By their letters in a format. A date that does not exist gives NaN. Time is cut to the microsecond."""
    year, month, day = (fields.get(name, constant(default, F64)) for name, default in (("Y", 1900), ("m", 1), ("d", 1)))
    is_valid = is_valid & (month >= 1) & (month <= 12) & (day >= 1) & (day <= days_in_month(year, month))
    file_cannot_read_if(is_valid & (year < 1), "a date is before the year 1")
    days, time = days_from_date(year, month, day), None
    for name, limit, milliseconds in (("H", 24, 3_600_000), ("M", 60, 60_000)):
        if name in fields:
            is_valid = is_valid & (fields[name] < limit)
            time = fields[name] * milliseconds if time is None else time + fields[name] * milliseconds
    if "S" in fields:
        fine = (fields["S"] * 1e6 + 1e-4).apply("floor") / 1000
        fine = where(days.apply("absolute") > _MAX_DAYS_WITH_MICROSECONDS, fine.apply("floor"), fine)
        time = fine if time is None else time + fine
    return timestamp(where(is_valid, days, NAN), time)
