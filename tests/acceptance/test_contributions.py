"""The output `contributions`, judged by each library's own SHAP values."""

import itertools
import json

import numpy as np
import onnx
import pandas as pd
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DoubleTensorType
from sklearn import ensemble
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor, RegressorChain
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from support import (
    CLASSIFIERS,
    REGRESSORS,
    cat,
    classes,
    forest,
    gb,
    keep_for_replay,
    lgbm,
    numbers,
    own_contributions,
    session,
    shops,
    xgb,
)

from skl2onnx_ext import Average, UnsupportedModelError, feeds, load, verify

TEXT = ["town", "tier"]


def export(model, X, **options):
    return to_onnx(model, X[:100], options={"contributions": True, **options})


def contributions(model, X, **options):
    """Those of the standard nodes, which the accelerator must give too."""
    onx = export(model, X, **options)
    onnx.checker.check_model(onx, full_check=True)
    values = session(onx).run(["contributions"], feeds(onx, X))[0]
    assert_close(load(onx).run(X)["contributions"], values)
    return values


def assert_close(got, want, tolerance=3e-6):
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())
    assert got.shape == want.shape


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("name", ["lgbm", "xgb", "cat"])
def test_boosters_with_missing_values_and_categories(name, n_classes):
    X, y = shops(missing=0.1, text=object if name == "cat" else "category")
    X = X.fillna({"town": ""}) if name == "cat" else X
    params = {"lgbm": {}, "xgb": {"enable_categorical": True}, "cat": {"cat_features": TEXT, "one_hot_max_size": 3}}
    model = (CLASSIFIERS if n_classes else REGRESSORS)[name](**params[name])
    model.fit(X, classes(y, n_classes) if n_classes else y)

    assert_close(contributions(model, X), own_contributions(model, X))


@pytest.mark.parametrize(
    "model",
    [
        lgbm(n_estimators=3, num_leaves=120, min_child_samples=1),
        lgbm(boosting_type="rf", subsample=0.7, subsample_freq=1),
        lgbm(boosting_type="dart", zero_as_missing=True),
        lgbm(min_child_samples=1000),
        xgb(booster="dart", rate_drop=0.3),
        xgb(gamma=5, tree_method="exact", max_depth=7),
        cat(depth=9, iterations=4),
    ],
    ids=["deep", "rf", "dart", "no split", "xgb dart", "pruned", "empty leaves"],
)
def test_kinds_of_boosting(model):
    X, y = numbers(missing=0.1)
    model.fit(X[:200], y[:200], sample_weight=1 + np.arange(200) % 3)

    assert_close(contributions(model, X), own_contributions(model, X))


def test_catboost_trees_that_are_not_symmetric_match_the_definition(tmp_path):
    """CatBoost 1.2's own values for such trees do not always add up to its prediction."""
    X, y = numbers()
    X, model = X[:20, :3], cat(grow_policy="Lossguide").fit(X[:, :3], y)
    model.save_model(str(tmp_path / "model.json"), format="json")
    trees = json.loads((tmp_path / "model.json").read_text())["trees"]

    def expected(node, known):
        """The node's mean given the `known` features, and its weight."""
        if "split" not in node:
            return np.full(len(X), node["value"]), node["weight"]
        (left, a), (right, b) = (expected(node[side], known) for side in ("left", "right"))
        if (feature := node["split"]["float_feature_index"]) in known:
            return np.where(X[:, feature] > node["split"]["border"], right, left), a + b
        return (a * left + b * right) / (a + b), a + b

    want = np.zeros((len(X), 3))
    for order in itertools.permutations(range(3)):
        means = [sum(expected(tree, order[:count])[0] for tree in trees) for count in range(4)]
        want[:, order] += np.diff(means, axis=0).T / 6

    assert_close(contributions(model, X)[:, :3], want)


