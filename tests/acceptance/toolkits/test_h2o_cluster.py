"""Models that H2O trains here, against its own predictions."""

import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from h2o_support import FEATURES, cluster, customers, downloaded, fitted, predictions, stacked, uploaded
from skl2onnx import to_onnx
from support import TENSORS, keep_for_replay, run

from skl2onnx_ext import ExportError, load

pytest.importorskip("h2o")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("java"), reason="H2O needs Java")]

gbm, drf, isolation, xgboost, glm, deep = (
    partial(fitted, kind)
    for kind in ("GradientBoosting", "RandomForest", "IsolationForest", "XGBoost", "GeneralizedLinear", "DeepLearning")
)
OFFSET = {"offset_column": "years"}


def calibrated(fit, method):
    settings = {"calibrate_model": True, "calibration_method": method}
    return lambda frame: fit(frame, "churn", calibration_frame=uploaded(customers(300, 2))[0], **settings)


def plugged(frame):
    values = uploaded(customers(9)[FEATURES].dropna()[:1])[0]
    return glm(frame, "amount", missing_values_handling="PlugValues", plug_values=values)


MODELS = {
    "gbm": lambda f: gbm(f, "amount", weights_column="weight"),
    "gbm two": lambda f: gbm(f, "churn", ntrees=2, max_depth=2),
    "gbm two, validated": lambda f: gbm(f, "churn", ntrees=3, max_depth=2, validation_frame=f),
    "gbm two as multinomial": lambda f: gbm(f, "churn", distribution="multinomial"),
    "gbm three": lambda f: gbm(f, "stars"),
    "gbm balanced": lambda f: gbm(f, "grade", balance_classes=True),
    "gbm tweedie, offset": lambda f: gbm(f, "count", distribution="tweedie", weights_column="weight", **OFFSET),
    "gbm two, offset": lambda f: gbm(f, "churn", **OFFSET),
    "gbm quantile": lambda f: gbm(f, "amount", distribution="quantile", nbins_cats=4),
    "gbm one-hot": lambda f: gbm(f, "amount", categorical_encoding="OneHotExplicit", **OFFSET),
    "gbm sorted": lambda f: gbm(f, "churn", categorical_encoding="SortByResponse"),
    "gbm of single leaves": lambda f: gbm(f, "amount", min_split_improvement=0.9),
    "gbm platt": calibrated(gbm, "PlattScaling"),
    "gbm isotonic": calibrated(gbm, "IsotonicRegression"),
    "drf": lambda f: drf(f, "amount", max_depth=20, histogram_type="Random"),
    "drf two": lambda f: drf(f, "churn", ntrees=6, max_depth=20),
    "drf two, a tree for each": lambda f: drf(f, "churn", binomial_double_trees=True, balance_classes=True),
    "drf three": lambda f: drf(f, "grade"),
    "drf isotonic": calibrated(drf, "IsotonicRegression"),
    "isolation": isolation,
    "isolation with labels": lambda f: isolation(f, contamination=0.1),
    "xgboost": lambda f: xgboost(f, "amount", dmatrix_type="dense", gamma=8.0),
    "xgboost two, sparse": lambda f: xgboost(f, "churn", dmatrix_type="sparse", ntrees=2, max_depth=2),
    "xgboost three, dart": lambda f: xgboost(f, "grade", booster="dart", rate_drop=0.5),
    "xgboost poisson, offset": lambda f: xgboost(f, "count", distribution="poisson", **OFFSET),
    "xgboost sorted": lambda f: xgboost(f, "amount", categorical_encoding="SortByResponse"),
    "xgboost gamma": lambda f: xgboost(f, "amount", distribution="gamma"),
    "xgboost linear": lambda f: xgboost(f, "churn", booster="gblinear"),
    "xgboost isotonic": calibrated(xgboost, "IsotonicRegression"),
    "xgboost platt": calibrated(xgboost, "PlattScaling"),
    "glm": lambda f: glm(f, "amount", lambda_=0),
    "glm of numbers": lambda f: glm(f, "amount", x=["age", "visits"]),
    "glm two of levels": lambda f: glm(f, "churn", x=["tier", "member"]),
    "glm two, offset": lambda f: glm(f, "churn", **OFFSET),
    "glm three": lambda f: glm(f, "grade"),
    "glm ordinal": lambda f: glm(f, "stars", family="ordinal", max_iterations=30, obj_reg=0.01),
    "glm gamma": lambda f: glm(f, "amount", family="gamma", lambda_=0),
    "glm tweedie": lambda f: glm(f, "amount", family="tweedie", tweedie_variance_power=1.5, tweedie_link_power=0.5),
    "glm negative binomial": lambda f: glm(f, "count", family="negativebinomial"),
    "glm of fractions": lambda f: glm(f, "share", family="fractionalbinomial"),
    "glm with plug values": plugged,
    "deep": lambda f: deep(f, "amount", activation="Tanh", standardize=False),
    "deep two": lambda f: deep(f, "churn", activation="RectifierWithDropout", use_all_factor_levels=False),
    "deep three": lambda f: deep(f, "grade", activation="MaxoutWithDropout", balance_classes=True),
    "deep poisson": lambda f: deep(f, "count", distribution="poisson"),
    "stack": lambda f: stacked(f, "amount", ["RandomForest", "DeepLearning"]),
    "stack two": lambda f: stacked(f, "churn", metalearner_transform="Logit"),
    "stack three": lambda f: stacked(f, "grade", ["GradientBoosting", "XGBoost"], metalearner_algorithm="gbm"),
    "stack, offset": lambda f: stacked(f, "churn", ["GradientBoosting", "GeneralizedLinear"], OFFSET),
}


