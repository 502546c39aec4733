"""Parses cells as numbers, booleans, dates or text. What can be read in two ways is refused."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...utils.arrays import Array, DType, astype_quiet
from ...utils.arrow import factorize, from_numpy, from_texts, to_numpy, with_nulls
from .header import MISSING

#: Patterns for `RowBatch.matches`.
BOOLEAN = "(?i)true|false"
INTEGER = r"[-+]?\d+"
NUMBER = r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)"
ISO_DATE = r"(\d{4}-\d\d-\d\d)(?:([T ]\d\d:\d\d(?::\d\d)?)(?:(\.\d{1,6})\d*)?(?:Z|[+-]\d\d:\d\d)?)?"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
#: For the numbers that Arrow does not parse as they are. pyarrow 17 refuses a plus sign.
_RESPELLINGS = {"(?i)^true$": "1", "(?i)^false$": "0", r"^\+([^-+])": r"\1"}
_MISSING = from_texts(MISSING)


@dataclass(frozen=True, eq=False)
class RowBatch:
    """Consecutive rows of a file, as Arrow arrays. Those of a CSV hold text."""

    path: Path
    #: The number of each row in the file, and what is counted: lines or rows.
    numbers: Sequence[int]
    unit: str
    columns: Mapping[str, Any]
    #: The share of the file that has been read.
    progress: float = 1

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def place(self) -> str:
        first, last = self.numbers[0], self.numbers[-1]
        return f"{self.unit} {first}" if first == last else f"{self.unit}s {first} to {last}"

    def cell(self, name: str, row: int) -> str:
        return str(self.columns[name][row].as_py())

    def error_at(self, name: str, row: int, what: str) -> InputError:
        return InputError(f"{self.path}, line {self.numbers[row]}, column {name!r}: {self.cell(name, row)!r} {what}")

    def present(self, name: str) -> Any:
        """The cells without their surrounding spaces, and with nulls for the missing ones."""
        texts = pc.utf8_trim_whitespace(self.columns[name])
        return pc.if_else(pc.is_in(texts, _MISSING), pa.nulls(len(texts), pa.string()), texts)

    def is_missing(self, name: str) -> Array:
        return to_numpy(self.present(name).is_null())

    def matches(self, name: str, pattern: str) -> Array:
        return to_numpy(pc.match_substring_regex(pc.utf8_trim_whitespace(self.columns[name]), f"^(?:{pattern})$"))


def decimal_mark(batches: Iterable[RowBatch], names: Collection[str], delimiter: str) -> str:
    """That of the first number which settles it. 1,234 does not, because its comma may be a thousands separator."""
    ambiguous = None
    for batch in batches:
        for name in names:
            is_marked = batch.matches(name, NUMBER) & batch.matches(name, ".*[.,].*")
            if (settles := is_marked & ~batch.matches(name, _THOUSANDS)).any():
                return "," if "," in batch.cell(name, int(settles.argmax())) else "."
            if not ambiguous and (is_open := is_marked & (batch.matches(name, ".*,.*") | (delimiter == ";"))).any():
                what = "may have a decimal mark or a thousands separator. Say which is decimal with --decimal."
                ambiguous = batch.error_at(name, int(is_open.argmax()), what)
    if ambiguous:
        raise ambiguous
    return "."


def parse_floats(batch: RowBatch, name: str, mark: str) -> Array:
    """As doubles, to the last digit."""
    texts = batch.present(name)
    if mark == ",":  # a point must then fail
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), ",", ".")
    if (values := _cast(texts, pa.float64())) is not None:
        return values
    for pattern, replacement in _RESPELLINGS.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    what = f"is not a plain number with {mark!r} as its decimal mark. Correct the cell."
    return _cast_or_name_cell(batch, name, texts, pa.float64(), what)


def parse_integers(batch: RowBatch, name: str, mark: str, dtype: DType) -> Array:
    """As `dtype`, a type of integers or bool, which must hold every value exactly."""
    values = parse_floats(batch, name, mark)
    integers = astype_quiet(values, dtype)
    is_exact = integers == values
    for row in np.flatnonzero(np.abs(values) >= 2**53) if dtype.itemsize == 8 else ():
        number = Decimal(batch.cell(name, int(row)).strip().replace(",", "."))
        is_exact[row] = np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and number == int(number)
        integers[row] = int(number) if is_exact[row] else 0
    if not is_exact.all():
        fix = "Correct the cell, or export the model from a sample in which that column is float."
        raise batch.error_at(name, int(is_exact.argmin()), f"does not fit the file's input of type {dtype}. {fix}")
    return integers


def parse_dates(batch: RowBatch, name: str) -> Array:
    """ISO dates on their own clock, to the microsecond: a time zone is left out."""
    texts = batch.present(name)
    texts = pc.if_else(pc.match_like(texts, "NaT"), pa.nulls(len(texts), pa.string()), texts)
    what = "is not a date such as 2024-12-31 or 2024-12-31 23:59:00. Write it in that form."
    local = pc.replace_substring_regex(texts, f"^{ISO_DATE}$", r"\1\2\3")
    return _cast_or_name_cell(batch, name, local, pa.timestamp("us"), what)


def parse_text(batch: RowBatch, name: str, categories: Collection[Any]) -> Any:
    """As an Arrow array. A cell such as NA is null, unless the model knows it as a category."""

    def read(cell: str) -> str:
        if cell in categories:
            return cell
        stripped = cell.strip()
        return stripped if stripped in categories else "" if stripped in MISSING else cell

    codes, distinct = factorize(batch.columns[name])
    texts = list(map(read, distinct))
    return with_nulls(from_texts(texts), np.array([not each for each in texts], bool)).take(from_numpy(codes))


def _cast(texts: Any, kind: Any) -> Array | None:
    try:
        return to_numpy(texts.cast(kind))
    except pa.ArrowInvalid:
        return None


def _cast_or_name_cell(batch: RowBatch, name: str, texts: Any, kind: Any, what: str) -> Array:
    """Arrow does not say in which row a cast fails, so a bisection finds the shortest start on which it does."""
    if (values := _cast(texts, kind)) is None:
        row = bisect_left(range(len(texts)), True, key=lambda last: _cast(texts[: last + 1], kind) is None)
        raise batch.error_at(name, row, what)
    return values
