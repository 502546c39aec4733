"""Computes values inside a graph under construction, by running that part of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnx import helper

from ..frontend.context import Context
from ..ir.table import Table
from ..lowering.features.gather import tensor_of
from ..onnx_utils.builder import Value, value_info
from ..onnx_utils.opsets import opsets_needed
from ..onnx_utils.runtime import create_session
from ..utils.arrays import Array


def values_in(table: Table) -> list[Value]:
    """The tensor that each column of numbers starts from."""
    return [tensor_of(column.source) for column in table.columns if not column.is_text]


def evaluate(context: Context, values: Sequence[Value], tensors: Mapping[str, Array]) -> dict[str, Array]:
    """By name. `tensors` are the graph's inputs in order, under any names."""
    graph, declared = context.graph, [each.declared for each in context.inputs]
    fed = {each.name: x for each, x in zip(declared, tensors.values(), strict=True)}
    wanted = {value.name: value for value in values if value.name not in fed}
    if not wanted:
        return fed
    inputs = [helper.make_tensor_value_info(each.name, each.type.tensor_type.elem_type, None) for each in declared]
    nodes, constants = graph.live_nodes(list(wanted))
    body = helper.make_graph(nodes, "steps", inputs, [value_info(each, None) for each in wanted.values()], constants)
    opsets = [helper.make_opsetid(*each) for each in opsets_needed(graph, nodes).items()]
    model = helper.make_model(body, opset_imports=opsets, functions=graph.functions, ir_version=10)
    return {**fed, **dict(zip(wanted, create_session(model).run(None, fed), strict=True))}
