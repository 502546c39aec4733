"""Every objective and variant of each library."""

import catboost
import lightgbm
import numpy as np
import pytest
import sklearn
import xgboost
from scipy import sparse
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, tree
from support import (
    CLASSIFIERS,
    ML5,
    REGRESSORS,
    TAKE_NAN,
    TENSORS,
    cat,
    classes,
    exported,
    forest,
    gb,
    hgb,
    lgbm,
    needs,
    numbers,
    operators,
    run,
    xgb,
)

from skl2onnx_ext import verify
from skl2onnx_ext.toolkits.lightgbm import reader as lightgbm_reader
from skl2onnx_ext.toolkits.xgboost import reader as xgboost_reader

X, Y = numbers(missing=0.1)
WHOLE = numbers()[0]
UNIT, GRADES, GROUPS = 1 / (1 + np.exp(-Y)), classes(Y, 4), np.arange(len(Y)) // 20
SEVERAL = numbers(targets=3)[1]


def assert_booster_matches(booster, want, **arguments):
    (got,) = run(to_onnx(booster, X[:1], **arguments), X)
    np.testing.assert_allclose(got, np.reshape(want, (len(X), -1)), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("objective", sorted(set(lightgbm_reader.LINKS) - {"custom"}))
def test_lightgbm_objectives(objective):
    params = {"objective": objective, "verbose": -1, "num_class": 4 if "multiclass" in objective else 1, "sigmoid": 0.7}
    label = (
        GRADES if "multiclass" in objective or "rank" in objective else classes(Y) if objective == "binary" else UNIT
    )
    booster = lightgbm.train(params, lightgbm.Dataset(X, label, group=np.bincount(GROUPS)), 8)
    assert_booster_matches(lightgbm.Booster(model_str=booster.model_to_string()), booster.predict(X))


@pytest.mark.parametrize("objective", sorted(xgboost_reader.LINKS))
def test_xgboost_objectives(objective, tmp_path):
    is_binary = objective.startswith("binary") or objective == "rank:map"
    label = classes(Y) if is_binary else GRADES if objective.startswith(("multi", "rank")) else UNIT
    data = xgboost.DMatrix(
        X, label, label_lower_bound=UNIT, label_upper_bound=UNIT + 1, qid=GROUPS if "rank" in objective else None
    )
    params = {
        "objective": objective,
        "quantile_alpha": 0.7,
        "verbosity": 0,
        "num_class": 4 if "multi" in objective else 0,
    }
    booster = xgboost.train(params, data, 8)
    booster.save_model(tmp_path / "model.json")
    assert_booster_matches(xgboost.Booster(model_file=tmp_path / "model.json"), booster.predict(data))


@pytest.mark.parametrize(
    "loss",
    [
        *(
            "RMSE",
            "MAE",
            "MAPE",
            "Poisson",
            "Quantile:alpha=0.2",
            "MultiQuantile:alpha=0.2,0.8",
            "LogLinQuantile",
            "LogCosh",
        ),
        *("Lq:q=3", "Huber:delta=1", "Expectile:alpha=0.3", "Tweedie:variance_power=1.3", "RMSEWithUncertainty", "Cox"),
        *("MultiRMSE", "MultiRMSEWithMissingValues", "SurvivalAft"),
    ],
)
def test_catboost_regression_losses(loss):
    y = SEVERAL if "MultiRMSE" in loss else np.c_[UNIT, UNIT + 1] if loss == "SurvivalAft" else UNIT
    exported(cat(loss_function=loss).fit(X, y), X)


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        ("Logloss", classes(Y)),
        ("CrossEntropy", UNIT),
        ("Focal:focal_alpha=0.5;focal_gamma=2", classes(Y)),
        ("MultiClass", classes(Y)),
        ("MultiClassOneVsAll", GRADES),
        ("MultiLogloss", (SEVERAL > 0).astype(int)),
        ("MultiCrossEntropy", 1 / (1 + np.exp(-SEVERAL))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_catboost_classification_losses(loss, y):
    exported(CLASSIFIERS["cat"](loss_function=loss).fit(X, y), X, options=TENSORS)


def squared_error(y, predicted):
    return predicted - y, np.ones_like(y)


VARIANTS = {
    "lgbm dart": (lgbm(boosting_type="dart"), Y),
    "lgbm forest": (CLASSIFIERS["lgbm"](boosting_type="rf", subsample=0.6, subsample_freq=1), GRADES),
    "lgbm sqrt": (lgbm(reg_sqrt=True), Y),
    "lgbm linear leaves": (lgbm(linear_tree=True), Y),
    "lgbm linear leaves of classes": (CLASSIFIERS["lgbm"](linear_tree=True, linear_lambda=1), GRADES),
    "lgbm zero as missing": (lgbm(zero_as_missing=True), Y),
    "lgbm no missing": (lgbm(use_missing=False), Y),
    "lgbm own objective": (lgbm(objective=squared_error), Y),
    "lgbm one-vs-all": (CLASSIFIERS["lgbm"](objective="multiclassova"), GRADES),
    "xgb dart": (xgb(booster="dart", rate_drop=0.4), Y),
    "xgb linear": (xgb(booster="gblinear", max_depth=None), Y),
    "xgb linear classes": (CLASSIFIERS["xgb"](booster="gblinear", max_depth=None), GRADES),
    "xgb forest": (xgb(xgboost.XGBRFClassifier), GRADES),
    "xgb pruned": (xgb(tree_method="exact", gamma=10), Y),
    "xgb own objective": (xgb(objective=squared_error), Y),
    "xgb quantiles": (xgb(objective="reg:quantileerror", quantile_alpha=[0.2, 0.8]), Y),
    "xgb vector leaves": (xgb(multi_strategy="multi_output_tree"), SEVERAL),
    "xgb multilabel": (CLASSIFIERS["xgb"](), (SEVERAL > 0).astype(int)),
    "xgb softmax": (CLASSIFIERS["xgb"](objective="multi:softmax"), GRADES),
    "xgb raw logit": (CLASSIFIERS["xgb"](objective="binary:logitraw"), classes(Y)),
    "xgb missing value": (xgb(missing=float(X[0, 0])), Y),
    "cat depthwise": (cat(grow_policy="Depthwise"), Y),
    "cat lossguide": (CLASSIFIERS["cat"](grow_policy="Lossguide"), GRADES),
    "cat nan is largest": (cat(nan_mode="Max"), Y),
    "cat ignored column": (cat(ignored_features=[1]), Y),
    "cat unseen classes": (CLASSIFIERS["cat"](classes_count=7), GRADES * 2),
    "cat class names": (CLASSIFIERS["cat"](class_names=["c", "a", "b", "d"]), np.array(list("abcd"))[GRADES]),
    "hgb poisson": (hgb(loss="poisson"), UNIT),
    "hgb quantile": (hgb(loss="quantile", quantile=0.3, early_stopping=True), Y),
}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("target", ["auto", "tensor", "ml5"])
def test_variants(name, target):
    model, y = VARIANTS[name]
    model.fit(X, y)
    options = {**(TENSORS if hasattr(model, "predict_proba") else {}), "trees": "auto" if target == "ml5" else target}
    exported(model, X, options=options, target_opset=ML5 if target == "ml5" else None)


OTHER_TREES = {
    "tree": (tree.DecisionTreeRegressor(), SEVERAL),
    "extra tree": (tree.ExtraTreeClassifier(random_state=0), GRADES),
    "extra trees": (forest(ensemble.ExtraTreesRegressor), Y),
    "forest of two targets": (CLASSIFIERS["forest"](), np.c_[GRADES, 3 - GRADES]),
    "exponential": (CLASSIFIERS["gb"](loss="exponential"), classes(Y)),
    "from zero": (gb(init="zero", loss="huber"), Y),
    "from a linear model": (gb(init=linear_model.Ridge()), Y),
    "from two classes": (CLASSIFIERS["gb"](init=linear_model.LogisticRegression()), classes(Y)),
    "from four classes": (CLASSIFIERS["gb"](init=CLASSIFIERS["forest"](max_depth=1)), GRADES),
    "adaboost": (ensemble.AdaBoostRegressor(n_estimators=9, random_state=0), Y),
    "adaboost of two": (ensemble.AdaBoostClassifier(n_estimators=9, random_state=0), classes(Y)),
    "adaboost of four": (ensemble.AdaBoostClassifier(n_estimators=9, random_state=0), GRADES),
}


@pytest.mark.parametrize("name", OTHER_TREES)
def test_other_trees_of_scikit_learn(name):
    model, y = OTHER_TREES[name]
    exported(model.fit(WHOLE, y), WHOLE)


@pytest.mark.parametrize("settings", [{}, {"max_features": 3, "contamination": 0.2}, {"max_samples": 1}], ids=str)
def test_isolation_forest_is_one_operator(settings):
    model = ensemble.IsolationForest(n_estimators=30, random_state=0, **settings).fit(WHOLE)
    onx = to_onnx(model, WHOLE[:1], options={"score_samples": True})
    _, decision, score = run(onx, WHOLE)
    np.testing.assert_allclose(decision[:, 0], model.decision_function(WHOLE), atol=1e-6)
    np.testing.assert_allclose(score[:, 0], model.score_samples(WHOLE), atol=1e-6)
    assert operators(onx).count("TreeEnsembleRegressor") == 1
    assert settings.get("max_samples") or verify(model, onx, WHOLE).ok


@pytest.mark.parametrize("library", ["lgbm", "xgb", "cat"])
def test_early_stopping_keeps_the_best_round(library):
    rounds = {"iterations" if library == "cat" else "n_estimators": 100}
    model = REGRESSORS[library](learning_rate=0.9, early_stopping_rounds=5, **rounds)
    exported(model.fit(X[:150], Y[:150], eval_set=[(X[150:], Y[150:])]), X)


def test_rankers():
    exported(lgbm(lightgbm.LGBMRanker).fit(X, GRADES, group=np.bincount(GROUPS)), X)
    exported(xgb(xgboost.XGBRanker).fit(X, GRADES, qid=GROUPS), X)
    exported(cat(catboost.CatBoostRanker).fit(X, GRADES, group_id=GROUPS), X)


def test_catboost_from_a_file_with_its_scale_threshold_and_sums(tmp_path):
    model = CLASSIFIERS["cat"]().fit(X, classes(Y))
    model.set_probability_threshold(0.3)
    model.set_scale_and_bias(2, 0.25)
    model.save_model(tmp_path / "model.cbm")
    exported(catboost.CatBoostClassifier().load_model(str(tmp_path / "model.cbm")), X)
    exported(catboost.sum_models([cat().fit(X, Y), cat(depth=2).fit(X, -Y)], [1, 0.5]), X)


def test_a_lightgbm_classifier_with_its_own_objective_gives_raw_scores():
    model = CLASSIFIERS["lgbm"](objective=squared_error).fit(X, classes(Y))
    assert_booster_matches(model, model.predict(X))


@pytest.mark.parametrize("library", TAKE_NAN)
def test_values_that_go_missing_only_when_serving(library):
    exported(REGRESSORS[library]().fit(WHOLE, Y), X)


@pytest.mark.parametrize("library", ["lgbm", "xgb", "cat", "forest"])
def test_a_sparse_sample_means_what_it_does_in_python(library):
    matrix = sparse.csr_matrix(np.nan_to_num(numbers(missing=0.5)[0]))
    exported(REGRESSORS[library]().fit(matrix, Y), matrix)


@pytest.mark.parametrize("library", ["lgbm", "xgb", "hgb", "gb", "forest"])
@pytest.mark.parametrize("arguments", [{}, {"target_opset": ML5}, {"options": {"trees": "tensor"}}], ids=str)
def test_trees_without_a_split(library, arguments):
    exported(REGRESSORS[library]().fit(np.ones_like(WHOLE), Y + 9), WHOLE, **arguments)


@pytest.mark.slow
def test_a_tree_of_depth_over_two_thousand():
    steps = np.arange(2500, dtype=np.float32)[:, None]
    model = tree.DecisionTreeClassifier().fit(steps, np.arange(2500) % 2)
    assert model.get_depth() > 2000
    exported(model, steps)


@needs(sklearn, "1.6")
def test_models_trained_with_dask_export_like_local_ones():
    array, distributed = pytest.importorskip("dask.array"), pytest.importorskip("dask.distributed")
    from xgboost import dask as xgboost_dask

    with (
        distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster,
        distributed.Client(cluster),
    ):
        rows, labels = array.from_array(X, (150, -1)), array.from_array(classes(Y), 150)
        for model in (lightgbm.DaskLGBMClassifier(n_estimators=5), xgboost_dask.DaskXGBClassifier(n_estimators=5)):
            label, probabilities = run(to_onnx(model.fit(rows, labels), X[:1], options=TENSORS), X)
            np.testing.assert_allclose(probabilities, model.predict_proba(rows).compute(), atol=1e-6)
            np.testing.assert_array_equal(label, model.predict(rows).compute())
        regressor = xgboost_dask.DaskXGBRegressor(n_estimators=5).fit(rows, array.from_array(Y, 150))
        assert_booster_matches(regressor, regressor.predict(rows).compute())
