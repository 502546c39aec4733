"""The fitted estimators inside an estimator, under the names that `get_params` gives their templates."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..readers import READERS
from ..utils.class_names import find_base, isinstance_by_name

_PARAMETER_OF = {"estimators_": "estimator", "best_estimator_": "estimator", "calibrated_classifiers_": "estimator"}


def is_tree_model(model: Any) -> bool:
    return find_base(type(model), READERS) is not None


def members(model: Any) -> list[tuple[str, Any]]:
    if is_tree_model(model):
        start = getattr(model, "init_", None) if isinstance_by_name(model, "sklearn.BaseGradientBoosting") else None
        return [("init", start)] if _is_estimator(start) else []
    if isinstance_by_name(model, "sklearn.SelectorMixin"):  # its estimator takes no part in its answer
        return []
    fields = getattr(model, "__dict__", {})
    for name in ("steps", "transformers_", "transformer_list"):
        if isinstance(fields.get(name), list | tuple):
            return [(entry[0], entry[1]) for entry in fields[name] if _is_estimator(entry[1])]
    found = dict(_held(fields, fitted=True)) or dict(_held(fields, fitted=False))
    if "named_estimators_" in fields:
        named = [(name, each) for name, each in fields["named_estimators_"].items() if _is_estimator(each)]
        return [*named, *(("final_estimator", each) for each in found.get("final_estimator_", ()))]
    if "estimators_" in found:
        found.pop("estimator_", None)  # the unfitted template of an ensemble
    return [(_PARAMETER_OF.get(name, name.strip("_")), each) for name, held in found.items() for each in held]


def descendants(model: Any) -> Iterator[Any]:
    """The model and everything in it, each once."""
    seen, waiting = set(), [model]
    while waiting:
        current = waiting.pop()
        if id(current) not in seen:
            seen.add(id(current))
            yield current
            waiting += [member for _, member in reversed(members(current))]


def holds_trees(model: Any) -> bool:
    return any(map(is_tree_model, descendants(model)))


def _held(fields: dict[str, Any], fitted: bool) -> Iterator[tuple[str, list[Any]]]:
    for name, value in fields.items():
        if name.endswith("_") != fitted:
            continue
        is_list = isinstance(value, list | tuple) or (
            isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
        )
        items = list(value) if is_list else [value]
        if name == "estimators" and is_list:  # named templates
            items = [each[1] if isinstance(each, tuple) else each for each in items]
        if name == "calibrated_classifiers_":
            items = [each.estimator for each in items]
        if items and _is_estimator(items[0]):
            yield name, [each for each in items if _is_estimator(each)]


def _is_estimator(value: Any) -> bool:
    return not isinstance(value, type) and (hasattr(type(value), "fit") or is_tree_model(value))
