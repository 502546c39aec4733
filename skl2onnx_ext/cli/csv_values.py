"""Parses cells as numbers, booleans or text. What can be read in two ways is refused."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from ..utils.arrays import F64, I64, OBJECT, Array
from .csv_cells import Cells, normalize_spelling

MISSING = {"", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "None", "<NA>", "#N/A"}
_BOOLEANS = {"true": 1.0, "false": 0.0}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_NUMBER = {
    mark: re.compile(rf"[-+]?(([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)", re.IGNORECASE)
    for mark in ".,"
}
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def looks_numeric(cells: Iterable[str]) -> bool:
    """Leading zeros mark a code, such as a postcode."""
    present = [cell for cell in map(str.strip, cells) if cell not in MISSING]
    if any(re.fullmatch(r"0[0-9]+", cell) for cell in present):
        return False
    return all(
        cell.lower() in _BOOLEANS or any(number.fullmatch(cell) for number in _NUMBER.values()) for cell in present
    )


def decimal_mark(cells: Cells, columns: Iterable[str]) -> str:
    """A value such as 1,234 is ambiguous, because its comma may be a thousands separator."""
    marked = [
        (mark, name, row, _THOUSANDS.fullmatch(cell) is None)
        for name in columns
        for row, cell in enumerate(map(str.strip, cells.columns[name]))
        for mark in ".,"
        if mark in cell and _NUMBER[mark].fullmatch(cell)
    ]
    sure = next((mark for mark, _, _, is_sure in marked if is_sure), None)
    for mark, name, row, _ in marked if sure is None else ():
        if mark == "," or cells.delimiter == ";":
            raise cells.error_at(
                name, row, "may have a decimal mark or a thousands separator. Say which is decimal with --decimal."
            )
    return sure or "."


def parse_numbers(cells: Cells, name: str, mark: str) -> Array:
    """As doubles, to the last digit. Integers that a double would round stay integers."""
    texts = [cell.strip() for cell in cells.columns[name]]
    values: list[Any] = []
    for row, text in enumerate(texts):
        if text in MISSING or text.lower() in _BOOLEANS:
            values.append(_BOOLEANS.get(text.lower(), np.nan))
        elif _NUMBER[mark].fullmatch(text):
            values.append(int(text) if _INTEGER.fullmatch(text) and len(text) < 21 else float(text.replace(",", ".")))
        else:
            raise cells.error_at(
                name, row, f"is not a plain number with {mark!r} as its decimal mark. Correct the cell."
            )
    if all(text.lower() in _BOOLEANS for text in texts):
        return np.array(values, bool)
    is_long = all(isinstance(value, int) and abs(value) < 2**63 for value in values) and max(map(abs, values)) > 2**53
    return np.array(values, I64 if is_long else F64)


def parse_text(cells: Cells, name: str, categories: Collection[Any] = ()) -> Array:
    """A cell such as NA is missing, unless the model knows it as a category."""

    def read(cell: str) -> Any:
        if cell in categories and cell:
            return cell
        stripped = cell.strip()
        return stripped if stripped in categories and stripped else np.nan if stripped in MISSING else cell

    return np.array([read(cell) for cell in cells.columns[name]], OBJECT)


def misspelled_category(cells: Cells, name: str, categories: Collection[Any]) -> str | None:
    """A warning for the first cell that the model will take as unseen, although it nearly matches a known category."""
    spellings = {
        normalize_spelling(category): category for category in categories if isinstance(category, str) and category
    }
    for row, cell in enumerate(cells.columns[name]):
        if cell not in categories and cell.strip() not in categories and normalize_spelling(cell) in spellings:
            return str(
                cells.error_at(
                    name, row, f"is not the model's category {spellings[normalize_spelling(cell)]!a} as it is spelled."
                )
            )
    return None
