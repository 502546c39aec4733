"""Removes splits that send every row left, and the nodes that no row can reach."""

from dataclasses import replace

import numpy as np

from ..ir.forest import Forest, Splits
from ..utils.arrays import Array


def prune(forest: Forest, splits: Splits) -> Forest:
    """Folding leaves such splits behind, for example where a threshold lies outside the range of a clipped column."""
    is_reachable = forest.tree_of_node >= 0  # raises on a cycle, before any pointer is followed
    is_redundant = splits.always_left[forest.split_id] & is_reachable[: forest.n_inner]
    return _drop_unreachable(_bypass(forest, is_redundant) if is_redundant.any() else forest)


def _bypass(forest: Forest, is_redundant: Array) -> Forest:
    """Points every reference to a redundant node at its first useful descendant, found by pointer jumping."""
    substitute = np.arange(forest.n_nodes)
    substitute[: forest.n_inner][is_redundant] = forest.left[is_redundant]
    while (substitute[substitute] != substitute).any():
        substitute = substitute[substitute]
    return replace(forest, roots=substitute[forest.roots], left=substitute[forest.left], right=substitute[forest.right])


def _drop_unreachable(forest: Forest) -> Forest:
    keep = forest.tree_of_node >= 0
    if keep.all():
        return forest
    number, inner, leaves = np.cumsum(keep) - 1, keep[: forest.n_inner], keep[forest.n_inner :]
    return replace(
        forest,
        roots=number[forest.roots],
        split_id=forest.split_id[inner],
        left=number[forest.left[inner]],
        right=number[forest.right[inner]],
        values=forest.values[leaves],
        cover=None if forest.cover is None else forest.cover[keep],
        leaf_id=None if forest.leaf_id is None else forest.leaf_id[leaves],
        left_is_hot=None if forest.left_is_hot is None else forest.left_is_hot[inner],
    )
