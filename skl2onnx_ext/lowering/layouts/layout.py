"""What every layout gets and gives, and the two layouts that take each column in its own type."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from ...onnx_utils import metadata
from ...onnx_utils.builder import Value, value_info
from ...program.program import Program


@dataclass(frozen=True, eq=False)
class Layout:
    #: The file's inputs, under names that are unique in the graph.
    inputs: Sequence[onnx.ValueInfoProto]
    #: For each, its entry in the metadata. With a "name" if it must have that very name.
    entries: Sequence[dict[str, Any]]
    #: In topological order.
    nodes: Sequence[onnx.NodeProto]


def column_inputs(program: Program, outputs: Sequence[str]) -> Layout:
    model, entries, first = program.inputs, [], 0
    for names, width in zip(model.names, model.widths, strict=True):
        entries.append(input_metadata(names, [i - first for i in sorted(model.dates) if first <= i < first + width]))
        first += width
    return Layout(model.declared, entries, model.graph.live_nodes(outputs)[0])


def flat_inputs(program: Program, outputs: Sequence[str]) -> Layout:
    """An input of shape `[rows]` for each column, under the column's exact name."""
    graph, model, inputs = program.graph, program.inputs, []
    with graph.isolated_scope() as ahead:
        for value in model.values():
            columns = [Value(graph, graph.name(), value.dtype) for _ in range(value.width)]
            matrix = graph.concat([column.reshape(-1, 1) for column in columns])
            graph.alias(columns[0] if model.is_vector(value) else matrix, value.name)
            inputs += [value_info(column, [model.n_rows]) for column in columns]
    entries = [
        {"name": name, **input_metadata([name] if model.given_names else [], [0] * (i in model.dates))}
        for i, name in enumerate(model.column_names)
    ]
    return Layout(inputs, entries, [*ahead, *graph.live_nodes(outputs)[0]])


def with_offset(layout: Layout, offset: Value, n_rows: int | None, is_flat: bool) -> Layout:
    """Puts a last input in place of the node that gives `offset` its default."""
    graph, shape = offset.graph, [n_rows] if is_flat and offset.width == 1 else [n_rows, offset.width]
    given = graph.placeholder(offset)
    with graph.isolated_scope() as ahead:
        graph.alias(given.reshape(-1, 1) if len(shape) == 1 else given, offset.name)
    nodes = [*ahead, *(node for node in layout.nodes if offset.name not in node.output)]
    return Layout([*layout.inputs, value_info(given, shape)], [*layout.entries, {"name": metadata.OFFSET}], nodes)


def input_metadata(names: Sequence[str] | None, dates: Sequence[int]) -> dict[str, Any]:
    return {"columns": names, **({"dates": dates} if dates else {})}
