"""Judges a file from any converter against its Python model."""

from .report import Report
from .verifier import verify

__all__ = ["Report", "verify"]
