"""Forests with many categorical splits score batches with QuickScorer, and a few rows with the tree operator."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from support import (
    CLASSIFIERS,
    TENSORS,
    assert_same,
    classes,
    exported,
    forest,
    lgbm,
    operators,
    plans,
    run,
    shops,
    xgb,
)

FRAME, Y = shops(60, object, missing=0.05, rows=1500)
FRESH = shops(64, object, missing=0.1, rows=1300, seed=1)[0]
CATEGORIES = {"town": "category", "tier": "category"}


def one_hot(model, *more):
    encoder = OneHotEncoder(handle_unknown="ignore")
    steps = (encoder, ["town", "tier"]), (StandardScaler(), ["unit price"]), *more
    return make_pipeline(make_column_transformer(*steps, remainder="passthrough"), model)


def as_categories(frame):
    return frame.astype(CATEGORIES)


def as_codes(frame):
    codes = frame.town.str.removeprefix("town ").astype(float)
    return np.column_stack([codes, frame["unit price"], frame.staff, frame.tier == "basic"])


def without_nan(frame):
    return frame.fillna({"unit price": 1.0})


BINS = KBinsDiscretizer(20, strategy="uniform"), ["staff"]
JOBS = {
    "one-hot": (lambda X: one_hot(lgbm(n_estimators=61)).fit(X, Y), lambda frame: frame),
    "trees of several words": (lambda X: one_hot(lgbm(n_estimators=60, num_leaves=40)).fit(X, Y), lambda frame: frame),
    "zeros as missing": (lambda X: one_hot(xgb(n_estimators=90, max_depth=6)).fit(X, Y), lambda frame: frame),
    "bins": (lambda X: one_hot(lgbm(n_estimators=60), BINS).fit(X, Y), lambda frame: frame),
    "forest": (lambda X: one_hot(forest(n_estimators=60, max_depth=None, max_leaf_nodes=31)).fit(X, Y), without_nan),
    "classes": (lambda X: one_hot(CLASSIFIERS["lgbm"](n_estimators=30)).fit(X, classes(Y, 3)), lambda frame: frame),
    "sets of text": (lambda X: lgbm(n_estimators=60, cat_smooth=1).fit(X, Y), as_categories),
    "sets of codes": (lambda X: lgbm(n_estimators=60, cat_smooth=1).fit(X, Y, categorical_feature=[0, 3]), as_codes),
}


@pytest.mark.parametrize("precision", ["auto", "double"])
@pytest.mark.parametrize("name", JOBS)
def test_quickscorer_and_the_tree_operator_reach_the_same_leaves(name, precision):
    fit, prepared = JOBS[name]
    X, fresh = prepared(FRAME), prepared(FRESH)
    model = fit(X)
    options = {"precision": precision, **(TENSORS if name == "classes" else {})}
    tolerance = 1e-12 if precision == "double" and name != "zeros as missing" else 1e-5
    onx = exported(model, X, tolerance, options=options)
    assert [plan["large_batch"]["strategy"] for plan in plans(onx)] == ["quickscorer"]
    assert "BitwiseAnd" in operators(onx)
    for rows in (1, 15, len(fresh)):
        assert_same(model, onx, fresh[:rows], tolerance)
    assert len(run(onx, X[:0])[-1]) == 0


@pytest.mark.parametrize(
    "arguments", [{"target_opset": 17}, {"black_op": {"Mod"}}, {"options": {"trees": "operator"}}], ids=str
)
def test_quickscorer_is_left_out_where_its_operators_are_ruled_out(arguments):
    assert "BitwiseAnd" not in operators(exported(JOBS["one-hot"][0](FRAME), FRAME, **arguments))


def test_codes_are_looked_up_by_a_tree_unless_one_operator_is_asked_for():
    X = as_codes(FRAME)
    model = lgbm(n_estimators=3).fit(X, Y, categorical_feature=[0])
    for trees, count in (("auto", 2), ("operator", 1), ("tensor", 0)):
        assert operators(to_onnx(model, X[:1], options={"trees": trees})).count("TreeEnsembleRegressor") == count
