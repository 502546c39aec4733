"""Recognises estimators by the names of their classes, so that no booster has to be imported."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any, TypeVar

from ..errors import UnsupportedModelError

Entry = TypeVar("Entry")

_PREDICTING_METHODS = (
    "predict",
    "predict_proba",
    "decision_function",
    "score_samples",
    "transform",
    "inverse_transform",
    "_raw_predict",
    "_predict",
)


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def qualified_name(kind: type) -> str:
    return f"{package_of(kind)}.{kind.__name__}"


def find_base(kind: type, names: Container[str]) -> type | None:
    """The nearest class in the ancestry of `kind` whose "package.Class" is among `names`."""
    return next((base for base in kind.__mro__ if qualified_name(base) in names), None)


def isinstance_by_name(model: Any, *names: str) -> bool:
    return find_base(type(model), names) is not None


def dispatch_by_mro(model: Any, table: Mapping[str, Entry]) -> Entry | None:
    """The entry for the model's nearest known class. Refuses a subclass that predicts in its own way."""
    known = find_base(type(model), table)
    if known is None:
        return None
    ancestry = type(model).__mro__
    for subclass in ancestry[: ancestry.index(known)]:
        own = [name for name in _PREDICTING_METHODS if name in vars(subclass) and not _inherits(subclass, known, name)]
        if own and package_of(subclass) != package_of(known):
            raise UnsupportedModelError(
                f"{subclass.__name__} has a `{own[0]}` of its own, so it may not answer as {known.__name__} does. "
                f"Export a plain {known.__name__}, or register a converter with skl2onnx.update_registered_converter."
            )
    return table[qualified_name(known)]


def _inherits(subclass: type, known: type, method: str) -> bool:
    """scikit-learn's `set_output` re-wraps `transform` in subclasses that do not define one."""
    return _unwrapped(getattr(subclass, method, None)) is _unwrapped(getattr(known, method, None))


def _unwrapped(method: Any) -> Any:
    while hasattr(method, "__wrapped__") and method.__code__.co_filename.endswith("_set_output.py"):
        method = method.__wrapped__
    return method
