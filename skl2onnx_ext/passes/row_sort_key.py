"""A sort key under which neighbouring rows mostly take the same branches, which the processor then predicts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..ir.forest import Forest, Splits
from ..utils.arrays import I64, Array
from .lookup_trees import balanced_trees

_KEY_BITS, _MOST_BITS_A_FEATURE = 22, 5
#: How much less a feature's next bit is worth than its last.
_DECAY = 3.0


def row_sort_key(feature: Array, threshold: Array) -> tuple[Forest, Splits]:
    """From the splits of a forest, one small tree for each much-asked feature. Their sum is a Z-order code.

    Each tree finds the row's rank among the quantiles of that feature's thresholds, and spreads the rank's bits.
    """
    worth = np.bincount(feature)[:, None] / _DECAY ** np.arange(_MOST_BITS_A_FEATURE)
    owners = np.argsort(-worth, axis=None, kind="stable")[: min(_KEY_BITS, np.count_nonzero(worth))] // worth.shape[1]
    features, cuts, values = np.unique(owners), [], []
    for own in features:
        places = 2.0 ** (_KEY_BITS - 1 - np.flatnonzero(owners == own))
        bits, ordered = len(places), np.sort(threshold[feature == own])
        cuts.append(ordered[np.arange(1, 2**bits) * len(ordered) // 2**bits])
        values.append((np.arange(2**bits)[:, None] >> np.arange(bits)[::-1] & 1) @ places)
    forest, tests = balanced_trees(cuts, values, np.zeros(len(features), I64))
    return forest, replace(tests, feature=features[tests.feature])
