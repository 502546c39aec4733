"""Registers the boosters with skl2onnx, for the converters that look their sub-estimators up in its tables."""

import sys
import threading
from typing import Any

from ..frontend.fallback import callback
from ..frontend.options import CLASSIFIER_OPTIONS
from ..onnx_utils.skl2onnx_api import internals
from ..registry.lookup import is_classifier_class, is_tree_model
from ..registry.structure import descendants
from ..registry.table import toolkits
from ..utils.class_names import package_of

#: onnxmltools' option, accepted and ignored so that its callers keep working.
_REGRESSOR_OPTIONS = {"split": None}

_lock = threading.Lock()
_aliases: dict[type, str] = {}


def register_imported_boosters() -> None:
    for toolkit in toolkits():
        for name in toolkit.registered_classes:
            cls = getattr(sys.modules.get(toolkit.package), name, None)
            if isinstance(cls, type):
                _register(cls)


def register_boosters_in(model: Any) -> None:
    """skl2onnx finds converters by exact type, so subclasses and late imports are registered when they are met."""
    for estimator in filter(is_tree_model, descendants(model)):
        _register(type(estimator))


def unregister_all() -> None:
    tables = internals()
    with _lock:
        for cls, alias in _aliases.items():
            if tables.aliases.get(cls) == alias and tables.converters[alias]._fct is callback.convert:
                del tables.aliases[cls]
                tables.parsers.pop(cls, None)
            if alias not in tables.aliases.values():
                del tables.converters[alias], tables.shape_calculators[alias]
            if cls in tables.classifiers:
                tables.classifiers.remove(cls)
        _aliases.clear()


def _register(cls: type) -> None:
    with _lock:
        if cls in internals().aliases:
            return
        alias = _aliases[cls] = f"Ext{package_of(cls).title()}{cls.__name__}{len(_aliases)}"
        options = CLASSIFIER_OPTIONS if is_classifier_class(cls) else _REGRESSOR_OPTIONS
        internals().register_converter(cls, alias, callback.calculate_shapes, callback.convert, options=options)
        if is_classifier_class(cls):  # one without ClassifierMixin would otherwise get a single output
            internals().classifiers.append(cls)
