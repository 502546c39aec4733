"""Replaces NaN by a number that every split sends the same way, so that the splits need no rule for missing values."""

import numpy as np

from ..ir.forest import Splits
from ..utils.arrays import Array


def nan_fill_values(splits: Splits, width: int) -> Array | None:
    """`[width]`: such a number for each feature, or None if some feature has none.

    It must not exceed any threshold at which NaN goes left, and must exceed all at which NaN goes right. All zeros are
    tried first, because the models of one file can then share the nodes that fill.
    """
    highest, left, right = np.full(width, np.inf), splits.sends_nan(left=True), splits.sends_nan(left=False)
    np.minimum.at(highest, splits.feature[left], splits.threshold[left])
    for fill in (np.zeros(width), highest):
        if (fill <= highest).all() and (fill[splits.feature[right]] > splits.threshold[right]).all():
            return fill
    return None
