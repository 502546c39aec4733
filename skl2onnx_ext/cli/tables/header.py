"""Splits a CSV as people save it into cells of text, and finds the model's columns among them."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice, product
from pathlib import Path
from typing import TextIO

from ...errors import InputError
from ...utils.column_names import find_columns

MISSING = {"", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "None", "<NA>", "#N/A"}
_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50
#: With the wrong delimiter, a stray quote would make one cell of all that follows.
_MAX_LINES_TRIED = 1000
_MAX_CELL_CHARACTERS = 1 << 24
_BLOCK_CHARACTERS = 1 << 16
_NUMBER_LIKE = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Cells:
    """Consecutive rows of a file, by column."""

    path: Path
    delimiter: str
    lines: Sequence[int]
    columns: dict[str, list[str]]

    def error_at(self, column: str, row: int, what: str) -> InputError:
        return InputError(
            f"{self.path}, line {self.lines[row]}, column {column!r}: {self.columns[column][row]!r} {what}"
        )


@dataclass(frozen=True)
class CsvFile:
    """Where the rows and the wanted columns of a file are."""

    path: Path
    delimiter: str
    #: The last line above the rows.
    header_line: int
    #: The number of cells in a row.
    width: int
    #: The names of the model's columns, in its order.
    features: Sequence[str]
    #: Those of the model's columns, and of any others that were asked for.
    positions: Mapping[str, int]

    def chunks(
        self,
        max_rows: int | None = None,
        on_bytes_read: Callable[[int], None] = lambda count: None,
        on_empty_row: Callable[[int], None] = lambda line: None,
    ) -> Iterator[Cells]:
        """`on_empty_row` gets each skipped line that could also be a row whose values are all missing."""

        def on_blank(line: int, cells: Sequence[str]) -> None:
            if line > self.header_line and max(len(cells), 1) >= self.width:
                on_empty_row(line)

        with _open(self.path) as file:
            rows = _parse_rows(self.path, _lines(self.path, file), self.delimiter, strict=True, on_blank=on_blank)
            rows = dropwhile(lambda row: row[0] <= self.header_line, rows)
            while chunk := list(islice(rows, max_rows)):
                on_bytes_read(file.buffer.tell())
                yield self._by_column(chunk)

    def _by_column(self, rows: Sequence[Row]) -> Cells:
        for line, cells in rows:
            if len(cells) != self.width and not len(_trim(cells)) <= self.width <= len(cells):
                raise InputError(
                    f"{self.path}, line {line}: {len(cells)} cells where {self.width} are expected. "
                    f"Remove the line if it is not data, or quote cells that hold {self.delimiter!r}."
                )
        columns = {name: [cells[i] for _, cells in rows] for name, i in self.positions.items()}
        return Cells(self.path, self.delimiter, [line for line, _ in rows], columns)


def normalize_spelling(text: str) -> str:
    """Equal for spellings that people take for the same."""
    return unicodedata.normalize("NFKC", text).casefold().strip(" .")


def read_cells(file: CsvFile) -> Cells:
    """All rows at once."""
    for cells in file.chunks():
        return cells
    raise InputError(f"{file.path} has a header, but no rows.")


def locate_columns(
    path: Path,
    names: Sequence[str] | None,
    width: int | None,
    warn: Callable[[str], None],
    *,
    has_underscores: bool = False,
    takes_header: bool = False,
    others: Sequence[str] = (),
) -> CsvFile:
    """The model's columns: by `names` if it has them, or else all `width` of them in order. `others` go by name.

    `has_underscores` says that the model's library wrote underscores for the spaces in `names`. The columns then keep
    the header's spelling. With `takes_header`, a model without names gets those of the header.
    """
    starts = {delimiter: _first_rows(path, delimiter) for delimiter in _DELIMITERS}
    if not starts[","]:
        raise InputError(f"{path} is empty.")
    if names or others:
        delimiter, first, positions = _locate_by_header(path, starts, names or others)
        header_line, above = starts[delimiter][first - 1]
        n_cells = len(_trim(above))
    else:
        delimiter, first, positions = _locate_by_width(path, starts, width)
        header_line, above = starts[delimiter][first - 1] if first else (0, [])
        n_cells = len(positions)
    other_positions = {name: position_of(path, name, _trim(above)) for name in others}
    if others and not names:
        positions = positions_in_order(path, n_cells, other_positions.values(), width)
    header = [above[i].strip() for i in positions] if len(above) >= n_cells else []
    labels = list(names or map(str, positions))
    if takes_header and not names and len(set(header)) == len(labels):
        labels = header
    if has_underscores and [cell.replace(" ", "_") for cell in header] == labels:
        labels = header
    if not names and header and header != labels:
        warn(order_note(header))
    by_name = dict(zip(labels, positions, strict=True)) | other_positions
    return CsvFile(path, delimiter, header_line, n_cells, labels, by_name)


def order_note(header: Sequence[str]) -> str:
    return f"The model has no column names, so the columns were read in the file's order: {', '.join(header)}."


def find_names(names: Sequence[str], header: Sequence[str]) -> list[int] | None:
    """`find_columns`, by the exact spelling if possible."""
    return find_columns(names, header) or find_columns(*([*map(normalize_spelling, each)] for each in (names, header)))


def position_of(path: Path, name: str, header: Sequence[str]) -> int:
    if (positions := find_names([name], header)) is None:
        raise InputError(f"{path} must have one column named {name!r}, and has {header.count(name)}.")
    return positions[0]


def positions_in_order(path: Path, n_columns: int, others: Collection[int], width: int | None) -> list[int]:
    """For a model without names: the columns that remain beside `others`, or all if it takes that many."""
    positions = [i for i in range(n_columns) if n_columns == width or i not in others]
    if not positions or width not in (None, len(positions)):
        beside = " beside those of --keep and --offset" if others else ""
        raise _width_error(path, f"{len(positions)} columns{beside}", width or 1)
    return positions


def _width_error(path: Path, found: str, width: int) -> InputError:
    return InputError(
        f"{path} has {found}, and the model takes {width}. It was fitted without column names, "
        "so the file must hold its columns alone, in the order of training."
    )


def _open(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", newline="")


def _first_rows(path: Path, delimiter: str) -> list[Row]:
    with _open(path) as file:
        lines = islice(_lines(path, file), _MAX_LINES_TRIED)
        return list(islice(_parse_rows(path, lines, delimiter, strict=False), _MAX_LINES_ABOVE_HEADER))


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    try:
        while lines := file.readlines(_BLOCK_CHARACTERS):
            if "\0" in "".join(lines):
                raise InputError(f"{path} is not UTF-8 text, Parquet or .npy. Save it as CSV UTF-8.")
            yield from lines
    except UnicodeDecodeError as error:
        position = file.buffer.tell() - len(error.object) + error.start
        raise InputError(f"{path} is not UTF-8 (byte {position}). Save it as CSV UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def _parse_rows(
    path: Path,
    lines: Iterable[str],
    delimiter: str,
    strict: bool,
    on_blank: Callable[[int, list[str]], None] = lambda line, cells: None,
) -> Iterator[Row]:
    csv.field_size_limit(_MAX_CELL_CHARACTERS)  # the default is too small for a document, or for a wide row in one cell
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield reader.line_num, cells
            else:
                on_blank(reader.line_num, cells)
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from error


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
    widths = {delimiter: _usual_width(rows) for delimiter, rows in starts.items()}
    # Decimal commas split evenly too, so any other delimiter that fits wins over the comma.
    fitting = [each for each in reversed(_DELIMITERS) if (widths[each] == width if width else widths[each] > 1)]
    if width and not fitting:
        raise _width_error(path, f"{max(widths.values())} columns", width)
    delimiter = fitting[0] if fitting else ","
    rows, width = starts[delimiter], width or widths[delimiter]
    first = next(i for i, (_, cells) in enumerate(rows) if len(cells) >= width and (width == 1 or not _is_title(cells)))
    header = _trim(rows[first][1])
    if header and not header[0] and len(header) == width and _is_header(header[1:], rows[first + 1 :]):
        raise InputError(f"{path} starts with an unnamed column, such as pandas' index. Save it with index=False.")
    return delimiter, first + _is_header(header, rows[first + 1 :]), list(range(width))


def _usual_width(rows: Sequence[Row]) -> int:
    """That of the rows of the usual length, without the empty columns that a spreadsheet leaves at the end."""
    counts = Counter(len(cells) for _, cells in rows)
    usual = max((length for length, n in counts.items() if 2 * n >= max(counts.values())), default=0)
    return max((len(_trim(cells)) for _, cells in rows if len(cells) == usual), default=0)


def _is_title(cells: Sequence[str]) -> bool:
    """A lone number is a row whose other values are missing."""
    return len(_trim(cells)) == 1 and not _NUMBER_LIKE.fullmatch(cells[0].strip())


def _is_header(cells: Sequence[str], below: Sequence[Row]) -> bool:
    """pandas numbers the columns of an array; any other header has no numbers, where the rows below do."""
    if len(cells) > 1 and list(cells) == [str(i) for i in range(len(cells))]:
        return True
    if MISSING.issuperset(cells):
        return False
    has_numbers_below = any(_NUMBER_LIKE.fullmatch(cell.strip()) for _, row in below for cell in row)
    return not any(_NUMBER_LIKE.fullmatch(cell) for cell in cells) and (has_numbers_below or not below)
