"""Exact ONNX exports. Import this package, then call skl2onnx's own `to_onnx`."""

import importlib
import typing

import wrapt

from .errors import ExportError, InputError, OptionError, RejectedRowError, UnsupportedModelError
from .errors import needing_full_install as _needing_full_install
from .utils.removed_classes import allow_import_of_skl2onnx as _allow_import_of_skl2onnx
from .utils.versions import VERSION as __version__

#: The module of each other public name. It is imported on first use, so that a server never imports the compiler.
_MODULES = {
    **dict.fromkeys(("Predictor", "feeds", "load"), "serving"),
    **dict.fromkeys(("log_mlflow_model", "save_mlflow_model"), "serving.mlflow_model"),
    **dict.fromkeys(("diagnose", "repair"), "doctor"),
    **dict.fromkeys(("install", "uninstall"), "plugin.hooks"),
    **dict.fromkeys(("Average", "MultiOutput"), "combining"),
    **dict.fromkeys(
        ("Tree", "TreeEnsemble", "register_elementwise", "register_encoder", "register_trees"), "extending"
    ),
    "StableKNNImputer": "toolkits.sklearn.stable_imputer",
    "UnfittedModelError": "registry.fitted",
    "insert_casts": "casts",
    "verify": "checking",
}

if typing.TYPE_CHECKING:
    from .casts import insert_casts
    from .checking import verify
    from .combining import Average, MultiOutput
    from .doctor import diagnose, repair
    from .extending import register_elementwise, register_encoder, register_trees
    from .plugin.hooks import install, uninstall
    from .registry.fitted import UnfittedModelError
    from .serving import Predictor, feeds, load
    from .serving.mlflow_model import log_mlflow_model, save_mlflow_model
    from .toolkits.sklearn.stable_imputer import StableKNNImputer
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with _needing_full_install(f"{__name__}.{name}"):
            globals()[name] = getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})


__all__ = [
    "Average",
    "ExportError",
    "InputError",
    "MultiOutput",
    "OptionError",
    "Predictor",
    "RejectedRowError",
    "StableKNNImputer",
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
    "log_mlflow_model",
    "register_elementwise",
    "register_encoder",
    "register_trees",
    "repair",
    "save_mlflow_model",
    "uninstall",
    "verify",
]


def _attach(skl2onnx: typing.Any) -> None:
    with _needing_full_install("The plugin for skl2onnx"):
        importlib.import_module(".plugin.hooks", __name__).install()


_allow_import_of_skl2onnx()
# Runs at once if skl2onnx is already imported. The hook imports the compiler, so that must import skl2onnx only inside
# functions, or the hook would meet half-imported modules.
wrapt.register_post_import_hook(_attach, "skl2onnx")
