"""A sort key for the rows of a batch.

Neighbours in that order mostly take the same branches, which the CPU predicts.
"""

from dataclasses import replace

import numpy as np

from ..ir.forest import Forest, Splits
from ..utils.arrays import I64, Array
from .lookup_trees import balanced_trees

_KEY_BITS, _MAX_BITS_PER_FEATURE = 22, 5
#: Each further bit of a feature is worth this many times less than the one before.
_DECAY = 3.0


def row_sort_key(feature: Array, threshold: Array) -> tuple[Forest, Splits]:
    """A small forest whose sum is a Z-order code of the features that the given splits use most.

    The bits of the key go to features in proportion to their number of splits, most significant first. A feature with b
    bits gets one tree, which finds the row's bin among 2**b quantiles of that feature's thresholds and spreads the bin
    number over the feature's bits. The key stays below 2**24, so float32 holds it exactly.
    """
    worth = np.bincount(feature)[:, None] / _DECAY ** np.arange(_MAX_BITS_PER_FEATURE)
    n_bits = min(_KEY_BITS, np.count_nonzero(worth))
    feature_of_bit = np.argsort(-worth, axis=None, kind="stable")[:n_bits] // _MAX_BITS_PER_FEATURE
    features, cuts, values = np.unique(feature_of_bit), [], []
    for chosen in features:
        bit_values = 2.0 ** (_KEY_BITS - 1 - np.flatnonzero(feature_of_bit == chosen))
        bits, ordered = len(bit_values), np.sort(threshold[feature == chosen])
        cuts.append(ordered[np.arange(1, 2**bits) * len(ordered) // 2**bits])
        values.append((np.arange(2**bits)[:, None] >> np.arange(bits)[::-1] & 1) @ bit_values)
    forest, splits = balanced_trees(cuts, values, np.zeros(len(features), I64))
    return forest, replace(splits, feature=features[splits.feature])
