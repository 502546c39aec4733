"""Puts similar trees next to each other, so that the CPU predicts the branches of one tree from the one before."""

from dataclasses import replace

import numpy as np

from ..ir.forest import Forest, Splits

_SPLITS_COMPARED, _MAX_DEPTH_FOLLOWED, _TREES_PER_GROUP = 3, 32, 16
_GOLDEN_RATIO = 1.618034


def reorder_trees(forest: Forest, splits: Splits) -> Forest:
    """Sorts the trees by the length of their hot path, and then by the first splits on it.

    The hot path follows the likelier child from the root. onnxruntime gives each thread a contiguous range of trees,
    so groups of sorted trees are then shuffled evenly, by a golden-ratio sequence, to balance the threads.
    """
    n_inner = forest.n_inner
    if forest.left_is_hot is None or not n_inner:
        return forest
    hot_child = np.append(np.where(forest.left_is_hot, forest.left, forest.right), np.arange(n_inner, forest.n_nodes))
    path = [forest.roots]
    for _ in range(_MAX_DEPTH_FOLLOWED):
        path.append(hot_child[path[-1]])
    keys = [np.sum(np.array(path) < n_inner, axis=0)]
    for nodes in path[:_SPLITS_COMPARED]:
        split = forest.split_id[np.minimum(nodes, n_inner - 1)]
        keys += [splits.feature[split], splits.threshold[split]]
    shuffle = np.argsort(np.arange(forest.n_trees) // _TREES_PER_GROUP * _GOLDEN_RATIO % 1, kind="stable")
    order = np.lexsort(keys[::-1])[shuffle]
    return replace(forest, roots=forest.roots[order], output_index=forest.output_index[order])
