"""Versions of the libraries in use, for metadata, errors and bug reports."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress

VERSION = "0.2.0"

_CORE_DISTRIBUTIONS = (
    *("skl2onnx", "onnx", "onnxruntime", "onnxruntime-gpu", "onnxmltools", "protobuf", "scikit-learn"),
    *("numpy", "scipy", "pandas"),
)


def version_of(package: str) -> str:
    """The version of a package that is already imported."""
    return str(getattr(sys.modules.get(package), "__version__", "unknown"))


def is_at_least(package: str, *release: int) -> bool:
    """Whether a package that is already imported has this major and minor version, or a later one."""
    return tuple(map(int, re.findall(r"\d+", version_of(package))[: len(release)])) >= release


def installed_versions(optional: Iterable[str]) -> dict[str, str]:
    """The versions that a bug report needs, with those of the `optional` distributions. Imports none of them."""
    import platform
    from importlib import metadata  # slow to import, and `import skl2onnx_ext` needs only VERSION

    versions = {"python": platform.python_version(), "platform": platform.platform(terse=True), "skl2onnx_ext": VERSION}
    for name in (*_CORE_DISTRIBUTIONS, *optional):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
