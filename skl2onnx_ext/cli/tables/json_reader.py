"""Reads JSON Lines, or a JSON file with a list of rows."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ...errors import InputError
from ...serving.json_requests import parse_json
from ...serving.signature import InputSpec
from ...utils.arrays import OBJECT
from ...utils.arrow import from_texts
from .cells import CsvCells, RowBatch
from .header import WantedColumns
from .reader import PendingBatch, Reader
from .sources import Source

#: The number of a line or row, its text or else its value, and the share of the file up to its end.
_Entry = tuple[int, Any, float]

_ROWS_TRIED = 1000


def json_rows(source: Source) -> list[Any]:
    """All at once."""
    batch = _parsed(source, list(_entries(source)))
    batch.require_no_faults()
    return list(batch.records)


def _entries(source: Source) -> Iterator[_Entry]:
    size = source.size
    with source.path.open("rb") as file:
        if source.format == "jsonl":
            done = 0
            for number, line in enumerate(file, 1):
                done += len(line)
                if not line.isspace():
                    yield number, line, done / size
            return
        try:
            found = parse_json(file.read())
        except ValueError as error:
            raise InputError(f"Cannot read {source} as JSON: {error}.") from error
    is_one_row = not isinstance(found, list) or not any(isinstance(each, dict | list) for each in found)
    rows = [found] if is_one_row and found != [] else found
    yield from ((number, row, number / len(rows)) for number, row in enumerate(rows, 1))


def _parsed(source: Source, entries: Sequence[_Entry]) -> RowBatch:
    rows, faults = [], dict[int, str]()
    for i, (_, entry, _) in enumerate(entries):
        try:
            row = parse_json(entry.decode().removeprefix("\ufeff")) if isinstance(entry, bytes) else entry
        except ValueError as error:
            cause = f"{error.msg}, at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
            row, faults[i] = {}, f"it is not JSON ({cause}): {entry.decode(errors='replace').strip()!r:.500}"
        rows.append(row if isinstance(row, dict | list) else [row])
    unit, progress = "line" if source.format == "jsonl" else "row", entries[-1][2] if entries else 1
    return RowBatch(source, [each[0] for each in entries], unit, {}, progress, faults=faults, records=rows)


class JsonReader(Reader):
    """A key that only some rows have is null in the others, because Spark and others leave out nulls.

    But a scoring function gets its records as they are, if `takes_records`.
    """

    def __init__(self, source: Source, wanted: WantedColumns, takes_records: bool) -> None:
        self._takes_records = takes_records
        first = _parsed(source, list(islice(_entries(source), _ROWS_TRIED)))
        if len(first) == len(first.faults):
            first.require_no_faults()
            raise InputError(f"{source} is empty.")
        self._estimated_rows = int(len(first) / first.progress)
        readable = [row for i, row in enumerate(first.records) if i not in first.faults]
        self._has_lists = 2 * sum(isinstance(row, list) for row in readable) > len(readable)
        if self._has_lists:
            header = list(map(str, range(np.bincount([len(row) for row in readable]).argmax())))
        else:
            header = _keys_in(sorted(readable, key=len, reverse=True))
        wanted = replace(wanted, names=header) if takes_records else wanted
        with suppress(InputError):
            super().__init__(source, wanted, header)
            return
        every_row = (row for entry in _entries(source) for row in _parsed(source, [entry]).records)
        super().__init__(source, wanted, list(dict.fromkeys([*header, *_keys_in(every_row)])))

    def estimated_rows(self) -> int:
        return self._estimated_rows

    def no_rows(self) -> RowBatch:
        return _parsed(self._source, [])

    def batches(self, max_rows: int) -> Iterator[PendingBatch]:
        entries = _entries(self._source)
        while some := list(islice(entries, max_rows)):
            yield partial(self._as_objects, some)

    def _as_objects(self, entries: Sequence[_Entry]) -> RowBatch:
        batch = _parsed(self._source, entries)
        rows, faults = list(batch.records), dict(batch.faults)
        form = f"a list of {len(self.header)} values" if self._has_lists else "an object"
        for i, row in enumerate(rows):
            if isinstance(row, list) != self._has_lists or (self._has_lists and len(row) != len(self.header)):
                rows[i] = {}
                faults.setdefault(i, f"it is not {form}, as the other rows are: {_as_text(row)!r:.500}")
            elif self._has_lists:
                rows[i] = dict(zip(self.header, row, strict=True))
        keys = [] if self._takes_records else [self.header[self.positions[name]] for name in self.features]
        whole = [row for i, row in enumerate(rows) if i not in faults]
        absent = [key for key in keys if not all(key in row for row in whole)]
        notes = [f"Some rows lack the key {key!r}, which was read as null there." for key in absent]
        return replace(batch, records=rows, faults=faults, notes=notes)

    def _values(self, batch: RowBatch, name: str) -> list[Any]:
        key = self.header[self.positions[name]]
        return [row.get(key) for row in batch.records]

    def typed(self, batch: RowBatch, specs: Sequence[InputSpec]) -> list[Any]:
        return [np.fromiter(self._values(batch, spec.name), OBJECT, len(batch)) for spec in specs]

    def data(self, batch: RowBatch, specs: Sequence[InputSpec]) -> Any:
        """As records, in which a null is no None."""
        if self._takes_records:
            return batch.records
        columns = [self._values(batch, spec.name) for spec in specs]
        for spec, values in zip(specs, columns, strict=True):
            if spec.contract[0].zone not in (None, "UTC"):  # pandas writes milliseconds of UTC
                what = "is a number, which does not say in which time zone it counts. Write the date in ISO 8601."
                if rows := [i for i, each in enumerate(values) if isinstance(each, int | float) and each == each]:
                    raise self.with_texts(batch, [spec.name]).error_at(spec.name, rows, what)
        if self._is_named:
            return [dict(zip(self.features, row, strict=True)) for row in zip(*columns, strict=True)]
        return np.column_stack([np.fromiter(each, OBJECT, len(batch)) for each in columns])

    def with_texts(self, batch: RowBatch, names: Iterable[str]) -> RowBatch:
        return replace(batch, columns={name: self.kept(batch, name).texts for name in names})

    def kept(self, batch: RowBatch, name: str) -> CsvCells:
        return CsvCells(from_texts(list(map(_as_text, self._values(batch, name)))))


def _keys_in(rows: Iterable[Any]) -> list[str]:
    return list({key: 0 for row in rows if isinstance(row, dict) for key in row})


def _as_text(value: Any) -> str:
    """JSON can spell a lone surrogate, and UTF-8 cannot."""
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()
