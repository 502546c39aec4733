"""Repeated values put many rows on or beside a threshold. From a sample of one row, the file is right or refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import REGRESSORS, assert_same, exported, hgb, lgbm, needs, numbers, run, since, xgb

from skl2onnx_ext import StableKNNImputer, UnsupportedModelError


def counts(dtype, largest=30, unit=1):
    X = pd.DataFrame(np.random.default_rng(1).integers(1, largest, (600, 3)) / unit, columns=list("abc")).astype(dtype)
    return X, np.sin(3 * np.log(X.a / X.b)) + np.sin(3 * X.c * X.a / X.c.mean() / X.a.mean())


def with_holes(X):
    return X.mask(np.random.default_rng(0).random(X.shape) < 0.15)


def log_ratio(X):
    return pd.DataFrame({"ratio": np.log(X.a) - np.log(X.b), "c": X.c})


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
@pytest.mark.parametrize("function", [np.log, np.log1p, np.log2, np.log10])
def test_logarithms_of_whole_numbers_have_numpy_s_bits(function, dtype):
    X = counts(dtype, largest=2000)[0]
    step = FunctionTransformer(lambda X: pd.DataFrame({"x": function(X.a + 1) - function(X.b)})).fit(X)
    onx = to_onnx(step, X[:1], options={"precision": "auto" if dtype is np.float32 else "double"})
    assert run(onx, X)[0].tolist() == step.transform(X).to_numpy().tolist()
    assert len(run(onx, X[:0])[0]) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("library", ["xgb", "hgb", "lgbm"])
def test_a_difference_of_logarithms(library, dtype):
    X, y = counts(dtype)
    exported(make_pipeline(FunctionTransformer(log_ratio), REGRESSORS[library]()).fit(X, y), X)


@pytest.mark.parametrize("library", ["xgb", "hgb"])
@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([StandardScaler(), PCA(2)], marks=needs(sklearn, "1.5"), id="PCA"),
        pytest.param([FunctionTransformer(lambda X: X.assign(a=np.log1p(X.a) * X.c))], id="log1p"),
    ],
)
def test_rows_that_repeat_a_threshold_after_an_inexact_step(steps, library):
    X, y = counts(np.float32, largest=40_000, unit=100)
    model = make_pipeline(*steps, REGRESSORS[library]()).fit(X, y)
    assert_same(model, to_onnx(model, X[:1]), X)
    assert to_onnx(model, X[:1]) == to_onnx(model, X[:1], options={"check": False})


def test_pca_that_trained_the_trees_on_other_bits_is_refused_in_float32():
    X, y = counts(np.float32)
    model = make_pipeline(StandardScaler(), PCA(2, svd_solver="full"), xgb())
    with pytest.raises(UnsupportedModelError, match=r"'pca'.*Refit on float64"):
        to_onnx(model.fit(X, y), X[:1])
    exported(model.fit(X.astype(float), y), X.astype(float))


@needs(sklearn, "1.5")
def test_a_sample_of_the_training_rows_passes_after_pca():
    X, y = numbers()
    model = make_pipeline(PCA(), xgb(n_estimators=40)).fit(X, y)  # its thresholds are values of these very rows
    assert_same(model, to_onnx(model, X), X)


def test_splits_between_last_bits_that_the_file_lacks_are_refused():
    X, y = counts(np.float32, unit=10)
    model = make_pipeline(FunctionTransformer(log_ratio), hgb(max_iter=60)).fit(X, y)
    with pytest.raises(UnsupportedModelError, match=r"within rounding error.*np\.round"):
        to_onnx(model, X[:1])
    model.set_params(functiontransformer__func=lambda X: np.round(log_ratio(X), 4))
    assert_same(model.fit(X, y), to_onnx(model, X[:1]), X)


@pytest.mark.parametrize("has_holes", [True, False])
@pytest.mark.parametrize("is_nested", [True, False])
def test_a_knn_imputer_whose_ties_change_predictions_is_refused(is_nested, has_holes):
    X, y = counts(np.float64)
    step = (
        make_column_transformer((make_pipeline(StandardScaler(), KNNImputer()), list(X))) if is_nested else KNNImputer()
    )
    model = make_pipeline(step, lgbm()).fit(with_holes(X) if has_holes else X, y)
    with pytest.raises(UnsupportedModelError, match=r"knnimputer.*breaks ties.*StableKNNImputer"):
        to_onnx(model, X[:1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("settings", [{}, {"weights": "distance", "add_indicator": since(sklearn, "1.4")}], ids=str)
def test_the_stable_imputer_is_matched_on_every_row(settings, dtype):
    X, y = counts(dtype, unit=10)
    X = with_holes(X)
    model = make_pipeline(StableKNNImputer(**settings), xgb()).fit(X[:400], y[:400])
    exported(pickle.loads(pickle.dumps(model)), X)
    assert (
        run(to_onnx(model[0], X[:1], options={"precision": "double"}), X)[0].tolist() == model[0].transform(X).tolist()
    )


@pytest.mark.parametrize("settings", [{}, {"weights": "distance", "keep_empty_features": True}, {"missing_values": -1}])
def test_without_ties_the_stable_imputer_gives_scikit_learn_s_values(settings):
    fitted_on, rows = (numbers(np.float64, missing=0.2, seed=seed)[0] for seed in (0, 1))
    fitted_on[:, 1], rows[0] = np.nan, np.nan
    fitted_on, rows = (np.nan_to_num(each, nan=settings.get("missing_values", np.nan)) for each in (fitted_on, rows))
    stable, plain = (kind(**settings).fit(fitted_on).transform(rows) for kind in (StableKNNImputer, KNNImputer))
    np.testing.assert_allclose(stable, plain, atol=1e-4)
