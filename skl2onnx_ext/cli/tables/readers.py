"""Reads CSV or Parquet in batches, with the types that a model's columns take."""

import io
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError, short_message
from ...onnx_utils.contract import ColumnKind
from ...serving.signature import InputSpec
from ...utils.arrays import OBJECT
from ...utils.arrow import from_texts, text_bytes
from .cells import (
    CsvCells,
    RowBatch,
    decimal_mark,
    parse_dates,
    parse_durations,
    parse_floats,
    parse_integers,
    parse_text,
)
from .csv_text import Row, has_plain_quotes, is_blank, joined, open_text, parse_rows, read_lines, split_regular, trim
from .header import WantedColumns, find_header, is_padded
from .spellings import Spellings
from .totals import last_line_adds_up, totals_label

#: Takes a note for the report.
Warn = Callable[[str], None]
#: Finishes reading a batch, on any thread.
PendingBatch = Callable[[], RowBatch]

_PARQUET_BUFFER_BYTES = 1 << 16
#: For a batch that no caller sizes. The first usually settles the decimal mark.
_CELLS_PER_SCAN = 20_000
_LINES_MEASURED = 100


def format_of(path: Path) -> str:
    """By the first bytes."""
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot read {path}: it is not a regular file. Save the rows to a file first.")
    try:
        with path.open("rb") as file:
            magic = file.read(6)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    return "npy" if magic == np.lib.format.MAGIC_PREFIX else "parquet" if magic.startswith(b"PAR1") else "csv"


def order_note(header: Sequence[str]) -> str:
    return f"The model has no column names, so the columns were read in the file's order: {', '.join(header)}."


