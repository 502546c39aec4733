"""Lets a caller give a text input as Arrow holds it, so that no string is made for each row.

That needs every reader of the input to be the native operator. Each then gets two more inputs, the bytes and the
offsets of the texts, and reads those unless they are empty, as they are by default.
"""

from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...onnx_utils.accelerator import DOMAIN, TEXT_OPERATOR
from ...onnx_utils.builder import element_type
from ...onnx_utils.protos import names_read_by
from ...utils.arrays import I64
from .. import Rewritten


def is_text_call(node: onnx.NodeProto) -> bool:
    return node.domain == DOMAIN and node.op_type.startswith(TEXT_OPERATOR)


def with_buffers(rewritten: Rewritten) -> Rewritten:
    """For the inputs that take distinct values. It changes the model, which that pass has copied."""
    model, graph = rewritten.model, rewritten.model.graph
    read_as_text = {name for node in graph.node if not is_text_call(node) for name in names_read_by(node)}
    buffers = {name: (f"{name}#bytes", f"{name}#offsets") for name in rewritten.positions if name not in read_as_text}
    if {each.name for each in graph.input} & {name for pair in buffers.values() for name in pair}:
        return rewritten
    for pair in buffers.values():
        for name, dtype in zip(pair, (np.dtype(np.uint8), I64), strict=True):
            graph.input.append(helper.make_tensor_value_info(name, element_type(dtype), [None]))
            graph.initializer.append(numpy_helper.from_array(np.zeros(0, dtype), name))
    changed = set()
    for node in filter(is_text_call, graph.node):
        if buffered := [i for i, name in enumerate(node.input) if name in buffers]:
            node.input.extend([name for i in buffered for name in buffers[node.input[i]]])
            node.attribute.append(helper.make_attribute("buffered_inputs", buffered))
            changed.add((node.domain, node.op_type))
    for i in reversed(range(len(model.functions))):  # no standard body can read the buffers
        if (model.functions[i].domain, model.functions[i].name) in changed:
            del model.functions[i]
    return replace(rewritten, buffers=buffers)
