"""Steps that mix the columns of a row: our own, skl2onnx's, and those with a user's converter."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from skl2onnx import to_onnx, update_registered_converter
from skl2onnx.algebra.onnx_ops import OnnxMatMul
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType, guess_numpy_type
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier, VotingRegressor
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_selection import RFE, RFECV
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from support import CLASSIFIERS, TENSORS, classes, exported, forest, lgbm, numbers, run, session, shops, since, xgb

from skl2onnx_ext import UnsupportedModelError

X, Y = numbers(np.float64)
DOUBLE = {"precision": "double"}
#: Older releases leave it out for a batch without missing values.
HAS_INDICATOR = since(sklearn, "1.4")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"weights": "distance", "n_neighbors": 3},
        {"add_indicator": HAS_INDICATOR, "keep_empty_features": True},
        {"missing_values": -1.0},
        {"n_neighbors": 1000, "weights": "distance"},
    ],
    ids=str,
)
def test_knn_imputer_gives_python_s_values(settings):
    """Beside a column of years too. Those cost Python's own distances digits, so the expected values lack them."""
    fitted_on, rows = (numbers(np.float64, missing=0.2, seed=seed, rows=900)[0] for seed in (0, 1))
    fitted_on[:, 3], rows[4] = np.nan, np.nan

    def marked(values, offset):
        return np.nan_to_num(values + np.eye(5)[1] * offset, nan=settings.get("missing_values", np.nan))

    options = {**DOUBLE, "check": "weights" not in settings}  # the check would refuse it for those lost digits
    onx = to_onnx(KNNImputer(**settings).fit(marked(fitted_on, 2000)), marked(rows, 2000)[:1], options=options)
    expected = KNNImputer(**settings).fit(marked(fitted_on, 0)).transform(marked(rows, 0))
    expected[:, 1] += 2000
    errors = np.abs(run(onx, marked(rows, 2000))[0] - expected)
    assert np.quantile(errors, 0.99) < 1e-7
    assert errors.max() < (1e-4 if "weights" in settings else 1e-11)
    assert run(onx, np.ones((2, 5)))[0][:, 0].tolist() == [1, 1]
    assert len(run(onx, rows[:0])[0]) == 0


def test_a_donor_at_distance_zero_takes_all_the_weight():
    imputer = KNNImputer(n_neighbors=3, weights="distance").fit([[1.0, 10], [1, 20], [2, 90], [7, 0]])
    rows = np.array([[1, np.nan], [1.5, np.nan]])
    assert run(to_onnx(imputer, rows, options=DOUBLE), rows)[0][:, 1] == pytest.approx([15, 40])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_knn_imputer_ahead_of_trees(dtype):
    model = make_pipeline(StandardScaler(), KNNImputer(add_indicator=HAS_INDICATOR), lgbm()).fit(
        *numbers(dtype, missing=0.1)
    )
    exported(model, numbers(dtype, missing=0.1, seed=1)[0])


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_normalizer(norm, container):
    fitted_on, rows = (np.where(np.abs(each) > 1, each, 0) for each in (X, numbers(np.float64, seed=1)[0]))
    rows[3], rows[4] = 0, 1e-17
    exported(make_pipeline(Normalizer(norm), xgb()).fit(container(fitted_on), Y), container(rows))


