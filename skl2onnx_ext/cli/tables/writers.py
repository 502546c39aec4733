"""Writes batches of columns as CSV or Parquet."""

import gzip
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...utils.arrow import from_numpy, with_nulls
from ...utils.atomic_write import atomic_write
from .cells import CsvCells
from .csv_output import header_line, lines_of
from .reader import Warn

#: A column is an array of results, perhaps masked, an Arrow array kept from Parquet, or `CsvCells`.
Columns = Mapping[str, Any]

#: The default of gzip's command. Python's is several times slower.
_GZIP_LEVEL = 6
_ROW_GROUP_ROWS = 1 << 17
_ROW_GROUP_BYTES = 1 << 24


@dataclass(frozen=True)
class Writer:
    #: Does what can be done for one batch by itself, on any thread. See `lines_of`.
    encode: Callable[[Columns, Warn, Collection[str]], Any]
    #: Takes the names of the columns, and at least one encoded batch. All have the types of the first.
    write: Callable[[BinaryIO, Sequence[str], Iterator[Any], Warn], None]


def writer_for(output: Path | BinaryIO) -> Writer:
    """Without a byte-order mark, Excel reads a file in the system's code page. The reader of a pipe expects none."""
    if not isinstance(output, Path):
        return Writer(lines_of, partial(_write_csv, "utf-8"))
    name = output.name.lower()
    if name.endswith((".csv", ".csv.gz")):
        return Writer(lines_of, partial(_write_csv, "utf-8-sig"))
    if name.endswith(".parquet"):
        return Writer(_as_table, _write_parquet)
    raise InputError(f"Cannot tell the format of {output}. End its name with .csv, .csv.gz or .parquet.")


@contextmanager
def open_output(output: Path | BinaryIO) -> Iterator[Any]:
    if not isinstance(output, Path):
        yield output
        output.flush()
        return
    with atomic_write(output) as file:
        is_compressed = output.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) if is_compressed else nullcontext(file) as stream:
            yield stream


def _write_csv(encoding: str, file: BinaryIO, names: Sequence[str], batches: Iterator[bytes], warn: Warn) -> None:
    file.write(header_line(names, warn).encode(encoding))
    file.writelines(batches)


def _as_table(columns: Columns, warn: Warn, unescaped: Collection[str]) -> Any:
    def as_array(values: Any) -> Any:
        if isinstance(values, CsvCells):
            return values.texts
        if isinstance(values, np.ma.MaskedArray):
            return with_nulls(from_numpy(values.data), np.ma.getmaskarray(values))
        return from_numpy(values) if isinstance(values, np.ndarray) else values

    return pa.table({name: as_array(values) for name, values in columns.items()})


def _write_parquet(file: BinaryIO, names: Sequence[str], tables: Iterator[Any], warn: Warn) -> None:
    from pyarrow import parquet

    first = next(tables)
    with parquet.ParquetWriter(file, first.schema) as writer:
        for group in _row_groups(chain([first], tables)):
            writer.write_table(pa.concat_tables(group))


def _row_groups(tables: Iterable[Any]) -> Iterator[list[Any]]:
    """A row group for each batch would read slowly, and the writer holds the statistics of every group."""
    group, n_rows, n_bytes = [], 0, 0
    for table in tables:
        group.append(table)
        n_rows, n_bytes = n_rows + len(table), n_bytes + table.nbytes
        if n_rows >= _ROW_GROUP_ROWS or n_bytes >= _ROW_GROUP_BYTES:
            yield group
            group, n_rows, n_bytes = [], 0, 0
    if group:
        yield group
