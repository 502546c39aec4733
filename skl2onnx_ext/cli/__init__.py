"""The command `skl2onnx-ext`."""

from .commands import main

__all__ = ["main"]
