"""The leaves are right, and so is their sum: with a large offset, with many trees, and over a wide range."""

import numpy as np
import onnxruntime
import pytest
from skl2onnx import to_onnx
from support import CLASSIFIERS, ML5, REGRESSORS, TENSORS, cat, classes, forest, lgbm, numbers, run, since, xgb

from skl2onnx_ext import UnsupportedModelError, verify

X, Y = numbers(np.float64)


def predictions(model, rows=X, **options):
    return run(to_onnx(model, rows[:1], options=options), rows)[0][:, 0]


@pytest.mark.parametrize("library", sorted(set(REGRESSORS) - {"xgb"}))
@pytest.mark.parametrize("trees", ["auto", "tensor"])
def test_a_timestamp_as_the_target_keeps_its_seconds(library, trees):
    model = REGRESSORS[library]().fit(X, 1.7e9 + 1000 * Y)
    np.testing.assert_allclose(predictions(model, trees=trees), model.predict(X), rtol=0, atol=0.01)


def test_in_float_the_offset_is_rounded_only_a_few_times():
    rows = X.astype(np.float32)
    model = forest(n_estimators=400, max_depth=2).fit(rows, 1.7e9 + 1000 * Y)
    np.testing.assert_allclose(predictions(model, rows), model.predict(rows), rtol=2 * np.finfo(np.float32).eps)


def test_xgboost_s_own_rounding_of_an_offset_is_kept():
    model = xgb(n_estimators=300, learning_rate=0.02).fit(X, 1e6 + Y)
    np.testing.assert_array_equal(predictions(model), model.predict(X))


@pytest.mark.slow
def test_thousands_of_equal_leaves_do_not_drift():
    target = np.where(X[:, 0] > 0, 0.1, 0.7)
    model = forest(n_estimators=3000, max_depth=1, max_samples=30).fit(X, target)
    for opset in (None, ML5) if since(onnxruntime, "1.21") else (None,):
        (got,) = run(to_onnx(model, X[:1], target_opset=opset), X)
        np.testing.assert_allclose(got[:, 0], model.predict(X), rtol=4e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        lgbm(n_estimators=5000, num_leaves=3, learning_rate=0.01),
        cat(iterations=5000, depth=2, learning_rate=0.01),
        CLASSIFIERS["lgbm"](n_estimators=2100, num_leaves=2, learning_rate=0.01),
    ],
    ids=lambda model: type(model).__name__,
)
def test_thousands_of_boosted_trees_stay_within_verify_s_tolerance(model):
    model.fit(X, classes(Y, 3))
    onx = to_onnx(model, X[:1], options=TENSORS if hasattr(model, "predict_proba") else None)
    assert verify(model, onx, numbers(np.float64, seed=1, rows=1000)[0], made_up_rows=False).ok


@pytest.mark.parametrize("trees", ["auto", "tensor"])
@pytest.mark.parametrize(
    "model",
    [forest(max_depth=None), lgbm(boosting_type="rf", subsample=0.7, subsample_freq=1, num_leaves=60)],
    ids=lambda model: type(model).__name__,
)
def test_double_precision_holds_for_each_row(model, trees):
    model.fit(X, np.exp(9 * X[:, 0]))
    np.testing.assert_allclose(predictions(model, precision="double", trees=trees), model.predict(X), rtol=1e-12)


def test_leaves_beyond_float():
    model = forest().fit(X, 1e40 * Y)
    np.testing.assert_allclose(predictions(model), model.predict(X), rtol=1e-9)
    with pytest.raises(UnsupportedModelError, match=r"too large for float32.*precision='double'"):
        to_onnx(model, X.astype(np.float32))
