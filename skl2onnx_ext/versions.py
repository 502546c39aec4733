"""Versions of the libraries in use, for metadata, errors and bug reports."""

from __future__ import annotations

import sys

VERSION = "0.1.0"


def version_of(package: str) -> str:
    """Of a package that is already imported."""
    return str(getattr(sys.modules.get(package), "__version__", "unknown"))