@pytest.mark.parametrize("labels", [[3, 7], [10, 20, 30, 40], ["b", "c", "a"]], ids=str)
@pytest.mark.parametrize("library", ["lgbm", "gb", "forest"])
def test_one_vs_one(labels, library):
    model = OneVsOneClassifier(CLASSIFIERS[library]()).fit(X, np.array(labels)[classes(Y, len(labels))])
    label, scores = run(to_onnx(model, X[:1], options={**TENSORS, **DOUBLE}), X)
    assert label.tolist() == model.predict(X)[:, None].tolist()
    assert scores.shape == (len(X), len(labels))
    np.testing.assert_allclose(scores[:, 1] if len(labels) == 2 else scores, model.decision_function(X), atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        RFE(forest(), n_features_to_select=2),
        RFECV(CLASSIFIERS["xgb"](), cv=2),
        make_pipeline(StandardScaler(), RFE(lgbm())),
        GridSearchCV(RFE(lgbm()), {"n_features_to_select": [3]}, cv=2),
        VotingRegressor([("selected", RFE(forest())), ("all", lgbm())]),
        make_pipeline(make_pipeline(RFE(xgb())), lgbm()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_selector_predicts_at_the_end_and_selects_before_it(model):
    exported(model.fit(X, classes(Y)), X)


@pytest.mark.parametrize("alternate_sign", [False, True])
def test_hashed_texts_that_cancel_are_a_stored_zero(alternate_sign):
    texts = np.random.default_rng(0).choice(list("abcdefghijkl"), (400, 3)).astype(object)
    hasher = FeatureHasher(4, input_type="string", alternate_sign=alternate_sign)
    hashed = hasher.transform(texts)
    assert (hashed.data == 0).any() == alternate_sign
    exported(make_pipeline(hasher, xgb()).fit(texts, np.diff(hashed.indptr)), texts)


def test_dictionaries_where_a_zero_and_an_absent_key_are_the_same():
    types = [("X", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    records = [{"count": float(i % 4), **({"extra": 1.0} if i % 3 else {})} for i in range(120)]
    y, arguments = np.arange(120) % 3 + np.arange(120) % 4, {"initial_types": types, "options": {"check": False}}
    for steps in ((DictVectorizer(sparse=False), xgb()), (DictVectorizer(), lgbm())):
        model = make_pipeline(*steps).fit(records, y)
        loaded = session(to_onnx(model, **arguments))
        got = [loaded.run(None, {"X": record})[0].item() for record in records[:12]]
        assert got == pytest.approx(model.predict(records[:12]), rel=1e-5, abs=1e-6)


class Mixer(TransformerMixin, BaseEstimator):
    """Its converter reads one matrix."""

    def __init__(self, fault=None):
        self.fault = fault

    def fit(self, X, y=None):
        self.n_features_in_, self.steps = X.shape[1], (1, 2)
        return self

    def transform(self, X):
        return np.asarray(X) @ np.ones((self.n_features_in_, 1), np.float32)


def mixer_shape(operator):
    operator.outputs[0].type = type(operator.inputs[0].type)([None, 1])


def convert_mixer(scope, operator, container):
    if operator.raw_operator.fault:
        raise ValueError("takes one input" if len(operator.inputs) > 1 else operator.raw_operator.fault)
    weights = np.ones((operator.raw_operator.n_features_in_, 1), guess_numpy_type(operator.inputs[0].type))
    node = OnnxMatMul(operator.inputs[0], weights, output_names=operator.outputs, op_version=container.target_opset)
    node.add_to(scope, container)


update_registered_converter(Mixer, "Mixer", mixer_shape, convert_mixer)
FRAME = pd.DataFrame(X, columns=list("abcde"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_user_s_converter_gets_one_matrix_in_a_column_transformer(dtype):
    columns = make_column_transformer((Mixer(), ["a", "c"]), remainder="passthrough")
    exported(make_pipeline(columns, lgbm()).fit(FRAME.astype(dtype), Y), FRAME.astype(dtype))


def test_the_error_of_the_attempt_that_mattered_is_reported():
    frame = FRAME.astype(np.float32)
    with pytest.raises(UnsupportedModelError, match="the real cause"):
        to_onnx(make_pipeline(Mixer("the real cause"), lgbm()).fit(frame, Y), frame)


def test_an_attribute_named_steps_need_not_hold_steps():
    rows = X.astype(np.float32)
    np.testing.assert_allclose(run(to_onnx(Mixer().fit(rows), rows[:1]), rows)[0][:, 0], rows.sum(axis=1), atol=1e-4)


class FloatsOnly(Mixer):
    pass


def convert_floats_only(scope, operator, container):
    if not isinstance(operator.inputs[0].type, FloatTensorType):
        raise TypeError("floats only")
    convert_mixer(scope, operator, container)


update_registered_converter(FloatsOnly, "FloatsOnly", mixer_shape, convert_floats_only)


def test_a_double_step_is_rounded_to_float_only_on_request():
    model = make_pipeline(FloatsOnly(), lgbm()).fit(X, Y)
    with pytest.raises(UnsupportedModelError, match=r"float64 input.*floats only.*precision='float'"):
        to_onnx(model, X[:1])
    exported(model, X, options={"floatsonly__precision": "float"})


def test_support_vectors_beside_trees_meet_double_precision():
    model = VotingRegressor([("svm", SVR()), ("trees", lgbm())]).fit(X, Y)
    exported(model, X, 1e-10, options=DOUBLE)
    exported(model, X, options={**DOUBLE, "svm__precision": "float"})


def test_a_float_operator_ahead_of_trees_is_no_reason_to_refuse():
    model = StackingClassifier([("svm", SVC())], CLASSIFIERS["lgbm"](), cv=2).fit(X, classes(Y, 3))
    assert (run(to_onnx(model, X[:1]), X)[0] == model.predict(X)).mean() > 0.99


def test_a_frame_pipeline_without_trees_needs_no_option():
    frame, y = shops(text=object, missing=0.1)
    numeric = make_pipeline(SimpleImputer(), StandardScaler())
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer((numeric, ["staff"]), (text, ["town", "tier"]))
    exported(make_pipeline(columns, LogisticRegression()).fit(frame, classes(y)), frame)
