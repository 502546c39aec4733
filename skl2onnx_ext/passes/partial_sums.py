"""Splits a long float32 sum into short ones, because its rounding errors add up with its length."""

from dataclasses import replace

import numpy as np

from ..ir.forest import Forest
from ..utils.arrays import I64, offsets

#: The leaves of averaged trees are often equal, and then all round the same way. Those of boosted trees do not.
MAX_AVERAGED_TREES, MAX_BOOSTED_TREES = 512, 2048
_TREES_PER_SUM = 256


def split_into_partial_sums(forest: Forest, is_averaged: bool) -> tuple[Forest, int]:
    """A forest that repeats its outputs for each group of trees, and the number of groups.

    The original sum is `sums.reshape(rows, groups, outputs).sum(axis=1)`. A short sum stays one group.
    """
    counts = np.bincount(forest.output_index)
    if counts.max() <= (MAX_AVERAGED_TREES if is_averaged else MAX_BOOSTED_TREES):
        return forest, 1
    rank, by_output = np.empty(forest.n_trees, I64), np.argsort(forest.output_index, kind="stable")
    rank[by_output] = np.arange(forest.n_trees) - np.repeat(offsets(counts), counts)
    group = rank // _TREES_PER_SUM
    n_groups = int(group.max()) + 1
    output_index = group * forest.n_outputs + forest.output_index
    return replace(forest, output_index=output_index, n_outputs=n_groups * forest.n_outputs), n_groups
