"""Registers the boosters with skl2onnx, for the converters that look their members up in its tables."""

from __future__ import annotations

import sys
import threading
from typing import Any

from skl2onnx import update_registered_converter

from ..request.estimator_tree import descendants, is_tree_model
from ..request.options import OUTPUT_OPTIONS
from ..request.skl2onnx_api import internals
from ..utils.class_names import isinstance_by_name, package_of
from . import callback

_BOOSTERS = {
    "lightgbm": ("LGBMRegressor", "LGBMClassifier", "LGBMRanker", "Booster"),
    "xgboost": ("XGBRegressor", "XGBClassifier", "XGBRFRegressor", "XGBRFClassifier", "XGBRanker", "Booster"),
    "catboost": ("CatBoostRegressor", "CatBoostClassifier", "CatBoostRanker", "CatBoost"),
}
_CLASSIFIER_OPTIONS = {name: OUTPUT_OPTIONS[name] for name in ("zipmap", "nocl", "output_class_labels", "raw_scores")}

_lock = threading.Lock()
_aliases: dict[type, str] = {}


def register_imported_boosters() -> None:
    for package, names in _BOOSTERS.items():
        for name in names:
            kind = getattr(sys.modules.get(package), name, None)
            if isinstance(kind, type):
                _register(kind, name.endswith("Classifier"))


def register_boosters_in(model: Any) -> None:
    """skl2onnx finds converters by exact type, so subclasses and late imports are registered when they are met."""
    for member in filter(is_tree_model, descendants(model)):
        _register(type(member), isinstance_by_name(member, "sklearn.ClassifierMixin", "catboost.CatBoostClassifier"))


def unregister_all() -> None:
    tables = internals()
    with _lock:
        for kind, alias in _aliases.items():
            if tables.aliases.get(kind) == alias and tables.converters[alias]._fct is callback.convert:
                del tables.aliases[kind]
                tables.parsers.pop(kind, None)
            if alias not in tables.aliases.values():
                del tables.converters[alias], tables.shape_calculators[alias]
            if kind in tables.classifiers:
                tables.classifiers.remove(kind)
        _aliases.clear()


def _register(kind: type, is_classifier: bool) -> None:
    with _lock:
        if kind in internals().aliases:
            return
        alias = _aliases[kind] = f"Ext{package_of(kind).title()}{kind.__name__}{len(_aliases)}"
        options = _CLASSIFIER_OPTIONS if is_classifier else {"split": None}
        update_registered_converter(kind, alias, callback.calculate_shapes, callback.convert, options=options)
        if is_classifier:  # CatBoost's lacks ClassifierMixin, and would get one output
            internals().classifiers.append(kind)
