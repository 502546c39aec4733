"""Exact ONNX exports of tree models. Import this package, then call skl2onnx's own `to_onnx`."""

from .casts import insert_casts
from .doctor import diagnose, repair
from .errors import ExportError, InputError, OptionError, UnfittedModelError, UnsupportedModelError
from .hooks import install, uninstall
from .versions import VERSION as __version__

__all__ = [
    "ExportError",
    "InputError",
    "OptionError",
    "UnfittedModelError",
    "UnsupportedModelError",
    "__version__",
    "diagnose",
    "insert_casts",
    "install",
    "repair",
    "uninstall",
]

install()
