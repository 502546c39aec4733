"""Lets the native operator read its inputs where they lie. No standard body can do that, so it is only for `load`.

- In place of a Gather by position, a call takes the values for the distinct texts, and the positions.
- If only calls read a text input, they also take its bytes and offsets, as Arrow holds them. They read those when the
  input itself has no rows, and so no string is made for each row.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...onnx_utils.accelerator import DOMAIN, TEXT_OPERATOR
from ...onnx_utils.builder import element_type
from ...onnx_utils.protos import names_read_by
from ...utils.arrays import I64, U8
from .. import Rewritten

_NONE = -1


def is_text_call(node: onnx.NodeProto) -> bool:
    return node.domain == DOMAIN and node.op_type.startswith(TEXT_OPERATOR)


def with_direct_inputs(rewritten: Rewritten) -> Rewritten:
    """After `with_distinct_values`, whose copy of the model it changes."""
    model, graph = rewritten.model, rewritten.model.graph
    if not rewritten.positions or not (calls := list(filter(is_text_call, graph.node))):
        return rewritten
    positions = set(rewritten.positions.values())
    gathers = {node.output[0]: node for node in graph.node if node.op_type == "Gather" and node.input[1] in positions}
    others = [node for node in graph.node if not is_text_call(node) and node.output[0] not in gathers]
    read = {each.name for each in graph.output}.union(*map(names_read_by, others))
    read.update(gathers[name].input[0] for name in read & gathers.keys())
    taken = {each.name for each in graph.input}
    buffers = {name: (f"{name}#bytes", f"{name}#offsets") for name in rewritten.positions if name not in read}
    buffers = {name: pair for name, pair in buffers.items() if taken.isdisjoint(pair)}
    for pair in buffers.values():
        for name, dtype in zip(pair, (U8, I64), strict=True):
            graph.input.append(helper.make_tensor_value_info(name, element_type(dtype), [None]))
            graph.initializer.append(numpy_helper.from_array(np.zeros(0, dtype), name))
    for call in calls:
        _rewire(call, gathers, buffers)
    for i in reversed(range(len(graph.node))):
        if (name := graph.node[i].output[0]) in gathers and name not in read:
            del graph.node[i]
    for i in reversed(range(len(model.functions))):
        if model.functions[i].domain == DOMAIN and model.functions[i].name.startswith(TEXT_OPERATOR):
            del model.functions[i]
    return replace(rewritten, buffers=buffers)


def _rewire(
    call: onnx.NodeProto, gathers: Mapping[str, onnx.NodeProto], buffers: Mapping[str, tuple[str, str]]
) -> None:
    """Appends the new inputs. For each old one, the attributes say where its positions and its bytes are."""
    position_inputs, buffer_inputs = [], []
    for i, name in enumerate(list(call.input)):
        position_inputs.append(len(call.input) if name in gathers else _NONE)
        if name in gathers:
            call.input[i], positions = gathers[name].input
            call.input.append(positions)
        buffer_inputs.append(len(call.input) if call.input[i] in buffers else _NONE)
        call.input.extend(buffers.get(call.input[i], ()))
    call.attribute.append(helper.make_attribute("position_inputs", position_inputs))
    call.attribute.append(helper.make_attribute("buffer_inputs", buffer_inputs))
