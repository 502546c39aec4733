"""Parses cells as numbers, booleans, dates or text. What can be read in two ways is refused."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import compress, product
from typing import Any

import numpy as np

from ...utils.arrays import F64, I64, OBJECT, Array, DType, astype_quiet
from .header import MISSING, Cells, normalize_spelling

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(?P<zone>Z|[+-]\d\d:\d\d)?)?")
_BOOLEANS = {"true": 1.0, "false": 0.0}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_NUMBER = {
    mark: re.compile(rf"[-+]?(([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)", re.IGNORECASE)
    for mark in ".,"
}
_NUMBER_CHARACTERS = {mark: re.compile(rf"[-+0-9eE{mark}]*") for mark in ".,"}
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def looks_numeric(cells: Iterable[str]) -> bool:
    """Leading zeros mark a code, such as a postcode."""
    present = [cell for cell in map(str.strip, cells) if cell not in MISSING]
    if any(re.fullmatch(r"0[0-9]+", cell) for cell in present):
        return False
    return all(
        cell.lower() in _BOOLEANS or any(number.fullmatch(cell) for number in _NUMBER.values()) for cell in present
    )


def has_marks(cells: Cells, columns: Iterable[str]) -> bool:
    """Whether the decimal mark can matter."""
    return any(mark in text for text in ("".join(cells.columns[name]) for name in columns) for mark in ".,")


def decimal_mark(chunks: Iterable[Cells], columns: Collection[str]) -> str:
    """That of the first number which settles it. 1,234 does not, because its comma may be a thousands separator."""
    ambiguous = None
    for cells in chunks:
        marked = [name for name in columns if has_marks(cells, [name])]
        for row, name, mark in product(range(len(cells.lines)), marked, ".,"):
            if mark in (cell := cells.columns[name][row].strip()) and _NUMBER[mark].fullmatch(cell):
                if not _THOUSANDS.fullmatch(cell):
                    return mark
                if ambiguous is None and (mark == "," or cells.delimiter == ";"):
                    ambiguous = cells.error_at(
                        name,
                        row,
                        "may have a decimal mark or a thousands separator. Say which is decimal with --decimal.",
                    )
    if ambiguous is not None:
        raise ambiguous
    return "."


def parse_numbers(cells: Cells, name: str, mark: str) -> Array:
    """As doubles, unless all are booleans. Integers that a double would round stay integers."""
    values, texts = parse_floats(cells, name, mark), [cell.strip() for cell in cells.columns[name]]
    if all(text.lower() in _BOOLEANS for text in texts):
        return values.astype(bool)
    if 2**53 <= np.abs(values).max() <= 2**63 and all(map(_INTEGER.fullmatch, texts)):
        integers = [int(text) for text in texts]
        if 2**53 < max(map(abs, integers)) < 2**63:
            return np.array(integers, I64)
    return values


def parse_floats(cells: Cells, name: str, mark: str) -> Array:
    """As doubles, to the last digit."""
    texts = list(map(str.strip, cells.columns[name]))
    is_present = ~np.fromiter(map(MISSING.__contains__, texts), bool, len(texts))
    present = list(compress(texts, is_present.tolist()))
    # On these characters, `float` accepts just what `_NUMBER` does.
    if _NUMBER_CHARACTERS[mark].fullmatch("".join(present)):
        with suppress(ValueError):
            values = np.full(len(texts), np.nan)
            values[is_present] = list(map(float, present if mark == "." else (s.replace(",", ".") for s in present)))
            return values

    def parse(text: str) -> float:
        if text in MISSING or text.lower() in _BOOLEANS:
            return _BOOLEANS.get(text.lower(), np.nan)
        if _NUMBER[mark].fullmatch(text):
            return float(text.replace(",", "."))
        what = f"is not a plain number with {mark!r} as its decimal mark. Correct the cell."
        raise cells.error_at(name, texts.index(text), what)

    return _map_distinct(parse, texts, F64)


def parse_integers(cells: Cells, name: str, mark: str, dtype: DType) -> Array:
    """As `dtype`, a type of integers or bool, which must hold every value exactly."""
    values = parse_floats(cells, name, mark)
    integers = astype_quiet(values, dtype)
    is_exact = integers == values
    for row in np.flatnonzero(np.abs(values) >= 2**53) if dtype.itemsize == 8 else ():
        number = Decimal(cells.columns[name][row].strip().replace(",", "."))
        is_exact[row] = np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and number == int(number)
        integers[row] = int(number) if is_exact[row] else 0
    if not is_exact.all():
        raise cells.error_at(
            name,
            int(is_exact.argmin()),
            f"does not fit the file's input of type {dtype}. Correct the cell, or export the model from a sample in "
            "which that column is float.",
        )
    return integers


def parse_dates(cells: Cells, name: str) -> Array:
    """ISO dates on their own clock: a time zone is left out."""
    texts = list(map(str.strip, cells.columns[name]))

    def parse(text: str) -> np.datetime64:
        if text in MISSING or text == "NaT":
            return np.datetime64("NaT", "us")
        if match := ISO_DATE.fullmatch(text):
            with suppress(ValueError):
                return np.datetime64(text.removesuffix(match["zone"] or ""), "us")
        what = "is not a date such as 2024-12-31 or 2024-12-31 23:59:00. Write it in that form."
        raise cells.error_at(name, texts.index(text), what)

    return _map_distinct(parse, texts, np.dtype("datetime64[us]"))


def parse_text(cells: Cells, name: str, categories: Collection[Any] = ()) -> Array:
    """A cell such as NA is missing, unless the model knows it as a category."""

    def read(cell: str) -> Any:
        if cell in categories and cell:
            return cell
        stripped = cell.strip()
        return stripped if stripped in categories and stripped else np.nan if stripped in MISSING else cell

    return _map_distinct(read, cells.columns[name], OBJECT)


def spellings_of(categories: Iterable[Any]) -> dict[str, str]:
    return {normalize_spelling(category): category for category in categories if isinstance(category, str) and category}


def misspelled_category(
    cells: Cells, name: str, categories: Collection[Any], spellings: Mapping[str, str]
) -> str | None:
    """A warning for the first cell that the model will take as unseen, although it nearly matches a known category."""
    for cell in dict.fromkeys(cells.columns[name]) if spellings else ():
        if cell not in categories and cell.strip() not in categories and normalize_spelling(cell) in spellings:
            what = f"is not the model's category {spellings[normalize_spelling(cell)]!a} as it is spelled."
            return str(cells.error_at(name, cells.columns[name].index(cell), what))
    return None


def _map_distinct(function: Callable[[str], Any], texts: Sequence[str], dtype: DType) -> Array:
    """Calls `function` once for each distinct text, in the order of their first rows."""
    results = {text: function(text) for text in dict.fromkeys(texts)}
    return np.fromiter(map(results.__getitem__, texts), dtype, len(texts))
