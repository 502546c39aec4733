"""Swaps the sides of tests by asking about `-x`: `x <= t` is the opposite of `-x < -t`.

With `width` features, feature `width + f` is the negative of feature `f`.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..ir.forest import Forest, Splits
from ..utils.arrays import F64, Array, DType, astype_quiet, next_after


def negate_splits(tests: Splits, flip: Array, width: int, dtype: DType) -> Splits:
    below = np.where(
        tests.threshold == np.inf, np.nan, next_after(astype_quiet(-tests.threshold, dtype), -1).astype(F64)
    )
    threshold = np.where(flip, below, tests.threshold)
    return replace(
        tests, feature=tests.feature + width * flip, threshold=threshold, missing_left=tests.missing_left ^ flip
    )


def flip_to_hot_path(forest: Forest, tests: Splits, width: int, dtype: DType) -> tuple[Forest, Splits]:
    assert forest.left_is_hot is not None
    own = tests.take(forest.test)
    flip, numbers = forest.left_is_hot & (own.threshold < np.inf), np.arange(len(forest.test))
    return replace(forest, test=numbers).remap_splits(numbers, flip), negate_splits(own, flip, width, dtype)
