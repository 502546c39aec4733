"""What each output of a file holds."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..onnx_utils import metadata
from ..onnx_utils.runtime import is_session

if TYPE_CHECKING:
    import onnx

#: The option that adds each, in the order in which a file lists them after its main outputs.
EXTRA_OUTPUTS = {
    "class_labels": "output_class_labels",
    "score_samples": "score_samples",
    "decision_path": "decision_path",
    "decision_leaf": "decision_leaf",
    "contributions": "contributions",
    "reasons": "reasons",
    "reason_values": "reasons",
}
#: The roles of those that explain a score.
EXPLANATIONS = ("contributions", "reasons", "reason_values")
NO_EXPLANATIONS = "The file has no explanations. Export it with the option `contributions` or `reasons`."


def output_names(onx: Any) -> list[str]:
    """`onx` is a proto or a session."""
    return [output.name for output in (onx.get_outputs() if is_session(onx) else onx.graph.output)]


def standard_names(onx: Any, options: Mapping[str, Any]) -> list[str]:
    """The names of the outputs as they were before `final_types` changed any.

    Where the metadata does not record them, only the extra outputs can be told, by the `options` that asked for them.
    """
    names = output_names(onx)
    roles = {each["name"]: each["role"] for each in metadata.read(onx).get("outputs", ())}
    if roles.keys() >= set(names):
        return [roles[name] for name in names]
    asked = [name for name, option in EXTRA_OUTPUTS.items() if options.get(option)]
    if not set(asked) & set(names) and 0 < len(asked) < len(names):
        names[-len(asked) :] = asked
    return names


def classes_in_nodes(model: onnx.ModelProto) -> list[Any] | None:
    """For a file from another converter."""
    from ..onnx_utils.protos import nodes_of

    listed = [a for node in nodes_of(model) for a in node.attribute if a.name.startswith("classlabels_")]
    return ([*listed[-1].ints] or [label.decode(errors="replace") for label in listed[-1].strings]) if listed else None


def may_need_editing(content: bytes) -> bool:
    """False if the file has no ZipMap and no extra output, which is so if it holds none of their names."""
    return any(word.encode() in content for word in ("ZipMap", *EXTRA_OUTPUTS))


def expose_explanations(model: onnx.ModelProto) -> dict[str, str]:
    """The name of each output among `EXPLANATIONS`, by its role. It may change `model`.

    A file with only reasons has its contributions in an inner tensor, `[rows, outputs * (columns + 1)]`, which becomes
    an output. A rejected row is not marked in that one.
    """
    fields = metadata.read(model)
    outputs = zip(standard_names(model, metadata.options_in(model)), output_names(model), strict=True)
    names = {role: name for role, name in outputs if role in EXPLANATIONS}
    if "contributions" not in fields or not ("contributions" in names or (names and "reasons_from" in fields)):
        raise InputError(NO_EXPLANATIONS)
    if "contributions" not in names:
        names["contributions"] = model.graph.output.add(name=fields["reasons_from"]).name
    return names


def with_tensor_outputs(model: onnx.ModelProto, names: Collection[str]) -> onnx.ModelProto:
    """The file with only these outputs. A ZipMap then gives the matrix of probabilities, not a dict for each row.

    It may change `model`.
    """
    import onnx

    from ..onnx_utils.protos import with_outputs

    model = with_outputs(model, names)
    outputs = {output.name: output for output in model.graph.output}
    for node in model.graph.node:
        if node.op_type == "ZipMap" and node.output[0] in outputs:
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
            outputs[node.output[0]].type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
    return model
