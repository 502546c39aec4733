"""Explains and repairs ONNX files from any converter."""

from ..onnx_utils.runtime import create_session, load_error
from .diagnosis import Diagnosis, Repair, apply_fixes, diagnose, findings_in, repair
from .findings import Finding, Severity

__all__ = [
    "Diagnosis",
    "Finding",
    "Repair",
    "Severity",
    "apply_fixes",
    "create_session",
    "diagnose",
    "findings_in",
    "load_error",
    "repair",
]
