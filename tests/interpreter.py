"""The reference interpreter of the forest model: one row and one node at a time, written to be obviously right.

No export calls it. It defines the meaning that every pass must preserve, and the tests hold each pass to it.
`x` is always a `[rows, features]` matrix.
"""

from __future__ import annotations

import numpy as np

from skl2onnx_ext.ir.forest import Forest, Splits, SymmetricForest
from skl2onnx_ext.utils.arrays import F64, I64, Array, offsets


def goes_left(splits: Splits, split: int, row: Array) -> bool:
    value = float(row[splits.feature[split]])
    if np.isnan(value):
        return bool(splits.missing_left[split])
    if split in splits.sets:
        return value in splits.sets[split]
    return value <= float(splits.threshold[split])


def find_leaves(trees: Forest | SymmetricForest, splits: Splits, x: Array) -> Array:
    """`[rows, trees]`: the leaf that each row reaches in each tree, as an index into `trees.values`."""
    leaves = np.zeros((len(x), trees.n_trees), I64)
    for i, tree in np.ndindex(leaves.shape):
        if isinstance(trees, Forest):
            leaves[i, tree] = _descend(trees, tree, splits, x[i])
        else:
            leaves[i, tree] = _descend_symmetric(trees, tree, splits, x[i])
    return leaves


def sum_leaves(trees: Forest | SymmetricForest, splits: Splits, x: Array) -> Array:
    """`[rows, outputs]`: the sum of the trees, in float64."""
    total = np.zeros((len(x), trees.n_outputs), F64)
    for (i, tree), leaf in np.ndenumerate(find_leaves(trees, splits, x)):
        first = trees.output_index[tree] if isinstance(trees, Forest) else 0
        total[i, first : first + trees.values.shape[1]] += trees.values[leaf]
    return total


def _descend(forest: Forest, tree: int, splits: Splits, row: Array) -> int:
    node = forest.roots[tree]
    while node < forest.n_inner:
        node = forest.left[node] if goes_left(splits, forest.split_id[node], row) else forest.right[node]
    return int(node - forest.n_inner)


def _descend_symmetric(forest: SymmetricForest, tree: int, splits: Splits, row: Array) -> int:
    first_split, leaf = offsets(forest.depths)[tree], offsets(2**forest.depths)[tree]
    for bit in range(forest.depths[tree]):
        if not goes_left(splits, forest.split_id[first_split + bit], row):
            leaf += 2**bit
    return int(leaf)
