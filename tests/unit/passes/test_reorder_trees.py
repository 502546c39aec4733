import numpy as np
from hypothesis import given
from interpreter import find_leaves, sum_leaves
from random_forests import forests, rows

from skl2onnx_ext.passes.reorder_trees import reorder_trees

X = rows()


@given(forests())
def test_rows_keep_their_leaves_and_leaves_their_outputs(drawn):
    forest, splits = drawn
    reordered = reorder_trees(forest, splits)
    np.testing.assert_array_equal(np.sort(find_leaves(reordered, splits, X)), find_leaves(forest, splits, X))
    np.testing.assert_allclose(sum_leaves(reordered, splits, X), sum_leaves(forest, splits, X), rtol=0, atol=1e-14)
