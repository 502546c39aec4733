"""The last check of every export, so that a file that cannot load is never returned."""

from __future__ import annotations

import onnx

from ..doctor import Finding, Severity, apply_fixes, findings_in, load_error
from ..errors import ExportError


def require_loadable(model: onnx.ModelProto) -> None:
    """For a graph of our own making, in which any fault is ours."""
    if faults := _errors(model, shapes=True):
        raise _unloadable_error(faults[0], "Please report this, with the output of `skl2onnx-ext doctor`.")


def repair_if_unloadable(model: onnx.ModelProto) -> onnx.ModelProto:
    """For a graph from skl2onnx. It keeps its bytes unless its types keep onnxruntime from loading it."""
    if not _errors(model, shapes=False) or load_error(model) is None:
        return model
    repaired, _ = apply_fixes(model)
    if faults := _errors(repaired, shapes=False):
        raise _unloadable_error(faults[0], "Convert from a float32 sample, or mend the converter of that step.")
    return repaired


def _errors(model: onnx.ModelProto, shapes: bool) -> list[Finding]:
    return [f for f in findings_in(model) if f.severity is Severity.ERROR and (shapes or f.code != "output-shape")]


def _unloadable_error(fault: Finding, hint: str) -> ExportError:
    return ExportError(f"The exported graph would not load, at {fault.where}: {fault.problem} {hint}")
