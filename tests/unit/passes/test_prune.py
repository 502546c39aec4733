from dataclasses import replace

import numpy as np
from hypothesis import given
from interpreter import find_leaves
from random_forests import forests, generators, rows

from skl2onnx_ext.passes.prune import prune

X = rows()


@given(forests(), generators)
def test_no_redundant_node_remains_and_rows_keep_their_leaves(drawn, rng):
    forest, splits = drawn
    redundant = rng.random(len(splits)) < 0.4
    splits = replace(
        splits, threshold=np.where(redundant, np.inf, splits.threshold), missing_left=splits.missing_left | redundant
    )
    pruned = prune(forest, splits)
    assert not splits.always_left[pruned.split_id].any()
    assert (pruned.tree_of_node >= 0).all()
    before, after = find_leaves(forest, splits, X), find_leaves(pruned, splits, X)
    np.testing.assert_array_equal(pruned.values[after], forest.values[before])
    np.testing.assert_array_equal(pruned.leaf_id[after], forest.leaf_id[before])
    np.testing.assert_array_equal(pruned.cover[pruned.n_inner + after], forest.cover[forest.n_inner + before])
