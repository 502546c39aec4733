"""Puts trees that are walked alike next to each other, so that the processor predicts each from the one before."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..ir.forest import Forest, Splits

_SPLITS_COMPARED, _DEEPEST, _TREES_A_RUN = 3, 32, 16
_GOLDEN_RATIO = 1.618034


def reorder_trees(forest: Forest, tests: Splits) -> Forest:
    """By the length of the busiest path, and then by the first tests on it."""
    splits = len(forest.test)
    if forest.left_is_hot is None or not splits:
        return forest
    onward = np.append(np.where(forest.left_is_hot, forest.left, forest.right), np.arange(splits, forest.size))
    path = [forest.roots]
    for _ in range(_DEEPEST):
        path.append(onward[path[-1]])
    keys = [np.sum(np.array(path) < splits, axis=0)]
    for nodes in path[:_SPLITS_COMPARED]:
        test = forest.test[np.minimum(nodes, splits - 1)]
        keys += [tests.feature[test], tests.threshold[test]]
    # Threads take equal stretches of the trees, so runs of quick and of slow ones are mixed evenly.
    mixed = np.argsort(np.arange(len(forest.roots)) // _TREES_A_RUN * _GOLDEN_RATIO % 1, kind="stable")
    order = np.lexsort(keys[::-1])[mixed]
    return replace(forest, roots=forest.roots[order], target=forest.target[order])
