"""The last checks of every export, so that a file that cannot load is never returned."""

import onnx

from ..doctor import Finding, Severity, apply_fixes, findings_in
from ..errors import ExportError, OptionError
from ..onnx_utils.accelerator import DOMAIN
from ..onnx_utils.opsets import MIN_OPSET, opset_too_low_error
from ..onnx_utils.protos import LOCAL, nodes_of
from ..onnx_utils.runtime import load_error
from ..onnx_utils.skl2onnx_api import Request


def require_allowed_operators(model: onnx.ModelProto, request: Request) -> None:
    for node in nodes_of(model):
        if node.domain not in (LOCAL, DOMAIN) and not request.allows(node.op_type):
            hint = "options={'zipmap': False}" if node.op_type == "ZipMap" else "a different `trees` option"
            raise OptionError(
                f"operator {node.op_type!r} is needed, but white_op or black_op rules it out. Allow it, or try {hint}."
            )


def require_loadable(model: onnx.ModelProto, opset: int) -> None:
    """For a graph that this package built. At a supported opset, any error in it is our bug."""
    if errors := _errors(model, with_shapes=True):
        error = _unloadable_error(errors[0], "Please report this, with the output of `skl2onnx-ext doctor`.")
        if opset < MIN_OPSET:
            raise opset_too_low_error(opset) from error
        raise error


def repair_if_unloadable(model: onnx.ModelProto) -> onnx.ModelProto:
    """For a graph that skl2onnx built. It keeps its bytes unless its types keep onnxruntime from loading it."""
    if not _errors(model, with_shapes=False) or load_error(model) is None:
        return model
    repaired, _ = apply_fixes(model)
    if errors := _errors(repaired, with_shapes=False):
        raise _unloadable_error(errors[0], "Convert from a float32 sample, or fix the converter of that step.")
    return repaired


def _errors(model: onnx.ModelProto, with_shapes: bool) -> list[Finding]:
    errors = [finding for finding in findings_in(model) if finding.severity is Severity.ERROR]
    return [finding for finding in errors if with_shapes or finding.code != "output-shape"]


def _unloadable_error(finding: Finding, hint: str) -> ExportError:
    return ExportError(f"The exported graph would not load, at {finding.where}: {finding.problem} {hint}")
