"""Refuses a step that breaks ties in a way that no file can copy, if that changes predictions.

The sample need not show it, but the training rows that such a step keeps do. The model predicts twice, with the step's
result for those rows put in its place: as Python gives it, and as the file does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import MismatchError
from ..probing.data import take_rows
from ..probing.predictions import Predictions, from_scores
from ..program.program import Program
from ..program.reference import Reference
from ..utils.arrays import Array
from .differences import differences_of
from .steps import intercepted, with_numbers
from .tolerance import FLOAT32_TOLERANCE, uniform_tolerance


def require_no_deciding_ties(program: Program, python: Reference, X: Any) -> None:
    for step in {id(each.node.model): each for each in program.steps}.values():
        rounding = step.entry.rounding
        if rounding.tied_results is None or not len((results := rounding.tied_results(step.node.model, step.input))[0]):
            continue
        own, other = (_predict_with(python, step.node.model, each, X) for each in results)
        if count := differences_of(own, other, uniform_tolerance(FLOAT32_TOLERANCE, own), ()).any.sum():
            error = MismatchError(
                f"it breaks ties in an order that depends on the CPU, so no file can match it. That changes the "
                f"predictions for at least {count} of its training rows. {rounding.way_out}"
            )
            error.step = step.node.label
            raise error


def _predict_with(python: Reference, step: Any, result: Array, X: Any) -> Predictions:
    """The step's own result if it cannot be put in, so that any difference in that counts."""
    is_used = []

    def replaced(model: Any, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        changed = with_numbers(method(*arguments, **keywords), result)
        is_used.append(True)
        return changed

    try:
        predictions = intercepted(python, [step], replaced).predict(take_rows(X, np.arange(len(result)) % X.shape[0]))
    except Exception:  # each library has its own exception classes
        is_used.clear()
    return predictions if is_used else from_scores(result, len(result))
