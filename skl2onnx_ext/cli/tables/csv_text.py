"""Splits a CSV as people save it into cells of text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.csv

from ...errors import InputError
from ...utils.arrow import from_texts

_MAX_CELL_CHARACTERS = 1 << 24

#: The line on which a row ends, and its cells.
Row = tuple[int, list[str]]


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with path.open("rb") as raw, io.TextIOWrapper(raw, encoding="utf-8-sig", newline="") as file:
        try:
            yield file
        except UnicodeDecodeError as error:
            position = raw.tell() - len(error.object) + error.start
            raise InputError(f"{path} is not UTF-8 (byte {position}). Save it as CSV UTF-8.") from error


def parse_rows(path: Path, lines: Iterable[str], delimiter: str, *, strict: bool, above: int = 0) -> Iterator[Row]:
    """`above` is the number of the file's lines that come before `lines`."""
    csv.field_size_limit(_MAX_CELL_CHARACTERS)  # the default is too small for a document, or for a wide row in one cell
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        yield from ((above + reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise InputError(f"{path}, line {above + reader.line_num}: {error}. Check its quotes.") from error


def read_lines(path: Path, file: Iterable[str], count: int) -> list[str]:
    lines = list(islice(file, count))
    if "\0" in "".join(lines):
        raise InputError(f"{path} is not UTF-8 text, Parquet or .npy. Save it as CSV UTF-8.")
    return lines


def trim(cells: Sequence[str]) -> list[str]:
    """Without the empty cells that a spreadsheet leaves at the end."""
    last = max((i for i, cell in enumerate(cells) if cell.strip()), default=-1)
    return [cell.strip() for cell in cells[: last + 1]]


def _split_regular(lines: Sequence[str], delimiter: str, width: int, positions: Collection[int]) -> list[Any] | None:
    """The columns at `positions`, if each line is one row of `width` cells.

    None too for what pyarrow would accept and misread: a quote that is unclosed or not at the edge of its cell, spaces
    before a cell, and a blank row.
    """
    text, edge, blank = "".join(lines), rf"{re.escape(delimiter)}\r\n", f'{delimiter}" \t\r\n\xa0'
    unquoted = re.sub(rf'"(?<![^{edge}]")[^"\r\n]*(?:""[^"\r\n]*)*"(?![^{edge}])', "", text)
    has_spaces = unquoted.startswith(" ") or any(f"{before} " in unquoted for before in (delimiter, "\r", "\n"))
    if '"' in unquoted or has_spaces or not all(line.strip(blank) for line in lines):
        return None
    data, names = text.encode(), [str(i) for i in range(width)]
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[i] for i in dict.fromkeys(positions)],
            ),
        )
        return [table[names[i]].combine_chunks() for i in positions]
    return None


def read_cells(
    path: Path,
    delimiter: str,
    above: int,
    width: int,
    positions: Collection[int],
    max_rows: int,
    on_empty_row: Callable[[int], None],
) -> Iterator[tuple[Sequence[int], list[Any], int]]:
    """For each batch of rows below line `above`: their lines, the columns at `positions`, and the bytes read so far.

    pyarrow splits a regular batch. Python's slower reader takes any other, because it can pass over spaces and spare
    delimiters, and it names the line of a fault. `on_empty_row` gets each skipped line that could also be a row whose
    values are all missing.
    """
    with open_text(path) as file:
        rest = islice(file, above, None)
        while lines := read_lines(path, rest, max_rows):
            first, above = above, above + len(lines)
            if columns := _split_regular(lines, delimiter, width, positions):
                yield range(first + 1, above + 1), columns, file.buffer.tell()
                continue
            rows = []
            for line, cells in parse_rows(path, chain(lines, rest), delimiter, strict=True, above=first):
                if not "".join(cells).strip():
                    if max(len(cells), 1) >= width:
                        on_empty_row(line)
                elif len(cells) == width or len(trim(cells)) <= width <= len(cells):
                    rows.append((line, cells))
                else:
                    raise InputError(
                        f"{path}, line {line}: {len(cells)} cells where {width} are expected. "
                        f"Remove the line if it is not data, or quote cells that hold {delimiter!r}."
                    )
                if line >= above:  # a quoted cell may have run on below `lines`
                    above = line
                    break
            if rows:
                columns = [from_texts([cells[i] for _, cells in rows]) for i in positions]
                yield [line for line, _ in rows], columns, file.buffer.tell()
