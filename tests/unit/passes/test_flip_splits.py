import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from interpreter import find_leaves, goes_left
from random_forests import WIDTH, forests, rows, splits

from skl2onnx_ext.passes.flip_splits import flip_to_hot_path, negate_splits

dtypes = st.sampled_from([np.float32, np.float64])


@given(splits(), dtypes)
def test_a_negated_split_sends_every_row_the_other_way(splits, dtype):
    negated = negate_splits(splits, np.ones(len(splits), bool), WIDTH, np.dtype(dtype))
    for row in rows(dtype, 100):
        for i in range(len(splits)):
            assert goes_left(negated, i, np.r_[row, -row]) != goes_left(splits, i, row)


@given(forests(), dtypes)
def test_the_likelier_child_ends_on_the_right_and_rows_keep_their_leaves(drawn, dtype):
    (forest, splits), x = drawn, rows(dtype)
    flipped, flipped_splits = flip_to_hot_path(forest, splits, WIDTH, np.dtype(dtype))
    np.testing.assert_array_equal(find_leaves(flipped, flipped_splits, np.c_[x, -x]), find_leaves(forest, splits, x))
    can_flip = splits.threshold[forest.split_id] < np.inf
    assert (flipped.cover[flipped.left] <= flipped.cover[flipped.right])[can_flip].all()