class CsvReader:
    def __init__(self, path: Path, wanted: WantedColumns, decimal: str | None) -> None:
        self._path, self._mark, self._finding_mark = path, decimal, threading.Lock()
        self._delimiter, self._header_line, header = find_header(path, wanted)
        self.header: Sequence[str] = header
        #: `features` are the names of the model's columns, in its order.
        self.features, self._positions = wanted.find(path, header)
        #: The cells that a row takes in memory.
        self.row_width = len(header)
        self.has_header = self._header_line > 0
        #: See `Spellings`.
        self.is_padded = is_padded(path, self._delimiter, self._header_line, wanted.names or ())
        self._spellings = cache(partial(Spellings, is_padded=self.is_padded))
        self._totals_line = 0
        #: What was done with a last row that looks like totals.
        self.totals_note = ""
        if label := totals_label(path, self._delimiter):
            self._find_totals(label)

    def _find_totals(self, label: str) -> None:
        """A row that only looks like totals stays, because it may be that of a company named Total."""
        for mark in self._mark or ".,":
            line, adds_up = last_line_adds_up(self._scan(), self.features, mark)
            if adds_up:
                self._totals_line, self.totals_note = line, f"Line {line}, {label!r}, holds totals and was skipped."
                return
        self.totals_note = f"Line {line} starts with {label!r}, but holds no sums, so it was read as a row."

    def _scan(self) -> Iterator[RowBatch]:
        return filter(len, (each() for each in self.batches(max(1, _CELLS_PER_SCAN // self.row_width))))

    def estimated_rows(self) -> int:
        with open_text(self._path) as file:
            lines = read_lines(self._path, islice(file, self._header_line, None), _LINES_MEASURED)
        return self._path.stat().st_size * len(lines) // max(sum(map(len, lines)), 1)

    def no_rows(self) -> RowBatch:
        return RowBatch(self._path, [], "line", dict.fromkeys(self._positions, from_texts([])))

    def batches(self, max_rows: int) -> Iterator[PendingBatch]:
        """Only finds where each batch ends, so that other threads can split the cells. A batch may have no rows.

        pyarrow splits a regular batch. Python's slower reader takes any other, because it can pass over the
        spaces before a quote and spare delimiters, and it names the line of a fault.
        """
        above, size = self._header_line, self._path.stat().st_size
        with open_text(self._path) as file:
            rest = islice(file, above, self._totals_line - 1 if self._totals_line else None)
            while lines := list(islice(rest, max_rows)):
                text, progress = joined(self._path, lines), file.buffer.tell() / size
                numbers = range(above + 1, above + len(lines) + 1)
                if has_plain_quotes(text, self._delimiter):
                    above = numbers[-1]
                    yield partial(self._from_text, text, numbers, progress)
                else:
                    rows = self._split_irregular(chain(lines, rest), above, numbers[-1])
                    above = rows[-1][0]
                    yield partial(self._from_rows, rows, progress)

    def _from_text(self, text: str, numbers: range, progress: float) -> RowBatch:
        if (columns := split_regular(text, self._delimiter, self.row_width, self._positions.values())) is None:
            lines = io.StringIO(text, newline="")
            return self._from_rows(self._split_irregular(lines, numbers[0] - 1, numbers[-1]), progress)
        return RowBatch(self._path, numbers, "line", dict(zip(self._positions, columns, strict=True)), progress)

    def _from_rows(self, rows: Sequence[Row], progress: float) -> RowBatch:
        filled = [row for row in rows if self._is_row(row[1])]
        empty = [line for line, cells in rows if not self._is_row(cells) and len(cells or [""]) >= self.row_width]
        columns = {name: from_texts([cells[i] for _, cells in filled]) for name, i in self._positions.items()}
        return RowBatch(self._path, [line for line, _ in filled], "line", columns, progress, empty)

    def _is_row(self, cells: Sequence[str]) -> bool:
        """A missing value that is alone in its row is written as two quotes, and an empty line has no cells."""
        return not is_blank(cells) or (self.row_width == 1 and list(cells) == [""])

    def _split_irregular(self, lines: Iterator[str], above: int, last: int) -> list[Row]:
        """Up to line `last`, or as far below as a quoted cell runs on."""
        rows, width = [], self.row_width
        for line, cells in parse_rows(self._path, lines, self._delimiter, strict=True, above=above):
            if len(cells) != width and not is_blank(cells) and not len(trim(cells)) <= width <= len(cells):
                raise InputError(
                    f"{self._path}, line {line}: {len(cells)} cells where {width} are expected. "
                    f"Remove the line if it is not data, or quote cells that hold {self._delimiter!r}."
                )
            rows.append((line, cells))
            if line >= last:
                break
        return rows

    def read_all(self, warn: Warn) -> RowBatch:
        batches = list(self._scan())
        if self.totals_note:
            warn(self.totals_note)
        if not batches:
            raise InputError(f"{self._path} has a header, but no rows.")
        columns = {name: pa.chunked_array([each.columns[name] for each in batches]) for name in self._positions}
        return RowBatch(self._path, [line for each in batches for line in each.numbers], "line", columns)

    def typed(self, batch: RowBatch, specs: Sequence[InputSpec]) -> list[Any]:
        """Each spec stands for one column, and has its name."""
        numeric = [
            spec.name
            for spec in specs
            if spec.dtype != OBJECT and not spec.contract[0].holds_times and spec.contract[0].used
        ]
        cells = (text_bytes(batch.columns[name]) for name in numeric)
        if self._mark is None and any(b"." in each or b"," in each for each in cells):
            with self._finding_mark:
                # The whole file decides, so that it does not matter where a batch ends. Integers need no second pass.
                self._mark = self._mark or decimal_mark(self._scan(), numeric, self._delimiter)
        return [self._parse(batch, spec) for spec in specs]

    def _parse(self, batch: RowBatch, spec: InputSpec) -> Any:
        (contract,) = spec.contract
        if not contract.used:
            return batch.columns[spec.name]
        if contract.kind is ColumnKind.DURATION:
            return parse_durations(batch, spec.name)
        if contract.holds_times:
            return parse_dates(batch, spec.name, contract)
        if spec.dtype == OBJECT:
            return parse_text(batch, spec.name, self._spellings(contract))
        if spec.dtype.kind == "f":
            return parse_floats(batch, spec.name, self._mark or ".")
        return parse_integers(batch, spec.name, self._mark or ".", spec.dtype)

    def kept(self, batch: RowBatch, name: str) -> Any:
        column = batch.columns[name]
        return CsvCells(pc.utf8_trim_whitespace(column) if self.is_padded else column)


class ParquetReader:
    """Has the interface of `CsvReader`."""

    has_header, totals_note = True, ""

    def __init__(self, path: Path, wanted: WantedColumns) -> None:
        self._path = path
        with self._open() as file:
            self._schema, self._n_rows = file.schema_arrow, file.metadata.num_rows
        index = (self._schema.pandas_metadata or {}).get("index_columns", ())
        header = [name for name in self._schema.names if wanted.names or name in wanted.others or name not in index]
        self.header: Sequence[str] = header
        self.features, positions = wanted.find(path, header)
        self._stored_names = {name: header[i] for name, i in positions.items()}
        self.row_width = len(positions)

    def estimated_rows(self) -> int:
        return int(self._n_rows)

    def no_rows(self) -> RowBatch:
        columns = {name: pa.nulls(0, self._schema.field(each).type) for name, each in self._stored_names.items()}
        return RowBatch(self._path, [], "row", columns)

    def batches(self, max_rows: int) -> Iterator[PendingBatch]:
        n_read, stored = 0, self._stored_names
        with self._open() as file:
            for rows in file.iter_batches(max_rows, columns=list(dict.fromkeys(stored.values())), use_threads=False):
                first, n_read = n_read + 1, n_read + len(rows)
                columns = {name: rows[each] for name, each in stored.items()}
                yield partial(RowBatch, self._path, range(first, n_read + 1), "row", columns, n_read / self._n_rows)

    def typed(self, batch: RowBatch, specs: Sequence[InputSpec]) -> list[Any]:
        return [batch.columns[spec.name] for spec in specs]

    def kept(self, batch: RowBatch, name: str) -> Any:
        return batch.columns[name]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """By default pyarrow reads ahead, and holds a whole row group."""
        from pyarrow import parquet

        try:
            with parquet.ParquetFile(self._path, pre_buffer=False, buffer_size=_PARQUET_BUFFER_BYTES) as file:
                yield file
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"Cannot read {self._path} as Parquet ({short_message(error)}). Copy or write it again."
            ) from error
