"""Rewrites a file so that the accelerator library runs its costly parts. Every answer and rejection stays the same.

Importing onnx takes long, so only the functions that need it import the passes.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx

#: Every file that a pass can change holds one of these.
_TELLTALES = (
    b"TreeEnsemble",
    b"TreeShap",
    b'"\x04Conv',  # the `op_type` of a node of symmetric trees, as protobuf writes it
    b"LabelEncoder",
    b"CategoryMapper",
    b"cats_strings",
    b"RegexFullMatch",
)


@dataclass(frozen=True, eq=False)
class Rewritten:
    model: onnx.ModelProto
    #: Bytes per row of the widest tensor that a loop over chunks no longer bounds.
    row_bytes: int = 0
    #: For a text input that now takes its distinct values: the input that takes each row's position among them.
    positions: Mapping[str, str] = field(default_factory=dict)
    #: For some of those: the inputs that may take its texts as UTF-8 bytes and their offsets, if it is itself empty.
    buffers: Mapping[str, tuple[str, str]] = field(default_factory=dict)


def may_gain(content: bytes) -> bool:
    """Without parsing the file."""
    return any(each in content for each in _TELLTALES)


def accelerate(model: onnx.ModelProto) -> onnx.ModelProto:
    """A standard file whose functions the library replaces. That is the model itself if it has nothing to gain."""
    from .passes import with_native_calls

    return with_native_calls(model).model


def for_session(model: onnx.ModelProto) -> Rewritten:
    """`accelerate`, and then the changes to the inputs, which only `load` knows how to feed."""
    from .distinct_values import with_distinct_values
    from .passes import with_native_calls
    from .stacking import with_stacked_inputs
    from .text.direct_inputs import with_direct_inputs

    return with_direct_inputs(with_stacked_inputs(with_distinct_values(with_native_calls(model))))
