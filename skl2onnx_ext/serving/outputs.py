"""What each output of a file holds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx
from onnx import helper

from ..onnx_utils.protos import nodes_of

#: The option that adds each, in the order in which a file lists them after its main outputs.
EXTRA_OUTPUTS = {
    "class_labels": "output_class_labels",
    "score_samples": "score_samples",
    "decision_path": "decision_path",
    "decision_leaf": "decision_leaf",
    "contributions": "contributions",
}


def standard_names(model: onnx.ModelProto, options: Mapping[str, Any]) -> list[str]:
    """The names of the outputs, with the extra ones as they were before `final_types` changed any."""
    names = [output.name for output in model.graph.output]
    asked = [name for name, option in EXTRA_OUTPUTS.items() if options.get(option)]
    if not set(asked) & set(names) and 0 < len(asked) < len(names):
        names[-len(asked) :] = asked
    return names


def classes_in_nodes(model: onnx.ModelProto) -> list[Any] | None:
    """For a file from another converter."""
    listed = [a for node in nodes_of(model) for a in node.attribute if a.name.startswith("classlabels_")]
    return ([*listed[-1].ints] or [label.decode(errors="replace") for label in listed[-1].strings]) if listed else None


def remove_zipmaps(graph: onnx.GraphProto) -> None:
    """Such an output then gives the matrix of probabilities, and not a dict for each row."""
    outputs = {output.name: output for output in graph.output}
    for node in graph.node:
        if node.op_type == "ZipMap" and node.output[0] in outputs:
            node.CopyFrom(helper.make_node("Identity", node.input, node.output))
            outputs[node.output[0]].type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
