"""The interpreter is the reference for the other unit tests, so its own cases are worked out by hand."""

import numpy as np
from interpreter import find_leaves, sum_leaves

from skl2onnx_ext.ir.forest import Forest, Splits, SymmetricForest

#: `x[0] <= 1`, with NaN going right, and `x[1] in {2, 5}`, with NaN going left.
SPLITS = Splits(np.array([0, 1]), np.array([1.0, 0.0]), np.array([False, True]), sets={1: np.array([2, 5])})
X = np.array([[1, 2], [1, 0], [np.nextafter(1, 2), 5], [np.nan, 3], [0, np.nan]])


def test_a_forest_with_a_set_a_single_leaf_and_two_outputs():
    forest = Forest.from_nodes(
        sizes=np.array([5, 1]),
        left=np.array([1, 3, -1, -1, -1, -1]),
        right=np.array([2, 4, -1, -1, -1, -1]),
        values=np.array([[10.0], [20], [30], [7]]),
        output_index=np.array([1, 0]),
        n_outputs=2,
    )
    assert forest.leaf_id[find_leaves(forest, SPLITS, X)].tolist() == [[3, 0], [4, 0], [2, 0], [2, 0], [3, 0]]
    assert sum_leaves(forest, SPLITS, X).tolist() == [[7, 20], [7, 30], [7, 10], [7, 10], [7, 20]]


def test_going_right_in_a_symmetric_tree_sets_a_bit():
    trees = SymmetricForest(np.array([2]), np.array([0, 1]), np.arange(4.0)[:, None], np.ones(4), np.arange(4))
    assert find_leaves(trees, SPLITS, X).ravel().tolist() == [0b00, 0b10, 0b01, 0b11, 0b00]
