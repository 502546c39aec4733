"""Compares an ONNX file from any converter with its Python model."""

from .report import Report
from .verifier import verify

__all__ = ["Report", "verify"]
