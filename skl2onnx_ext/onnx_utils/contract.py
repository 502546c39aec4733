"""The input contract: what a file takes in each of its columns. docs/inputs.md lists the fields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from enum import Enum
from itertools import groupby
from typing import Any, NamedTuple

#: As a `date_format`: a date such as 2024-12-31, with or without a time.
ISO_8601 = "ISO8601"
#: The smallest normal float32.
TINY = 2.0**-126


class ColumnKind(str, Enum):
    NUMBER = "number"
    TEXT = "text"
    DATE = "date"
    DURATION = "duration"
    #: Whatever can be converted to the input's type, as by `str`.
    ANY = "any"


class SparseValue(str, Enum):
    ZERO = "zero"
    NAN = "nan"
    #: `TINY`, which every split of the model treats as it does a stored zero.
    TINY = "tiny"


class MissingTexts(NamedTuple):
    """The texts that stand for NaN, None and the empty string. None for one that the file cannot read."""

    nan: str | None = ""
    none: str | None = ""
    empty: str | None = ""
    #: For the text "nan" itself, which is also what onnxruntime's Python API makes of NaN.
    nan_text: str | None = "nan"
    #: For a missing value that has no spelling in Python: a null of JSON or Arrow, `pd.NA`, or an empty cell.
    null: str | None = ""


@dataclass(frozen=True)
class ColumnContract:
    """The defaults describe a column of a file that records no contract."""

    kind: ColumnKind = ColumnKind.ANY
    #: False if its values change no output, so that it may be left out.
    used: bool = True
    #: Every text that the model knows in it.
    categories: tuple[str, ...] = ()
    missing: MissingTexts = MissingTexts()  # noqa: RUF009
    #: For text that the model parses as a date: a format of `strftime`, or `ISO_8601`.
    date_format: str | None = None
    #: For dates: the zone on whose clock the file takes them, as a name or an offset. None if they have no zone.
    zone: str | None = None
    #: The model reads local fields, such as the hour.
    reads_clock: bool = False
    #: It converts, subtracts or compares the dates.
    reads_instant: bool = False
    #: It takes dates without a zone to be in UTC.
    assumes_utc: bool = False
    #: What stands for an entry that a sparse matrix lacks, and for a zero that it stores. None if nothing can.
    absent_entry: SparseValue | None = SparseValue.ZERO
    stored_zero: SparseValue | None = SparseValue.ZERO

    @property
    def holds_times(self) -> bool:
        """Dates or durations, which the file takes as milliseconds."""
        return self.kind in (ColumnKind.DATE, ColumnKind.DURATION) or self.reads_clock


_DEFAULTS = {each.name: each.default for each in fields(ColumnContract)}


def contract_to_json(columns: Sequence[ColumnContract]) -> list[dict[str, Any]]:
    """Without the defaults. Equal neighbours share an entry with a `count`, because an array may have many columns."""
    entries = []
    for column, equal in groupby(columns):
        entry = {name: value for name, value in vars(column).items() if name == "kind" or value != _DEFAULTS[name]}
        if "missing" in entry:
            entry["missing"] = column.missing._asdict()
        entries.append(entry | ({"count": count} if (count := len(list(equal))) > 1 else {}))
    return entries


def contract_from_json(entries: Sequence[Mapping[str, Any]]) -> list[tuple[ColumnContract, int]]:
    """Each with its count. Raises ValueError, TypeError or KeyError for a damaged entry."""
    runs = []
    for entry in entries:
        kind, count = ColumnKind(entry["kind"]), entry.get("count", 1)
        given = {name: value for name, value in entry.items() if name in _DEFAULTS}
        categories, missing = tuple(entry.get("categories", ())), MissingTexts(**entry.get("missing", {}))
        given |= {
            name: SparseValue(given[name]) for name in ("absent_entry", "stored_zero") if given.get(name) is not None
        }
        column = ColumnContract(**{**given, "kind": kind, "categories": categories, "missing": missing})
        texts = [*categories, *(each for each in (*missing, column.date_format, column.zone) if each is not None)]
        flags = column.used, column.reads_clock, column.reads_instant, column.assumes_utc
        types = [(texts, str), (flags, bool), ([count], int)]
        if not all(isinstance(each, expected) for values, expected in types for each in values) or count < 1:
            raise TypeError(entry)
        runs.append((column, count))
    return runs
