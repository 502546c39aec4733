"""Parses cells as numbers, booleans, dates or text. What can be read in two ways is refused."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...onnx_utils.contract import ColumnContract, ColumnKind
from ...serving.signature import InputSpec
from ...utils.arrays import Array, DType, astype_quiet
from ...utils.arrow import contiguous, from_numpy, from_texts, to_numpy, to_objects, with_nulls
from .header import MISSING
from .sources import Source
from .spellings import Spellings

#: Patterns for `RowBatch.matches`.
BOOLEAN = "(?i)true|false"
INTEGER = r"[-+]?\d+"
NUMBER = r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)"
ISO_DATE = r"(\d{4}-\d\d-\d\d)(?:([T ]\d\d:\d\d(?::\d\d)?)(?:(\.\d{1,6})\d*)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?"
WITH_OFFSET = r".*:.*[-+Z].*"
_DURATION = r"(-?\d+) days?(?: \+?(\d\d):(\d\d):(\d\d(?:\.\d+)?))?"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
#: For the numbers that Arrow does not parse as they are. pyarrow 17 refuses a plus sign.
_RESPELLINGS = {"(?i)^true$": "1", "(?i)^false$": "0", r"^\+([^-+])": r"\1"}
_MISSING = from_texts(MISSING)
_CELLS_TRIED = 256


class BadRowsError(InputError):
    """Some rows of a batch cannot be scored. The message names the first by its place in the file."""

    def __init__(self, message: str, causes: Mapping[int, str]) -> None:
        super().__init__(message)
        #: By the position of each row.
        self.causes = causes


@dataclass(frozen=True, eq=False)
class CsvCells:
    """A column that is copied from a CSV. Its Arrow array of text may well stand for numbers."""

    texts: Any


@dataclass(frozen=True, eq=False)
class RowBatch:
    """Consecutive rows of a file, as Arrow arrays. Those of a CSV hold text."""

    source: Source
    #: The number of each row in the file, and what is counted: lines or rows.
    numbers: Sequence[int]
    unit: str
    columns: Mapping[str, Any]
    #: The share of the file that has been read.
    progress: float = 1
    #: Lines with only empty cells. They were skipped, but could also be rows whose values are all missing.
    empty_lines: Sequence[int] = ()
    #: The cause of each row that could not even be split into values, by its position.
    faults: Mapping[int, str] = field(default_factory=dict)
    #: The rows of JSON, which has no `columns`.
    records: Sequence[Any] = ()
    #: For the report.
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def place(self) -> str:
        first, last = self.numbers[0], self.numbers[-1]
        return f"{self.unit} {first}" if first == last else f"{self.unit}s {first} to {last}"

    def place_of(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def cell(self, name: str, row: int) -> str:
        return str(self.columns[name][row].as_py())

    def take(self, rows: Array) -> RowBatch:
        columns = {name: column.take(from_numpy(rows)) for name, column in self.columns.items()}
        numbers = [self.numbers[row] for row in rows.tolist()]
        records = [self.records[row] for row in rows.tolist()] if self.records else ()
        return replace(self, numbers=numbers, columns=columns, faults={}, records=records)

    def error_at(self, name: str, rows: Any, what: str) -> BadRowsError:
        """`rows` are one or several positions."""
        cells = self.columns[name].take(from_numpy(rows := np.ravel(rows))).to_pylist()
        causes = {row: f"column {name!r}: {cell!r} {what}" for row, cell in zip(rows.tolist(), cells, strict=True)}
        return BadRowsError(f"{self.source}, {self.place_of(rows[0])}, {causes[rows[0]]}", causes)

    def error_for(self, causes: Mapping[int, str]) -> BadRowsError:
        return BadRowsError(f"{self.source}, {self.place_of(min(causes))}: {causes[min(causes)]}", causes)

    def require_no_faults(self) -> None:
        if self.faults:
            raise self.error_for(self.faults)

    def present(self, name: str) -> Any:
        """The cells without their surrounding spaces, and with nulls for the missing ones."""
        texts = pc.utf8_trim_whitespace(self.columns[name])
        return pc.if_else(pc.is_in(texts, _MISSING), pa.nulls(len(texts), pa.string()), texts)

    def is_missing(self, name: str) -> Array:
        return to_numpy(self.present(name).is_null())

    def matches(self, name: str, pattern: str, trims: bool = True) -> Array:
        texts = pc.utf8_trim_whitespace(self.columns[name]) if trims else self.columns[name]
        return to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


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
        raise InputError(str(ambiguous))
    return "."


def parse_each(parse: Callable[[InputSpec], Any], specs: Sequence[InputSpec]) -> list[Any]:
    """One error lists the bad rows of all columns, so that the others need to be parsed only once more."""
    columns, errors = [], []
    for spec in specs:
        try:
            columns.append(parse(spec))
        except BadRowsError as error:
            errors.append(error)
    if errors:
        causes = {row: cause for error in reversed(errors) for row, cause in error.causes.items()}
        raise BadRowsError(str(min(errors, key=lambda error: min(error.causes))), causes)
    return columns


def parse_value(batch: RowBatch, spec: InputSpec, mark: str) -> Any:
    """For a column that the model does not take as text."""
    (contract,) = spec.contract
    if contract.kind is ColumnKind.DURATION:
        return parse_durations(batch, spec.name)
    if contract.holds_times:
        return parse_dates(batch, spec.name, contract)
    if spec.dtype.kind == "f":
        return parse_floats(batch, spec.name, mark)
    return parse_integers(batch, spec.name, mark, spec.dtype)


def parse_floats(batch: RowBatch, name: str, mark: str) -> Array:
    """As doubles, to the last digit."""
    cells = batch.columns[name]
    # Most columns need no cleaning. A cast is slow to fail, so their first cells are tried first.
    is_clean = mark == "." and _cast(cells[:_CELLS_TRIED], pa.float64()) is not None
    if is_clean and (values := _cast(cells, pa.float64())) is not None:
        return values
    texts = batch.present(name)
    if mark == ",":  # a point must then fail
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), ",", ".")
    if (values := _cast(texts, pa.float64())) is not None:
        return values
    for pattern, replacement in _RESPELLINGS.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    what = f"is not a plain number with {mark!r} as its decimal mark. Correct the cell."
    return _cast_or_name_cell(batch, name, texts, pa.float64(), what, r"(?i)[-+.\de]+|[-+]?(inf|nan).*")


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
        raise batch.error_at(name, np.flatnonzero(~is_exact), f"does not fit the file's input of type {dtype}. {fix}")
    return integers


def parse_dates(batch: RowBatch, name: str, contract: ColumnContract) -> Any:
    """ISO dates, to the microsecond. If their offsets matter they stay text, which `feeds` then converts."""
    texts = batch.present(name)
    texts = pc.if_else(pc.match_like(texts, "NaT"), pa.nulls(len(texts), pa.string()), texts)
    what = "is not a date such as 2024-12-31 or 2024-12-31 23:59:00. Write it in that form."
    local = pc.replace_substring_regex(texts, f"^{ISO_DATE}$", r"\1\2\3")
    dates = _cast_or_name_cell(batch, name, local, pa.timestamp("us"), what, r"\d{4}-\d\d-\d\d[-+:. TZ\d]*")
    return texts if (contract.zone or contract.reads_instant) and batch.matches(name, WITH_OFFSET).any() else dates


def parse_durations(batch: RowBatch, name: str) -> Array:
    """As pandas writes them, in milliseconds. A plain number would leave its unit open."""
    texts = pc.if_else(
        pc.match_like(batch.present(name), "NaT"), pa.nulls(len(batch), pa.string()), batch.present(name)
    )
    if len(bad := np.flatnonzero(~batch.matches(name, _DURATION) & ~to_numpy(texts.is_null()))):
        raise batch.error_at(name, bad, "is not a duration such as 2 days 03:30:00. Write it in that form.")
    parts = (
        pc.replace_substring_regex(texts, f"^{_DURATION}$", rf"\{i}" if i == 1 else rf"0\{i}") for i in range(1, 5)
    )
    days, hours, minutes, seconds = (to_numpy(each.cast(pa.float64())) for each in parts)
    return np.asarray(((days * 24 + hours) * 60 + minutes) * 60_000 + np.rint(seconds * 1e9) / 1e6)


def parse_text(batch: RowBatch, name: str, spellings: Spellings) -> Any:
    """As an Arrow array with a dictionary."""
    coded = contiguous(batch.columns[name].dictionary_encode())
    cells = to_objects(coded.dictionary).tolist()
    if spellings.changes_none(cells):
        return coded
    texts = list(map(spellings.read, cells))
    is_null = np.array([each is None for each in texts], bool)
    return pa.DictionaryArray.from_arrays(
        coded.indices, with_nulls(from_texts([each or "" for each in texts]), is_null)
    )


def _cast(texts: Any, kind: Any) -> Array | None:
    try:
        return to_numpy(texts.cast(kind))
    except pa.ArrowInvalid:
        return None


def _cast_or_name_cell(batch: RowBatch, name: str, texts: Any, kind: Any, what: str, pattern: str) -> Array:
    """Arrow does not say where a cast fails. All that it takes has the `pattern`, so only that needs a search."""
    if (values := _cast(texts, kind)) is None:
        is_possible = pc.match_substring_regex(texts, f"^(?:{pattern})$")
        failing = from_texts(_failing(texts.filter(is_possible).unique(), kind))
        is_bad = pc.or_(pc.invert(is_possible), pc.is_in(texts, failing))
        raise batch.error_at(name, np.flatnonzero(to_numpy(is_bad) == 1), what)
    return values


def _failing(texts: Any, kind: Any) -> list[str]:
    """Those that cannot be cast, by bisection."""
    if _cast(texts, kind) is not None:
        return []
    half = len(texts) // 2
    return [*_failing(texts[:half], kind), *_failing(texts[half:], kind)] if half else [texts[0].as_py()]
