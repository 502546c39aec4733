"""A step that was registered with a formula. The formula is traced, and compared with the step's own `transform`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ...ir.table import Table
from ...registry.own_code import disposable_copy
from ...utils.class_names import without_set_output
from ..context import Context
from ..own_code.traced_step import TracedStep
from ..set_output import as_output_of
from .python_step import input_of_step


def emit_formula(formula: Callable[[Any, Any], Any], context: Context, model: Any, table: Table) -> Table:
    transform = partial(without_set_output(type(model).transform), disposable_copy(model))
    traced = TracedStep(context, input_of_step(model, table))
    return as_output_of(model, traced.run(partial(formula, model), None, reference=transform))
