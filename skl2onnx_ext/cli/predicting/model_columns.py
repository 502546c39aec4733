"""The columns that an ONNX file takes from a table, and how each is read."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from ...errors import InputError
from ...onnx_utils.contract import ColumnKind
from ...onnx_utils.files import read_onnx
from ...serving import Predictor
from ...serving.function_records import function_records
from ...serving.signature import InputSpec, Signature
from ...utils.arrays import F64, OBJECT
from ..tables.csv_reader import CsvReader
from ..tables.header import WantedColumns
from ..tables.json_reader import JsonReader
from ..tables.parquet_reader import ParquetReader
from ..tables.reader import Reader
from ..tables.sources import Source


def column_specs(file: Path, predictor: Predictor) -> list[InputSpec]:
    """One for each of the file's columns, with the type in which it is read."""
    signature = predictor.signature
    specs = [replace(spec, dtype=F64) if _is_number_in_text(spec) else spec for _, spec in signature.columns]
    if "contract" in predictor.metadata:
        return specs
    known = _known_categories(file, signature)
    return [
        replace(spec, contract=[replace(spec.contract[0], categories=tuple(sorted(known.get(i, ()))))])
        for i, spec in enumerate(specs)
    ]


def open_reader(
    data: Source, file: Path, predictor: Predictor, others: Sequence[str], decimal: str | None
) -> tuple[Reader, list[InputSpec]]:
    """With a spec for each of the reader's features. Those are the columns that are used, if they have names."""
    if data.format == "npy":
        raise InputError(f"{data} is a .npy file, which this command does not read. Save the rows as Parquet or CSV.")
    signature, specs = predictor.signature, column_specs(file, predictor)
    names, has_width = signature.column_names, all(spec.width for spec in signature.specs)
    if names and any(used := [spec.contract[0].used for spec in specs]):
        names, specs = list(compress(names, used)), list(compress(specs, used))
    wanted, function = WantedColumns(names, len(specs) if has_width else None, others), function_records(signature)
    reader: Reader
    if data.format in ("json", "jsonl"):
        reader = JsonReader(data, wanted, takes_records=function is not None and signature.takes_objects)
    else:
        reader = ParquetReader(data, wanted) if data.format == "parquet" else CsvReader(data, wanted, decimal)
        if function:
            function.check_header(map(str.strip, reader.header))
    return reader, [
        replace(specs[min(i, len(specs) - 1)], name=name) for i, name in enumerate(names or reader.features)
    ]


def _is_number_in_text(spec: InputSpec) -> bool:
    return spec.dtype == OBJECT and spec.contract[0].kind is ColumnKind.NUMBER


def _known_categories(file: Path, signature: Signature) -> dict[int, Collection[str]]:
    """For a file without an input contract: those that its nodes or its codes show, by the position of the column."""
    known: dict[int, Collection[str]] = {}
    inputs, first = {}, 0
    for spec in signature.specs:
        positions = range(first, first + (spec.width or 1))
        first = positions.stop
        if spec.dtype == OBJECT:
            inputs[spec.name] = positions
            known.update(dict.fromkeys(positions, spec.categories or ()))
    if inputs and not signature.matrix:
        from ...onnx_utils.input_columns import texts_looked_up  # onnx is slow to import, and only text needs it

        graph = read_onnx(file).graph
        known.update(texts_looked_up(graph.node, graph.initializer, inputs))
    return known
