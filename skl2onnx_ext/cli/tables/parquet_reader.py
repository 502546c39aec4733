"""Reads a Parquet file, or a folder of parts as Spark, Dask and pyarrow write it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from ...errors import InputError, short_message
from ...serving.signature import InputSpec
from ...utils.arrays import OBJECT
from ...utils.arrow import from_texts
from .cells import RowBatch, parse_each, parse_value
from .header import WantedColumns
from .reader import PendingBatch, Reader
from .sources import Source

_BUFFER_BYTES = 1 << 16
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    path: Path
    #: As messages call it.
    name: str
    #: The columns that its folders name, as in `town=Oslo`. Their types are not recorded.
    partition: Mapping[str, str | None]


def parts_of(source: Source) -> list[Part]:
    """In the order of their names, with part 2 before part 10. Names that start with . or _ are no data."""
    if not source.path.is_dir():
        return [Part(source.path, source.name, {})]
    if (source.path / "_delta_log").exists():
        raise InputError(f"{source} is a Delta table, whose folder also holds deleted rows. Write it as plain Parquet.")
    parts = []
    for path in source.path.rglob("*"):
        names = path.relative_to(source.path).parts
        if path.is_file() and not any(name.startswith((".", "_")) and "=" not in name for name in names):
            pairs = (name.split("=", 1) for name in names[:-1] if "=" in name)
            partition = {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}
            parts.append(Part(path, str(path), partition))
    if not parts:
        raise InputError(f"The folder {source} has no Parquet files.")
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), part.name))


class ParquetReader(Reader):
    def __init__(self, source: Source, wanted: WantedColumns) -> None:
        self._parts, self._n_rows = parts_of(source), 0
        schemas = []
        for part in self._parts:
            with _open(part) as file:
                schemas.append(file.schema_arrow)
                self._n_rows += file.metadata.num_rows
        self._partition = [name for name in self._parts[0].partition if name not in schemas[0].names]
        index = (schemas[0].pandas_metadata or {}).get("index_columns", ())
        names = [*schemas[0].names, *self._partition]
        header = [name for name in names if wanted.names or name in wanted.others or name not in index]
        super().__init__(source, wanted, header)
        self._stored_names = {name: header[i] for name, i in self.positions.items()}
        self._types = {name: self._type_of(name, schemas) for name in self._stored_names.values()}
        self.row_width = len(self.positions)

    def _type_of(self, name: str, schemas: Sequence[Any]) -> Any:
        """One that holds the values of every part. A part whose values are all missing may have no type for them."""
        for part, schema in zip(self._parts, schemas, strict=True):
            if name not in (part.partition if name in self._partition else schema.names):
                raise InputError(f"{part.name} has no column {name!r}, which the first part of {self._source} has.")
        types = [pa.string()] if name in self._partition else list({each.field(name).type: 0 for each in schemas})
        plain = [each.value_type if types[1:] and pa.types.is_dictionary(each) else each for each in types]
        try:
            return pa.unify_schemas([pa.schema({name: each}) for each in plain], promote_options="permissive")[0].type
        except pa.ArrowException as error:
            found = ", ".join(map(str, types))
            raise InputError(f"The parts of {self._source} differ in the type of column {name!r}: {found}.") from error

    def estimated_rows(self) -> int:
        return self._n_rows

    def no_rows(self) -> RowBatch:
        columns = {name: pa.nulls(0, self._types[each]) for name, each in self._stored_names.items()}
        return RowBatch(self._source, [], "row", columns)

    def batches(self, max_rows: int) -> Iterator[PendingBatch]:
        n_read, stored = 0, [name for name in self._types if name not in self._partition]
        for part in self._parts:
            with _open(part) as file:
                for rows in file.iter_batches(max_rows, columns=stored, use_threads=False):
                    first, n_read = n_read + 1, n_read + len(rows)
                    columns = {name: self._column(part, rows, each) for name, each in self._stored_names.items()}
                    numbers = range(first, n_read + 1)
                    yield partial(RowBatch, self._source, numbers, "row", columns, n_read / self._n_rows)

    def _column(self, part: Part, rows: Any, name: str) -> Any:
        if name not in self._partition:
            return rows[name] if rows[name].type == self._types[name] else rows[name].cast(self._types[name])
        value = part.partition[name]
        return pa.nulls(len(rows), pa.string()) if value is None else pa.repeat(from_texts([value])[0], len(rows))

    def typed(self, batch: RowBatch, specs: Sequence[InputSpec]) -> list[Any]:
        def column(spec: InputSpec) -> Any:
            is_untyped = self._stored_names[spec.name] in self._partition and spec.dtype != OBJECT
            return parse_value(batch, spec, ".") if is_untyped else batch.columns[spec.name]

        return parse_each(column, specs)

    def fits_a_cell(self, name: str) -> bool:
        kind = self._types[self._stored_names[name]]
        return not (pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind))

    def kept(self, batch: RowBatch, name: str) -> Any:
        return batch.columns[name]


@contextmanager
def _open(part: Part) -> Iterator[Any]:
    """By default pyarrow reads ahead, and holds a whole row group."""
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(part.path, pre_buffer=False, buffer_size=_BUFFER_BYTES) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {part.name} as Parquet ({short_message(error)}). Copy or write it again."
        ) from error
