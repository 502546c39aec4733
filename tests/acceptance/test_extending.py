"""The extension API, on classes that have no converter and whose code cannot be traced."""

import numpy as np
import pandas as pd
import pytest
from ecosystem_support import NUMBERS, orders
from scipy import special
from skl2onnx import to_onnx
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import TENSORS, cents, exported, lgbm, numbers, operators

from skl2onnx_ext import (
    OptionError,
    Tree,
    TreeEnsemble,
    UnsupportedModelError,
    register_elementwise,
    register_encoder,
    register_trees,
)

X, Y = numbers(np.float64, missing=0.1)


def step_class(function):
    """A new class each time, because a registration lasts."""

    class Step(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            return self

        def transform(self, X):
            return function(X)

    return Step


def export_behind(step, data=X, y=Y, model=None):
    return exported(make_pipeline(step, model or lgbm()).fit(data, y), data)


def test_the_refusal_of_an_unknown_class_points_to_the_page():
    with pytest.raises(UnsupportedModelError, match=r"docs/extending\.md"):
        export_behind(step_class(special.ndtr)())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_monotone_step_is_folded_exactly_and_adds_no_node(dtype):
    register_elementwise(kind := step_class(lambda X: -special.ndtr(X - 1)))
    fitted, y, rows = cents(dtype)
    onx = exported(make_pipeline(kind(), lgbm()).fit(fitted, y), rows)
    assert set(operators(onx)) <= {"TreeEnsembleRegressor", "Cast"}


def checked_gammaln(X):
    if (X[NUMBERS] <= 0).any(axis=None):
        raise ValueError("only positive numbers")
    return X.assign(**special.gammaln(X[NUMBERS]))


def test_breakpoints_mark_where_a_step_turns_or_starts_to_raise():
    frame, y = orders(missing=0.1, text="category")
    register_elementwise(kind := step_class(checked_gammaln), breakpoints=lambda step: [0, 1.4616321449683623])
    export_behind(kind(), frame, y)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda X: special.ndtr(X) * special.ndtr(-X), "is not monotone near"),
        (lambda X: special.ndtr(X[:, :2]), "gives 2 columns for 5"),
        (lambda X: special.ndtr(X + X[:, :1]), "would not match"),
    ],
)
def test_a_wrong_claim_of_monotony_is_refused(function, words):
    register_elementwise(kind := step_class(function))
    with pytest.raises(UnsupportedModelError, match=words):
        export_behind(kind())


def test_only_trees_can_follow_a_step_without_a_formula():
    register_elementwise(kind := step_class(special.ndtr))
    model = StackingRegressor([("trees", lgbm()), ("line", Ridge())], cv=2)
    with pytest.raises(UnsupportedModelError, match="Step gives, but only trees can follow"):
        export_behind(kind(), np.nan_to_num(X), model=model)


def test_a_formula_takes_the_place_of_the_code_also_in_a_subclass_and_in_a_wrapper():
    kind = step_class(lambda X: X + special.huber(1e9, X[:, ::-1]))
    register_elementwise(kind, formula=lambda step, X: X + X[:, ::-1] ** 2 / 2)
    fitted = type("Subclass", (kind,), {})().fit(X)
    export_behind(fitted)
    export_behind(FunctionTransformer(lambda X: 2 * fitted.transform(X)))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (lambda step, X: np.maximum(X, 0), "differs from the real one"),
        (lambda step, X: step.transform(X), "own `transform`"),
    ],
)
def test_a_wrong_formula_is_refused(formula, words):
    register_elementwise(kind := step_class(np.abs), formula=formula)
    with pytest.raises(UnsupportedModelError, match=words):
        export_behind(kind())


CODES = {"town 0": 4, "town 1": 1, "town 5": 2}


def encode_towns(X):
    codes = np.frompyfunc(lambda town: CODES.get(town, 0 if town == town else 3), 1, 1)(X["town"].to_numpy())
    return X[NUMBERS].assign(code=codes.astype(int), is_odd=codes.astype(int) % 2 == 1)


def test_an_encoder_is_tabulated():
    register_encoder(kind := step_class(encode_towns), lambda step: {"town": CODES})
    onx = export_behind(kind(), *orders(missing=0.1))
    assert operators(onx).count("LabelEncoder") == 1


