"""The check allows honest rounding, and no more: its tolerance comes from real predictions."""

from itertools import product

import lightgbm
import numpy as np
import onnx
import pytest
import xgboost
from changed_files import with_last_node
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx import convert_sklearn, to_onnx, update_registered_converter
from skl2onnx.algebra.onnx_ops import OnnxAdd, OnnxCast, OnnxMatMul
from skl2onnx.common.data_types import FloatTensorType
from skl2onnx.common.shape_calculator import calculate_linear_regressor_output_shapes
from sklearn.cluster import KMeans
from sklearn.ensemble import VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from support import TENSORS, assert_same, cents, classes, lgbm, numbers, run

from skl2onnx_ext import UnsupportedModelError, verify


def with_a_day():
    X, y = numbers(np.float64)
    day = np.random.default_rng(0).integers(1, 31, len(X))
    return np.column_stack([X, 20240300 + day]), y + day / 4


@pytest.mark.parametrize("rows", [1, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("tolerance", [None, pytest.param(1e-5, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "model", [LinearRegression(), VotingRegressor([("a", LinearRegression()), ("b", lgbm())]), lgbm(linear_tree=True)]
)
def test_huge_synthetic_predictions_hide_no_error_in_the_given_rows(model, tolerance, rows):
    X, y = with_a_day()
    onx = to_onnx(model.fit(X, y), X[:1])
    shifted = with_last_node(onx, "Add", run(onx, X)[0].dtype.type(y.std() / 1000))
    assert verify(model, onx, X[:rows], tolerance=tolerance, made_up_rows=tolerance is None).ok
    assert verify(model, shifted, X[:rows], tolerance=tolerance).rows_differing[:rows] == list(range(rows))


class InFloat32(LinearRegression):
    """Its converter multiplies the weights by `error`."""

    error = 1


def in_float32(scope, operator, container):
    model, version = operator.raw_operator, {"op_version": container.target_opset}
    x = OnnxCast(operator.inputs[0], to=onnx.TensorProto.FLOAT, **version)
    product = OnnxMatMul(x, np.float32(model.coef_[:, None] * model.error), **version)
    OnnxAdd(product, np.float32([model.intercept_]), output_names=operator.outputs, **version).add_to(scope, container)


def float_column(operator):
    operator.outputs[0].type = FloatTensorType([None, 1])


update_registered_converter(InFloat32, "InFloat32", float_column, in_float32)


@pytest.mark.parametrize("rows", [1, 300])
def test_another_converter_is_held_to_the_same_tolerance(rows):
    X, y = numbers()
    model = InFloat32().fit(X, y)
    to_onnx(model, X[:rows])
    model.error = 1.0002
    with pytest.raises(UnsupportedModelError, match="would not match"):
        to_onnx(model, X[:rows])


@pytest.mark.parametrize("rows", [1, 300])
def test_float32_must_not_cost_a_double_row_its_digits(rows):
    X, y = with_a_day()
    with pytest.raises(UnsupportedModelError, match="row of the sample"):
        to_onnx(InFloat32().fit(X, y), X[:rows])


def test_nor_does_a_sample_that_rounds_well_by_luck_hide_that():
    X, y = with_a_day()
    model = InFloat32().fit(X, y)
    errors = np.abs(run(to_onnx(model, X[:1], options={"check": False}), X)[0].ravel() / model.predict(X) - 1)
    assert errors.min() < 1e-3
    with pytest.raises(UnsupportedModelError, match="large terms cancel"):
        to_onnx(model, X[[errors.argmin()]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_terms_may_cancel_in_the_only_row_of_the_sample(dtype):
    X, y = numbers(dtype)
    model = InFloat32().fit(X, y - LinearRegression().fit(X, y).predict(X[:1]) + 0.002)
    assert_same(model, to_onnx(model, X[:1]), X)


@pytest.mark.parametrize("model", [InFloat32(), LinearRegression(), KMeans(3, n_init=1, random_state=0)])
def test_python_s_own_rounding_in_float32_is_no_fault(model):
    X, y = numbers()
    X += 300
    assert verify(model.fit(X, y), to_onnx(model, X), X).ok


def test_a_model_whose_own_result_is_mostly_rounding_is_refused():
    """With a few columns, numpy may add the terms in the same order as onnxruntime."""
    X = np.random.default_rng(0).normal(1e5, 1, (400, 60)).astype(np.float32)
    with pytest.raises(UnsupportedModelError, match=r"large terms cancel.*StandardScaler"):
        to_onnx(InFloat32().fit(X, (X - 1e5).sum(axis=1)), X)


def test_a_label_may_flip_at_a_tie():
    X, y = numbers()
    model = LogisticRegression().fit(X, classes(y))
    on_boundary = np.float32(X - np.outer(model.decision_function(X), model.coef_ / np.square(model.coef_).sum()))
    onx = to_onnx(model, on_boundary, options=TENSORS)
    assert verify(model, onx, on_boundary).ok
    model.intercept_ += 0.01
    assert verify(model, onx, on_boundary, made_up_rows=False).labels_differing


@pytest.mark.slow
def test_so_may_one_where_words_of_equal_weight_cancel():
    words = ["aa", "bb", "cc", "dd", "ee", "ff"]
    training = [" ".join(np.repeat(each, np.arange(1, 7))) for each in (words, words[::-1])]
    texts = np.array([" ".join(each) for each in product(words, repeat=4)], object)
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(training, [0, 1])
    assert_same(model, to_onnx(model, texts, options=TENSORS), texts)


def test_skl2onnx_s_float32_nodes_may_round_the_probabilities_of_extreme_rows():
    X, y = numbers()
    model = GaussianNB().fit(np.float64(X) + 3, classes(y))
    assert_same(model, to_onnx(model, X[:1], target_opset=11), X)


class OwnXGBoost(xgboost.XGBRegressor):
    pass


class OwnLightGBM(lightgbm.LGBMRegressor):
    pass


update_registered_converter(OwnXGBoost, "OwnXGBoost", calculate_linear_regressor_output_shapes, convert_xgboost)
update_registered_converter(
    OwnLightGBM, "OwnLightGBM", calculate_linear_regressor_output_shapes, convert_lightgbm, options={"split": None}
)
OPSETS = {"": 15, "ai.onnx.ml": 2}


def test_a_registered_converter_may_round_its_sums():
    X = np.abs(numbers()[0][:, :2]) + 3
    model = OwnXGBoost(n_jobs=1).fit(X, classes(X.sum(axis=1), 3))
    onx = convert_sklearn(model, initial_types=[("X", FloatTensorType([None, 2]))], target_opset=OPSETS)
    assert_same(model, onx, X)


def test_a_registered_converter_may_round_its_thresholds_and_verify_tells():
    X, y, on_thresholds = cents(np.float32)
    model = lgbm(OwnLightGBM).fit(X, y)
    onx = to_onnx(model, X, target_opset=OPSETS)
    assert_same(model, onx, X)
    assert not verify(model, onx, X).ok
    with pytest.raises(UnsupportedModelError, match="row of the sample"):
        to_onnx(model, on_thresholds, target_opset=OPSETS)
