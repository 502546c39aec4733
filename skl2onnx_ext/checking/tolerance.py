"""`Tolerance`: how far a number may be from Python's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..probing.predictions import SCORES, Predictions
from ..utils.arrays import Array

FLOAT64_TOLERANCE, FLOAT32_TOLERANCE = 1e-10, 1e-5
ULPS = 4


@dataclass(frozen=True, eq=False)
class Tolerance:
    relative: float
    #: `[outputs]`, or a number. An error may be `relative` times the larger of `spread` and the distance from `center`.
    spread: Array | float
    center: Array | float = 0.0
    #: Applied to both scores before they are compared.
    transform: Callable[[Array], Array] = np.positive
    #: Roundings of the whole value that add up, in units of the dtype's epsilon.
    ulps: float = 0.0
    epsilon: float = 0.0
    #: Errors up to `floor` always pass, and otherwise those above `ceiling` never do.
    floor: Array | float = 0.0
    ceiling: float = np.inf
    #: The `spread` of each extra output, by name.
    extra_spreads: Mapping[str, Array] = field(default_factory=dict)
    #: The epsilon of the arithmetic in which terms may cancel. It is 0 for leaves, whose size is known.
    cancellation: float = 0.0
    #: For a given row, the most that this may add to the error, as a share of `spread`.
    max_cancellation: float = np.inf

    def of_output(self, name: str) -> Tolerance:
        """For one of `Predictions.numbers`."""
        return self if name == SCORES else Tolerance(self.relative, self.extra_spreads.get(name, 1.0))

    def exceeded(self, expected: Array, actual: Array) -> Array:
        """`[rows, outputs]`"""
        error = absolute_error(expected, actual)
        with np.errstate(all="ignore"):
            reference = self.transform(expected)
            size = np.maximum(np.abs(reference - self.center), self.spread)
            allowed = self.relative * size + self.ulps * self.epsilon * np.maximum(np.abs(reference), size)
            is_close = (absolute_error(reference, self.transform(actual)) <= allowed) & np.isfinite(reference)
            is_last_place = error <= self.floor + min(self.ulps, ULPS) * self.epsilon * np.nan_to_num(
                np.abs(expected), posinf=0
            )
        return np.asarray(~((is_close & (error <= self.ceiling)) | is_last_place))


def absolute_error(expected: Array, actual: Array) -> Array:
    """Zero where both are NaN or the same infinity, and infinite where only one is NaN."""
    with np.errstate(invalid="ignore"):
        error = np.abs(actual - expected)
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(is_same, 0, np.where(np.isnan(error), np.inf, error))


def uniform_tolerance(relative: float, given: Predictions) -> Tolerance:
    """Relative to the largest prediction for the given rows, or to a row's own if that is larger.

    The scores of all classes have one unit, and an extra output, such as a deviation, has that of the scores.
    """
    sizes = {name: np.nan_to_num(np.abs(each), posinf=0).max(axis=0, initial=0) for name, each in given.numbers.items()}
    spread = sizes.pop(SCORES, np.ones(1))
    if given.labels is not None or given.are_probabilities:
        spread = np.ones(1) if given.are_probabilities else spread.max(keepdims=True, initial=0)
    return Tolerance(relative, spread, extra_spreads={n: np.maximum(each, spread.min()) for n, each in sizes.items()})
