from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from interpreter import find_leaves, sum_leaves
from random_forests import WIDTH, forests, generators, rows, symmetric_forests

from skl2onnx_ext import UnsupportedModelError
from skl2onnx_ext.ir.forest import Forest
from skl2onnx_ext.passes.flip_splits import negate_splits
from skl2onnx_ext.utils.arrays import F32

X = rows()


def stump():
    left = np.array([1, -1, -1])
    return Forest.from_nodes(np.array([3]), left, left + 1, np.ones((2, 1)), np.array([0]), 1)


@given(st.one_of(forests(), symmetric_forests()), generators)
def test_remapped_splits_reach_the_same_leaves(drawn, rng):
    trees, splits = drawn
    flip, order = rng.random(len(splits)) < 0.5, rng.permutation(len(splits))
    new_trees, new_splits = trees.remap_splits(np.argsort(order), flip), negate_splits(splits, flip, WIDTH, F32)
    before, after = find_leaves(trees, splits, X), find_leaves(new_trees, new_splits.take(order), np.c_[X, -X])
    for name in ("values", "leaf_id", *(() if isinstance(trees, Forest) else ("leaf_cover",))):
        np.testing.assert_array_equal(getattr(new_trees, name)[after], getattr(trees, name)[before])


@given(symmetric_forests())
def test_a_symmetric_forest_keeps_its_leaves_and_cover_node_by_node(drawn):
    trees, splits = drawn
    forest = trees.to_forest()
    np.testing.assert_array_equal(find_leaves(forest, splits, X), find_leaves(trees, splits, X))
    np.testing.assert_array_equal(forest.leaf_id, trees.leaf_id)
    inner_cover = forest.cover[forest.left] + forest.cover[forest.right]
    np.testing.assert_array_equal(forest.cover, np.concatenate([inner_cover, trees.leaf_cover]))


@given(symmetric_forests())
def test_a_bias_is_added_once(drawn):
    trees, splits = drawn
    bias = 1.0 + np.arange(trees.n_outputs)
    np.testing.assert_allclose(sum_leaves(trees.add_bias(bias), splits, X), sum_leaves(trees, splits, X) + bias)


@given(forests())
def test_leaf_outputs_give_each_tree_its_own_column(drawn):
    forest, splits = drawn
    numbered = forest.with_leaf_outputs(np.arange(len(forest.values)))
    np.testing.assert_array_equal(sum_leaves(numbered, splits, X), find_leaves(forest, splits, X))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"left": np.array([3])}, "outside its tree"),
        ({"left": np.array([0])}, "cycle"),
        ({"left": np.array([1, 1])}, "differ in length"),
        ({"output_index": np.array([1])}, "output that does not exist"),
    ],
)
def test_what_is_not_a_forest_is_refused(change, words):
    with pytest.raises(UnsupportedModelError, match=words):
        _ = replace(stump(), **change).max_depth


def test_the_arrays_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        stump().values[0] = 2
