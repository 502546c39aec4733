"""`inputs="matrix"`: one tensor of floats, in which text is a code."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from ...ir.conditions import input_of
from ...ir.missing_text import RESERVED
from ...ir.table import Table
from ...onnx_utils import metadata
from ...onnx_utils.builder import Value, value_info
from ...onnx_utils.protos import live_nodes
from ...program.inputs import ModelInputs
from ...program.parts import Rejection
from ...program.program import Program
from ...utils.arrays import F32, F64, OBJECT, group_by
from ..missing_texts import missing_texts
from .layout import Layout, input_metadata
from .matrix_reader import MatrixReader
from .text_lookups import TextLookup, split_off_text


def matrix_input(program: Program, outputs: Sequence[str]) -> Layout:
    model, texts = program.inputs, missing_texts(program)
    graph, matrix, columns = model.graph, _matrix_of(model), _columns_by_input(model)
    dtypes = [value.dtype for value in columns for _ in range(value.width)]
    text_inputs = {value.name: each for value, each in columns.items() if value.dtype == OBJECT}
    lookups, nodes = split_off_text(model, graph.live_nodes(outputs)[0], text_inputs)
    sent = {i: texts[column.source] for i, column in enumerate(model.table.columns) if column.source in texts}
    lookups = [_without_unsent(each, sent.get(each.column, ())) for each in lookups]
    categories = {
        i: sorted({text for lookup in lookups if lookup.column == i for text in lookup.values} - {""})
        for i, each in enumerate(dtypes)
        if each == OBJECT
    }
    reader = MatrixReader(matrix, lookups, categories)
    for value in columns:
        if value.dtype != OBJECT:
            reader.add_input(value, columns[value], model.is_vector(value))
    entry = {"name": "X", **input_metadata(model.given_names, sorted(model.dates))}
    if set(dtypes) != {matrix.dtype}:
        entry["dtypes"] = [metadata.TEXT if each == OBJECT else each.name for each in dtypes]
        entry["categories"] = [categories.get(i) for i in range(model.width)]
    return Layout([value_info(matrix, [model.n_rows, model.width])], [entry], reader.rewrite(nodes, outputs))


def _without_unsent(lookup: TextLookup, sent: Container[str | None]) -> TextLookup:
    """A spelling that the input contract does not use needs no code."""
    unsent = {text for text in (*RESERVED, "nan") if text not in sent} if sent else set()
    return replace(lookup, values={text: code for text, code in lookup.values.items() if text not in unsent})


def matrix_rejections(model: ModelInputs, outputs: Sequence[str]) -> list[Rejection]:
    """A float can hold what the integer or boolean that it stands for cannot, such as NaN. A cast then changes it."""
    matrix, read = _matrix_of(model), live_nodes(model.graph.live_nodes(outputs)[0], outputs)[1]
    inputs = [pair for pair in _columns_by_input(model).items() if pair[0].dtype.kind in "biu" and pair[0].name in read]
    rejections = []
    for dtype, group in group_by(inputs, lambda pair: pair[0].dtype).items():
        x = matrix.take(positions := [i for _, columns in group for i in columns])
        # Magnified, so that the guard is of the cheap kind, which keeps out only NaN and large numbers.
        changes = Table.from_tensor((x - x.cast(dtype).cast(x.dtype)) * 1e35, "change").columns
        for i, change in zip(positions, map(input_of, changes), strict=True):
            message = f"column {model.table.columns[i].name!r} is missing, or holds a number that is no {dtype}"
            rejections.append(Rejection(~((change < 1e20) & (change > -1e20)), "", message, is_unreadable=True))
    return rejections


def _matrix_of(model: ModelInputs) -> Value:
    fits_float32 = all(each.dtype == OBJECT or np.can_cast(each.dtype, F32) for each in model.values())
    dtype = F64 if model.dates else model.precision_dtype or (F32 if fits_float32 else F64)
    return model.graph.cached("matrix", lambda: Value(model.graph, model.graph.name(), dtype, model.width))


def _columns_by_input(model: ModelInputs) -> dict[Value, range]:
    return dict(zip(model.values(), model.positions.values(), strict=True))
