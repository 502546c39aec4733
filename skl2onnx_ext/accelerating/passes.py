"""The passes in their order. Each takes the `Editor` of one graph or subgraph."""

from collections.abc import Callable

import onnx

from . import Rewritten
from .editor import EditedFile, Editor
from .text.fusion import fuse_text

_PASSES: tuple[Callable[[Editor], None], ...] = (fuse_text,)


def with_native_calls(model: onnx.ModelProto) -> Rewritten:
    file = EditedFile(model)
    for each in _PASSES:
        file.apply(each)
    return Rewritten(file.finish() if file.has_new_calls else model)
