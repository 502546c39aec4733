"""Opens a file in onnxruntime, rewritten for the accelerator library wherever that can be done."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import accelerating
from ..errors import InputError, short_message
from ..onnx_utils import metadata
from ..onnx_utils.accelerator import has_accelerated_nodes, installed_library, may_be_accelerated, why_no_library
from ..onnx_utils.files import read_onnx
from ..onnx_utils.runtime import create_session
from .outputs import EXTRA_OUTPUTS, with_tensor_outputs
from .sessions import Session
from .threads import core_count

if TYPE_CHECKING:
    import onnx

NOTHING_TO_GAIN = "The file has no trees or other nodes that the accelerator runs."
_REFUSED = "The accelerator cannot take this file: {}"


class Opener:
    """For one file. `threads` is None for one on each core."""

    def __init__(self, content: bytes, threads: int | None, accelerate: bool) -> None:
        self._content, self._threads = content, threads
        self._has_calls = may_be_accelerated(content)
        may_gain = self._has_calls or accelerating.may_gain(content)
        library = installed_library() if accelerate and may_gain else None
        self._library = library.path if library else None
        self._reason = NOTHING_TO_GAIN if accelerate else "It was loaded with accelerate=False."
        if accelerate and may_gain and library is None:
            self._reason = why_no_library()

    def parsed_for_rewriting(self) -> onnx.ModelProto | None:
        """None if the file will not be rewritten."""
        try:
            return read_onnx(self._content) if self._library else None
        except InputError as error:
            self._reason = _REFUSED.format(error)
            return None

    def as_it_is(self) -> Session:
        return self._plain(self._content, self._reason)

    def with_outputs(self, model: onnx.ModelProto, names: Sequence[str], roles: Sequence[str]) -> Session:
        """`model` is the parsed file, which may get changed."""
        model, reason = with_tensor_outputs(model, names), self._reason
        try:
            if self._library and (session := self._accelerated(model, roles)):
                return session
        except Exception as error:  # whatever is odd about the file, onnxruntime alone decides whether it runs
            reason = _REFUSED.format(short_message(error.__cause__ or error))
        return self._plain(model.SerializeToString(), reason)

    def _plain(self, content: bytes, reason: str) -> Session:
        library = self._library if self._has_calls else None
        return Session(partial(_open, library, self._threads), content, why_not_accelerated=reason)

    def _accelerated(self, model: onnx.ModelProto, roles: Sequence[str]) -> Session | None:
        """onnxruntime's threads would share only the trees, so where it can the predictor splits the rows itself."""
        rewritten = accelerating.for_session(model)
        if rewritten.model is model and not has_accelerated_nodes(model):
            return None
        splits_rows = _has_independent_rows(model) and EXTRA_OUTPUTS.keys().isdisjoint(roles)
        return Session(
            partial(_open, self._library, 1 if splits_rows else self._threads),
            rewritten.model.SerializeToString(),
            row_bytes=rewritten.row_bytes,
            positions=rewritten.positions,
            buffers=rewritten.buffers,
            threads=(self._threads or core_count()) if splits_rows else None,
        )


def _has_independent_rows(model: onnx.ModelProto) -> bool:
    """Known only of our own files. They also declare which axis of an output has the rows."""
    from ..onnx_utils.protos import declared_shape

    return bool(metadata.read(model)) and all(declared_shape(each.type)[:1] == [None] for each in model.graph.input)


def _open(library: str | None, threads: int | None, content: bytes) -> Any:
    try:
        return create_session(content, library, threads)
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(f"The file does not load; `diagnose` tells why. {short_message(error)}") from error
