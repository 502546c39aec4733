"""The estimators that a model is made of, as far as that shows without converting it."""

from collections.abc import Callable, Iterator
from typing import Any

from ..utils.class_names import isinstance_by_name, qualified_name
from .entry import SubEstimators
from .lookup import entry_of, is_tree_model
from .own_code import is_own_estimator, runs_own_code
from .reached import reached_by_methods
from .sub_estimators import by_reflection
from .table import declared_entry, entries


def sub_estimators(model: Any) -> SubEstimators:
    find = entry_of(model).sub_estimators
    if find is None and qualified_name(type(model)) in entries():  # a subclass may hold some although its base does not
        return []
    declared = None if find is None else find(model)
    found = by_reflection(model) if declared is None else declared
    return [*found, *reached_by_methods(model, found)] if is_own_estimator(model) else found


def sub_estimators_in_use() -> Callable[[Any], SubEstimators]:
    """`sub_estimators` for one walk down a model, without the estimator of a selector that only transforms."""
    only_transforms: set[int] = set()

    def find(model: Any) -> SubEstimators:
        entry, inner = entry_of(model), sub_estimators(model)
        if entry.unwrap and entry.transform:
            return [] if id(model) in only_transforms else inner
        if entry.unwrap:
            only_transforms.update(id(each) for _, each in (inner if id(model) in only_transforms else inner[:-1]))
        elif entry.transform and not entry.predict:
            only_transforms.update(id(each) for _, each in inner)
        return inner

    return find


def descendants(model: Any) -> Iterator[Any]:
    """The model and every estimator that it uses, depth first and each once."""
    seen, waiting, find = set(), [model], sub_estimators_in_use()
    while waiting:
        current = waiting.pop()
        if id(current) not in seen:
            seen.add(id(current))
            yield current
            waiting += [each for _, each in reversed(find(current))]


def final_estimator(model: Any, past_selectors: bool = True) -> Any:
    """The one that gives the result of a pipeline or wrapper."""
    while (
        (entry := entry_of(model)).unwrap
        and (past_selectors or not entry.transform)
        and (inner := sub_estimators(model))
    ):
        model = inner[-1][1]
    return model


def first_estimator(model: Any) -> Any:
    """One that gets the model's input as it is."""
    while ((entry := entry_of(model)).unwrap or entry.shares_input) and (inner := sub_estimators(model)):
        model = inner[0][1]
    return model


def gives_probabilities(model: Any) -> bool:
    """For a fitted model."""
    final = final_estimator(model)
    if is_classifier := declared_entry(final).is_classifier:
        return is_classifier(final)
    return hasattr(final, "predict_proba") and not isinstance_by_name(final, "sklearn.RegressorMixin")


def holds_trees(model: Any) -> bool:
    return any(map(is_tree_model, descendants(model)))


def holds_own_code(model: Any) -> bool:
    return any(map(runs_own_code, descendants(model)))
