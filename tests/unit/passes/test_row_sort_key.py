import numpy as np
from hypothesis import given
from interpreter import sum_leaves
from random_forests import WIDTH, generators, rows, splits

from skl2onnx_ext.passes.row_sort_key import row_sort_key

X = rows()


@given(splits(), generators)
def test_the_key_is_exact_in_float32_and_grows_with_each_feature(splits, rng):
    key = row_sort_key(splits.feature, splits.threshold)
    raised = X + (np.arange(WIDTH) == rng.integers(WIDTH))
    before, after = sum_leaves(*key, X), sum_leaves(*key, raised)
    assert (before == before.astype(np.float32)).all()
    assert (after >= before).all()


def test_the_most_used_feature_decides_first():
    key = row_sort_key(np.array([0, 1, 1, 1]), np.zeros(4))
    keys = sum_leaves(*key, np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])).ravel()
    assert (np.diff(keys) > 0).all()
