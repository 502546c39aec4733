"""A FunctionTransformer of a plain numpy function, on the dtypes and containers for which it has rules of its own."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import exported, lgbm, operators, run

from skl2onnx_ext.errors import UnsupportedModelError

COUNTS = np.random.default_rng(0).integers(0, 40, (200, 3))
STEPS = {
    "sqrt": (np.sqrt, None),
    "sign": (np.sign, None),
    "floor": (np.floor, None),
    "abs": (np.abs, None),
    "whole bounds": (np.clip, {"a_min": 3, "a_max": None}),
    "fractional bounds": (np.clip, {"a_min": 2.5, "a_max": np.float64(30.1)}),
}


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("name", STEPS)
def test_an_output_has_the_values_of_numpys_result_dtype(name, dtype):
    (function, arguments), X = STEPS[name], COUNTS.astype(dtype)
    step = FunctionTransformer(function, kw_args=arguments)
    model = make_pipeline(step, FunctionTransformer(lambda X: X.astype(float))).fit(X)
    onx = to_onnx(model, X[:1], options={"precision": "double"})
    np.testing.assert_array_equal(run(onx, X)[0], model.transform(X))
    assert operators(onx).count("Clip") == (function is np.clip)


@pytest.mark.parametrize(
    "X",
    [sparse.csr_matrix(COUNTS * (COUNTS > 20)), pd.DataFrame(COUNTS).add_prefix("c").astype("Int16")],
    ids=["sparse", "nullable"],
)
def test_it_folds_into_trees(X):
    onx = exported(make_pipeline(FunctionTransformer(np.sqrt), lgbm()).fit(X, COUNTS.sum(axis=1)), X)
    assert "Sqrt" not in operators(onx)


@pytest.mark.parametrize(("function", "dtype"), [(np.square, "int8"), (np.negative, "uint8"), (np.reciprocal, "int64")])
def test_integers_that_overflow_at_ordinary_values_are_refused(function, dtype):
    X = (COUNTS + 1).astype(dtype)
    model = make_pipeline(FunctionTransformer(function), lgbm()).fit(X, X[:, 0])
    with pytest.raises(UnsupportedModelError, match=f"overflows or truncates.*{dtype}"):
        to_onnx(model, X[:1])
