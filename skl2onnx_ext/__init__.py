"""Exact ONNX exports of tree models. Import this package, then call skl2onnx's own `to_onnx`."""

from .casts import insert_casts
from .doctor import diagnose, repair
from .errors import ExportError, InputError, OptionError, UnfittedModelError, UnsupportedModelError
from .feeding import feeds
from .plugin.hooks import install, uninstall
from .utils.versions import VERSION as __version__
from .verification import verify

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
