"""Parts the rows into cells along a few axes, so that a row's cell on an axis answers all the tests of that axis.

All the levels and sets of one column share an axis. Any other feature has its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...ir.forest import Splits
from ...utils.arrays import F64, Array, group_by
from ..folding.features import Feature, SetMembership, code_count
from ..folding.piecewise import PiecewiseConstant


@dataclass(frozen=True, eq=False)
class NumericBins:
    """A cell up to each of `cuts`, one above them all, and one for NaN."""

    features: Array
    cuts: Array

    @property
    def size(self) -> int:
        return len(self.cuts) + 2

    def goes_left(self, tests: Splits) -> Array:
        """With a row for each test and a column for each cell."""
        return np.column_stack([np.append(self.cuts, np.inf) <= tests.threshold[:, None], tests.missing_left])


@dataclass(frozen=True, eq=False)
class CategoryBins:
    """`cell` gives the cell. Each feature has the second of its two `values` in its own cells, and else the first."""

    features: Array
    cell: PiecewiseConstant
    own_cells: Sequence[Array]
    values: Array

    @cached_property
    def size(self) -> int:
        return code_count(self.cell, self.own_cells)

    def goes_left(self, tests: Splits) -> Array:
        """With a row for each test and a column for each cell."""
        is_own = np.zeros((len(self.features), self.size), bool)
        for row, cells in zip(is_own, self.own_cells, strict=True):
            row[cells] = True
        feature = np.searchsorted(self.features, tests.feature)
        values = self.values[feature]
        left = np.where(np.isnan(values), tests.missing_left[:, None], values <= tests.threshold[:, None])
        return np.where(is_own[feature], left[:, 1:], left[:, :1])


Binning = NumericBins | CategoryBins


def has_categories(features: Sequence[Feature]) -> bool:
    return any(
        isinstance(each, SetMembership) or (isinstance(each, PiecewiseConstant) and each.is_interval)
        for each in features
    )


def binnings_of(features: Sequence[Feature], tests: Splits) -> list[Binning]:
    """Ranks come first."""
    members = {i: each for i, each in enumerate(features) if isinstance(each, SetMembership)}
    intervals = {i: each for i, each in enumerate(features) if isinstance(each, PiecewiseConstant) and each.is_interval}
    others = (i for i in range(len(features)) if i not in members and i not in intervals)
    axes: list[Binning] = [NumericBins(np.array([i]), np.unique(tests.threshold[tests.feature == i])) for i in others]
    for code, own in group_by(members, lambda i: members[i].code).items():
        axes.append(
            CategoryBins(np.array(own), code, [members[i].rows for i in own], np.tile([0.0, 1.0], (len(own), 1)))
        )
    for own in group_by(intervals, lambda i: intervals[i].source).values():
        axes.append(_between_cuts(np.array(own), [intervals[i] for i in own]))
    return axes


def _between_cuts(features: Array, intervals: Sequence[PiecewiseConstant]) -> CategoryBins:
    """No interval holds the first cell, so NaN can go there."""
    cuts = np.unique(np.concatenate([each.cuts for each in intervals]))
    cell = PiecewiseConstant(intervals[0].source, cuts, np.arange(len(cuts) + 1, dtype=F64), 0)
    own_cells = [np.arange(*np.searchsorted(cuts, each.cuts) + 1) for each in intervals]
    return CategoryBins(features, cell, own_cells, np.array([each.values[:2] for each in intervals]))
