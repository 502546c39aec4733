"""What tracing promises about the file, the user's objects and the rest of the package."""

import builtins
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pandas as pd
import pytest
from own_code_support import orders
from skl2onnx import to_onnx, update_registered_converter
from skl2onnx.algebra.onnx_ops import OnnxNeg
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import REGRESSORS, TAKE_NAN, assert_same, exported, lgbm, numbers, operators, run, xgb

from skl2onnx_ext import feeds, verify

X = orders()
Y = (np.log1p(X.price) + X.delta * X["count"] + X.day.dt.month / 4 + X.town.str.len() / 5).fillna(0)


def fitted(function, *steps, data=X):
    return make_pipeline(FunctionTransformer(function), *steps).fit(data, Y)


def of_one_column(values):
    x = values[:, 0]
    return np.c_[np.exp(x / 3), np.clip(values[:, 1] * 2 - 1, -3, 3), 1 / (np.exp(-values[:, 2] / 9) + 1)]


@pytest.mark.parametrize("library", REGRESSORS)
def test_a_monotone_function_of_one_column_adds_no_node(library):
    values, y = numbers(missing=0.1 * (library in TAKE_NAN))
    onx = exported(make_pipeline(FunctionTransformer(of_one_column), REGRESSORS[library]()).fit(values, y), values)
    assert not {"Exp", "Where", "Less", "Reciprocal"} & set(operators(onx))


@pytest.mark.parametrize("precision", ["auto", "double", "float"])
def test_every_precision(precision):
    def features(X):
        return pd.DataFrame({"a": np.log1p(X.price / (X["count"] + 2)), "b": X.town.map({"Oslo": 0.3}) * X.delta})

    model = fitted(features, lgbm())
    onx = to_onnx(model, X[:1], options={"precision": precision})
    assert verify(model, onx, X).ok
    inferred = onnx.shape_inference.infer_shapes(onx).graph.value_info
    has_doubles = any(each.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE for each in inferred)
    assert has_doubles == (precision != "float")


def test_common_text_code_needs_only_standard_operators():
    def features(X):
        town = X.town.str.strip().str.lower()
        return pd.DataFrame(
            {
                "town": town,
                "pair": town + "/" + X.code.str[0],
                "title": X.name.str.split(", ").str[1].str.replace(".", ""),
                "long": X.name.str.len() > 20,
                "doctor": X.name.str.lower().str.contains("dr", na=False),
            }
        ).astype(str)

    onx = exported(fitted(features, OneHotEncoder(handle_unknown="ignore"), xgb()), X)
    assert {each.domain for each in onx.opset_import} == {"", "ai.onnx.ml"}


def test_empty_text_is_not_missing_text():
    def decks(X):
        return X.code.str.strip().str[:1].to_frame()

    imputer = SimpleImputer(strategy="constant", fill_value="unknown")
    model = fitted(decks, imputer, OneHotEncoder(handle_unknown="ignore"), xgb())
    assert {"", "unknown"} <= set(model[2].categories_[0])
    exported(model, X)


def test_a_sample_that_shows_none_for_missing_text():
    data = X[["town"]].astype(object).where(X[["town"]].notna(), None)
    model = fitted(lambda X: X.town.map(str).to_frame(), OneHotEncoder(handle_unknown="ignore"), xgb(), data=data)
    with pytest.raises(RuntimeError, match="missing text was None"):
        to_onnx(model, data[:1])
    exported(model, data, sample=data[data.town.isna()][:1])


@pytest.mark.parametrize("dtype", ["datetime64[ns]", "datetime64[s]", "datetime64[us, Asia/Tokyo]"])
def test_a_date_that_is_read_goes_in_as_milliseconds(dtype):
    day = X.day.dt.tz_localize("Asia/Tokyo", ambiguous="NaT", nonexistent="NaT") if "Tokyo" in dtype else X.day
    data = pd.DataFrame({"read": day.astype(dtype), "dropped": X.day})
    onx = exported(fitted(lambda X: np.c_[X.read.dt.month, X.read.dt.hour], lgbm(), data=data), data)
    assert [each.type.tensor_type.elem_type for each in onx.graph.input] == [
        onnx.TensorProto.DOUBLE,
        onnx.TensorProto.STRING,
    ]
    dates = pd.to_datetime(pd.Series(["1970-01-02 00:00:01", None])).dt.tz_localize(day.dt.tz)
    np.testing.assert_array_equal(feeds(onx, data[:2].assign(read=dates))["read"], [[86_401_000], [np.nan]])


def test_dates_that_reach_the_trees_are_refused():
    model = fitted(lambda X: X[["day"]], OneHotEncoder(), xgb(), data=X.fillna({"day": X.day[0]}))
    with pytest.raises(ValueError, match="'day' holds dates"):
        to_onnx(model, X[:1])


