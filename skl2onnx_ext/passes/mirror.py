"""Tests under which NaN always goes right, so that a bare `<=` decides each of them."""

from __future__ import annotations

import numpy as np

from ..arrays import F64, Array, DType, neighbour, rounded
from ..forest import Tests


def mirrored(tests: Tests, width: int, dtype: DType) -> tuple[Tests, Array]:
    """Feature `width + f` is the negative of feature `f`. Also tells which tests swap their answers.

    "`x <= t` or NaN" is the opposite of `-x < -t`.
    """
    flip = tests.missing_left
    below = np.where(tests.threshold == np.inf, np.nan, neighbour(rounded(-tests.threshold, dtype), -1).astype(F64))
    return Tests(tests.feature + width * flip, np.where(flip, below, tests.threshold), np.zeros_like(flip)), flip