def test_an_encoder_of_numbers_in_an_array():
    register_encoder(kind := step_class(lambda X: np.c_[X[:, 0], np.isin(X[:, 1], [2, 5])]), lambda step: {1: [2, 5]})
    frame, y = orders()
    export_behind(kind(), frame[["price", "staff"]].to_numpy(), y)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda X: X[NUMBERS].assign(code=X.town.str.len()), "two unseen values of column 'town'"),
        (lambda X: X[NUMBERS].assign(code=(X.town == "town 1") & (X.tier == "basic")), "several columns"),
        (lambda X: X[NUMBERS].assign(code=X.town.astype("category")), "gives text"),
        (lambda X: X[NUMBERS].assign(price=X.price * 2), "would not match"),
    ],
)
def test_what_is_no_table_of_categories_is_refused(function, words):
    register_encoder(kind := step_class(function), lambda step: {"town": CODES, "tier": ["basic", "新"]})
    with pytest.raises(UnsupportedModelError, match=words):
        export_behind(kind(), *orders())


def model_class(predict, **attributes):
    return type("Model", (), {"predict": lambda self, X: predict(X), "n_features_in_": 5, **attributes})


def stump(value, feature=0, threshold=0.5, **arguments):
    return Tree([1, -1, -1], [2, -1, -1], [feature, 0, 0], [threshold, 0, 0], value, **arguments)


def margins(X):
    X = X.astype(np.float32).astype(np.float64)
    first, second = ~(X[:, 0] > 0.5), X[:, 1] <= 0.1
    return np.c_[np.where(first, 1, -1) + 3, np.where(second, 2, 0) + 4]


TREES = [stump([0, 1, -1], missing_left=True), stump([0, 2, 0], 1, 0.1, output=1, cover=[9, 8, 1])]


@pytest.mark.parametrize(
    ("link", "function"),
    [("identity", np.positive), ("exp", np.exp), (lambda z: z[:, 0] * np.sqrt(z[:, 1]),) * 2],
    ids=["identity", "exp", "function"],
)
def test_trees_from_flat_arrays(link, function):
    kind = model_class(lambda X: function(margins(X)))
    register_trees(kind, lambda model: TreeEnsemble(TREES, base_score=[3, 4], link=link, dtype=np.float32))
    exported(kind(), X)


def test_a_registered_classifier_with_categories():
    def probabilities(X):
        margin = np.where(X["town"].isin(["town 3", "town 1"]) | X["town"].isna(), 2.0, -1.0)
        return special.expit(np.c_[-margin, margin])

    labels = np.array(["no", "yes"])
    kind = model_class(
        lambda X: labels[probabilities(X).argmax(axis=1)],
        predict_proba=lambda self, X: probabilities(X),
        classes_=labels,
    )
    tree = stump([0, 2, -1], feature=1, left_sets={0: [0, 2]}, missing_left=True)
    towns = {1: ["town 1", "town 2", "town 3"]}
    register_trees(kind, lambda model: TreeEnsemble([tree], link="sigmoid", classes=labels, categories=towns))
    exported(kind(), orders(missing=0.1)[0], options=TENSORS)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (TREES, "must return a TreeEnsemble"),
        (TreeEnsemble(TREES, link="logit"), "link must be one of"),
        (TreeEnsemble(TREES, link="softmax", classes=[0, 1, 2]), "3 classes from 2 outputs"),
        (TreeEnsemble([Tree([1, -1, -1], [2, -1], 0, 0.5, [0, 1, 2])]), "`right` and `left` differ in length"),
        (TreeEnsemble([Tree([1, 0, -1], [2, 2, -1], 0, 0.5, [0, 1, 2])]), "cycle"),
        (TreeEnsemble([stump([0, 1, 2], feature=7)]), "column that does not exist"),
        (TreeEnsemble(TREES, base_score=[3, 5]), "would not match"),
    ],
)
def test_wrong_trees_are_refused_with_the_cause(result, words):
    register_trees(kind := model_class(margins), lambda model: result)
    with pytest.raises(UnsupportedModelError, match=words):
        to_onnx(kind(), X[:1])


def test_a_class_can_be_named_without_importing_it():
    kind = step_class(special.ndtr)
    kind.__module__ = "some_library.steps"
    register_elementwise("some_library.Step")
    export_behind(kind(), pd.DataFrame(X).add_prefix("x"))


@pytest.mark.parametrize(
    "register",
    [
        lambda: register_elementwise(StandardScaler()),
        lambda: register_elementwise("sklearn.preprocessing.StandardScaler"),
        lambda: register_elementwise("a.B", breakpoints=[0]),
        lambda: register_elementwise("a.B", formula=abs, breakpoints=list),
        lambda: register_encoder("a.B", {"town": CODES}),
    ],
)
def test_bad_arguments_are_refused_at_once(register):
    with pytest.raises(OptionError):
        register()
