"""Removes splits that every row passes the same way, and nodes that no row reaches."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..ir.forest import Forest, Splits


def prune(forest: Forest, tests: Splits) -> Forest:
    splits = len(forest.test)
    reached = forest.walk[0] >= 0  # refuses a cycle before any pointer is followed
    idle = tests.always_left[forest.test] & reached[:splits]
    if idle.any():
        onward = np.arange(forest.size)
        onward[:splits][idle] = forest.left[idle]
        while (onward[onward] != onward).any():
            onward = onward[onward]
        forest = replace(forest, roots=onward[forest.roots], left=onward[forest.left], right=onward[forest.right])
        reached = forest.walk[0] >= 0
    if reached.all():
        return forest
    number, kept = np.cumsum(reached) - 1, reached[:splits]
    return replace(
        forest,
        roots=number[forest.roots],
        test=forest.test[kept],
        left=number[forest.left[kept]],
        right=number[forest.right[kept]],
        left_is_hot=None if forest.left_is_hot is None else forest.left_is_hot[kept],
        values=forest.values[reached[splits:]],
    )
