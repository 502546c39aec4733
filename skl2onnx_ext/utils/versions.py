"""Versions of the libraries in use, for metadata, errors and bug reports."""

from __future__ import annotations

import platform
import sys
from contextlib import suppress
from importlib import metadata

VERSION = "0.1.0"

_REPORTED = (
    *("skl2onnx", "onnx", "onnxruntime", "onnxruntime-gpu", "onnxmltools", "protobuf", "scikit-learn"),
    *("numpy", "scipy", "pandas", "lightgbm", "xgboost", "xgboost-cpu", "catboost"),
)


def version_of(package: str) -> str:
    """Of a package that is already imported."""
    return str(getattr(sys.modules.get(package), "__version__", "unknown"))


def installed_versions() -> dict[str, str]:
    """Of everything that a bug report needs, without importing any of it."""
    versions = {"python": platform.python_version(), "platform": platform.platform(terse=True), "skl2onnx_ext": VERSION}
    for name in _REPORTED:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
