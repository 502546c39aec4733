"""A sort key under which neighbouring rows mostly take the same branches, which the processor then predicts."""

from __future__ import annotations

import numpy as np

from ..arrays import I64, Array
from ..forest import Forest, Tests

_KEY_BITS, _MOST_BITS_A_FEATURE = 22, 5
#: How much less a feature's next bit is worth than its last.
_DECAY = 3.0


def row_key(feature: Array, threshold: Array) -> tuple[Forest, Tests]:
    """From the splits of a forest, one small tree for each much-asked feature. Their sum is a Z-order code.

    Each tree finds the row's rank among the quantiles of that feature's thresholds, and spreads the rank's bits.
    """
    worth = np.bincount(feature)[:, None] / _DECAY ** np.arange(_MOST_BITS_A_FEATURE)
    owners = np.argsort(-worth, axis=None, kind="stable")[: min(_KEY_BITS, np.count_nonzero(worth))] // worth.shape[1]
    features, cuts, lefts, values = [], [], [], []
    for own in np.unique(owners):
        places = 2.0 ** (_KEY_BITS - 1 - np.flatnonzero(owners == own))
        bits, ordered = len(places), np.sort(threshold[feature == own])
        split = np.arange(1, 2**bits)  # numbered as a heap
        level_start = 2 ** (np.frexp(split)[1] - 1)
        cuts.append(ordered[((split - level_start + 0.5) / level_start * len(ordered)).astype(I64)])
        features.append(np.full(len(split), own))
        lefts.append(np.append(2 * split - 1, np.full(2**bits, -1)))
        values.append((np.arange(2**bits)[:, None] >> np.arange(bits)[::-1] & 1) @ places)
    left, sizes = np.concatenate(lefts), np.array([len(each) for each in lefts])
    forest = Forest.from_nodes(sizes, left, left + 1, np.concatenate(values)[:, None], np.zeros(len(sizes), I64), 1)
    return forest, Tests(np.concatenate(features), np.concatenate(cuts), np.zeros(len(forest.test), bool))
