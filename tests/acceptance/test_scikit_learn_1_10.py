"""What scikit-learn 1.10 has added or changed."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from skl2onnx import to_onnx
from sklearn import ensemble, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from sklearn.svm import LinearSVC
from support import CLASSIFIERS, TENSORS, assert_same, classes, exported, forest, needs, numbers, run, shops

from skl2onnx_ext import RejectedRowError, UnsupportedModelError, insert_casts, load

pytestmark = [needs(sklearn, "1.10"), pytest.mark.slow, pytest.mark.every_stack]
TEXT = ["town", "tier"]


def with_unseen(frame):
    return frame.assign(town=frame.town.astype(object).mask(frame.index % 9 == 0, "elsewhere"))


@pytest.mark.parametrize("text", [object, "category"])
@pytest.mark.parametrize(
    ("kind", "n_classes", "n_towns"),
    [
        (tree.DecisionTreeRegressor, 0, 70),
        (tree.DecisionTreeClassifier, 2, 7),
        (tree.ExtraTreeClassifier, 3, 7),
        (ensemble.RandomForestClassifier, 2, 250),
        (ensemble.ExtraTreesRegressor, 0, 600),
    ],
)
def test_trees_split_on_sets_and_hashes_of_categories(kind, n_classes, n_towns, text):
    X, y = shops(n_towns, text, missing=0.1, rows=800)
    model = kind(categorical_features=TEXT, max_depth=6, random_state=0)
    model.set_params(**{"n_estimators": 4} if hasattr(model, "n_estimators") else {})
    model.fit(X, classes(y, n_classes) if n_classes else y)
    assert_same(model, exported(model, X), with_unseen(X))


@pytest.mark.parametrize("options", [{"trees": "accelerated"}, {"precision": "double"}, {"inputs": "matrix"}], ids=str)
def test_categorical_trees_take_the_options(options):
    X, y = shops(40, missing=0.1)
    model = forest(ensemble.ExtraTreesRegressor, categorical_features="from_dtype").fit(X, y)
    assert load(to_onnx(model, X[:1], options=options)).predict(X) == pytest.approx(model.predict(X), abs=1e-5)


def test_categorical_trees_give_leaves_and_contributions():
    X, y = shops(40, missing=0.1)
    model = forest(categorical_features=TEXT).fit(X, y)
    onx = to_onnx(model, X[:1], options={"decision_leaf": True, "contributions": True})
    outputs = dict(zip((each.name for each in onx.graph.output), run(onx, X), strict=True))
    assert (outputs["decision_leaf"] == model.apply(X)).all()
    assert outputs["contributions"].sum(axis=-1).ravel() == pytest.approx(model.predict(X), abs=1e-4)


@pytest.mark.parametrize("wrap", [lambda each: each, ensemble.AdaBoostRegressor, ensemble.BaggingRegressor])
def test_categories_that_are_numbers_are_not_rounded_to_float32(wrap):
    X, y = numbers(np.float64)
    X[:, 2] = 2**30 + classes(y, 9) * 5 % 9
    model = wrap(tree.DecisionTreeRegressor(categorical_features=[2], max_depth=3, random_state=0))
    model.set_params(**{"n_estimators": 3, "random_state": 0} if hasattr(model, "n_estimators") else {}).fit(X, y)
    exported(model, X)
    assert (insert_casts(model, X).predict(X) == model.predict(X)).all()


def test_one_tree_of_a_categorical_forest_is_refused():
    X, y = numbers()
    member = forest(categorical_features=[0]).fit(X.round(), y).estimators_[0]
    with pytest.raises(UnsupportedModelError, match="Export the forest"):
        to_onnx(member, X[:1])


#: Their probabilities come so close to 0 and 1 that the clipping and the last bits count.
CALIBRATED = {
    "logistic": lambda: LogisticRegression(C=100),
    "bayes": GaussianNB,
    "without probabilities": LinearSVC,
    "forest": CLASSIFIERS["forest"],
    "one against the rest": lambda: OneVsRestClassifier(CLASSIFIERS["forest"]()),
    "float32": lambda: CLASSIFIERS["xgb"](n_estimators=40, learning_rate=1, reg_lambda=0, min_child_weight=0),
}


@pytest.mark.parametrize(
    ("method", "n_classes"), [("sigmoid", 2), ("sigmoid", 3), ("temperature", 2), ("temperature", 3)]
)
@pytest.mark.parametrize("name", CALIBRATED)
def test_calibration_reads_the_logits_of_probabilities(name, method, n_classes):
    X, y = numbers(np.float32 if name == "logistic" else np.float64)
    model = CalibratedClassifierCV(CALIBRATED[name](), method=method, cv=2).fit(X, classes(y, n_classes))
    exported(model, X, options=TENSORS)


def test_a_selector_hands_a_frame_on_without_validating_it():
    X, y = numbers(np.float64)
    X = pd.DataFrame(X, columns=list("abcde"))
    model = RFE(forest(ensemble.GradientBoostingRegressor), n_features_to_select=3).fit(X, y)
    predictor = load(exported(model, X))
    gaps = X.assign(**dict.fromkeys(X.columns[~model.support_], np.nan))
    assert predictor.predict(gaps) == pytest.approx(model.predict(gaps), abs=1e-5)
    with pytest.raises(RejectedRowError):
        predictor.predict(X * np.nan)


@pytest.mark.parametrize(("extrapolation", "degree"), [("error", 0), ("constant", 3), ("continue", 0), ("periodic", 2)])
def test_the_splines_of_a_constant_column_are_zero(extrapolation, degree):
    X, y = numbers(np.float64)
    splines = SplineTransformer(degree=degree, extrapolation=extrapolation)
    model = make_pipeline(splines, Ridge()).fit(X * [1, 1, 0, 1, 1], y)
    model[-1].coef_ += 1
    assert_same(model, to_onnx(model, X[:1]), X * [0.9, 0.9, 1, 0.9, 0.9])
