"""Splits a CSV as people save it into cells of text."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.csv

from ...errors import InputError

_MAX_CELL_CHARACTERS = 1 << 24
#: A noncharacter, which Unicode reserves for such internal use.
_HIDDEN_SPACE = "\uffff"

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
    # The reader must skip the spaces before a quote. Others may belong to a category, so they are hidden from it.
    leading_space = re.compile(rf'(?<![^{re.escape(delimiter)}]) (?! *")')
    hidden = (leading_space.sub(_HIDDEN_SPACE, line) if " " in line else line for line in lines)
    reader = csv.reader(hidden, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            yield above + reader.line_num, [cell.replace(_HIDDEN_SPACE, " ") for cell in cells]
    except csv.Error as error:
        raise InputError(f"{path}, line {above + reader.line_num}: {error}. Check its quotes.") from error


def read_lines(path: Path, file: Iterable[str], count: int) -> list[str]:
    lines = list(islice(file, count))
    if "\0" in "".join(lines):
        raise InputError(f"{path} is not UTF-8 text, Parquet or .npy. Save it as CSV UTF-8.")
    return lines


def is_blank(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def trim(cells: Sequence[str]) -> list[str]:
    """Without the empty cells that a spreadsheet leaves at the end."""
    last = max((i for i, cell in enumerate(cells) if cell.strip()), default=-1)
    return [cell.strip() for cell in cells[: last + 1]]


def split_regular(lines: Sequence[str], delimiter: str, width: int, positions: Collection[int]) -> list[Any] | None:
    """The columns at `positions`, if each line is one row of `width` cells.

    None too for what pyarrow would accept and misread: a quote that is unclosed or not at the edge of its cell, and a
    blank row.
    """
    text, edge, blank = "".join(lines), rf"{re.escape(delimiter)}\r\n", f'{delimiter}" \t\r\n\xa0'
    unquoted = re.sub(rf'"(?<![^{edge}]")[^"\r\n]*(?:""[^"\r\n]*)*"(?![^{edge}])', "", text)
    if '"' in unquoted or not all(line.strip(blank) for line in lines):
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
