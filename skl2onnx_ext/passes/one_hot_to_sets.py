"""Rewrites one-hot features as category sets, so that one code for each source column decides all their splits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..ir.forest import Splits
from ..utils.arrays import Array
from .folding.features import Feature, SetMembership
from .quickscorer.bins import CategoryBins, binnings_of


def one_hot_to_sets(features: Sequence[Feature], splits: Splits) -> tuple[list[Feature], Splits, Array]:
    """The new features and splits, in their old order, and the splits whose children must be swapped.

    A one-hot feature can have any two values, as after a scaler. Afterwards a split on a set either sends exactly its
    members right, with the threshold 0.5, or sends every row left.
    """
    new_features, values = list(features), np.zeros((len(features), 2))
    for bins in binnings_of(features, splits):
        if isinstance(bins, CategoryBins):
            values[bins.features] = bins.values
            for i, codes in zip(bins.features, bins.active_bins, strict=True):
                new_features[i] = SetMembership(bins.bin_index, codes)
    is_set = np.array([isinstance(each, SetMembership) for each in new_features])[splits.feature]
    others_go_left, members_go_left = (
        np.where(np.isnan(value), splits.missing_left, value <= splits.threshold) for value in values[splits.feature].T
    )
    is_constant = is_set & (others_go_left == members_go_left)
    threshold = np.where(is_constant, np.inf, np.where(is_set, 0.5, splits.threshold))
    missing_left = np.where(is_set, is_constant, splits.missing_left)
    return new_features, replace(splits, threshold=threshold, missing_left=missing_left), is_set & ~others_go_left
