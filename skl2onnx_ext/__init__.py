"""Exact ONNX exports of tree models. Import this package, then call skl2onnx's own `to_onnx`."""

import typing

from .casts import insert_casts
from .combining import Average, MultiOutput
from .doctor import diagnose, repair
from .errors import ExportError, InputError, OptionError, UnfittedModelError, UnsupportedModelError
from .extending import register_elementwise, register_encoder, register_trees
from .frontend.registered.flat_trees import Tree, TreeEnsemble
from .plugin.hooks import install, uninstall
from .serving import Predictor, feeds, load
from .toolkits import ecosystem  # noqa: F401
from .utils.versions import VERSION as __version__

if typing.TYPE_CHECKING:
    from .checking import verify
else:
    # `verification` is slow to import, and a process that only predicts never needs it.
    def __getattr__(name: str) -> object:
        if name != "verify":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .checking import verify

        return verify

    def __dir__() -> list[str]:
        return [*globals(), "verify"]


__all__ = [
    "Average",
    "ExportError",
    "InputError",
    "MultiOutput",
    "OptionError",
    "Predictor",
    "Tree",
    "TreeEnsemble",
    "UnfittedModelError",
    "UnsupportedModelError",
    "__version__",
    "diagnose",
    "feeds",
    "insert_casts",
    "install",
    "load",
    "register_elementwise",
    "register_encoder",
    "register_trees",
    "repair",
    "uninstall",
    "verify",
]

install()
