"""A forest as bit masks: each cell of each axis keeps the leaves that its rows can still reach.

What a row's cells all keep is one leaf in each tree. The idea is that of QuickScorer (Lucchese and others, 2015), but
with the masks of an axis merged ahead of time. A tree's leaves fill one or more lanes of its own, from left to right.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...ir.forest import Forest, Splits
from ...utils.arrays import I32, I64, Array, offsets
from .bins import Binning

#: The bits of an int32 without its sign.
BITS_PER_WORD = 31
#: Limits on the memory of the runtime, which holds the masks, and of the export, which holds the answers of an axis.
_MOST_MASKS, _MOST_ANSWERS = 2**22, 2**24


@dataclass(frozen=True, eq=False)
class Bitmasks:
    #: A row for each lane, and a column for each cell of the axes, end to end.
    masks: Array
    #: A row for each lane, with the value of each bit's leaf.
    values: Array
    #: The output of each lane.
    target: Array


def words_per_tree(forest: Forest) -> Array:
    return -(-forest.leaf_counts // BITS_PER_WORD)


def build_bitmasks(forest: Forest, tests: Splits, axes: Sequence[Binning]) -> Bitmasks | None:
    """With an even number of lanes. None if they would be too large, or a leaf has several values."""
    lanes, splits = words_per_tree(forest), len(forest.test)
    if forest.values.shape[1] > 1 or lanes.sum() * sum(axis.size for axis in axes) > _MOST_MASKS:
        return None
    first, end = _leaves_below(forest, BITS_PER_WORD * offsets(lanes))
    split, lane = _lanes_of_splits(first[:splits], end[:splits])
    of_axes = [np.isin(tests.feature[forest.test[split]], axis.features) for axis in axes]
    if any(own.sum() * axis.size > _MOST_ANSWERS for axis, own in zip(axes, of_axes, strict=True)):
        return None

    target = np.pad(np.repeat(forest.target, lanes), (0, lanes.sum() % 2))
    values, is_leaf = np.zeros((len(target), BITS_PER_WORD)), np.zeros((len(target), BITS_PER_WORD), bool)
    values.flat[first[splits:]], is_leaf.flat[first[splits:]] = forest.values[:, 0], True
    all_leaves = (is_leaf @ (1 << np.arange(BITS_PER_WORD))).astype(I32)

    def without(nodes: Array) -> Array:
        low, high = (1 << np.clip(edge[nodes] - BITS_PER_WORD * lane, 0, BITS_PER_WORD) for edge in (first, end))
        return (~(high - low)).astype(I32)[:, None]

    if_left, if_right, parts = without(forest.right[split]), without(forest.left[split]), []
    for axis, own in zip(axes, of_axes, strict=True):
        masks = np.repeat(all_leaves[:, None], axis.size, axis=1)
        if own.any():
            kept = np.where(axis.goes_left(tests.take(forest.test[split[own]])), if_left[own], if_right[own])
            touched, begins = np.unique(lane[own], return_index=True)
            masks[touched] &= np.bitwise_and.reduceat(kept, begins)
        parts.append(masks)
    return Bitmasks(np.hstack(parts), values, target)


def _leaves_below(forest: Forest, first_of_tree: Array) -> tuple[Array, Array]:
    """For each node, the position of its first leaf and the one after its last."""
    nodes, levels = forest.roots, []
    while len(nodes := nodes[nodes < len(forest.test)]):
        levels.append(nodes)
        nodes = np.concatenate([forest.left[nodes], forest.right[nodes]])
    count, first = np.ones(forest.size, I64), np.zeros(forest.size, I64)
    for nodes in reversed(levels):
        count[nodes] = count[forest.left[nodes]] + count[forest.right[nodes]]
    first[forest.roots] = first_of_tree
    for nodes in levels:
        first[forest.left[nodes]], first[forest.right[nodes]] = first[nodes], first[nodes] + count[forest.left[nodes]]
    return first, first + count


def _lanes_of_splits(first: Array, end: Array) -> tuple[Array, Array]:
    """Every pair of a split and a lane that holds a leaf below it, by lane."""
    spans = (end - 1) // BITS_PER_WORD - first // BITS_PER_WORD + 1
    split = np.repeat(np.arange(len(spans)), spans)
    lane = first[split] // BITS_PER_WORD + np.arange(len(split)) - offsets(spans)[split]
    order = np.argsort(lane, kind="stable")
    return split[order], lane[order]
