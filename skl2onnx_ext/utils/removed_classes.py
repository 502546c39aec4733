"""Lets skl2onnx be imported beside a scikit-learn that lacks classes which it names.

skl2onnx 1.20 imports two classes that scikit-learn 1.10 has removed, only to list them as supported. If its module
fails for that reason, it runs again while empty classes stand in for them. A release that mends this never meets them.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_IMPORTER = "skl2onnx._supported_operators"
_HOME = "sklearn.linear_model"
_REMOVED = ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor")


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        try:
            return super().exec_module(module)
        except ImportError as error:
            if error.name != _HOME:
                raise
        home = vars(sys.modules[_HOME])
        stand_ins = {name: type(name, (), {"__module__": _HOME}) for name in _REMOVED if name not in home}
        home.update(stand_ins)
        try:
            super().exec_module(module)
        finally:
            for name in stand_ins:
                del home[name]


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == _IMPORTER else None
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


def allow_import_of_skl2onnx() -> None:
    """Imports nothing. Also forgets what a failed import has left, so that it can be repeated in the same process."""
    if "skl2onnx" not in sys.modules:
        for name in [name for name in list(sys.modules) if name.startswith("skl2onnx.")]:
            del sys.modules[name]
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
