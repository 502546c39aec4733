"""Every export is compared with its model. The faults here come from converters that users could write."""

import numpy as np
import pandas as pd
import pytest
from skl2onnx import convert_sklearn, to_onnx, update_registered_converter
from skl2onnx.algebra.onnx_ops import OnnxIdentity
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support import exported, lgbm, numbers, run, xgb

from skl2onnx_ext import InputError, UnsupportedModelError

X, Y = numbers(missing=0.1)
SAMPLE = np.ones((1, 5), np.float32)


class ConvertedAsIdentity(TransformerMixin, BaseEstimator):
    def __init__(self, function=np.positive):
        self.function = function

    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return self.function(np.asarray(X))


def same_shape(operator):
    operator.outputs[0].type = operator.inputs[0].type


def identity(scope, operator, container):
    node = OnnxIdentity(operator.inputs[0], output_names=operator.outputs, op_version=container.target_opset)
    node.add_to(scope, container)


update_registered_converter(ConvertedAsIdentity, "ConvertedAsIdentity", same_shape, identity)

FAULTS = {
    "negative values": np.abs,
    "zeros": lambda x: np.where(x == 0, np.float32(50), x),
    "large values": lambda x: np.where(np.abs(x) > 300, -x, x),
    "missing values": lambda x: np.where(np.isnan(x), np.float32(-50), x),
}


def pipeline(function):
    return make_pipeline(StandardScaler(with_mean=False), ConvertedAsIdentity(function), lgbm()).fit(X, Y)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_the_sample_does_not_show_names_its_step_a_row_and_both_values(fault):
    words = r"step 'convertedasidentity'.*synthetic row, Python gives scores \S+ and the file scores \S+ The row is \{"
    with pytest.raises(UnsupportedModelError, match=words):
        to_onnx(pipeline(FAULTS[fault]), SAMPLE)


def test_a_fault_in_one_column_of_a_frame():
    frame = pd.DataFrame(X, columns=list("abcde"))
    columns = make_column_transformer((ConvertedAsIdentity(np.abs), ["a"]), remainder="passthrough")
    with pytest.raises(UnsupportedModelError, match=r"'columntransformer__convertedasidentity'.*'a': -"):
        to_onnx(make_pipeline(columns, lgbm()).fit(frame, Y), frame.abs()[:1])


def test_a_sample_of_zeros_still_gives_rows_of_both_signs():
    with pytest.raises(UnsupportedModelError, match="convertedasidentity"):
        to_onnx(pipeline(np.abs), 0 * SAMPLE)


def test_an_export_without_a_sample_is_checked_too():
    with pytest.raises(UnsupportedModelError, match="convertedasidentity"):
        convert_sklearn(pipeline(np.abs), initial_types=[("X", FloatTensorType([None, 5]))])


def test_the_option_skips_the_check_and_changes_no_byte():
    assert run(to_onnx(pipeline(np.abs), SAMPLE, options={"check": False}), X)[0].shape == (len(X), 1)
    right = pipeline(np.positive)
    assert to_onnx(right, SAMPLE) == to_onnx(right, SAMPLE, options={"check": False})


def test_nodes_of_another_converter_are_refused_if_no_row_can_try_them():
    model = pipeline(np.positive)
    model[1].function = None
    with pytest.raises(InputError, match=r"ConvertedAsIdentity could not be checked.*TypeError.*Give a sample"):
        to_onnx(model, SAMPLE)


def test_without_such_nodes_a_model_that_rejects_every_row_gives_a_warning():
    model = lgbm().fit(X, Y)
    model.predict = None
    with pytest.warns(UserWarning, match="could not be checked.*TypeError") as caught:
        to_onnx(model, SAMPLE)
    assert caught[-1].filename == __file__


def test_rounding_does_not_excuse_a_row_of_the_sample():
    rows = np.arange(1, 601, dtype=np.float32)[:, None]
    model = make_pipeline(ConvertedAsIdentity(), DecisionTreeRegressor()).fit(rows, rows[:, 0] > 400)
    model[0].function = lambda x: np.where(x == 400.499, np.float32(400.501), x)
    to_onnx(model, rows)
    rows[333] = 400.499
    with pytest.raises(UnsupportedModelError, match=r"row of the sample.*400\.49.*within rounding error.*np\.round"):
        to_onnx(model, rows)


def test_a_tie_does_not_excuse_the_label_of_a_row_of_the_sample():
    rows, weights = np.zeros((2, 1), np.float32), [1, 1 + 1e-9]
    model = DecisionTreeClassifier().fit(rows, [0, 1], sample_weight=weights)
    with pytest.raises(UnsupportedModelError, match=r"two classes tie.*precision='double'"):
        to_onnx(model, rows)
    assert run(to_onnx(model, rows, options={"precision": "double", "zipmap": False}), rows)[0].tolist() == [1, 1]


LEVEL = np.arange(120) % 4
COLUMNS = {
    "booleans": pd.Series(LEVEL > 1),
    "nullable booleans": pd.Series(LEVEL > 1, dtype="boolean"),
    "long ids": pd.Series(10**17 + LEVEL),
    "int16": pd.Series(LEVEL, dtype="int16"),
    "float32": pd.Series(LEVEL / 10, dtype="float32"),
    "nullable uint8": pd.Series(LEVEL, dtype="UInt8"),
    "nullable float32": pd.Series(LEVEL / 10, dtype="Float32"),
    "Arrow int32": pd.Series(LEVEL, dtype="int32[pyarrow]"),
}
MODELS = {
    "booster": lambda: lgbm(n_estimators=3),
    "joined and scaled": lambda: make_pipeline(
        make_column_transformer(("passthrough", ["level", "x"])), StandardScaler(), xgb(n_estimators=9)
    ),
    "own code": lambda: make_pipeline(FunctionTransformer(lambda X: X.assign(x=X.x * 2)), lgbm(n_estimators=3)),
}


def with_level(column):
    frame = pd.DataFrame({"level": column, "x": np.random.default_rng(0).normal(size=len(LEVEL)).astype(np.float32)})
    return frame, LEVEL + frame.x


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("column", COLUMNS)
def test_categories_that_are_not_text(column, model):
    frame, y = with_level(COLUMNS[column].astype("category"))
    exported(MODELS[model]().fit(frame, y), frame)


@pytest.mark.parametrize("dtype", ["Float32", "Sparse[int]", "Sparse[bool]"])
def test_own_code_is_tried_only_with_values_that_its_column_can_hold(dtype):
    frame, y = with_level(pd.Series(LEVEL).astype(dtype))
    exported(MODELS["own code"]().fit(frame, y), frame)
