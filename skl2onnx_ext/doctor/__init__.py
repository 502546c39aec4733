"""Explains and repairs ONNX files from any converter."""

from .diagnosis import Diagnosis, Repair, apply_fixes, diagnose, findings_in, repair
from .findings import Finding, Severity

__all__ = [
    "Diagnosis",
    "Finding",
    "Repair",
    "Severity",
    "apply_fixes",
    "diagnose",
    "findings_in",
    "repair",
]