def test_one_matrix_as_the_input_of_code_for_frames():
    frame = X[["price", "delta"]].astype(np.float32)
    model = fitted(lambda X: X.assign(ratio=X.price / X.delta), lgbm(), data=frame)
    onx = to_onnx(model, initial_types=[("X", FloatTensorType([None, 2]))])
    assert_same(model, onx, frame)


def test_an_export_without_a_sample():
    frame = X[["price", "town"]]
    model = fitted(lambda X: X.assign(town=X.town.str.len() / X.price), lgbm(), data=frame)
    types = [("price", DoubleTensorType([None, 1])), ("town", StringTensorType([None, 1]))]
    assert_same(model, to_onnx(model, initial_types=types), frame)


@pytest.mark.parametrize("arguments", [{"target_opset": 12}, {"options": {"trees": "tensor"}}], ids=str)
def test_code_on_numbers_needs_no_newer_operator(arguments):
    def features(X):
        return np.c_[X["count"].map({1: 3, 2: 5}) * X.delta, pd.cut(X.price * X.delta, [-9, 0, 5], labels=False)]

    frame = X[["price", "delta", "count"]]
    exported(fitted(features, xgb(), data=frame), frame, **arguments)


class Stateful(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.seen_, self.calls_, self.shift_ = [], 0, np.array([1.0, 2.0])
        return self

    def transform(self, X):
        self.seen_.append(X.shape[1])
        self.calls_ += 1
        X["price"] = X["price"].fillna(0)
        return X[["price", "delta"]] + self.shift_


def test_nothing_of_the_users_or_of_pythons_changes():
    model, sample = make_pipeline(Stateful(), lgbm()).fit(X.copy(), Y), X[:50].copy()
    before = pickle.dumps(model[0]), [dict(vars(each)) for each in (builtins, np, pd, pd.Series, Stateful)]
    to_onnx(model, sample)
    assert pickle.dumps(model[0]) == before[0]
    assert all(
        vars(each)[name] is value
        for each, own in zip((builtins, np, pd, pd.Series, Stateful), before[1], strict=True)
        for name, value in own.items()
    )
    pd.testing.assert_frame_equal(sample, X[:50])


class FittedTables(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.medians_ = X[["price", "delta"]].median()
        self.towns_ = X.groupby("town")[["price", "delta"]].mean()
        return self

    def transform(self, X):
        filled = X[self.medians_.index].fillna(self.medians_)
        return (filled - self.medians_).assign(
            local=X.town.map(self.towns_.price), relative=filled.price / self.towns_.loc["Oslo", "price"]
        )


def test_fitted_tables_of_a_model_that_was_just_unpickled():
    """pandas has not yet built the hash tables of their indexes."""
    model = pickle.loads(pickle.dumps(make_pipeline(FittedTables(), lgbm()).fit(X, Y)))
    exported(model, X)


def test_threads_give_the_same_bytes():
    model = fitted(lambda X: X[["price"]].assign(a=X.town.apply(lambda s: s in {"Oslo", "Rome"}) * X.delta), lgbm())
    with ThreadPoolExecutor(4) as pool:
        files = list(pool.map(lambda _: to_onnx(model, X[:1]).SerializeToString(), range(4)))
    assert len(set(files)) == 1


def test_a_registered_converter_wins():
    class Negated(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            return self

        def transform(self, X):
            return -X

    def shapes(operator):
        operator.outputs[0].type = operator.inputs[0].type

    def convert(scope, operator, container):
        node = OnnxNeg(operator.inputs[0], op_version=container.target_opset, output_names=operator.outputs)
        node.add_to(scope, container)

    values, y = numbers()
    model = make_pipeline(Negated(), lgbm()).fit(values, y)
    traced = exported(model, values)
    update_registered_converter(Negated, "Negated", shapes, convert)
    assert operators(exported(model, values)).count("Neg") == operators(traced).count("Neg") + 1


def test_a_series_as_the_input_of_a_function():
    length = FunctionTransformer(lambda names: names.str.len().to_frame())
    exported(make_pipeline(make_column_transformer((length, "name")), lgbm()).fit(X, Y), X)
    exported(make_pipeline(length, lgbm()).fit(X.name, Y), X.name)


def test_a_classifier_that_gives_only_labels():
    class Grades(BaseEstimator):
        classes_ = np.array(["high", "low"])

        def fit(self, X, y):
            self.model_ = lgbm().fit(X, y)
            return self

        def predict(self, X):
            return np.where(self.model_.predict(X) > 0, "high", "low")

    values, y = numbers()
    model = Grades().fit(values, y)
    labels, shares = run(to_onnx(model, values[:1], options={"zipmap": False}), values)
    assert labels.tolist() == model.predict(values).tolist()
    assert (shares[:, 0] == (labels == "high")).all()
