"""Moves a large common offset out of the leaves, so that it is rounded once and not once for each tree."""

from dataclasses import replace

import numpy as np

from ..ir.forest import Forest, SymmetricForest
from ..utils.arrays import I64, Array

#: An offset counts as large if it is this many times the most by which the sum can vary.
_LARGE = 2


def center_leaves(trees: Forest | SymmetricForest) -> tuple[Forest | SymmetricForest, Array]:
    """The trees with each one's leaves centered on zero, and `[outputs]`: what must be added to their sum.

    An output without a large offset keeps its leaves, because a small sum would then be a difference of large numbers.
    """
    low, high, output = leaf_ranges(trees)
    middle = (low + high) / 2
    offset, variation = (np.bincount(output.ravel(), each.ravel(), trees.n_outputs) for each in (middle, high - low))
    is_large = np.abs(offset) > _LARGE * variation
    if not is_large.any():
        return trees, np.zeros(trees.n_outputs)
    return replace(trees, values=trees.values - (middle * is_large[output])[_tree_of_leaf(trees)]), offset * is_large


def leaf_ranges(trees: Forest | SymmetricForest) -> tuple[Array, Array, Array]:
    """`[trees, values per leaf]`: the lowest and the highest leaf, and the output that they add to."""
    tree, shape = _tree_of_leaf(trees), (trees.n_trees, trees.values.shape[1])
    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
    tree, reachable = tree[tree >= 0], trees.values[tree >= 0]
    for column, values in enumerate(reachable.T):
        np.minimum.at(low[:, column], tree, values)
        np.maximum.at(high[:, column], tree, values)
    first = trees.output_index if isinstance(trees, Forest) else np.zeros(trees.n_trees, I64)
    return low, high, first[:, None] + np.arange(shape[1])


def _tree_of_leaf(trees: Forest | SymmetricForest) -> Array:
    return trees.tree_of_leaf if isinstance(trees, Forest) else np.repeat(np.arange(trees.n_trees), 2**trees.depths)
