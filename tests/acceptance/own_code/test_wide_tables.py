"""Code that treats many columns alike gets one set of nodes for all of them."""

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import exported, lgbm, operators, run

SPECIAL = [0.0, -0.0, 1.0, 2.0, 3.0, -1.0, 11.0, np.nan, np.inf, -np.inf]


def ramp(X):
    return np.arange(1.0, X.shape[1] + 1)


def halves(X):
    return np.asarray(X)[:, : X.shape[1] // 2], np.asarray(X)[:, X.shape[1] // 2 :]


def log_ratio(X):
    left, right = halves(X)
    return np.log1p(np.abs(left / (right + ramp(right))))


def over_choice(X):
    left, right = halves(X)
    return 1 / np.where(left > right, left, right)


#: The function, and the relative error that it may have.
FUNCTIONS = {
    "log1p": (lambda X: np.log1p(np.abs(X)), 1e-14),
    "standardize": (lambda X: (X - ramp(X)) / (ramp(X) + 2), 0),
    "clip": (lambda X: np.clip(X, -ramp(X) / 9, ramp(X) / 7), 0),
    "where": (lambda X: np.where(ramp(X) / 10 < X, X * 2, -ramp(X)), 0),
    "powers": (lambda X: np.abs(X) ** (ramp(X) / 101), 1e-14),
    "remainder": (lambda X: X % ramp(X), 0),
    "is in": (lambda X: np.where(np.isin(X, [1, 3, 11]), -X, X), 0),
    "bins": (lambda X: np.digitize(X, [-1, 0.5, 2]) * X, 0),
    "log of a ratio": (log_ratio, 1e-14),
    "signed zero": (over_choice, 0),
}


def table(width, is_frame, special=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, width)) * 3
    if special:
        X[:100] = rng.choice(SPECIAL, (100, width))
    return pd.DataFrame(X).add_prefix("c") if is_frame else X


def as_output(function, X):
    model = FunctionTransformer(function).fit(X)
    onx = to_onnx(model, X[-1:], options={"precision": "double"})
    with np.errstate(all="ignore"):
        return onx, run(onx, X)[0], np.asarray(model.transform(X))


@pytest.mark.parametrize("is_frame", [False, True])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_output_has_numpys_values_and_no_more_nodes_for_more_columns(name, is_frame):
    function, tolerance = FUNCTIONS[name]
    counts = []
    for width in (4, 24):
        onx, got, want = as_output(function, table(width, is_frame, special=True))
        np.testing.assert_allclose(got, want, rtol=tolerance)
        counts.append(len(operators(onx)))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("is_frame", [False, True])
@pytest.mark.parametrize("following", [[], [PCA(2)]], ids=["trees", "PCA"])
@pytest.mark.parametrize("name", ["log1p", "clip", "remainder", "log of a ratio"])
def test_trees_and_pca_get_their_columns_from_shared_nodes(name, following, is_frame):
    X = table(60, is_frame)
    model = make_pipeline(FunctionTransformer(FUNCTIONS[name][0]), *following, lgbm()).fit(X, X.sum(axis=1))
    assert len(operators(exported(model, X))) < X.shape[1]


def test_a_lambda_gives_the_nodes_of_the_function_that_it_calls():
    X = np.abs(table(100, False))
    models = [make_pipeline(FunctionTransformer(f), PCA(5), lgbm()) for f in (np.log1p, lambda X: np.log1p(X))]
    named, traced = (operators(to_onnx(model.fit(X, X[:, 0]), X[:1])) for model in models)
    assert traced == named


def test_steps_ahead_of_the_code_share_their_nodes_too():
    X = table(20, True).mask(lambda X: X > 4)
    model = make_pipeline(SimpleImputer(), FunctionTransformer(log_ratio), FunctionTransformer(over_choice)).fit(X)
    onx = to_onnx(model, X[:1], options={"precision": "double"})
    np.testing.assert_allclose(run(onx, X)[0], model.transform(X), rtol=1e-14)
    assert operators(onx).count("IsNaN") <= 4


def test_columns_that_a_sum_also_needs_are_computed_once():
    onx, got, want = as_output(lambda X: np.tanh(X) / np.tanh(X).sum(axis=1, keepdims=True), np.abs(table(6, False)))
    np.testing.assert_allclose(got, want, rtol=1e-14)
    assert operators(onx).count("Tanh") == 1


def test_columns_of_different_shapes_keep_their_order():
    def features(X):
        return np.column_stack([each for i in range(5) for each in (X[:, i] * X[:, i + 1], X[:, i] - i, X[:, 0] % 3)])

    onx, got, want = as_output(features, table(6, False))
    np.testing.assert_array_equal(got, want)
    assert operators(onx).count("Mul") == 1


def test_each_cyclic_encoding_keeps_numpys_values_at_whole_numbers():
    X = np.tile(np.arange(8.0)[:, None], 6)
    onx, got, want = as_output(lambda X: np.sin(2 * np.pi * X / np.array([24, 24, 24, 7, 7, 7])), X)
    np.testing.assert_array_equal(got, want)
    assert operators(onx).count("Sin") == 2


def test_integers_stay_exact_beyond_the_doubles():
    X = 2**60 + np.arange(60).reshape(10, 6) ** 3
    _, got, want = as_output(lambda X: (X[:, :3] % 1000) ** np.array([1, 3, 3]) + X[:, 3:] % np.array([7, -2, 5]), X)
    np.testing.assert_array_equal(got, want)
