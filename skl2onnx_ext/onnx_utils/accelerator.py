"""The optional accelerator library, and the nodes of a file that it takes over."""

from __future__ import annotations

import os
from dataclasses import dataclass
from importlib import import_module, util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx

#: Of the model-local functions that `trees="accelerated"` calls, and of the library's operators.
DOMAIN = "skl2onnx_ext"
FORMAT_VERSION = 1
_PACKAGE, _INSTRUCTION_SET = "skl2onnx_ext_accelerator", "SKL2ONNX_EXT_INSTRUCTION_SET"
_NAMES = {kind + suffix for kind in ("Forest", "CategoricalForest", "SymmetricForest") for suffix in ("", "Double")}


@dataclass(frozen=True)
class Library:
    path: str
    #: The one that a new session takes.
    instruction_set: str


def installed_library() -> Library | None:
    if util.find_spec(_PACKAGE) is None:
        return None
    package = import_module(_PACKAGE)
    return Library(package.library_path(), os.environ.get(_INSTRUCTION_SET) or package.instruction_sets()[0])


def is_accelerated(node: onnx.NodeProto) -> bool:
    """False once a tool such as `onnx.compose.add_prefix` has renamed the function."""
    return node.domain == DOMAIN and node.op_type in _NAMES


def has_accelerated_nodes(model: onnx.ModelProto) -> bool:
    from .protos import nodes_of

    return any(map(is_accelerated, nodes_of(model)))


def may_be_accelerated(content: bytes) -> bool:
    """Without parsing the file: whether it holds the bytes with which protobuf writes that `domain` of a node."""
    return b"\x3a%c%s" % (len(DOMAIN), DOMAIN.encode()) in content
