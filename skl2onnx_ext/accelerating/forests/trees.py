"""Trees in the terms of the library: every split is `x <= threshold`, with a side for NaN."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...utils.arrays import I64, Array, DType, next_after, offsets

LEAF = -1


@dataclass(frozen=True, eq=False)
class Trees:
    roots: Array
    #: `[nodes]`. A leaf has `LEAF` for both children, and its other entries mean nothing.
    left: Array
    right: Array
    feature: Array
    threshold: Array
    missing_left: Array
    #: `[terms]`: a leaf, an output, and what the leaf adds to that.
    term_node: Array
    term_output: Array
    term_value: Array
    n_outputs: int

    @property
    def is_split(self) -> Array:
        return self.left != LEAF

    def swapped(self, where: Array) -> Trees:
        """The children of these splits change places. NaN still reaches the same one."""
        left, right = np.where(where, self.right, self.left), np.where(where, self.left, self.right)
        return replace(self, left=left, right=right, missing_left=self.missing_left ^ where)

    def from_strict(self, where: Array) -> Trees:
        """These splits meant `x < threshold`. No number is below minus infinity, so all of them go the other way."""
        is_never_true = where & (self.threshold == -np.inf)
        lowered = np.where(where, next_after(self.threshold, -1), self.threshold)
        return replace(self, threshold=np.where(is_never_true, np.inf, lowered)).swapped(is_never_true)

    def from_negated(self, where: Array) -> Trees:
        """These splits meant `-x <= threshold`, which is the opposite of `x < -threshold`."""
        negated = replace(self, threshold=np.where(where, -self.threshold, self.threshold))
        return negated.swapped(where).from_strict(where)

    def breadth_first(self) -> tuple[Trees, Array] | None:
        """The nodes that can be reached, level by level, and the tree of each. None if two paths lead to one node.

        The roots come first, and the children of split `k` are the nodes `n_trees + 2 * k` and the next.
        """
        levels, trees, count = [self.roots], [np.arange(len(self.roots))], len(self.roots)
        while len(splits := np.flatnonzero(self.left[levels[-1]] != LEAF)) and count <= len(self.left):
            nodes = levels[-1][splits]
            levels.append(np.column_stack([self.left[nodes], self.right[nodes]]).ravel())
            trees.append(np.repeat(trees[-1][splits], 2))
            count += 2 * len(splits)
        order = np.concatenate(levels)
        return (self.reordered(order), np.concatenate(trees)) if np.bincount(order).max() == 1 else None

    def reordered(self, order: Array) -> Trees:
        """With these nodes. The terms follow their leaves, and a leaf without any gets a zero."""
        position = np.full(len(self.left) + 1, LEAF)  # the last entry stands for LEAF itself
        position[order] = np.arange(len(order))
        left, nodes = position[self.left[order]], position[self.term_node]
        is_kept = (nodes != LEAF) & (left[nodes] == LEAF)
        empty = np.flatnonzero((left == LEAF) & (np.bincount(nodes[is_kept], minlength=len(order)) == 0))
        nodes = np.append(nodes[is_kept], empty)
        by_node = np.argsort(nodes, kind="stable")
        outputs, values = (np.pad(x[is_kept], (0, len(empty)))[by_node] for x in (self.term_output, self.term_value))
        splits = self.feature[order], self.threshold[order], self.missing_left[order]
        right = position[self.right[order]]
        return Trees(position[self.roots], left, right, *splits, nodes[by_node], outputs, values, self.n_outputs)


def search_trees(cuts: Sequence[Array], dtype: DType) -> Trees:
    """Output `i` counts the entries of `cuts[i]` below feature `i`, by a binary search. NaN exceeds them all."""
    counts = np.array([len(each) for each in cuts])
    starts, all_cuts = offsets(counts), np.concatenate(cuts)
    levels = [np.column_stack([np.arange(len(cuts)), np.zeros_like(counts), counts])]  # feature, and range of counts
    while len(splits := levels[-1][levels[-1][:, 1] < levels[-1][:, 2]]):
        feature, low, high = splits.T
        middle = (low + high) // 2
        levels.append(np.column_stack([feature, low, middle, feature, middle + 1, high]).reshape(-1, 3))
    feature, low, high = np.concatenate(levels).T
    is_split = low < high
    left = np.where(is_split, len(cuts) + 2 * (np.cumsum(is_split) - 1), LEAF)
    threshold = all_cuts[np.where(is_split, starts[feature] + (low + high) // 2, 0)].astype(dtype)
    (leaves,) = np.nonzero(~is_split)
    terms = leaves, feature[leaves], low[leaves].astype(float)
    roots, missing_left = np.arange(len(cuts), dtype=I64), np.zeros(len(left), bool)
    return Trees(roots, left, left + is_split, feature, threshold, missing_left, *terms, len(cuts))
