"""Piecewise-constant functions as balanced search trees, so that one tree operator evaluates them all."""

from collections.abc import Sequence

import numpy as np

from ..ir.forest import Forest, Splits
from ..utils.arrays import F64, Array, DType, astype_quiet
from .folding.piecewise import PiecewiseConstant


def lookup_trees(functions: Sequence[PiecewiseConstant], dtype: DType) -> tuple[Forest, Splits]:
    """A forest whose output `i` is `functions[i]` of feature `i`, for features of `dtype`.

    An extra cut at infinity adds a last bin that only NaN reaches, because NaN goes right at every split.
    """
    cuts = [np.append(astype_quiet(function.cuts, dtype).astype(F64), np.inf) for function in functions]
    values = [np.append(function.values, function.missing) for function in functions]
    return balanced_trees(cuts, values, np.arange(len(functions)))


def balanced_trees(cuts: Sequence[Array], values: Sequence[Array], output_index: Array) -> tuple[Forest, Splits]:
    """Tree `i` finds the bin of feature `i` among the sorted `cuts[i]`, and adds that bin's entry of `values[i]`.

    Each tree is a complete binary tree in heap order. Its in-order traversal alternates leaves and inner nodes, so the
    node at in-order position `p` gets value or cut number `p // 2`.
    """
    thresholds, lefts, leaves = [], [], []
    for tree_cuts, tree_values in zip(cuts, values, strict=True):
        n_inner, node = len(tree_cuts), np.arange(1, 2 * len(tree_values))
        first_at_depth = 2.0 ** (np.frexp(node)[1] - 1)
        in_order_position = np.argsort(np.argsort((node + 0.5) / first_at_depth))
        thresholds.append(tree_cuts[in_order_position[:n_inner] // 2])
        leaves.append(tree_values[in_order_position[n_inner:] // 2])
        lefts.append(np.where(node <= n_inner, 2 * node - 1, -1))
    left, sizes = np.concatenate(lefts), np.array([len(each) for each in lefts])
    n_outputs = int(output_index.max()) + 1
    forest = Forest.from_nodes(sizes, left, left + 1, np.concatenate(leaves)[:, None], output_index, n_outputs)
    feature = np.repeat(np.arange(len(sizes)), sizes // 2)
    return forest, Splits(feature, np.concatenate(thresholds), np.zeros(len(feature), bool))
