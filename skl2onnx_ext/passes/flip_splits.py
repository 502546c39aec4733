"""Swaps the sides of tests by asking about `-x`: `x <= t` is the opposite of `-x < -t`.

With `width` features, feature `width + f` is the negative of feature `f`.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..ir.forest import Forest, Tests
from ..utils.arrays import F64, Array, DType, neighbour, rounded


def mirrored(tests: Tests, flip: Array, width: int, dtype: DType) -> Tests:
    below = np.where(tests.threshold == np.inf, np.nan, neighbour(rounded(-tests.threshold, dtype), -1).astype(F64))
    threshold = np.where(flip, below, tests.threshold)
    return replace(
        tests, feature=tests.feature + width * flip, threshold=threshold, missing_left=tests.missing_left ^ flip
    )


def with_busy_side_right(forest: Forest, tests: Tests, width: int, dtype: DType) -> tuple[Forest, Tests]:
    assert forest.left_is_busier is not None
    own = tests.take(forest.test)
    flip, numbers = forest.left_is_busier & (own.threshold < np.inf), np.arange(len(forest.test))
    return replace(forest, test=numbers).retested(numbers, flip), mirrored(own, flip, width, dtype)
