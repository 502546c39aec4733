"""Reads CSV or Parquet in batches, with the types that a model's columns take."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from ...errors import InputError, short_message
from ...onnx_utils.contract import ColumnKind
from ...serving.signature import InputSpec
from ...utils.arrays import OBJECT
from ...utils.arrow import from_texts
from .cells import RowBatch, decimal_mark, parse_dates, parse_durations, parse_floats, parse_integers, parse_text
from .csv_text import Row, is_blank, open_text, parse_rows, read_lines, split_regular, trim
from .header import WantedColumns, find_header, is_padded
from .spellings import Spellings
from .totals import last_line_adds_up, totals_label

#: Takes a note for the report.
Warn = Callable[[str], None]

_PARQUET_BUFFER_BYTES = 1 << 16
#: For a batch that no caller sizes. The first usually settles the decimal mark.
_CELLS_PER_SCAN = 20_000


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
        self._path, self._mark = path, decimal
        self._delimiter, self._header_line, header = find_header(path, wanted)
        #: `features` are the names of the model's columns, in its order.
        self.features, self._positions = wanted.find(path, header)
        #: The cells that a row takes in memory.
        self.row_width = len(header)
        self.has_header = self._header_line > 0
        #: See `Spellings`.
        self.is_padded = is_padded(path, self._delimiter, self._header_line, wanted.names or ())
        self._spellings = cache(partial(Spellings, is_padded=self.is_padded))
        self._totals_line, self._totals_note = 0, ""
        if label := totals_label(path, self._delimiter):
            self._find_totals(label)

    def _find_totals(self, label: str) -> None:
        """A row that only looks like totals stays, because it may be that of a company named Total."""
        for mark in self._mark or ".,":
            line, adds_up = last_line_adds_up(self._scan(), self.features, mark)
            if adds_up:
                self._totals_line, self._totals_note = line, f"Line {line}, {label!r}, holds totals and was skipped."
                return
        self._totals_note = f"Line {line} starts with {label!r}, but holds no sums, so it was read as a row."

    def _scan(self) -> Iterator[RowBatch]:
        return self.batches(max(1, _CELLS_PER_SCAN // self.row_width))

    def batches(self, max_rows: int, warn: Warn = lambda note: None) -> Iterator[RowBatch]:
        """A file without rows gives one empty batch. `warn` is told of skipped rows.

        pyarrow splits a regular batch. Python's slower reader takes any other, because it can pass over the
        spaces before a quote and spare delimiters, and it names the line of a fault.
        """
        path, positions, above = self._path, self._positions.values(), self._header_line
        n_rows = n_empty = first_empty = 0
        width = self.row_width
        with open_text(path) as file:
            rest = islice(file, above, self._totals_line - 1 if self._totals_line else None)
            while lines := read_lines(path, rest, max_rows):
                numbers: Sequence[int] = range(above + 1, above + len(lines) + 1)
                columns = split_regular(lines, self._delimiter, width, positions)
                if columns is None:
                    rows = self._split_irregular(chain(lines, rest), above, numbers[-1])
                    above, filled = rows[-1][0], [row for row in rows if self._is_row(row[1])]
                    # Such a line could also be a row whose values are all missing.
                    empty = [line for line, cells in rows if not self._is_row(cells) and len(cells or [""]) >= width]
                    n_empty, first_empty = n_empty + len(empty), first_empty or min(empty, default=0)
                    numbers = [line for line, _ in filled]
                    columns = [from_texts([cells[i] for _, cells in filled]) for i in positions]
                else:
                    above = numbers[-1]
                if numbers:
                    n_rows, progress = n_rows + len(numbers), file.buffer.tell() / path.stat().st_size
                    yield RowBatch(path, numbers, "line", dict(zip(self._positions, columns, strict=True)), progress)
        if self._totals_note:
            warn(self._totals_note)
        if n_empty:
            warn(f"Rows with only empty cells were skipped: {n_empty:,}, the first on line {first_empty}.")
        if not n_rows:
            yield RowBatch(path, [], "line", dict.fromkeys(self._positions, from_texts([])))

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
        if self._totals_note:
            warn(self._totals_note)
        if not len(batches[0]):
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
        marks = (pc.any(pc.match_substring(batch.columns[name], mark)).as_py() for name in numeric for mark in ".,")
        if self._mark is None and any(marks):
            # The whole file decides, so that it does not matter where a batch ends. Integers need no second pass.
            self._mark = decimal_mark(self._scan(), numeric, self._delimiter)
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
        return (pc.utf8_trim_whitespace(column) if self.is_padded else column).to_pylist()


class ParquetReader:
    """Has the interface of `CsvReader`."""

    has_header = True

    def __init__(self, path: Path, wanted: WantedColumns) -> None:
        self._path = path
        with self._open() as file:
            self._schema = file.schema_arrow
        index = (self._schema.pandas_metadata or {}).get("index_columns", ())
        header = [name for name in self._schema.names if wanted.names or name in wanted.others or name not in index]
        self.features, positions = wanted.find(path, header)
        self._stored_names = {name: header[i] for name, i in positions.items()}
        self.row_width = len(positions)

    def batches(self, max_rows: int, warn: Warn = lambda note: None) -> Iterator[RowBatch]:
        n_read, stored = 0, self._stored_names
        with self._open() as file:
            for rows in file.iter_batches(max_rows, columns=list(dict.fromkeys(stored.values())), use_threads=False):
                first, n_read = n_read + 1, n_read + len(rows)
                columns = {name: rows[each] for name, each in stored.items()}
                yield RowBatch(self._path, range(first, n_read + 1), "row", columns, n_read / file.metadata.num_rows)
        if not n_read:
            columns = {name: pa.nulls(0, self._schema.field(each).type) for name, each in stored.items()}
            yield RowBatch(self._path, [], "row", columns)

    def typed(self, batch: RowBatch, specs: Sequence[InputSpec]) -> list[Any]:
        return [batch.columns[spec.name] for spec in specs]

    def kept(self, batch: RowBatch, name: str) -> Any:
        return batch.columns[name]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """By default pyarrow reads ahead, and holds a whole row group."""
        try:
            with pyarrow.parquet.ParquetFile(self._path, pre_buffer=False, buffer_size=_PARQUET_BUFFER_BYTES) as file:
                yield file
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"Cannot read {self._path} as Parquet ({short_message(error)}). Copy or write it again."
            ) from error
