"""`inputs="flat"`: an input of shape `[rows]` for each column, under the column's exact name."""

from __future__ import annotations

from collections.abc import Sequence

from ...onnx_utils.builder import Value, value_info
from ...program.inputs import ModelInputs
from .layout import Layout, identity, input_metadata


def flat_inputs(model: ModelInputs, outputs: Sequence[str]) -> Layout:
    graph, inputs = model.graph, list[Value]()
    with graph.isolated_scope() as ahead:
        for value in model.values():
            columns = [Value(graph, graph.name(), value.dtype) for _ in range(value.width)]
            matrix = graph.concat([column.reshape(-1, 1) for column in columns])
            graph.extend([identity(columns[0] if model.is_vector(value) else matrix, value.name)])
            inputs += columns
    entries = [
        {"name": name, **input_metadata([name] if model.given_names else [], [0] * (i in model.dates))}
        for i, name in enumerate(model.column_names)
    ]
    return Layout(
        [value_info(each, [model.n_rows]) for each in inputs], entries, [*ahead, *graph.live_nodes(outputs)[0]]
    )
