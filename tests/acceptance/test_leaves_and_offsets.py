"""The options `decision_leaf` and `offset` for boosters."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import special
from skl2onnx import to_onnx
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import CLASSIFIERS, REGRESSORS, cat, classes, hgb, lgbm, numbers, plans, session, shops, xgb

from skl2onnx_ext import InputError, OptionError, feeds, load, verify

LEAVES, OFFSET = {"decision_leaf": True}, {"offset": True}


def leaves(model, X, **options):
    onx = to_onnx(model, X, options={**LEAVES, **options})
    assert verify(model, onx, X).ok
    assert {plan["models"] for plan in plans(onx)} == {1}
    return session(onx).run(["decision_leaf"], feeds(onx, X))[0]


def xgboost_leaves(model, X):
    return model.get_booster().predict(xgboost.DMatrix(X, enable_categorical=True), pred_leaf=True)


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize(
    ("name", "params", "own"),
    [
        ("lgbm", {}, lambda model, X: model.predict(X, pred_leaf=True)),
        ("xgb", {"enable_categorical": True}, xgboost_leaves),
        ("cat", {"cat_features": ["tier"]}, lambda model, X: model.calc_leaf_indexes(X)),
        ("cat", {"cat_features": ["tier"], "grow_policy": "Lossguide"}, lambda model, X: model.calc_leaf_indexes(X)),
    ],
    ids=["lgbm", "xgb", "cat", "lossguide"],
)
def test_leaves_have_the_library_s_numbers(name, params, own, n_classes):
    X, y = shops(missing=0.1)
    X = X.drop(columns="town") if name == "cat" else X
    model = (CLASSIFIERS if n_classes else REGRESSORS)[name](**params).fit(X, classes(y, 3) if n_classes else y)
    found = leaves(model, X)

    assert found.dtype == np.int64
    np.testing.assert_array_equal(found, own(model, X))


def test_histogram_leaves_are_node_numbers():
    X, y = numbers(missing=0.1)
    model = hgb().fit(X, y)
    found = leaves(model, X, trees="tensor")
    nodes = [trees[0].nodes[column] for trees, column in zip(model._predictors, found.T, strict=True)]

    assert all(each["is_leaf"].all() for each in nodes)
    np.testing.assert_allclose(sum(each["value"] for each in nodes) + y.mean(), model.predict(X))


def test_leaves_behind_a_step_and_of_bare_boosters():
    X, y = numbers()
    stopped = xgb(early_stopping_rounds=1, learning_rate=1)
    model = make_pipeline(StandardScaler(), stopped).fit(X, y, xgbregressor__eval_set=[(X, -y)])
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, y), 3)

    np.testing.assert_array_equal(leaves(model, X).ravel(), model[-1].apply(model[0].transform(X)).ravel())
    np.testing.assert_array_equal(leaves(booster, X), booster.predict(X, pred_leaf=True))
    assert leaves(model[-1].get_booster(), X).shape[1] > stopped.best_iteration + 1


def claims(outputs=1):
    X, y = numbers()
    offset = np.random.default_rng(1).normal(size=(len(X), outputs))
    return X, np.round(np.exp(y / 3 + offset[:, 0])), offset


def test_an_offset_in_poisson_regression():
    X, y, offset = claims()
    light = lgbm(objective="poisson").fit(X, y, init_score=offset[:, 0])
    extreme = xgb(objective="count:poisson").fit(X, y, base_margin=offset)
    symmetric = cat(loss_function="Poisson", learning_rate=0.02).fit(X, y, baseline=offset)

    for model, want in [
        (light, np.exp(light.predict(X, raw_score=True) + offset[:, 0])),
        (extreme, extreme.predict(X, base_margin=offset)),
        (symmetric, symmetric.predict(catboost.Pool(X, baseline=offset))),
    ]:
        onx = to_onnx(model, X[:1], options=OFFSET)
        assert [(each.name, each.shape) for each in session(onx).get_inputs()] == [
            ("X", [None, 5]),
            ("offset", [None, 1]),
        ]
        np.testing.assert_allclose(load(onx).predict(X, offset=offset[:, 0]), want, rtol=1e-5)
        assert verify(model, onx, X).ok


@pytest.mark.parametrize("name", ["lgbm", "xgb"])
def test_an_offset_for_each_class_decides_the_label(name):
    X, y, offset = claims(3)
    model = CLASSIFIERS[name]().fit(
        X, classes(y + X[:, 0], 3), **{"init_score" if name == "lgbm" else "base_margin": offset}
    )
    if name == "lgbm":
        want = special.softmax(model.predict(X, raw_score=True) + offset, axis=1)
    else:
        want = model.predict_proba(X, base_margin=offset)
    predictor = load(to_onnx(model, X[:1], options=OFFSET))

    np.testing.assert_allclose(predictor.predict_proba(X, offset=offset), want, atol=1e-6)
    np.testing.assert_array_equal(predictor.predict(X, offset=offset), want.argmax(axis=1))


@pytest.mark.parametrize("layout", ["columns", "matrix", "flat"])
def test_the_base_value_of_the_contributions_includes_the_offset(layout):
    X, y, offset = claims()
    X = pd.DataFrame(X, columns=["a", "b", "c", "d", "e" if layout == "flat" else "offset"])
    model = xgb(objective="count:poisson").fit(X, y, base_margin=offset)
    want = model.get_booster().predict(xgboost.DMatrix(X, base_margin=offset), pred_contribs=True)
    onx = to_onnx(model, X[:1], options={**OFFSET, "contributions": True, "inputs": layout})

    np.testing.assert_allclose(load(onx).run(X, offset=offset)["contributions"], want, atol=1e-5)
    assert session(onx).get_inputs()[-1].name == "offset"


def test_an_offset_is_never_guessed_or_dropped():
    X, y, offset = claims()
    model = lgbm().fit(X, y)

    with pytest.raises(InputError, match="Give `offset`"):
        feeds(to_onnx(model, X[:1], options=OFFSET), X)
    with pytest.raises(InputError, match="takes no offset"):
        feeds(to_onnx(model, X[:1]), X, offset=offset)
    with pytest.raises(InputError, match=r"must have \(300, 1\)"):
        feeds(to_onnx(model, X[:1], options=OFFSET), X, offset=offset[:5])
    with pytest.raises(OptionError, match="Remove the option 'offset'"):
        to_onnx(hgb().fit(X, y), X[:1], options=OFFSET)


@pytest.mark.parametrize("options", [LEAVES, OFFSET], ids=str)
def test_members_of_a_meta_estimator_are_refused(options):
    X, y = numbers(targets=2)

    with pytest.raises(OptionError, match="as the whole model or as its last step"):
        to_onnx(MultiOutputRegressor(lgbm()).fit(X, y), X[:1], options=options)
