"""The last check of every export, so that a file that cannot load is never returned."""

from __future__ import annotations

import onnx

from ..doctor import Finding, Severity, findings_in, load_error, mend
from ..errors import ExportError


def check(model: onnx.ModelProto) -> None:
    """For a graph of our own making, in which any fault is ours."""
    if faults := _faults(model, shapes=True):
        raise _unloadable(faults[0], "Please report this, with the output of `skl2onnx-ext doctor`.")


def mended(model: onnx.ModelProto) -> onnx.ModelProto:
    """For a graph from skl2onnx. It keeps its bytes unless its types keep onnxruntime from loading it."""
    if not _faults(model, shapes=False) or load_error(model) is None:
        return model
    repaired, _ = mend(model)
    if faults := _faults(repaired, shapes=False):
        raise _unloadable(faults[0], "Convert from a float32 sample, or mend the converter of that step.")
    return repaired


def _faults(model: onnx.ModelProto, shapes: bool) -> list[Finding]:
    return [f for f in findings_in(model) if f.severity is Severity.ERROR and (shapes or f.code != "output-shape")]


def _unloadable(fault: Finding, way_out: str) -> ExportError:
    return ExportError(f"The exported graph would not load, at {fault.where}: {fault.problem} {way_out}")
