"""Moves thresholds away from the training values that they sit on, where the graph computes a feature inexactly.

Every row that repeats such a value lies on the threshold, and the last bit of its feature decides its branch. Once the
threshold is further away than the rounding error, those rows go where they go in Python.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..ir.ensemble import Ensemble
from ..utils.arrays import F32, F64, Array, astype_quiet, next_after

#: By feature: Python's values on some rows, and how far the graph's are from them.
RoundingErrors = Mapping[int, tuple[Array, Array]]

#: The rows that were measured need not have shown the largest error.
_SAFETY_FACTOR = 2
#: A larger relative error is no rounding.
_MAX_RELATIVE_ERROR = 1e-4


def shift_thresholds(ensemble: Ensemble, errors: RoundingErrors) -> Ensemble:
    """An error is taken to grow with the value, but not to shrink below that of a typical one, because terms cancel.

    No threshold moves more than half of the way to the next.
    """
    if not errors:
        return ensemble
    splits, goes_right = ensemble.splits, ensemble.training_values_go == "right"
    shifted = splits.threshold.astype(F64)
    for feature, (values, error) in errors.items():
        chosen = (splits.feature == feature) & np.isfinite(shifted)
        if not chosen.any():
            continue
        thresholds, position = np.unique(shifted[chosen], return_inverse=True)
        trained = next_after(astype_quiet(thresholds, F32), 1).astype(F64) if goes_right else thresholds
        typical = np.median(np.abs(trained))
        relative = error / np.maximum(np.abs(values), typical or 1)
        distance = _SAFETY_FACTOR * relative[relative < _MAX_RELATIVE_ERROR].max(initial=0)
        distance = distance * np.maximum(np.abs(trained), typical)
        if goes_right:
            moved = np.minimum(trained - np.minimum(distance, np.diff(trained, prepend=-np.inf) / 2), thresholds)
        else:
            moved = trained + np.minimum(distance, np.diff(trained, append=np.inf) / 2)
        shifted[chosen] = np.where(moved == trained, thresholds, moved)[position]
    return replace(ensemble, splits=replace(splits, threshold=shifted))
