"""Splits a CSV as people save it into cells of text, and finds the model's columns among them."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from ..errors import InputError
from ..ir.table import find_columns

_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50
_NUMBER_LIKE = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Cells:
    path: Path
    delimiter: str
    lines: Sequence[int]
    columns: dict[str, list[str]]

    def error_at(self, column: str, row: int, what: str) -> InputError:
        return InputError(
            f"{self.path}, line {self.lines[row]}, column {column!r}: {self.columns[column][row]!r} {what}"
        )


def normalize_spelling(text: str) -> str:
    """Equal for spellings that people take for the same."""
    return unicodedata.normalize("NFKC", text).casefold().strip(" .")


def read_cells(
    path: Path,
    names: Sequence[str] | None,
    width: int | None,
    has_underscores: bool,
    warn: Callable[[str], None],
    takes_header: bool = False,
) -> Cells:
    """The model's columns: by `names` if it has them, or else all `width` of them in order.

    `has_underscores` says that the model's library wrote underscores for the spaces in `names`. The columns then keep
    the header's spelling. With `takes_header`, a model without names gets those of the header.
    """
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (byte {error.start}). Save it as CSV UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text, Parquet or .npy. Save it as CSV UTF-8.")
    starts = {delimiter: _parse_rows(path, text, delimiter, _MAX_LINES_ABOVE_HEADER) for delimiter in _DELIMITERS}
    if not starts[","]:
        raise InputError(f"{path} is empty.")
    delimiter, first, positions = (
        _locate_by_header(path, starts, names) if names else _locate_by_width(path, starts, width)
    )
    rows = _parse_rows(path, text, delimiter)
    expected = len(_trim(rows[first - 1][1])) if names else len(positions)
    if first == len(rows):
        raise InputError(f"{path} has a header, but no rows.")
    for line, cells in rows[first:]:
        if not len(_trim(cells)) <= expected <= len(cells):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells where {expected} are expected. "
                f"Remove the line if it is not data, or quote cells that hold {delimiter!r}."
            )
    header = [rows[first - 1][1][i].strip() for i in positions] if first and len(rows[first - 1][1]) >= expected else []
    labels = names or [str(i) for i in positions]
    if takes_header and not names and len(set(header)) == len(labels):
        labels = header
    if has_underscores and [cell.replace(" ", "_") for cell in header] == labels:
        labels = header
    if not names and header and header != labels:
        warn(f"The model has no column names, so the columns were read in the file's order: {', '.join(header)}.")
    columns = {name: [cells[i] for _, cells in rows[first:]] for name, i in zip(labels, positions, strict=True)}
    return Cells(path, delimiter, [line for line, _ in rows[first:]], columns)


def _parse_rows(path: Path, text: str, delimiter: str, max_rows: int | None = None) -> list[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=max_rows is None
    )
    rows: list[Row] = []
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append((reader.line_num, cells))
            if len(rows) == max_rows:
                break
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from error
    return rows


def _trim(cells: Sequence[str]) -> list[str]:
    """Without the empty cells that a spreadsheet leaves at the end."""
    last = max((i for i, cell in enumerate(cells) if cell.strip()), default=-1)
    return [cell.strip() for cell in cells[: last + 1]]


def _locate_by_header(path: Path, starts: dict[str, list[Row]], names: Sequence[str]) -> tuple[str, int, list[int]]:
    """The delimiter, the first row of data, and the position of each column.

    `starts` has the first rows by delimiter.
    """
    wanted = [name.strip() for name in names]
    headers = [(delimiter, i, _trim(cells)) for delimiter, rows in starts.items() for i, (_, cells) in enumerate(rows)]
    spellings: list[Callable[[str], str]] = [str, normalize_spelling]
    for spell, (delimiter, i, header) in product(spellings, headers):
        positions = find_columns([spell(name) for name in wanted], [spell(cell) for cell in header])
        if positions is not None:
            return delimiter, i + 1, positions
    nearest = max((header for _, _, header in headers), key=lambda header: len(set(header) & set(wanted)))
    name = next((name for name in wanted if find_columns([name], nearest) is None), wanted[0])
    raise InputError(f"{path} must have a header with one column named {name!r}, and has {nearest.count(name)}.")


def _locate_by_width(path: Path, starts: dict[str, list[Row]], width: int | None) -> tuple[str, int, list[int]]:
    def usual_width(delimiter: str) -> tuple[int, int]:
        counts = Counter(len(_trim(cells)) for _, cells in starts[delimiter])
        return max((size for size, n in counts.items() if 2 * n >= max(counts.values())), default=0), max(
            counts.values(), default=0
        )

    # Decimal commas split evenly too, so any other delimiter that fits wins over the comma.
    fitting = [d for d in reversed(_DELIMITERS) if (usual_width(d)[0] == width if width else usual_width(d)[0] > 1)]
    if width and not fitting:
        found = max(usual_width(delimiter)[0] for delimiter in _DELIMITERS)
        raise InputError(
            f"{path} has {found} columns, and the model takes {width}. It was fitted without column names, "
            "so the file must hold its columns alone, in the order of training."
        )
    delimiter = fitting[0] if fitting else ","
    rows, width = starts[delimiter], width or usual_width(delimiter)[0]
    first = next(
        i for i, (_, cells) in enumerate(rows) if len(cells) >= width and (width == 1 or len(_trim(cells)) > 1)
    )
    header = _trim(rows[first][1])
    if header and not header[0] and len(header) == width and _is_header(header[1:], rows[first + 1 :]):
        raise InputError(f"{path} starts with an unnamed column, such as pandas' index. Save it with index=False.")
    return delimiter, first + _is_header(header, rows[first + 1 :]), list(range(width))


def _is_header(cells: Sequence[str], below: Sequence[Row]) -> bool:
    """pandas numbers the columns of an array; any other header has no numbers, where the rows below do."""
    if len(cells) > 1 and list(cells) == [str(i) for i in range(len(cells))]:
        return True
    has_numbers_below = any(_NUMBER_LIKE.fullmatch(cell.strip()) for _, row in below for cell in row)
    return not any(_NUMBER_LIKE.fullmatch(cell) for cell in cells) and (has_numbers_below or not below)
