"""Fitted model to `Ensemble`. Each folder holds all that the package knows about one library.

To add a library, write a folder whose `LIBRARY` is a `Library`, and add its name to `_FOLDERS`.
"""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from typing import Any

from ..frontend.registered import trees as registered
from ..registrations import TreeModel, registration_of
from ..utils.class_names import find_base, isinstance_by_name, package_of
from .toolkit import Library

_FOLDERS = ("lightgbm", "xgboost", "catboost", "sklearn.trees", "spark")

LIBRARIES: tuple[Library, ...] = tuple(import_module(f"skl2onnx_ext.toolkits.{folder}").LIBRARY for folder in _FOLDERS)


def library_of(model: Any) -> Library | None:
    """The library of a tree model, or None for any other estimator."""
    if isinstance(registration_of(model), TreeModel):
        return registered.LIBRARY
    return next((library for library in LIBRARIES if isinstance_by_name(model, *library.model_classes)), None)


def is_tree_model(model: Any) -> bool:
    return library_of(model) is not None


def fold_models(value: Any) -> list[Any] | None:
    """See `Library.fold_models`."""
    return next((found for library in LIBRARIES if (found := library.fold_models(value)) is not None), None)


def predict(model: Any, X: Any) -> Any:
    """`model.predict(X)`, also for a bare booster that takes only its library's own class of data."""
    return model.predict(X) if (library := library_of(model)) is None else library.predict(model, X)


def is_classifier_class(cls: type) -> bool:
    """Whether the class itself is a classifier, whatever its instances may wrap."""
    names = ["sklearn.ClassifierMixin", *(name for library in LIBRARIES for name in library.classifier_classes)]
    return find_base(cls, names) is not None


def library_named(package: str) -> Library:
    return next(library for library in LIBRARIES if library.package == package)


def boosters_among(models: Iterable[Any]) -> list[Library]:
    """The libraries unknown to skl2onnx that one of the models comes from."""
    packages = {package_of(cls) for model in models for cls in type(model).__mro__}
    return [library for library in LIBRARIES if library.package in packages - {"sklearn"}]
