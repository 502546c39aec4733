import numpy as np
import pytest
from interpreter import sum_leaves
from random_forests import rows

from skl2onnx_ext.ir.forest import Forest, Splits
from skl2onnx_ext.passes.partial_sums import split_into_partial_sums


@pytest.mark.parametrize(("n_trees", "is_averaged", "n_groups"), [(1000, True, 1), (1400, True, 3), (1400, False, 1)])
def test_the_groups_add_up_to_the_sum(n_trees, is_averaged, n_groups):
    left, values = np.tile([1, -1, -1], n_trees), np.random.default_rng(0).normal(size=(2 * n_trees, 1))
    forest = Forest.from_nodes(np.full(n_trees, 3), left, left + 1, values, np.arange(n_trees) % 2, 2)
    splits, X = Splits(np.arange(n_trees) % 3, np.zeros(n_trees), np.zeros(n_trees, bool)), rows(count=5)
    grouped, count = split_into_partial_sums(forest, is_averaged)
    assert count == n_groups
    sums = sum_leaves(grouped, splits, X).reshape(len(X), n_groups, 2)
    np.testing.assert_allclose(sums.sum(axis=1), sum_leaves(forest, splits, X), rtol=1e-9)
