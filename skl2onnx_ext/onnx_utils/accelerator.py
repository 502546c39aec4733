"""The optional accelerator library, and the nodes of a file that it takes over."""

from __future__ import annotations

import ctypes
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module, util
from typing import TYPE_CHECKING

from ..errors import InputError

if TYPE_CHECKING:
    import onnx

#: Of the model-local functions that `trees="accelerated"` calls, and of the library's operators.
DOMAIN = "skl2onnx_ext"
FORMAT_VERSION = 1
TEXT_OPERATOR, SHAP_OPERATOR = "TextFeatures", "TreeShap"
_PACKAGE, _INSTRUCTION_SET = "skl2onnx_ext_accelerator", "SKL2ONNX_EXT_INSTRUCTION_SET"
#: Of `skl2onnx_ext_revision` in the library.
_MIN_REVISION = 3
_REINSTALL = "With GCC or Clang at hand, `pip install ./accelerator` in the repository builds it."
_NAMES = re.compile(rf"((Categorical|Ctr)?(Compact|Symmetric)?Forest|{SHAP_OPERATOR})(Double)?|{TEXT_OPERATOR}\d+")


@dataclass(frozen=True)
class Library:
    path: str
    #: The one that a new session takes.
    instruction_set: str


def installed_library() -> Library | None:
    """None if there is none that this release can use. `why_no_library` then tells why."""
    found = _find_library()
    if isinstance(found, str):
        return None
    path, supported = found
    if (chosen := os.environ.get(_INSTRUCTION_SET) or supported[0]) not in supported:
        raise InputError(f"{_INSTRUCTION_SET} is {chosen!r}. On this CPU, use one of {', '.join(supported)}.")
    return Library(path, chosen)


def why_no_library() -> str:
    return found if isinstance(found := _find_library(), str) else ""


def _find_library() -> tuple[str, list[str]] | str:
    """Its path and instruction sets, or else the cause and the way out."""
    if util.find_spec(_PACKAGE) is None:
        return f"The accelerator library is not installed. {_build_failure()}{_REINSTALL}"
    try:
        package = import_module(_PACKAGE)
        path, supported = package.library_path(), package.instruction_sets()
    except (OSError, ValueError, AttributeError) as error:
        return f"The accelerator library does not load ({error}). {_REINSTALL}"
    revision = getattr(ctypes.CDLL(path), "skl2onnx_ext_revision", None)
    if revision is None or revision() < _MIN_REVISION:
        return f"The accelerator library {path!r} is from an earlier release. {_build_failure()}{_REINSTALL}"
    return path, supported


def _build_failure() -> str:
    """What accelerator/hatch_build.py has noted, if it could not compile the library."""
    from importlib import metadata

    for name in ("skl2onnx-ext", "skl2onnx-ext-slim"):
        with suppress(metadata.PackageNotFoundError):
            if note := metadata.distribution(name).read_text("extra_metadata/accelerator_failure.txt"):
                return f"The install could not build it: {note} "
    return ""


def is_shap(name: str) -> bool:
    return name.removesuffix("Double") == SHAP_OPERATOR


def is_accelerated(node: onnx.NodeProto) -> bool:
    """False once a tool such as `onnx.compose.add_prefix` has renamed the function."""
    return node.domain == DOMAIN and bool(_NAMES.fullmatch(node.op_type))


def has_accelerated_nodes(model: onnx.ModelProto) -> bool:
    from .protos import nodes_of

    return any(map(is_accelerated, nodes_of(model)))


def may_be_accelerated(content: bytes) -> bool:
    """Without parsing the file: whether it holds the bytes with which protobuf writes that `domain` of a node."""
    return b"\x3a%c%s" % (len(DOMAIN), DOMAIN.encode()) in content
