"""Swaps the two sides of a split by testing the negated feature, for targets that have only `<=`.

For numbers, `x <= t` fails exactly when `-x < -t`, which is `-x <= next_below(-t)`. The flipped splits read the matrix
`[x, -x]`: with `width` features, feature `width + f` is the negative of feature `f`.
"""

from dataclasses import replace

import numpy as np

from ..ir.forest import Forest, Splits
from ..utils.arrays import F64, Array, DType, astype_quiet, next_after


def negate_splits(splits: Splits, flip: Array, width: int, dtype: DType) -> Splits:
    """Where `flip` is set, the split that sends every row the opposite way. The thresholds must be exact in `dtype`.

    Every number passes `x <= inf`, so its opposite gets the threshold NaN, which no number passes.
    """
    below = next_after(astype_quiet(-splits.threshold, dtype), -1).astype(F64)
    negated = np.where(splits.threshold == np.inf, np.nan, below)
    return replace(
        splits,
        feature=splits.feature + width * flip,
        threshold=np.where(flip, negated, splits.threshold),
        missing_left=splits.missing_left ^ flip,
    )


def nodes_to_flip(forest: Forest, splits: Splits) -> Array:
    """`[inner nodes]`: those whose likelier child is on the left, except where the threshold would become NaN."""
    assert forest.left_is_hot is not None
    return forest.left_is_hot & (splits.threshold[forest.split_id] < np.inf)


def flip_to_hot_path(forest: Forest, splits: Splits, width: int, dtype: DType) -> tuple[Forest, Splits]:
    """Puts the likelier child of each node on the right. Each node gets its own split, as they flip separately."""
    flip, node_numbers = nodes_to_flip(forest, splits), np.arange(forest.n_inner)
    flipped = replace(forest, split_id=node_numbers).remap_splits(node_numbers, flip)
    return flipped, negate_splits(splits.take(forest.split_id), flip, width, dtype)
