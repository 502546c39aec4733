"""Reads a CSV as people save it."""

import io
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...serving.signature import InputSpec
from ...utils.arrays import OBJECT
from ...utils.arrow import from_texts, text_bytes
from .cells import CsvCells, RowBatch, decimal_mark, parse_each, parse_text, parse_value
from .csv_text import (
    Row,
    has_plain_quotes,
    is_blank,
    joined,
    open_text,
    parse_rows_past_errors,
    read_lines,
    split_regular,
    trim,
)
from .header import WantedColumns, find_header, is_padded
from .reader import PendingBatch, Reader, Warn
from .sources import Source
from .spellings import Spellings
from .totals import last_line_adds_up, totals_label

#: For a batch that no caller sizes. The first usually settles the decimal mark.
_CELLS_PER_SCAN = 20_000
_LINES_MEASURED = 100


class CsvReader(Reader):
    _has_cells = True

    def __init__(self, source: Source, wanted: WantedColumns, decimal: str | None) -> None:
        self._mark, self._finding_mark = decimal, threading.Lock()
        self._delimiter, self._header_line, header = find_header(source, wanted)
        super().__init__(source, wanted, header)
        self.has_header = self._header_line > 0
        #: See `Spellings`.
        self.is_padded = is_padded(source, self._delimiter, self._header_line, wanted.names or ())
        self.spellings = cache(partial(Spellings, is_padded=self.is_padded))
        self._totals_line = 0
        if label := totals_label(source, self._delimiter):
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
        with open_text(self._source) as file:
            lines = read_lines(self._source, islice(file, self._header_line, None), _LINES_MEASURED)
        return self._source.size * len(lines) // max(sum(map(len, lines)), 1)

    def no_rows(self) -> RowBatch:
        return RowBatch(self._source, [], "line", dict.fromkeys(self.positions, from_texts([])))

    def batches(self, max_rows: int) -> Iterator[PendingBatch]:
        """Only finds where each batch ends, so that other threads can split the cells.

        pyarrow splits a regular batch. Python's slower reader takes any other, because it can pass over the
        spaces before a quote and spare delimiters, and it names the line of a fault.
        """
        above, size = self._header_line, self._source.size
        with open_text(self._source) as file:
            rest = islice(file, above, self._totals_line - 1 if self._totals_line else None)
            while lines := list(islice(rest, max_rows)):
                text, progress = joined(self._source, lines), file.buffer.tell() / size
                numbers = range(above + 1, above + len(lines) + 1)
                if has_plain_quotes(text, self._delimiter):
                    above = numbers[-1]
                    yield partial(self._from_text, text, numbers, progress)
                else:
                    rows, faults = self._split_irregular(chain(lines, rest), above, numbers[-1])
                    above = rows[-1][0]
                    yield partial(self._from_rows, rows, faults, progress)

    def _from_text(self, text: str, numbers: range, progress: float) -> RowBatch:
        if (columns := split_regular(text, self._delimiter, self.row_width, self.positions.values())) is None:
            lines = io.StringIO(text, newline="")
            return self._from_rows(*self._split_irregular(lines, numbers[0] - 1, numbers[-1]), progress)
        return RowBatch(self._source, numbers, "line", dict(zip(self.positions, columns, strict=True)), progress)

    def _from_rows(self, rows: Sequence[Row], faults: Mapping[int, str], progress: float) -> RowBatch:
        """`faults` are by line."""
        filled = [row for row in rows if row[0] in faults or self._is_row(row[1])]
        blank = [row for row in rows if row[0] not in faults and not self._is_row(row[1])]
        empty = [line for line, cells in blank if len(cells or [""]) >= self.row_width]
        columns = {name: from_texts([cells[i] for _, cells in filled]) for name, i in self.positions.items()}
        by_row = {i: faults[line] for i, (line, _) in enumerate(filled) if line in faults}
        return RowBatch(self._source, [line for line, _ in filled], "line", columns, progress, empty, by_row)

    def _is_row(self, cells: Sequence[str]) -> bool:
        """A missing value that is alone in its row is written as two quotes, and an empty line has no cells."""
        return not is_blank(cells) or (self.row_width == 1 and list(cells) == [""])

    def _split_irregular(self, lines: Iterator[str], above: int, last: int) -> tuple[list[Row], dict[int, str]]:
        """Up to line `last`, or as far below as a quoted cell runs on. With the cause of each line that is no row.

        Such a line gets empty cells. It keeps its first, which cannot have shifted, and is often an id.
        """
        rows, faults, width = [], {}, self.row_width
        for line, cells, error in parse_rows_past_errors(lines, self._delimiter, above, last):
            if error:
                faults[line] = error
            elif len(cells) != width and not is_blank(cells) and not len(trim(cells)) <= width <= len(cells):
                faults[line] = (
                    f"{len(cells)} cells where {width} are expected. Remove the line if it is not data, or quote cells "
                    f"that hold {self._delimiter!r}. It reads {self._delimiter.join(cells)!r:.500}."
                )
            rows.append((line, [*cells[:1], *[""] * width][:width] if line in faults else cells))
        return rows, faults

    def read_all(self, warn: Warn) -> RowBatch:
        batches = list(self._scan())
        for batch in batches:
            batch.require_no_faults()
        if self.totals_note:
            warn(self.totals_note)
        if not batches:
            raise InputError(f"{self._source} has a header, but no rows.")
        columns = {name: pa.chunked_array([each.columns[name] for each in batches]) for name in self.positions}
        return RowBatch(self._source, [line for each in batches for line in each.numbers], "line", columns)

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
        return parse_each(partial(self._parse, batch), specs)

    def _parse(self, batch: RowBatch, spec: InputSpec) -> Any:
        (contract,) = spec.contract
        if not contract.used:
            return batch.columns[spec.name]
        if spec.dtype == OBJECT:
            return parse_text(batch, spec.name, self.spellings(contract))
        return parse_value(batch, spec, self._mark or ".")

    def kept(self, batch: RowBatch, name: str) -> Any:
        column = batch.columns[name]
        return CsvCells(pc.utf8_trim_whitespace(column) if self.is_padded else column)
