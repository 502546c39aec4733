"""Exact ONNX exports of tree models. Import this package, then call skl2onnx's own `to_onnx`."""

from .casts import insert_casts
from .doctor import diagnose, repair
from .errors import ExportError, InputError, OptionError, UnfittedModelError, UnsupportedModelError
from .feeding import feeds
from .hooks import install, uninstall
from .proof import verify
from .versions import VERSION as __version__

__all__ = [
    "ExportError",
    "InputError",
    "OptionError",
    "UnfittedModelError",
    "UnsupportedModelError",
    "__version__",
    "diagnose",
    "feeds",
    "insert_casts",
    "install",
    "repair",
    "uninstall",
    "verify",
]

install()
