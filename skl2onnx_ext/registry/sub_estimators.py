"""Ways to list the estimators inside an estimator, for the entries of the registry.

They read `vars(model)`, because some wrappers forward attribute access. They return None for a model that is not
fitted.
"""

from typing import Any

import numpy as np

from .entry import FindSubEstimators, SubEstimators
from .lookup import is_tree_model

_NAMED_STEPS = ("steps", "transformers_", "transformer_list")
_PARAMETER_OF = {"estimators_": "estimator", "best_estimator_": "estimator"}


def in_attributes(**attribute_by_parameter: str) -> FindSubEstimators:
    """Each attribute holds an estimator or a list of them, fitted from the template that the parameter holds."""

    def find(model: Any) -> SubEstimators | None:
        fields = vars(model)
        if not all(attribute in fields for attribute in attribute_by_parameter.values()):
            return None
        held = {parameter: _estimators_in(fields[name]) for parameter, name in attribute_by_parameter.items()}
        return [(parameter, each) for parameter, estimators in held.items() for each in estimators]

    return find


def in_named_steps(model: Any) -> SubEstimators | None:
    """From a list of tuples that start with a name and an estimator, as in a Pipeline."""
    fields = getattr(model, "__dict__", {})
    steps = next((fields[name] for name in _NAMED_STEPS if isinstance(fields.get(name), list | tuple)), None)
    if steps is None or not all(isinstance(step, list | tuple) and len(step) > 1 for step in steps):
        return None
    return [(step[0], step[1]) for step in steps if is_estimator(step[1])]


def in_named_estimators(model: Any) -> SubEstimators | None:
    """For voting and stacking."""
    fields = getattr(model, "__dict__", {})
    if "named_estimators_" not in fields:
        return None
    named = [*fields["named_estimators_"].items(), ("final_estimator", fields.get("final_estimator_"))]
    return [(name, each) for name, each in named if is_estimator(each)]


def in_fitted_attributes(model: Any) -> SubEstimators:
    """Leaves out the templates among the model's parameters, which it may never have fitted."""
    fitted = {name: value for name, value in getattr(model, "__dict__", {}).items() if name.endswith("_")}
    return [(name.strip("_"), each) for name, value in fitted.items() for each in _estimators_in(value)]


def by_reflection(model: Any) -> SubEstimators:
    """For a class that the registry does not know, or a model that is not fitted.

    Follows scikit-learn's conventions: fitted attributes (those ending in "_") if any holds an estimator, else the
    rest.
    """
    for find in (in_named_steps, in_named_estimators):
        if (named := find(model)) is not None:
            return named
    held = {name: found for name, value in getattr(model, "__dict__", {}).items() if (found := _estimators_in(value))}
    held = {name: found for name, found in held.items() if name.endswith("_")} or held
    if "estimators_" in held:
        held.pop("estimator_", None)  # the unfitted template of an ensemble
    return [(_PARAMETER_OF.get(name, name.strip("_")), each) for name, found in held.items() for each in found]


def _estimators_in(value: Any) -> list[Any]:
    """Looks only at the first item of a list that does not start with an estimator, because it may be long."""
    is_list = isinstance(value, list | tuple) or (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    )
    items = value if is_list else list(value.values()) if isinstance(value, dict) else [value]
    if len(items) and isinstance(items[0], tuple) and len(items[0]) == 2 and is_estimator(items[0][1]):  # named
        items = [each[1] if isinstance(each, tuple) else each for each in items]
    return [each for each in items if is_estimator(each)] if len(items) and is_estimator(items[0]) else []


def is_estimator(value: Any) -> bool:
    return not isinstance(value, type) and (hasattr(type(value), "fit") or is_tree_model(value))
