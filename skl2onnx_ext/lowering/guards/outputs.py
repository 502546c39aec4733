"""The tensors in which a rejected row must get no answer, and the outputs that are made from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ...onnx_utils.builder import Graph, Value
from ...onnx_utils.protos import declared_shape
from ...onnx_utils.rejections import no_answer
from ...program.predictions import Output
from ...utils.arrays import F32, F64, I64, OBJECT

Shape = Sequence[int | None]


def tensors_with_rows(outputs: Sequence[Output]) -> dict[Value, Shape]:
    """For a ZipMap or a sequence, the tensors that go into it."""
    found: dict[str, tuple[Value, Shape]] = {}
    for output in (each for each in outputs if each.role != "class_labels"):
        graph, element = output.value.graph, output.type.sequence_type.elem_type.tensor_type.elem_type
        if output.type.HasField("tensor_type"):
            found[output.value.name] = output.value, declared_shape(output.type) or [None, None]
        else:
            dtype = helper.tensor_dtype_to_np_dtype(element) if element else F32
            found |= {name: (Value(graph, name, dtype), [None, None]) for name in _maker_of(output).input}
    return dict(found.values())


def with_tensors(outputs: Sequence[Output], new: Mapping[str, Value]) -> list[Output]:
    """`new` has a value for the name of each of `tensors_with_rows`."""

    def value_of(output: Output) -> Value:
        if output.role == "class_labels" or output.type.HasField("tensor_type"):
            return new.get(output.value.name, output.value)
        graph, maker = output.value.graph, _maker_of(output)
        node = helper.make_node(maker.op_type, [new[name].name for name in maker.input], [graph.name()])
        node.domain = maker.domain
        node.attribute.extend(maker.attribute)
        return graph.append(node, output.value.dtype, output.value.width)

    return [replace(output, value=value_of(output)) for output in outputs]


def emit_unanswered(value: Value, shape: Shape, is_rejected: Value, labels: Sequence[Any]) -> Value:
    """`is_rejected` is `[rows, 1]`. The rows are the first axis of unknown length."""
    chosen_in = value.dtype if value.dtype in (F32, F64, OBJECT) else F32 if value.dtype.kind == "f" else I64
    marker = np.array(no_answer(value.dtype, labels), chosen_in)
    axes = [-1, *[1] * (len(shape) - 1 - (shape.index(None) if None in shape else 0))]
    condition = is_rejected if len(axes) == 2 else is_rejected.reshape(*axes)
    return replace(value.graph.where(condition, marker, value.cast(chosen_in)).cast(value.dtype), width=value.width)


def _maker_of(output: Output) -> onnx.NodeProto:
    return _producer(output.value.graph, output.value.name)


def _producer(graph: Graph, name: str) -> onnx.NodeProto:
    node = graph.live_nodes([name])[0][-1]
    return _producer(graph, node.input[0]) if node.op_type == "Identity" else node
