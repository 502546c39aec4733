"""Step functions as balanced trees, so that one tree operator looks them all up."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..ir.forest import Forest, Splits
from ..utils.arrays import F64, Array, DType, astype_quiet
from .folding.piecewise import PiecewiseConstant


def lookup_trees(steps: Sequence[PiecewiseConstant], dtype: DType) -> tuple[Forest, Splits]:
    """Output `i` is `steps[i]` of column `i`. A last cut at infinity leaves a cell that only NaN reaches."""
    cuts = [np.append(astype_quiet(each.cuts, dtype).astype(F64), np.inf) for each in steps]
    return balanced_trees(cuts, [np.append(each.values, each.missing) for each in steps], np.arange(len(steps)))


def balanced_trees(cuts: Sequence[Array], values: Sequence[Array], target: Array) -> tuple[Forest, Splits]:
    """Tree `i` searches for column `i` among its sorted cuts, and adds the value of that cell to output `target[i]`."""
    thresholds, lefts, leaves = [], [], []
    for own_cuts, own_values in zip(cuts, values, strict=True):
        splits, node = len(own_cuts), np.arange(1, 2 * len(own_values))  # numbered as a heap
        level_start = 2.0 ** (np.frexp(node)[1] - 1)
        from_left = np.argsort(np.argsort((node + 0.5) / level_start))  # leaves and splits take turns
        thresholds.append(own_cuts[from_left[:splits] // 2])
        leaves.append(own_values[from_left[splits:] // 2])
        lefts.append(np.where(node <= splits, 2 * node - 1, -1))
    left, sizes = np.concatenate(lefts), np.array([len(each) for each in lefts])
    forest = Forest.from_nodes(sizes, left, left + 1, np.concatenate(leaves)[:, None], target, int(target.max()) + 1)
    feature = np.repeat(np.arange(len(sizes)), sizes // 2)
    return forest, Splits(feature, np.concatenate(thresholds), np.zeros(len(feature), bool))
