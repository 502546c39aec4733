"""Other converters declare opsets and IR versions that are too old for the bodies of the functions."""

import onnx
import onnx.version_converter

from ..onnx_utils.opsets import MIN_OPSET
from ..onnx_utils.protos import TREE_OPERATORS, nodes_of, opsets_of
from .tensor_types import copy_without_trees

#: Before it, every initializer is also listed as an input.
_IR_VERSION_OF_CONSTANTS = 4


def raise_opset(model: onnx.ModelProto) -> bool:
    """Changes the model. False if ONNX cannot convert one of its nodes."""
    graph = model.graph
    if model.ir_version < _IR_VERSION_OF_CONSTANTS:
        constants = {each.name for each in graph.initializer}
        for i in reversed([i for i, each in enumerate(graph.input) if each.name in constants]):
            del graph.input[i]
        model.ir_version = _IR_VERSION_OF_CONSTANTS
    opsets = opsets_of(model)
    if opsets.get("", 0) >= MIN_OPSET:
        return True
    if "" in opsets and any(node.domain in ("", "ai.onnx") for node in nodes_of(model)):
        hollow = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
        copy_without_trees(graph, hollow.graph)
        try:
            converted = onnx.version_converter.convert_version(hollow, MIN_OPSET).graph
        except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError):
            return False
        trees = {tuple(node.output): node for node in nodes_of(model) if node.op_type in TREE_OPERATORS}
        count = len(graph.node)
        graph.node.extend(converted.node)
        for node in (each for each in nodes_of(model) if each.op_type in TREE_OPERATORS):
            node.CopyFrom(trees[tuple(node.output)])
        del graph.node[:count], graph.initializer[:]
        graph.initializer.extend(converted.initializer)
    del model.opset_import[:]
    model.opset_import.extend(onnx.helper.make_opsetid(*each) for each in {**opsets, "": MIN_OPSET}.items())
    return True
