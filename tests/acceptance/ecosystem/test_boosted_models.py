"""FLAML, NGBoost and Explainable Boosting Machines."""

import pickle

import numpy as np
import pytest
from ecosystem_support import NUMBERS, assert_predicts_alike, orders, with_dates
from skl2onnx import to_onnx
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import TENSORS, classes, exported, numbers, plans, run

from skl2onnx_ext import UnfittedModelError, UnsupportedModelError, verify
from skl2onnx_ext.toolkits.ngboost import _MEANS

flaml = pytest.importorskip("flaml")
ngboost = pytest.importorskip("ngboost")
glassbox = pytest.importorskip("interpret.glassbox")
slow = pytest.mark.slow
LABELS = np.array(["low", "mid", "high"])


def automl(X, y, task, *learners, **settings):
    starts = {name: {"n_estimators": 12} for name in learners if name in ("lgbm", "xgboost", "rf", "extra_tree")}
    model = flaml.AutoML()
    settings = {"max_iter": 2, "n_jobs": 1, "verbose": 0, "seed": 0, "eval_method": "holdout", **settings}
    model.fit(X, y, task=task, estimator_list=list(learners), starting_points=starts, **settings)
    return model


@pytest.mark.parametrize(
    "learner",
    [
        "lgbm",
        *(
            pytest.param(each, marks=slow)
            for each in ("xgboost", "xgb_limitdepth", "rf", "extra_tree", "histgb", "catboost")
        ),
    ],
)
def test_automl_with_its_own_preprocessing(learner, tmp_path, monkeypatch):
    def table(seed):
        X, y = orders(seed=seed, missing=0.1, unseen=seed / 10)
        X = with_dates(X, seed, missing=0.1).rename(columns={"price": "unit price"})
        return X.assign(same=1, size=(X.staff // 4).astype("category")), y + X.due.dt.month / 3

    monkeypatch.chdir(tmp_path)
    X, y = table(0)
    assert_predicts_alike(automl(X, LABELS[classes(y, 3)], "classification", learner), table(1)[0])


@pytest.mark.parametrize("settings", [{}, pytest.param({"ensemble": True}, marks=slow)], ids=str)
def test_an_automl_regressor(settings):
    X, y = orders(missing=0.1)
    for data in (X[NUMBERS], X[NUMBERS].fillna(0).to_numpy()):
        model = automl(data, y, "regression", "lgbm", "rf", max_iter=4, **settings)
        onx = to_onnx(model, data[:1])
        np.testing.assert_allclose(run(onx, data)[0][:, 0], model.predict(data), rtol=1e-5)
        assert verify(model, onx, data).ok


def test_an_unfitted_automl_is_named():
    with pytest.raises(Exception, match=r"AutoML: it holds no trained model"):
        to_onnx(flaml.AutoML(), numbers()[0])


def ngb(kind, **settings):
    return kind(n_estimators=8, learning_rate=0.1, col_sample=0.8, verbose=False, random_state=0, **settings)


@pytest.mark.parametrize("name", sorted(_MEANS))
def test_ngboost_gives_the_mean_of_its_distribution(name):
    X, y = numbers(np.float64, missing=0.1)
    model = ngb(ngboost.NGBRegressor, Dist=getattr(ngboost.distns, name)).fit(
        X, 1 / (1 + np.exp(y / 3)) if name == "Beta" else np.ceil(np.exp(y / 3))
    )
    exported(pickle.loads(pickle.dumps(model)), X)


@pytest.mark.parametrize("count", [2, 3])
def test_an_ngboost_classifier_in_a_pipeline(count):
    X, y = numbers()
    model = ngb(ngboost.NGBClassifier, Dist=ngboost.distns.k_categorical(count))
    exported(make_pipeline(StandardScaler(), model).fit(X, classes(y, count)), X)


def test_ngboost_for_survival_and_for_several_targets():
    X, y = numbers(targets=2)
    exported(ngb(ngboost.NGBSurvival).fit(X, np.exp(y[:, 0] / 3), y[:, 1] > 0), X)
    exported(ngb(ngboost.NGBRegressor, Dist=ngboost.distns.MultivariateNormal(2)).fit(X, y), X)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"Base": Ridge()}, "base learner is a Ridge"), ({"Dist": ngboost.distns.Weibull}, "distribution Weibull")],
)
def test_other_ngboost_models_are_refused(settings, words):
    X, y = numbers()
    with pytest.raises(UnsupportedModelError, match=words):
        to_onnx(ngb(ngboost.NGBRegressor, **settings).fit(X, np.exp(y / 3)), X[:1])


def ebm(kind, **settings):
    return kind(**{"outer_bags": 2, "max_rounds": 30, "learning_rate": 0.1, "interactions": 4, "n_jobs": 1, **settings})


def with_flags(X):
    """An EBM stores the categories of these as text."""
    return X.assign(paid=X.staff > 5, level=X.staff // 6, half=(X.share > 0.3) / 2)


@pytest.mark.parametrize("count", [2, 3])
def test_an_ebm_classifier_with_pairs_and_categories(count):
    X, y = orders(missing=0.1)
    model = ebm(glassbox.ExplainableBoostingClassifier, interactions=[(0, 1), (3, 4), (0, 2), (1, 5)])
    model.fit(with_flags(X), LABELS[classes(y, count)])
    exported(model, with_flags(orders(seed=1, missing=0.1, unseen=0.1)[0]))
    exported(model, with_flags(X), options={"raw_scores": False, "precision": "double", **TENSORS}, tolerance=1e-12)


@pytest.mark.parametrize("objective", ["rmse", "poisson_deviance"])
def test_an_ebm_regressor_on_an_array(objective):
    X, y = numbers(missing=0.1)
    model = ebm(glassbox.ExplainableBoostingRegressor, objective=objective).fit(X, np.exp(y / 3))
    assert len(model.term_features_[-1]) == 2
    onx = exported(model, X)
    assert plans(onx)[0]["strategy"] == "tables"
    assert 5 * onx.ByteSize() < exported(model, X, options={"trees": "operator"}).ByteSize()


def test_an_edited_ebm_keeps_its_score_for_unseen_categories():
    X, y = orders()
    model = ebm(glassbox.ExplainableBoostingRegressor, interactions=[(0, 1, 4)], exclude=["share"]).fit(X, y)
    model.term_scores_[1][[0, -1]] = 5, -7
    exported(model, orders(seed=1, missing=0.1, unseen=0.1)[0])


def test_an_ebm_reads_a_polars_frame_by_position():
    X, y = orders()
    X = pytest.importorskip("polars").from_pandas(X)
    model = ebm(glassbox.ExplainableBoostingRegressor).fit(X, y)
    assert verify(model, to_onnx(model, X[:1]), X).ok


def test_an_unfitted_ebm_is_named():
    with pytest.raises(UnfittedModelError, match="ExplainableBoostingRegressor"):
        to_onnx(glassbox.ExplainableBoostingRegressor(), numbers()[0])
