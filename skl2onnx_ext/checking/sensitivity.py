"""How much Python's own result changes when the numbers of a row change in their last bits.

No file can be expected to be closer than that. It is large where terms cancel, as they do in a linear model of large
values. Each row is moved by a step of a few roundings in a random direction, and by two such steps. The change between
those two is the *noise*: it leaves out a threshold on which the row itself lies. The *jump* includes that.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..probing.data import scaled_numbers, take_rows
from ..probing.predictions import SCORES, Predictions
from ..program.reference import Reference
from ..utils.arrays import Array
from .tolerance import absolute_error
from .usage import ModelUsage

#: Half of them are the opposites of the others.
_DIRECTIONS = 8
_ULPS_PER_STEP = 8
#: The file's roundings add up otherwise than those of a few moved rows do.
_MARGIN = 3
#: Probabilities whose sum is further from one are not meant to add up.
_MAX_EXCESS = 1e-2


@dataclass(frozen=True, eq=False)
class Sensitivity:
    #: For each of `Predictions.numbers`, in its shape.
    noise: Mapping[str, Array]
    jump: Mapping[str, Array]
    #: `[rows]`
    label_changes: Array


def sensitivity_of(python: Reference, usage: ModelUsage, X: Any, found: Predictions, epsilon: float) -> Sensitivity:
    """`found` are Python's predictions for `X`. Categories stay as they are."""
    rows, width = X.shape[0], len(usage.columns)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_DIRECTIONS // 2, 1, width))
    step = np.concatenate([signs, -signs]) * [_ULPS_PER_STEP * epsilon * (not c.categories) for c in usage.columns]
    factors = np.broadcast_to(1 + np.stack([step, 2 * step]), (2, _DIRECTIONS, rows, width)).reshape(-1, width)
    repeated = np.tile(np.arange(rows), 2 * _DIRECTIONS)
    try:
        moved = python.predict(scaled_numbers(take_rows(X, repeated), factors))
    except Exception:  # each library has its own exception classes
        moved = found.take(repeated)
    noise, jump, label_changes = {}, {}, np.zeros(rows, bool)
    for name, own in found.numbers.items():
        near, far = moved.numbers[name].reshape(2, _DIRECTIONS, *own.shape)
        noise[name], jump[name] = (np.nan_to_num(absolute_error(near, each), posinf=0).max(0) for each in (far, own))
        noise[name] += _ULPS_PER_STEP / 2 * epsilon * typical_of(own)  # of constant terms, which no step moves
    if found.scores is not None:
        noise[SCORES] += excess_of(found)
    if found.labels is not None and moved.labels is not None:
        label_changes = (moved.labels.reshape(-1, *found.labels.shape) != found.labels).any(axis=(0, 2))
    noise, jump = ({name: _MARGIN * each for name, each in changes.items()} for changes in (noise, jump))
    return Sensitivity(noise, jump, label_changes)


def typical_of(values: Array) -> Array:
    """`[rows, 1]`: the median size of a row's results."""
    return np.asarray(np.quantile(np.nan_to_num(np.abs(values), posinf=0), 0.5, axis=1, method="lower", keepdims=True))


def excess_of(found: Predictions) -> Array:
    """`[rows, 1]`: how far rounding has taken the sum of the probabilities from one, as it does for large margins."""
    if not found.are_probabilities or found.scores is None or found.labels is None or found.labels.shape[1] > 1:
        return np.zeros((len(found), 1))
    excess = np.abs(found.scores.sum(axis=1, keepdims=True) - 1)
    return np.where(excess < _MAX_EXCESS, excess, 0)
