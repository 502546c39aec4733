"""Splits a CSV as people save it into cells of text."""

import csv
import io
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError
from ...utils.arrow import contiguous, from_texts, text_buffers
from .sources import Source

_MAX_CELL_CHARACTERS = 1 << 24
#: A noncharacter, which Unicode reserves for such internal use.
_HIDDEN_SPACE = "\uffff"
_STARTS_A_VALUE = np.array([byte < 128 and (chr(byte).isalnum() or chr(byte) in "+-.") for byte in range(256)])

#: The line on which a row ends, and its cells.
Row = tuple[int, list[str]]


@contextmanager
def open_text(source: Source) -> Iterator[TextIO]:
    with source.path.open("rb") as raw, io.TextIOWrapper(raw, encoding="utf-8-sig", newline="") as file:
        try:
            yield file
        except UnicodeDecodeError as error:
            position = raw.tell() - len(error.object) + error.start
            raise InputError(f"{source} is not UTF-8 (byte {position}). Save it as CSV UTF-8.") from error


def parse_rows(source: Source, lines: Iterable[str], delimiter: str, *, strict: bool) -> Iterator[Row]:
    reader = _reader(lines, delimiter, strict)
    try:
        for cells in reader:
            yield reader.line_num, _with_spaces(cells)
    except csv.Error as error:
        raise InputError(f"{source}, line {reader.line_num}: {error}. Check its quotes.") from error


def parse_rows_past_errors(
    lines: Iterator[str], delimiter: str, above: int, last: int
) -> Iterator[tuple[int, list[str], str]]:
    """Each row, or the error of a line with a wrong quote. The lines that an unclosed quote took are parsed again.

    `above` is the number of the file's lines that come before `lines`. It ends with the row that reaches line `last`.
    """
    again, taken = deque[str](), list[str]()

    def take() -> str:
        taken.append(again.popleft() if again else next(lines, ""))
        return taken[-1]

    reader = _reader(iter(take, ""), delimiter, strict=True)
    while above < last or again:
        taken.clear()
        try:
            cells = next(reader)
        except csv.Error as error:
            above += 1
            again.extendleft(filter(None, reversed(taken[1:])))
            reader = _reader(iter(take, ""), delimiter, strict=True)
            yield above, [], f"{error}. Check its quotes. It reads {taken[0].rstrip()!r:.500}."
        else:
            above += len(taken)
            yield above, _with_spaces(cells), ""


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    csv.field_size_limit(_MAX_CELL_CHARACTERS)  # the default is too small for a document, or for a wide row in one cell
    # The reader must skip the spaces before a quote. Others may belong to a category, so they are hidden from it.
    leading_space = re.compile(rf'(?<![^{re.escape(delimiter)}]) (?! *")')
    hidden = (leading_space.sub(_HIDDEN_SPACE, line) if " " in line else line for line in lines)
    return csv.reader(hidden, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _with_spaces(cells: Sequence[str]) -> list[str]:
    return [cell.replace(_HIDDEN_SPACE, " ") for cell in cells]


def read_lines(source: Source, file: Iterable[str], count: int) -> list[str]:
    lines = list(islice(file, count))
    joined(source, lines)
    return lines


def joined(source: Source, lines: Iterable[str]) -> str:
    if "\0" in (text := "".join(lines)):
        raise InputError(f"{source} is not UTF-8 text, Parquet or .npy. Save it as CSV UTF-8.")
    return text


def is_blank(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def trim(cells: Sequence[str]) -> list[str]:
    """Without the empty cells that a spreadsheet leaves at the end."""
    last = max((i for i, cell in enumerate(cells) if cell.strip()), default=-1)
    return [cell.strip() for cell in cells[: last + 1]]


def has_plain_quotes(text: str, delimiter: str) -> bool:
    """Whether each quoted cell has its quotes at its edges, on one line. pyarrow would accept and misread others."""
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"{delimiter}\r\n]*)'
    return '"' not in text or _search(rf"^{cell}(?:[{delimiter}\r\n]{cell})*$", text)


def _may_have_blank_cells(columns: Sequence[Any]) -> bool:
    """False if the cells of one column all start with a digit, a letter or the like, which rules out a blank line."""
    for data, offsets in map(text_buffers, columns):
        if (offsets[1:] > offsets[:-1]).all() and _STARTS_A_VALUE.take(data.take(offsets[:-1])).all():
            return False
    return True


def _has_blank_line(text: str, delimiter: str) -> bool:
    blank = f'[{delimiter}" \t\xa0]'
    return _search(rf"(?:^|\n){blank}*[\r\n]|\r{blank}*\r|\r{blank}+\n|(?:^|[\r\n]){blank}+$", text)


def _search(pattern: str, text: str) -> bool:
    """Arrow's engine is many times quicker than Python's, and releases the GIL."""
    return bool(pc.match_substring_regex(from_texts([text]), pattern)[0].as_py())


def split_regular(text: str, delimiter: str, width: int, positions: Collection[int]) -> list[Any] | None:
    """The columns at `positions`, if each line is a row of `width` cells and none is blank. Needs plain quotes."""
    data, names = text.encode(), [str(i) for i in range(width)]
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
                include_columns=[names[i] for i in dict.fromkeys(positions)],
            ),
        )
        columns = [contiguous(table[names[i]]) for i in positions]
        return None if _may_have_blank_cells(columns) and _has_blank_line(text, delimiter) else columns
    return None
