"""`inputs="matrix"`: one tensor of floats, in which text is a code."""

from collections.abc import Sequence

import numpy as np

from ...onnx_utils import metadata
from ...onnx_utils.builder import Value, value_info
from ...program.inputs import ModelInputs
from ...utils.arrays import F32, F64, OBJECT, offsets
from .layout import Layout, input_metadata
from .matrix_reader import MatrixReader
from .text_lookups import split_off_text


def matrix_input(model: ModelInputs, outputs: Sequence[str]) -> Layout:
    graph, values = model.graph, model.values()
    dtypes = [value.dtype for value in values for _ in range(value.width)]
    fits_float32 = all(each == OBJECT or np.can_cast(each, F32) for each in dtypes)
    dtype = F64 if model.dates else model.precision_dtype or (F32 if fits_float32 else F64)
    matrix = Value(graph, graph.name(), dtype, model.width)
    starts = offsets(model.widths).tolist()
    columns = {value: range(first, first + value.width) for value, first in zip(values, starts, strict=True)}
    text_inputs = {value.name: each for value, each in columns.items() if value.dtype == OBJECT}
    lookups, nodes = split_off_text(model, graph.live_nodes(outputs)[0], text_inputs)
    categories = {
        i: sorted({text for lookup in lookups if lookup.column == i for text in lookup.values} - {""})
        for i, each in enumerate(dtypes)
        if each == OBJECT
    }
    reader = MatrixReader(matrix, lookups, categories)
    for value in values:
        if value.dtype != OBJECT:
            reader.add_input(value, columns[value], model.is_vector(value))
    entry = {"name": "X", **input_metadata(model.given_names, sorted(model.dates))}
    if set(dtypes) != {dtype}:
        entry["dtypes"] = [metadata.TEXT if each == OBJECT else each.name for each in dtypes]
        entry["categories"] = [categories.get(i) for i in range(model.width)]
    return Layout([value_info(matrix, [model.n_rows, model.width])], [entry], reader.rewrite(nodes, outputs))
