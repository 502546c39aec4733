"""Explains and repairs ONNX files from any converter."""

from ..onnx_utils.runtime import load_error, session_for
from .diagnosis import Diagnosis, Repair, diagnose, findings_in, mend, repair
from .findings import Finding, Severity

__all__ = [
    "Diagnosis",
    "Finding",
    "Repair",
    "Severity",
    "diagnose",
    "findings_in",
    "load_error",
    "mend",
    "repair",
    "session_for",
]
