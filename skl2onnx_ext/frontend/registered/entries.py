"""The entries that the extension API makes. Toolkits use them too. `extending.py` explains the arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from ...errors import UnsupportedModelError
from ...registry.entry import Entry
from ...registry.sub_estimators import in_attributes, in_fitted_attributes
from ..trees import tree_model_entry
from .encoder import tabulate_encoder
from .flat_trees import TreeEnsemble
from .formula import emit_formula
from .monotone import transform_monotone
from .trees import RegisteredTrees

_registered = partial(Entry, is_registered=True, sub_estimators=in_attributes())


def formula_entry(formula: Callable[[Any, Any], Any]) -> Entry:
    return _registered(
        transform=partial(emit_formula, formula), sub_estimators=in_fitted_attributes, is_traced=lambda model: True
    )


def monotone_entry(breakpoints: Callable[[Any], Iterable[float]] | None) -> Entry:
    return _registered(transform=partial(transform_monotone, breakpoints))


def encoder_entry(categories: Callable[[Any], Mapping[Any, Iterable[Any]]]) -> Entry:
    return _registered(transform=partial(tabulate_encoder, categories))


def trees_entry(read: Callable[[Any], TreeEnsemble]) -> Entry:
    return replace(tree_model_entry(RegisteredTrees(read)), is_registered=True)


def refusal_entry(message: str) -> Entry:
    """For a class that has no exact ONNX form. `message` gives the cause and the way out."""

    def refuse(*arguments: Any) -> NoReturn:
        raise UnsupportedModelError(message)

    return _registered(transform=refuse)
