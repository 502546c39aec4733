"""Writes batches of columns as CSV or Parquet."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from ...errors import InputError, short_message
from ...utils.arrays import F64
from ...utils.arrow import from_numpy, from_texts, with_nulls

#: A column is an array of results, perhaps masked, an Arrow array kept from Parquet, or a list of the cells of a CSV.
Columns = Mapping[str, Any]
#: Takes at least one batch, whose columns all have the names and types of the first.
Writer = Callable[[BinaryIO, Iterator[Columns], Callable[[str], None]], None]

_ROW_GROUP_ROWS = 1 << 17
_ROW_GROUP_BYTES = 1 << 24
#: Spreadsheets in East Asian locales also take the full-width signs.
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
#: Beyond 15 digits, a spreadsheet would round.
_PLAIN_NUMBER = re.compile(r"(-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?)?")
#: Such as -1,5. It starts like a formula, and is none.
_NEGATIVE_NUMBER = re.compile(r"-[0-9.,]+([eE][-+]?[0-9]+)?")


def writer_for(path: Path) -> Writer:
    if (writer := {".csv": _write_csv, ".parquet": _write_parquet}.get(path.suffix.lower())) is None:
        raise InputError(f"Cannot tell the format of {path}. End its name with .csv or .parquet.")
    return writer


def _write_csv(file: BinaryIO, batches: Iterator[Columns], warn: Callable[[str], None]) -> None:
    for number, columns in enumerate(batches):
        cells = [_as_cells(name, values, warn) for name, values in columns.items()]
        if number == 0:
            # Without a byte-order mark, Excel reads the file in the system's code page.
            file.write(",".join(_quote(name, "the header", warn) for name in columns).encode("utf-8-sig") + b"\n")
        if len(cells) == 1:  # readers skip an empty line
            cells = [[cell or '""' for cell in cells[0]]]
        file.write("\n".join([*map(",".join, zip(*cells, strict=True)), ""]).encode())


def _as_cells(name: str, values: Any, warn: Callable[[str], None]) -> Iterable[str]:
    def quote(text: str | None) -> str:
        return "" if text is None else _quote(text, f"column {name!r}", warn)

    def quote_unless_number(cell: str) -> str:
        if _PLAIN_NUMBER.fullmatch(cell):
            return cell
        return f'"{cell}"' if _NEGATIVE_NUMBER.fullmatch(cell) else quote(cell)

    if isinstance(values, np.ma.MaskedArray):
        return [
            "" if absent else cell
            for cell, absent in zip(_as_cells(name, values.data, warn), np.ma.getmaskarray(values), strict=True)
        ]
    if isinstance(values, list):
        return map(quote_unless_number, values)
    if not isinstance(values, np.ndarray):
        texts, is_number = _arrow_as_text(name, values)
        return [text or "" for text in texts] if is_number else map(quote, texts)
    if values.dtype.kind in "OU":
        labels = values.tolist()
        quoted = {label: quote(label) for label in dict.fromkeys(labels)}
        return [quoted[label] for label in labels]
    # numpy gives a float32 its own shortest digits, and Python would give it those of a double.
    is_short_float = values.dtype.kind == "f" and values.dtype != F64
    cells = values.astype(str).tolist() if is_short_float else list(map(repr, values.tolist()))
    for row in np.flatnonzero(values != values):
        cells[row] = ""
    return cells


def _quote(text: str, where: str, warn: Callable[[str], None]) -> str:
    if _FORMULA.match(text):
        warn(f"Text in {where} got an apostrophe in front, so that a spreadsheet does not run it as a formula.")
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"'


def _arrow_as_text(name: str, values: Any) -> tuple[list[str | None], bool]:
    """The values as text, and whether they are numbers or booleans."""
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    try:
        texts = values.cast(kind).cast(pa.string()).to_pylist()
    except pa.ArrowException as error:
        raise InputError(
            f"A CSV cannot hold the column {name!r} of type {kind} ({short_message(error)}). Write Parquet."
        ) from error
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return texts, any(test(kind) for test in tests)


def _write_parquet(file: BinaryIO, batches: Iterator[Columns], warn: Callable[[str], None]) -> None:
    def as_array(values: Any) -> Any:
        if isinstance(values, list):
            return from_texts(values)
        if isinstance(values, np.ma.MaskedArray):
            return with_nulls(from_numpy(values.data), np.ma.getmaskarray(values))
        return from_numpy(values) if isinstance(values, np.ndarray) else values

    tables = (pa.table({name: as_array(values) for name, values in columns.items()}) for columns in batches)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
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
