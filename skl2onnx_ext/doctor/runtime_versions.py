"""Versions in a file that are too new for a release of onnxruntime."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import onnx

from ..errors import InputError
from ..onnx_utils.protos import ML, nodes_of, opsets_of
from .edits import Editor
from .findings import Finding, Severity, error

Release = tuple[int, int]

#: The highest IR version, main opset and ai.onnx.ml opset that a release loads.
_LIMITS: dict[Release, tuple[int, int, int]] = {
    (1, 10): (8, 15, 2),
    (1, 12): (8, 17, 3),
    (1, 13): (8, 17, 3),
    (1, 14): (8, 18, 3),
    (1, 15): (9, 19, 3),
    (1, 16): (9, 19, 3),
    (1, 17): (9, 20, 4),
    (1, 18): (10, 21, 5),
    (1, 20): (10, 21, 5),
    (1, 21): (10, 22, 5),
    (1, 22): (10, 22, 5),
    (1, 23): (11, 23, 5),
    (1, 24): (13, 25, 5),
    (1, 26): (13, 26, 5),
    (1, 32): (14, 28, 5),
}
_FIRST_WITH_TREE_ENSEMBLE = (1, 21)


def parse_release(version: str) -> Release:
    match = re.fullmatch(r"v?(\d{1,3})\.(\d{1,3})(\..*)?", str(version).strip())
    if match is None or (int(match[1]), int(match[2])) < min(_LIMITS):
        raise InputError(f"The onnxruntime version {version!r} is not known. Give one from 1.10 on, such as '1.18'.")
    return int(match[1]), int(match[2])


def version_findings(model: onnx.ModelProto, release: Release) -> Iterator[Finding]:
    """For a release that is not listed, the limits of the one before apply. What the one after loads is a warning."""
    limits = _LIMITS[max(each for each in _LIMITS if each <= release)]
    later = [each for each in _LIMITS if each >= release]
    name, opsets, editor = "onnxruntime {}.{}".format(*release), opsets_of(model), Editor(model)
    versions = {"IR version": model.ir_version, "main opset": opsets.get("", 0), f"{ML} opset": opsets.get(ML, 0)}
    fixes = (
        partial(setattr, model, "ir_version", limits[0]),
        partial(editor.set_opset, "", limits[1]) if _can_lower_opset(model, "", limits[1]) else None,
        partial(editor.set_opset, ML, limits[2]) if _can_lower_opset(model, ML, limits[2]) else None,
    )
    for i, (what, version) in enumerate(versions.items()):
        if version > limits[i]:
            problem = f"The file has {what} {version}, and {name} is known to load up to {limits[i]}."
            by_hand = f"Export for {what} {limits[i]}, or upgrade onnxruntime."
            cure = f"Set the {what} to {limits[i]}." if fixes[i] else by_hand
            finding = error("too-new", f"the {what}", problem, cure, fixes[i])
            yield finding if later and version > _LIMITS[min(later)][i] else replace(finding, severity=Severity.WARNING)
    if release < _FIRST_WITH_TREE_ENSEMBLE and any(node.op_type == "TreeEnsemble" for node in nodes_of(model)):
        cure = f"Export with {ML} 3 as the target, or use onnxruntime 1.21 or later."
        yield error("too-new", "the TreeEnsemble nodes", f"{name} has no kernel for TreeEnsemble.", cure)


def _can_lower_opset(model: onnx.ModelProto, domain: str, lower: int) -> bool:
    """Whether each operator has, at the lower opset, the inputs, attributes and defaults that the file relies on."""
    version = min(opsets_of(model).get(domain, 0), 1000)
    if version <= lower:
        return False

    def signature(node: onnx.NodeProto, opset: int) -> tuple[list[str], dict[str, onnx.AttributeProto]]:
        schema = onnx.defs.get_schema(node.op_type, opset, domain)
        return [each.name for each in schema.inputs], {n: a.default_value for n, a in schema.attributes.items()}

    for node in (node for node in nodes_of(model) if node.domain == domain):
        try:
            (old_inputs, old), (new_inputs, new) = signature(node, lower), signature(node, version)
        except (onnx.defs.SchemaError, TypeError):
            return False
        has_attributes = all(a.name in old for a in node.attribute) and all(new.get(n) == d for n, d in old.items())
        if old_inputs[: len(node.input)] != new_inputs[: len(node.input)] or not has_attributes:
            return False
    return True
