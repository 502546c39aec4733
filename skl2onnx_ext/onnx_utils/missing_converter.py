"""Imported only when it is raised, because importing skl2onnx attaches the plugin, which imports the compiler."""

from typing import Any

from ..errors import UnsupportedModelError
from .skl2onnx_api import internals

_MissingShapeCalculator: Any = internals().MissingShapeCalculator


class MissingConverterError(UnsupportedModelError, _MissingShapeCalculator):
    """Also skl2onnx's own exception for an unknown class, which its callers catch."""

    def __init__(self, message: str) -> None:
        RuntimeError.__init__(self, message)  # without the advice that skl2onnx appends
