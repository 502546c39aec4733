"""Bins the features, so that a row's bin decides every split on those features.

All the one-hot and set-membership features of one source column share a binning. Any other feature has its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...ir.forest import Splits
from ...utils.arrays import F64, Array, ReadOnlyArrays, group_by
from ..folding.features import Feature, SetMembership, code_count
from ..folding.piecewise import PiecewiseConstant


@dataclass(frozen=True, eq=False)
class NumericBins(ReadOnlyArrays):
    """The bins of one feature: one up to each of `cuts`, one above them all, and one for NaN."""

    features: Array
    cuts: Array

    @property
    def n_bins(self) -> int:
        return len(self.cuts) + 2

    def goes_left(self, splits: Splits) -> Array:
        """`[splits, bins]`"""
        return np.column_stack([np.append(self.cuts, np.inf) <= splits.threshold[:, None], splits.missing_left])


@dataclass(frozen=True, eq=False)
class CategoryBins(ReadOnlyArrays):
    """The bins shared by two-valued features of one source.

    Feature `features[i]` is `values[i, 1]` where `bin_index` is among `active_bins[i]`, and `values[i, 0]` elsewhere.
    """

    features: Array
    bin_index: PiecewiseConstant
    active_bins: Sequence[Array]
    values: Array

    @cached_property
    def n_bins(self) -> int:
        return code_count(self.bin_index, self.active_bins)

    def goes_left(self, splits: Splits) -> Array:
        """`[splits, bins]`"""
        is_active = np.zeros((len(self.features), self.n_bins), bool)
        for row, bins in zip(is_active, self.active_bins, strict=True):
            row[bins] = True
        feature = np.searchsorted(self.features, splits.feature)
        values = self.values[feature]
        left = np.where(np.isnan(values), splits.missing_left[:, None], values <= splits.threshold[:, None])
        return np.where(is_active[feature], left[:, 1:], left[:, :1])


Binning = NumericBins | CategoryBins


def has_categories(features: Sequence[Feature]) -> bool:
    return any(
        isinstance(each, SetMembership) or (isinstance(each, PiecewiseConstant) and each.is_interval)
        for each in features
    )


def binnings_of(features: Sequence[Feature], splits: Splits) -> list[Binning]:
    """Every feature belongs to exactly one of the binnings. The numeric ones come first."""
    memberships = {i: each for i, each in enumerate(features) if isinstance(each, SetMembership)}
    intervals = {i: each for i, each in enumerate(features) if isinstance(each, PiecewiseConstant) and each.is_interval}
    others = (i for i in range(len(features)) if i not in memberships and i not in intervals)
    binnings: list[Binning] = [
        NumericBins(np.array([i]), np.unique(splits.threshold[splits.feature == i])) for i in others
    ]
    for code, ids in group_by(memberships, lambda i: memberships[i].code).items():
        values = np.tile([0.0, 1.0], (len(ids), 1))
        binnings.append(CategoryBins(np.array(ids), code, [memberships[i].codes for i in ids], values))
    for ids in group_by(intervals, lambda i: intervals[i].source).values():
        binnings.append(_bins_of_intervals(np.array(ids), [intervals[i] for i in ids]))
    return binnings


def _bins_of_intervals(features: Array, intervals: Sequence[PiecewiseConstant]) -> CategoryBins:
    """Cuts the source at both ends of every interval. No interval holds the first bin, so NaN goes there."""
    cuts = np.unique(np.concatenate([each.cuts for each in intervals]))
    bin_index = PiecewiseConstant(intervals[0].source, cuts, np.arange(len(cuts) + 1, dtype=F64), 0)
    active_bins = [np.arange(*np.searchsorted(cuts, each.cuts) + 1) for each in intervals]
    return CategoryBins(features, bin_index, active_bins, np.array([each.values[:2] for each in intervals]))
