import numpy as np
from hypothesis import given
from interpreter import sum_leaves
from numpy_features import feature_matrix, table_of
from random_forests import THRESHOLDS, generators, rows

from skl2onnx_ext.passes.folding.piecewise import PiecewiseConstant
from skl2onnx_ext.passes.lookup_trees import lookup_trees
from skl2onnx_ext.utils.arrays import F32

X = rows(count=100)


@given(generators)
def test_each_output_is_its_piecewise_constant_function(rng):
    functions = []
    for column in table_of(X).columns:
        cuts = np.sort(THRESHOLDS[np.isfinite(THRESHOLDS) & (rng.random(len(THRESHOLDS)) < rng.random())])
        functions.append(PiecewiseConstant(column.source, cuts, rng.normal(size=len(cuts) + 1), rng.normal()))
    np.testing.assert_array_equal(sum_leaves(*lookup_trees(functions, F32), X), feature_matrix(functions, X))
