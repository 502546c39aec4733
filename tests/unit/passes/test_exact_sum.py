from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from interpreter import sum_leaves
from random_forests import forests, rows

from skl2onnx_ext.passes.exact_sum import split_into_limbs

X = rows()


@given(forests(), st.sampled_from([1e-200, 1, 1e30]), st.sampled_from([0, 1e6]))
def test_float32_sums_of_the_limbs_give_the_float64_sum(drawn, scale, offset):
    forest, splits = drawn
    forest = replace(forest, values=(forest.values + offset) * scale)
    limbs, scales = split_into_limbs(forest)
    sums = sum_leaves(limbs, splits, X).astype(np.float32).reshape(len(X), *scales.shape)
    ulp = np.spacing(np.abs(forest.values).max() * forest.n_trees)
    np.testing.assert_allclose(
        (sums * scales).sum(axis=2), sum_leaves(forest, splits, X), rtol=0, atol=forest.n_trees * ulp
    )


@given(forests())
def test_no_partial_sum_leaves_the_integers_that_float32_holds(drawn):
    limbs, _ = split_into_limbs(drawn[0])
    assert (limbs.values == np.rint(limbs.values)).all()
    assert np.abs(limbs.values).max() * np.bincount(limbs.output_index).max() <= 2**24


@given(forests())
def test_a_sum_of_small_leaves_is_as_accurate_as_one_of_large_ones(drawn):
    forest, splits = drawn
    forest = replace(forest, values=np.exp(25 * forest.values))
    limbs, scales = split_into_limbs(forest)
    sums = sum_leaves(limbs, splits, X).astype(np.float32).reshape(len(X), *scales.shape)
    np.testing.assert_allclose((sums * scales).sum(axis=2), sum_leaves(forest, splits, X), rtol=1e-13)
