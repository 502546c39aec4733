"""Reads CSV or Parquet in batches, with the types that a file's inputs take."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError, short_message
from ...serving.signature import InputSpec, Signature
from ...utils.arrays import OBJECT, Array
from ...utils.frames import as_pandas
from ..predicting.arrow import import_arrow
from . import cells as csv_values
from .header import MISSING, Cells, find_names, locate_columns, order_note, position_of, positions_in_order

_PARQUET_BUFFER_BYTES = 1 << 16
#: In the search for the decimal mark, which the first rows usually settle.
_CELLS_PER_SCAN = 5_000


@dataclass(frozen=True)
class Request:
    """What to read."""

    path: Path
    signature: Signature
    #: See `known_categories`.
    categories: Mapping[int, Collection[str]]
    keep: Sequence[str]
    offset: Sequence[str]
    decimal: str | None
    warn: Callable[[str], None]

    @property
    def width(self) -> int | None:
        widths = [spec.width or 0 for spec in self.signature.specs]
        return sum(widths) if all(widths) else None

    def specs_by_column(self, n_features: int) -> list[InputSpec]:
        """An input of open width takes all `n_features`."""
        return [spec for spec in self.signature.specs for _ in range(spec.width or n_features)]


@dataclass(frozen=True, eq=False)
class Batch:
    #: The model's columns, in its order.
    features: pd.DataFrame
    offset: pd.DataFrame | None
    kept: Mapping[str, Any]
    #: Where the rows are, for a message.
    place: str
    #: The share of the file that has been read.
    progress: float


class CsvReader:
    def __init__(self, request: Request) -> None:
        self._request = request
        names, others = request.signature.column_names, [*request.keep, *request.offset]
        self._file = locate_columns(
            request.path, names, request.width, lambda note: None, takes_header=True, others=others
        )
        self.n_features = len(self._file.features)
        #: The cells that a row takes in memory.
        self.row_width = self._file.width
        self._specs = request.specs_by_column(self.n_features)
        pairs = zip(self._file.features, self._specs, strict=False)
        self._numeric = [*(name for name, spec in pairs if spec.dtype != OBJECT and not spec.is_date), *request.offset]
        self._mark = request.decimal
        # A column leaves these once it has its note.
        self._spellings = {i: csv_values.spellings_of(sorted(each)) for i, each in request.categories.items()}
        self._missing_matters = {i for i, each in request.categories.items() if "" in each}
        if not names and self._file.header_line:
            request.warn(order_note(self._file.features))
        elif not self._numeric and not self._file.header_line:
            request.warn("The model has no column names, so the first line was read as a row, and not as a header.")

    def empty_kept_columns(self) -> dict[str, Any]:
        return {name: [] for name in self._request.keep}

    def batches(self, max_rows: int) -> Iterator[Batch]:
        request, size = self._request, self._request.path.stat().st_size
        bytes_read = n_empty = first_empty = 0

        def on_bytes_read(count: int) -> None:
            nonlocal bytes_read
            bytes_read = count

        def on_empty_row(line: int) -> None:
            nonlocal n_empty, first_empty
            n_empty, first_empty = n_empty + 1, first_empty or line

        for cells in self._file.chunks(max_rows, on_bytes_read, on_empty_row):
            self._settle_decimal_mark(cells)
            features = {i: self._parse(cells, i) for i in range(self.n_features)}
            offset = {name: csv_values.parse_floats(cells, name, self._mark or ".") for name in request.offset}
            yield Batch(
                pd.DataFrame(features),
                pd.DataFrame(offset) if offset else None,
                {name: cells.columns[name] for name in request.keep},
                _describe_range("line", cells.lines[0], cells.lines[-1]),
                bytes_read / size,
            )
        if n_empty:
            request.warn(f"Rows with only empty cells were skipped: {n_empty:,}, the first on line {first_empty}.")

    def _settle_decimal_mark(self, cells: Cells) -> None:
        """The whole file decides, so that it does not matter where a batch ends. Integers need no second pass."""
        if self._mark is None and csv_values.has_marks(cells, self._numeric):
            chunks = self._file.chunks(max(1, _CELLS_PER_SCAN // self.row_width))
            self._mark = csv_values.decimal_mark(chunks, self._numeric)

    def _parse(self, cells: Cells, position: int) -> Array | pd.Series:
        name, spec, mark = self._file.features[position], self._specs[position], self._mark or "."
        if spec.is_date:
            return csv_values.parse_dates(cells, name)
        if spec.dtype.kind == "f":
            return csv_values.parse_floats(cells, name, mark)
        if spec.dtype != OBJECT:
            return csv_values.parse_integers(cells, name, mark, spec.dtype)
        known = self._request.categories.get(position, ())
        self._note_doubtful_text(cells, position, name, known)
        return pd.Series(csv_values.parse_text(cells, name, known), dtype=object)

    def _note_doubtful_text(self, cells: Cells, position: int, name: str, known: Collection[str]) -> None:
        if message := csv_values.misspelled_category(cells, name, known, self._spellings.get(position, {})):
            self._request.warn(message)
            del self._spellings[position]
        # A file lists no category that it treats like unseen text, so NA may have been one in training.
        if position in self._missing_matters:
            column = cells.columns[name]
            if spelled := MISSING.intersection(column).difference(known):
                what = "was read as a missing value. If it is a category, give the data as Parquet."
                self._request.warn(str(cells.error_at(name, min(map(column.index, spelled)), what)))
                self._missing_matters.remove(position)


class ParquetReader:
    def __init__(self, request: Request) -> None:
        self._request, path = request, request.path
        self._arrow, self._parquet = import_arrow(f"Reading {path}")
        with self._open() as file:
            self._schema = file.schema_arrow
        stored, names = self._schema.names, request.signature.column_names
        self._others = {name: stored[position_of(path, name, stored)] for name in [*request.keep, *request.offset]}
        if names:
            self._features = self._find(names)
        else:
            index = (self._schema.pandas_metadata or {}).get("index_columns", ())
            columns = [name for name in stored if name not in index]
            others = [i for i, name in enumerate(columns) if name in self._others.values()]
            self._features = [columns[i] for i in positions_in_order(path, len(columns), others, request.width)]
            request.warn(order_note(self._features))
        self._wanted = list(dict.fromkeys([*self._features, *self._others.values()]))
        self.n_features, self.row_width = len(self._features), len(self._wanted)

    def empty_kept_columns(self) -> dict[str, Any]:
        return {name: self._arrow.array([], self._schema.field(self._others[name]).type) for name in self._request.keep}

    def batches(self, max_rows: int) -> Iterator[Batch]:
        request, n_read = self._request, 0
        with self._open() as file:
            for batch in file.iter_batches(max_rows, columns=self._wanted, use_threads=False):
                first, n_read = n_read + 1, n_read + len(batch)
                yield Batch(
                    self._as_frame(batch, self._features),
                    self._as_frame(batch, [self._others[name] for name in request.offset]) if request.offset else None,
                    {name: batch[self._others[name]] for name in request.keep},
                    _describe_range("row", first, n_read),
                    n_read / file.metadata.num_rows,
                )

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """By default pyarrow reads ahead, and holds a whole row group."""
        path = self._request.path
        try:
            with self._parquet.ParquetFile(path, pre_buffer=False, buffer_size=_PARQUET_BUFFER_BYTES) as file:
                yield file
        except (OSError, self._arrow.ArrowException) as error:
            raise InputError(
                f"Cannot read {path} as Parquet ({short_message(error)}). Copy or write it again."
            ) from error

    def _find(self, names: Sequence[str]) -> list[str]:
        stored = self._schema.names
        if (positions := find_names(names, stored)) is not None:
            return [stored[i] for i in positions]
        name = next((name for name in names if find_names([name], stored) is None), names[0])
        raise InputError(f"{self._request.path} must have one column named {name!r}, and has {stored.count(name)}.")

    def _as_frame(self, batch: Any, names: Sequence[str]) -> pd.DataFrame:
        """Without pandas' metadata, which would turn some columns into the index."""
        return as_pandas(self._arrow.table([batch[name] for name in names], names=list(names)))


def _describe_range(unit: str, first: int, last: int) -> str:
    return f"{unit} {first}" if first == last else f"{unit}s {first} to {last}"


def open_reader(request: Request) -> CsvReader | ParquetReader:
    path = request.path
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot read {path}: it is not a regular file. Save the rows to a file first.")
    try:
        with path.open("rb") as file:
            magic = file.read(6)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    if magic == np.lib.format.MAGIC_PREFIX:
        raise InputError(f"{path} is a .npy file, which `predict` does not read. Save the rows as Parquet or CSV.")
    return ParquetReader(request) if magic.startswith(b"PAR1") else CsvReader(request)
