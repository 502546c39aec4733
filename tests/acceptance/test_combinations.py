"""`Average` and `MultiOutput`."""

import json
import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from skl2onnx import to_onnx
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import CLASSIFIERS, TENSORS, cat, classes, exported, lgbm, needs, numbers, run, shops, sklearn, xgb

from skl2onnx_ext import Average, InputError, MultiOutput, OptionError, UnfittedModelError, verify

X, Y = numbers(np.float64)
LABELS = np.array(["low", "mid", "high"])[classes(Y, 3)]


def test_the_models_of_k_folds_are_averaged():
    frame, y = shops(missing=0.1)
    models = [lgbm().fit(frame.iloc[rows], y[rows]) for rows, _ in KFold(3).split(frame)]
    average = pickle.loads(pickle.dumps(Average(models)))
    np.testing.assert_allclose(average.predict(frame), np.mean([each.predict(frame) for each in models], axis=0))
    assert is_regressor(average)
    assert not hasattr(average, "predict_proba")
    exported(average, frame)


def test_weights_go_by_position_or_by_key():
    models = {
        "trees": make_pipeline(StandardScaler(), cat()).fit(X, Y),
        "line": Ridge().fit(X, Y),
        "off": xgb().fit(X, Y),
    }
    expected = 0.75 * models["trees"].predict(X) + 0.25 * models["line"].predict(X)
    for weights in ([3, 1, 0], {"off": 0, "line": 1, "trees": 3}):
        np.testing.assert_allclose(Average(models, weights).predict(X), expected)
    exported(Average(models, weights), X, options={"precision": "double"}, tolerance=1e-12)


def test_classifiers_have_their_probabilities_averaged_even_if_a_fold_missed_a_class():
    seen = LABELS != "low"
    models = [CLASSIFIERS["lgbm"]().fit(X, LABELS), CLASSIFIERS["cat"]().fit(X[seen], LABELS[seen])]
    average = Average(models)
    expected = (models[0].predict_proba(X) + np.insert(models[1].predict_proba(X), 1, 0, axis=1)) / 2
    np.testing.assert_allclose(average.predict_proba(X), expected)
    assert is_classifier(average)
    assert average.predict(X).tolist() == np.array(["high", "low", "mid"])[expected.argmax(axis=1)].tolist()
    exported(average, X)
    assert [each.name for each in exported(average, X, options=TENSORS).graph.output] == ["label", "probabilities"]


def test_bare_boosters_and_the_result_of_cv():
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "early_stopping_round": 2, "learning_rate": 0.5}
    folds = lightgbm.cv(settings, lightgbm.Dataset(X, Y > 0), 30, nfold=3, return_cvbooster=True)["cvbooster"]
    np.testing.assert_allclose(Average(folds).predict(X), np.mean(folds.predict(X), axis=0))
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(X, Y > 0), 5)
    for models in (folds, [*folds.boosters, booster]):
        assert [each.name for each in exported(pickle.loads(pickle.dumps(Average(models))), X).graph.output] == [
            "variable"
        ]
    with pytest.raises(InputError, match=r"CVBooster is not one model.*Average.*MultiOutput"):
        to_onnx(folds, X[:1])


@pytest.mark.parametrize("as_dict", [False, True])
def test_quantile_models_give_a_column_each(as_dict):
    models = {alpha: lgbm(objective="quantile", alpha=alpha).fit(X, Y) for alpha in (0.9, 0.1, 0.5)}
    model = pickle.loads(pickle.dumps(MultiOutput(models if as_dict else list(models.values()))))
    np.testing.assert_array_equal(model.predict(X), np.column_stack([each.predict(X) for each in models.values()]))
    onx = exported(model, X)
    assert [(each.name, each.type.tensor_type.shape.dim[1].dim_value) for each in onx.graph.output] == [("variable", 3)]
    assert json.loads(onx.metadata_props[0].value).get("targets") == ([0.9, 0.1, 0.5] if as_dict else None)


def test_they_nest_and_end_a_pipeline():
    scaler = StandardScaler().fit(X)
    folds = [Average([make().fit(scaler.transform(X), target) for make in (lgbm, xgb)]) for target in (Y, -Y)]
    exported(make_pipeline(scaler, MultiOutput(folds)), X)


@needs(sklearn, "1.3")
def test_a_clone_keeps_the_fitted_models():
    average = Average([lgbm().fit(X, Y)], [2])
    np.testing.assert_array_equal(clone(average).fit(X, -Y).predict(X), average.predict(X))


def test_verify_notices_other_weights():
    models = [lgbm().fit(X, Y), xgb().fit(X, Y)]
    assert not verify(Average(models, [1, 1.01]), to_onnx(Average(models), X[:1]), X).ok


def test_an_option_reaches_one_model_by_its_key():
    model = MultiOutput({"low": lgbm().fit(X, Y), "high": lgbm().fit(X, Y)})
    onx = to_onnx(model, X[:1], options={"low__trees": "tensor"})
    assert json.loads(onx.metadata_props[0].value)["options"] == {"low": {"trees": "tensor"}}
    np.testing.assert_allclose(run(onx, X)[0], model.predict(X), atol=1e-5)


@pytest.mark.parametrize("container", [list, tuple, lambda models: dict(enumerate(models))])
def test_a_bare_container_is_told_about_them(container):
    with pytest.raises(InputError, match=r"skl2onnx_ext\.Average.*skl2onnx_ext\.MultiOutput"):
        to_onnx(container([lgbm().fit(X, Y)]), X[:1])


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, np.nan], ["a", "b"], {"a": 1, "b": 1}, 2])
def test_bad_weights_are_named(weights):
    with pytest.raises(OptionError, match="`weights` must give each of the 2 models"):
        Average([Ridge().fit(X, Y)] * 2, weights)


def test_bad_models_are_named():
    regressor, classifier = lgbm().fit(X, Y), CLASSIFIERS["lgbm"]().fit(X, LABELS)
    for models, words in (
        ([], "list or a dict"),
        (regressor, "list or a dict"),
        ([regressor, "path"], r"models\[1\] is a str"),
    ):
        with pytest.raises(InputError, match=words):
            MultiOutput(models)
    with pytest.raises(InputError, match=r"models\[0\] is not a classifier"):
        Average([regressor, classifier])
    with pytest.raises(InputError, match="no `predict_proba` to average"):
        Average([RidgeClassifier().fit(X, Y > 0)])
    with pytest.raises(InputError, match="predicts text"):
        to_onnx(MultiOutput([regressor, classifier]), X[:1])
    with pytest.raises(UnfittedModelError, match="step '1'"):
        to_onnx(Average([regressor, lgbm()]), X[:1])
