"""Refuses what a reader does not know. A new objective or field may change the prediction, so none is ignored."""

from collections.abc import Mapping
from typing import Any, TypeVar

from ..errors import UnsupportedModelError
from ..utils.versions import VERSION, version_of

Found = TypeVar("Found")


def lookup_or_raise(name: object, table: Mapping[str, Found], what: str, package: str) -> Found:
    if name not in table:
        raise unknown_error(f"the {what} {name!r}", package, f"Refit with one of {', '.join(sorted(table))}")
    return table[str(name)]


def require_known(found: set[Any], known: set[Any], what: str, package: str) -> None:
    if found - known:
        raise unknown_error(f"the {what} {min(found - known)!r}", package)


def unknown_error(thing: str, package: str, hint: str = "Refit without it") -> UnsupportedModelError:
    release = f"{package} {version_of(package)}".removesuffix(" unknown")  # a file may be read without its library
    return UnsupportedModelError(
        f"{thing} of {release} is unknown to skl2onnx_ext {VERSION}. "
        f"{hint}, upgrade skl2onnx_ext, or register your own converter."
    )