@pytest.fixture(scope="module")
def h2o():
    with cluster() as module:
        yield module


@pytest.fixture(scope="module")
def training(h2o):
    return uploaded(customers(400))[0]


@pytest.fixture(scope="module")
def rows(h2o):
    """The training rows too, because thresholds and calibrations come from their scores."""
    return uploaded(pd.concat([customers(200, 1), customers(400), customers(300, 2)], ignore_index=True))


def assert_predicts_as_h2o(model, frame, X):
    want = predictions(model, frame)
    onx = to_onnx(model, X[:1], options=TENSORS if want.shape[1] > 1 else None)
    keep_for_replay(onx, X)

    *labels, scores = run(onx, X)

    expected = want.iloc[:, len(labels) :].to_numpy()
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
    if labels:
        ranked = np.sort(expected, axis=1)
        is_clear = ranked[:, -1] - ranked[:, -2] > 1e-6 if scores.shape[1] > 2 else slice(None)  # H2O draws lots
        assert labels[0].ravel()[is_clear].tolist() == want["predict"][is_clear].tolist()
        assert load(onx).predict(X).ravel()[is_clear].tolist() == want["predict"][is_clear].tolist()


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_as_h2o(name, training, rows):
    assert_predicts_as_h2o(MODELS[name](training), *rows)


def test_the_leader_of_automl(h2o, training, rows):
    automl = h2o.automl.H2OAutoML(max_models=3, nfolds=2, seed=1, include_algos=["GLM", "XGBoost", "StackedEnsemble"])
    automl.train(x=FEATURES, y="churn", training_frame=training)
    assert_predicts_as_h2o(automl, *rows)
    assert_predicts_as_h2o(automl.get_best_model("stackedensemble"), *rows)


@pytest.mark.parametrize("name", ["gbm", "gbm two", "xgboost", "xgboost two, sparse"])
def test_contributions_are_those_of_h2o(name, training, rows):
    model, (frame, X) = MODELS[name](training), rows
    want = downloaded(model.predict_contributions(frame, output_format="Compact"))

    onx = to_onnx(model, X[:1], options={"contributions": True})

    np.testing.assert_allclose(run(onx, X)[-1], want[[*FEATURES, "BiasTerm"]], atol=2e-5)


def test_the_contributions_of_a_forest_add_up_from_its_mean(training, rows):
    """H2O's own start elsewhere, because the weights of its nodes do not add up."""
    model, (frame, X) = drf(training, "churn", ntrees=20), rows

    values = run(to_onnx(model, X[:1], options={"contributions": True}), X)[-1]

    np.testing.assert_allclose(values.sum(axis=1), predictions(model, frame)["yes"], atol=1e-5)
    assert values[0, -1] == pytest.approx(predictions(model, training)["yes"].mean(), abs=0.03)


def test_a_frame_of_h2o_is_a_sample(training, rows):
    model, (frame, X) = gbm(training, "amount"), rows
    got = load(to_onnx(model, training)).predict(X.astype({"member": str, "shop": str}))
    np.testing.assert_allclose(got, predictions(model, frame)["predict"], atol=1e-5)


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        (lambda f: gbm(f, "amount", categorical_encoding="LabelEncoder"), "encoding 'LabelEncoder'"),
        (lambda f: xgboost(f, "amount", categorical_encoding="LabelEncoder"), "encoding 'LabelEncoder'"),
        (lambda f: glm(f, "amount", missing_values_handling="Skip"), "skips rows with missing values"),
        (lambda f: deep(f, "amount", **OFFSET), "does not apply its offset"),
        (lambda f: deep(f, autoencoder=True), "category 'AutoEncoder'"),
        (lambda f: fitted("KMeans", f, k=2), "algo 'kmeans'"),
    ],
)
def test_refusals(fit, words, training, rows):
    with pytest.raises(ExportError, match=words):
        to_onnx(fit(training), rows[1][:1])
