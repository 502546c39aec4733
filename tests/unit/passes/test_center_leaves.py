from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from interpreter import sum_leaves
from random_forests import forests, rows, symmetric_forests

from skl2onnx_ext.passes.center_leaves import center_leaves

X = rows()


@given(forests() | symmetric_forests(), st.sampled_from([1e3, -1e9]))
def test_the_offset_leaves_the_leaves_and_the_sum_stays(drawn, shift):
    trees, splits = drawn
    shifted = replace(trees, values=trees.values + shift)
    centered, offset = center_leaves(shifted)
    assert np.abs(centered.values).max() <= np.ptp(trees.values) + 1e-6
    np.testing.assert_allclose(sum_leaves(centered, splits, X) + offset, sum_leaves(shifted, splits, X), rtol=1e-14)


@given(forests())
def test_leaves_that_reach_down_to_zero_stay(drawn):
    forest = drawn[0]
    values = np.abs(forest.values)
    values[np.unique(forest.tree_of_leaf, return_index=True)[1]] = 0
    centered, offset = center_leaves(replace(forest, values=values))
    assert (centered.values == values).all()
    assert not offset.any()
