"""The command `skl2onnx-ext`."""

from .commands import main
from .process import run

__all__ = ["main", "run"]
