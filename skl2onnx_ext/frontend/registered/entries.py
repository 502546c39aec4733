"""The entries that the extension API makes. Toolkits use them too. `extending.py` explains the arguments."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from ...errors import UnsupportedModelError
from ...ir.table import Table
from ...registry.entry import Entry
from ...registry.own_code import disposable_copy
from ...registry.sub_estimators import in_attributes, in_fitted_attributes
from ...utils.class_names import without_set_output
from ..context import Context
from ..own_code.traced_step import TracedStep
from ..python_step import input_of_step
from ..set_output import as_output_of
from ..trees import tree_model_entry
from .encoder import tabulate_encoder
from .flat_trees import TreeEnsemble
from .monotone import transform_monotone
from .trees import RegisteredTrees

_registered = partial(Entry, is_registered=True, sub_estimators=in_attributes())


def formula_entry(formula: Callable[[Any, Any], Any]) -> Entry:
    return _registered(
        transform=partial(_emit_formula, formula), sub_estimators=in_fitted_attributes, is_traced=lambda model: True
    )


def monotone_entry(breakpoints: Callable[[Any], Iterable[float]] | None) -> Entry:
    return _registered(transform=partial(transform_monotone, breakpoints), validates_input=False)


def encoder_entry(categories: Callable[[Any], Mapping[Any, Iterable[Any]]]) -> Entry:
    return _registered(transform=partial(tabulate_encoder, categories), validates_input=False)


def trees_entry(read: Callable[[Any], TreeEnsemble]) -> Entry:
    return replace(tree_model_entry(RegisteredTrees(read)), is_registered=True)


def refusal_entry(message: str) -> Entry:
    """For a class that has no exact ONNX form. `message` gives the cause and the way out."""

    def refuse(*arguments: Any) -> NoReturn:
        raise UnsupportedModelError(message)

    return _registered(transform=refuse)


def _emit_formula(formula: Callable[[Any, Any], Any], context: Context, model: Any, table: Table) -> Table:
    """The formula is traced, and compared with the step's own `transform`."""
    transform = partial(without_set_output(type(model).transform), disposable_copy(model))
    traced = TracedStep(context, input_of_step(model, table))
    return as_output_of(model, traced.run(partial(formula, model), None, reference=transform))