def test_a_combination_of_categories_is_shared_as_catboost_shares_it():
    X, y = shops(text=object, rows=1500)
    y = y + 3 * np.sin(X.town.str[-1].astype(int) * X.tier.str.len())
    model = cat(cat_features=TEXT, iterations=200, depth=3, one_hot_max_size=1).fit(X, y)

    assert_close(contributions(model, X), own_contributions(model, X))


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (DecisionTreeRegressor(random_state=0), 0),
        (forest(), 0),
        (forest(ensemble.ExtraTreesClassifier), 3),
        (gb(), 0),
        (CLASSIFIERS["gb"](), 2),
        (REGRESSORS["hgb"](), 0),
        (CLASSIFIERS["hgb"](), 3),
        (ensemble.IsolationForest(n_estimators=5, random_state=0), 0),
    ],
    ids=lambda each: type(each).__name__,
)
def test_scikit_learn_matches_the_shap_package(model, n_classes):
    shap = pytest.importorskip("shap")
    X, y = numbers(np.float64)
    X = X.astype(np.float32).astype(np.float64)
    model.fit(X, classes(y, n_classes) if n_classes else y)
    explainer = shap.TreeExplainer(model)
    values = explainer.shap_values(X, check_additivity=False).reshape(*X.shape, -1)
    want = np.concatenate([values, np.broadcast_to(explainer.expected_value, values[:, :1].shape)], axis=1)

    assert_close(contributions(model, X), np.squeeze(want.transpose(0, 2, 1)))


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({"precision": "double"}, 1e-13), ({"trees": "tensor"}, 3e-6), ({"inputs": "matrix"}, 3e-6)],
    ids=["double", "tensor", "matrix"],
)
def test_with_other_options(options, tolerance):
    X, y = shops(missing=0.1)
    X = X.drop(columns=TEXT) if "trees" in options else X
    model = lgbm().fit(X, y)
    onx = export(model, X, **options)
    keep_for_replay(onx, X)

    assert_close(load(onx).run(X)["contributions"], own_contributions(model, X), tolerance)
    assert load(onx).run(X[:0])["contributions"].shape == (0, X.shape[1] + 1)
    assert verify(model, onx, X).ok


def test_a_model_of_several_blocks_at_the_lowest_opset():
    X, y = numbers(rows=2000)
    model = lgbm(n_estimators=90, num_leaves=200, min_child_samples=2).fit(X, y)
    onx = to_onnx(model, X[:1], target_opset=12, options={"contributions": True})

    assert_close(load(onx).run(X[:20])["contributions"], own_contributions(model, X[:20]))


def test_a_large_mean_does_not_round_the_values_away():
    X, y = numbers(np.float64)
    model = lgbm().fit(X, y + 1e7)

    assert_close(contributions(model, X)[:, :-1], own_contributions(model, X)[:, :-1])


def test_features_are_summed_under_their_input_column():
    X, y = shops(text=object, missing=0.1)
    prepare = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["tier", "town"]),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["unit price"]),
        (KNNImputer(), ["staff"]),
    )
    model = make_pipeline(prepare, lgbm()).fit(X, y)
    values, names = own_contributions(model[-1], prepare.transform(X)), prepare.get_feature_names_out()
    want = [values[:, :-1][:, [column in name for name in names]].sum(axis=1) for column in X.columns]
    predictor = load(export(model, X))

    assert predictor.contribution_names == list(X.columns)
    assert_close(predictor.run(X)["contributions"], np.column_stack([*want, values[:, -1]]))


def test_the_terms_of_a_text_are_summed_under_its_column():
    X, y = shops(text=object)
    model = make_pipeline(
        make_column_transformer((TfidfVectorizer(token_pattern=r"\w+"), "town"), sparse_threshold=0), lgbm()
    ).fit(X, y)
    values = own_contributions(model[-1], model[0].transform(X))

    assert_close(contributions(model, X)[:, 1], values[:, :-1].sum(axis=1))


def with_ratio(X):
    return X.assign(log_price=np.log(X["unit price"]), per_head=X["unit price"] / X["staff"], one=1.0)


@pytest.mark.parametrize(
    ("step", "names", "column_of_feature"),
    [
        (FunctionTransformer(with_ratio), ["per_head"], [0, 1, 0, 2, 0]),
        (PolynomialFeatures(include_bias=False), ["unit price staff"], [0, 1, 0, 2, 1]),
        (make_union(StandardScaler(), PCA(1)), ["pca0"], [0, 1, 2]),
        (Normalizer(), ["normalizer__unit price", "normalizer__staff"], [2, 3]),
    ],
    ids=["own code", "polynomial", "PCA", "same names"],
)
def test_a_feature_of_several_columns_follows_under_its_own_name(step, names, column_of_feature):
    X, y = shops()
    X = X[["unit price", "staff"]]
    model = make_pipeline(step, lgbm()).fit(X, y)
    want = own_contributions(model[-1], model[0].transform(X)) @ np.eye(3 + len(names))[[*column_of_feature, -1]]
    predictor = load(export(model, X))

    assert predictor.contribution_names == ["unit price", "staff", *names]
    assert_close(predictor.run(X)["contributions"], want)


def test_the_columns_keep_the_order_of_the_input():
    X, y = shops()
    model = lgbm().fit(X, y)

    assert_close(contributions(model, X.iloc[:, ::-1]), own_contributions(model, X)[:, [4, 3, 2, 1, 0, 5]])


def test_members_stand_side_by_side_or_are_averaged():
    X, y = numbers(targets=2)
    several = MultiOutputRegressor(lgbm()).fit(X, y)
    one_vs_rest = OneVsRestClassifier(CLASSIFIERS["lgbm"]()).fit(X, classes(y[:, 0], 3))
    voting = ensemble.VotingRegressor([("a", lgbm()), ("b", xgb())], weights=[1, 3]).fit(X, y[:, 0])
    logs = TransformedTargetRegressor(lgbm(), func=np.arcsinh, inverse_func=np.sinh, check_inverse=False).fit(
        X, y[:, 0]
    )
    bagging = ensemble.BaggingRegressor(lgbm(), 3, max_features=3, random_state=0).fit(X, y[:, 0])
    bagged = [
        own_contributions(member, X[:, columns]) @ np.eye(6)[[*columns, 5]]
        for member, columns in zip(bagging.estimators_, bagging.estimators_features_, strict=True)
    ]
    mean = np.average([own_contributions(each, X) for each in voting.estimators_], 0, [1, 3])

    for model in (several, one_vs_rest):
        assert_close(contributions(model, X), np.stack([own_contributions(each, X) for each in model.estimators_], 1))
    assert_close(contributions(voting, X), mean)
    assert_close(contributions(Average(voting.estimators_, weights=[1, 3]), X), mean)
    assert_close(contributions(bagging, X), np.mean(bagged, 0))
    assert_close(contributions(logs, X), own_contributions(logs.regressor_, X))


def test_bagged_classification_trees_add_up_to_the_probabilities():
    X, y = numbers()
    model = ensemble.BaggingClassifier(n_estimators=3, max_features=4, random_state=0).fit(X, classes(y, 3))

    assert_close(contributions(model, X).sum(axis=2), model.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ensemble.StackingRegressor([("a", lgbm())], Ridge(), cv=2), "not come from one sum"),
        (ensemble.VotingRegressor([("a", lgbm()), ("b", SVR())]), "step 'b'.*not come from one sum"),
        (ensemble.VotingRegressor([("a", lgbm(objective="poisson")), ("b", lgbm())]), "not on one scale"),
        (ensemble.VotingClassifier([("a", CLASSIFIERS["forest"]())]), "not come from one sum"),
        (RegressorChain(lgbm()), "not come from one sum"),
        (lgbm(linear_tree=True), "linear terms"),
        (gb(init=Ridge()), "`init`"),
    ],
    ids=["stack", "kernel member", "link", "hard voting", "chain", "linear leaves", "init"],
)
def test_a_sum_that_would_mean_nothing_is_refused(model, cause):
    X, y = numbers(targets=2)
    model.fit(X, y if isinstance(model, RegressorChain) else classes(y[:, 0]))

    with pytest.raises(UnsupportedModelError, match=f"{cause}.*emove the option 'contributions'"):
        export(model, X)


def test_the_option_may_be_given_to_the_last_step_and_the_output_renamed():
    X, y = numbers()
    model = make_pipeline(StandardScaler(), lgbm()).fit(X, y)
    names = [("price", None), ("reasons", DoubleTensorType([None, 6]))]
    onx = to_onnx(model, X[:1], options={id(model[-1]): {"contributions": True}}, final_types=names)

    assert_close(load(onx).run(X)["reasons"], own_contributions(model[-1], model[0].transform(X)))
    assert load(onx).contribution_names == ["x0", "x1", "x2", "x3", "x4"]
    assert verify(model, onx, X).ok


def test_verify_finds_contributions_that_do_not_add_up():
    X, y = numbers()
    model = lgbm().fit(pd.DataFrame(X), y)
    onx = export(model, X)
    last = next(node for node in reversed(onx.graph.node) if node.op_type == "Add")
    last.op_type = "Sub"

    assert "add up to" in verify(model, onx, X, made_up_rows=False).problem
