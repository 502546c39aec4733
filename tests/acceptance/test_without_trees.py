"""A model without trees takes the checked route, and keeps the inputs and outputs that skl2onnx gives it."""

import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.algebra.onnx_ops import OnnxAdd
from skl2onnx.common.data_types import FloatTensorType
from skl2onnx.common.exceptions import MissingShapeCalculator
from skl2onnx.helpers import collect_intermediate_steps
from skl2onnx.helpers.integration import add_onnx_graph
from sklearn import cluster, compose, decomposition, feature_selection, impute, linear_model, manifold, svm
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from support import assert_same, classes, interface, lgbm, numbers, operators, run, session, shops, uninstalled

import skl2onnx_ext
from skl2onnx_ext import ExportError, InputError, RejectedRowError, UnfittedModelError

X, Y = numbers()
LABELS = classes(Y, 3)
TYPES = [("X", FloatTensorType([None, 5]))]


def with_a_day(seed=0):
    """Whole numbers. The last column is a day, such as 20240301."""
    rows, y = numbers(np.int64, seed=seed)
    day = np.random.default_rng(seed).integers(1, 31, len(y))
    return np.c_[rows, 20240300 + day], y + day / 4


def encoded(last, *columns):
    return make_pipeline(compose.make_column_transformer((pre.OneHotEncoder(), list(columns))), last)


@pytest.mark.parametrize(
    ("model", "dtype", "options"),
    [
        (linear_model.LogisticRegression(), np.float64, {"zipmap": False}),
        (linear_model.LogisticRegression(), np.int64, {"zipmap": "columns"}),
        (svm.LinearSVC(dual=False), np.float32, {}),
        (cluster.KMeans(2, n_init=1), np.float32, {}),
        (make_pipeline(pre.KBinsDiscretizer(encode="onehot-dense"), linear_model.Ridge()), np.float64, {}),
        (make_pipeline(pre.StandardScaler(), decomposition.PCA(2)), np.float64, {}),
        (compose.make_column_transformer((pre.RobustScaler(), [0]), (pre.MinMaxScaler(), [2])), np.float32, {}),
        (make_union(pre.MaxAbsScaler(), pre.PolynomialFeatures()), np.float32, {}),
        (feature_selection.SelectKBest(k=2), np.int64, {}),
        (impute.SimpleImputer(strategy="most_frequent"), np.int64, {}),
        (feature_selection.RFE(linear_model.Ridge()), np.float32, {}),
    ],
    ids=lambda each: type(each).__name__ if hasattr(each, "fit") else "",
)
def test_the_inputs_and_outputs_are_those_of_skl2onnx_with_or_without_the_check(model, dtype, options):
    rows = X.astype(dtype)
    model.fit(rows, LABELS)
    with uninstalled():
        plain = to_onnx(model, rows[:1], options=options or None)
    if hasattr(model, "get_support"):  # skl2onnx 1.17 declares the width of the input
        plain.graph.output[0].type.tensor_type.shape.dim[1].dim_value = model.get_support().sum()
    ours = to_onnx(model, rows[:1], options=options)
    assert (
        interface(ours) == interface(plain) == interface(to_onnx(model, rows[:1], options={**options, "check": False}))
    )
    for got, want in zip(run(ours, rows), run(skl2onnx_ext.repair(plain).model, rows), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-3)


def test_columns_keep_the_names_and_types_that_skl2onnx_gives_them():
    frame = pd.DataFrame({"variable": np.array(["a", "b"], object)[LABELS % 2], "level": pd.Categorical(LABELS)})
    model = encoded(linear_model.Ridge(), "variable", "level").fit(frame, Y)
    with uninstalled():
        plain = to_onnx(model, frame[:1])
    assert interface(to_onnx(model, frame[:1])) == interface(plain)


def test_a_text_category_that_starts_with_a_gap_is_not_declared_as_an_integer():
    frame = pd.DataFrame({"plan": pd.Categorical(np.array([np.nan, "a", "b"], object)[np.r_[0, LABELS[1:]]])})
    model = encoded(linear_model.Ridge(), "plan").fit(frame, Y)
    assert_same(model, to_onnx(model, frame[:1]), frame)


def test_integers_stay_integers_unless_the_result_has_fractions():
    rows = np.array([[2**60 + 1, 1], [3, 2], [5, 2]])
    selector = compose.make_column_transformer(("passthrough", [0])).fit(rows)
    assert run(to_onnx(selector, rows[:1]), rows)[0].tolist() == rows[:, :1].tolist()
    mixed = compose.make_column_transformer(("passthrough", [1]), (pre.StandardScaler(), [1])).fit(rows)
    for model in (mixed, pre.QuantileTransformer(n_quantiles=3).fit(rows)):
        np.testing.assert_allclose(run(to_onnx(model, rows[:1]), rows)[0], model.transform(rows), rtol=1e-6)


def test_a_row_that_python_rejects_gets_no_answer():
    frame, y = shops(text=object)
    model = encoded(linear_model.Ridge(), "town").fit(frame[["town"]], y)
    with pytest.raises(RejectedRowError, match=r"'town' holds a category that OneHotEncoder has not seen"):
        skl2onnx_ext.load(to_onnx(model, frame[["town"]])).predict({"town": "Atlantis"})


def test_so_does_a_row_whose_power_overflows():
    model = pre.PowerTransformer().fit(np.abs(X[:, :1]) / 100)
    with pytest.raises(ValueError, match="infinity"):
        model.transform(row := np.float32([[-1000]]))
    with pytest.raises(RejectedRowError, match="its power overflows"):
        skl2onnx_ext.load(to_onnx(model, X[:1, :1])).predict(row)


class SinceMarch(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return (X[:, -1] - 20240300) / 4


@pytest.mark.parametrize(
    "model",
    [
        SinceMarch(),
        make_pipeline(decomposition.PCA(svd_solver="full"), linear_model.Ridge()),
        make_pipeline(pre.StandardScaler(), pre.PolynomialFeatures(), linear_model.Ridge()),
        make_pipeline(pre.StandardScaler(), skl2onnx.sklapi.CastTransformer(np.float32), linear_model.Ridge()),
    ],
    ids=["own code", "delegated", "products", "cast"],
)
def test_steps_compute_from_large_integers_in_double(model):
    model, rows = model.fit(*with_a_day()), with_a_day(1)[0]
    onx = to_onnx(model, rows[:1])
    assert_same(model, onx, rows)
    assert run(onx, rows)[0].dtype == np.float32


@pytest.mark.parametrize("labels", [["b", "a", "ç", "a"], [7, 3, 9, 3], [1, 0, 0, 1]], ids=str)
@pytest.mark.parametrize("kind", [pre.LabelEncoder, pre.LabelBinarizer])
def test_labels_are_encoded(kind, labels):
    model = kind().fit(labels)
    assert (
        skl2onnx_ext.load(to_onnx(model, labels)).predict(np.array(labels)).tolist() == model.transform(labels).tolist()
    )


def test_a_list_of_texts_or_of_rows_is_a_sample():
    texts = ["late parcel", "great café", "late refund", "great box"]
    model = make_pipeline(TfidfVectorizer(), linear_model.Ridge()).fit(texts, [0, 1, 0, 1])
    assert_same(model, to_onnx(model, texts[:1]), np.array(texts, object))
    model = linear_model.Ridge().fit(X, Y)
    assert_same(model, to_onnx(model, X[:1].tolist()), X.astype(float))


@pytest.mark.parametrize(
    ("model", "sample", "error", "message"),
    [
        (decomposition.PCA(), X, UnfittedModelError, "PCA: it is not fitted"),
        (linear_model.Ridge().fit(X, Y), X[0], InputError, r"fitted on 5 columns.*X\[:1\]"),
        (linear_model.Ridge().fit(X, Y), {"a": 1}, InputError, "The sample must be .* not dict"),
        (feature_selection.SelectKBest(k=0).fit(X, LABELS), X, ExportError, "gives no column"),
        (
            make_pipeline(pre.StandardScaler(), manifold.Isomap(), linear_model.Ridge()).fit(X[:30], Y[:30]),
            pd.DataFrame(X).add_prefix("x"),
            MissingShapeCalculator,
            r"^Cannot export step 'isomap' \(Isomap\): neither skl2onnx nor skl2onnx_ext has a converter.*shows\.$",
        ),
        (make_pipeline(pre.Normalizer(), pre.OrdinalEncoder()).fit(X), X, ExportError, "the last bit decides"),
    ],
    ids=["unfitted", "one axis", "dict", "no column", "no converter", "fractions as categories"],
)
def test_a_failure_names_its_true_cause(model, sample, error, message):
    with pytest.raises(error, match=message) as caught:
        to_onnx(model, sample)
    assert isinstance(caught.value, ExportError)


@pytest.mark.parametrize(
    "limit", [{"target_opset": 7}, {"white_op": {"Scaler", "LinearRegressor", "Identity"}}], ids=["opset", "operators"]
)
def test_limits_that_rule_our_nodes_out_give_those_of_skl2onnx(limit):
    model = make_pipeline(pre.StandardScaler(), linear_model.Ridge()).fit(X, Y)
    with pytest.warns(UserWarning, match="does not reject the rows that Python rejects") as caught:
        onx = to_onnx(model, X[:1], **limit)
    assert caught[-1].filename == __file__
    assert "LinearRegressor" in operators(onx)
    assert_same(model, onx, X)


def test_where_skl2onnx_fails_too_the_error_names_the_limit():
    with pytest.raises(ExportError, match="target_opset 7 is too low"):
        to_onnx(pre.QuantileTransformer(n_quantiles=3).fit(X), X[:1], target_opset=7)


def test_those_nodes_are_checked_too():
    rows, y = with_a_day()
    model = linear_model.LinearRegression().fit(rows, y)
    with pytest.raises(ExportError, match="would not match the Python model"):
        to_onnx(model, rows[:1], white_op={"Cast", "LinearRegressor", "Identity"})


@pytest.mark.parametrize("last", [linear_model.LogisticRegression, lambda: lgbm()], ids=["linear", "trees"])
def test_intermediate_steps_give_each_steps_result(last):
    columns = compose.make_column_transformer((pre.StandardScaler(), [0, 1]), (pre.MinMaxScaler(), [2]))
    model = make_pipeline(columns, pre.MaxAbsScaler(), last()).fit(X, LABELS)
    steps = collect_intermediate_steps(model, "model", TYPES)
    assert [type(each["model"]) for each in steps] == [pre.StandardScaler, pre.MinMaxScaler, *map(type, model[1:])]
    model.predict(X)  # the helper has made each step record its results
    for step in steps:
        recorded = step["model"]._debug.outputs
        want, got = (
            recorded.get("transform", recorded.get("predict")),
            session(step["onnx_step"]).run(None, {"X": X})[0],
        )
        np.testing.assert_allclose(got.reshape(want.shape), want, atol=1e-5)


class Shifted(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.scaler_ = pre.StandardScaler().fit(X)
        return self

    def transform(self, X):
        return self.scaler_.transform(X)


def exported_with(converter):
    def same_type(operator):
        operator.outputs[0].type = operator.inputs[0].type

    model = make_pipeline(Shifted(), linear_model.Ridge()).fit(X, Y)
    functions = {"custom_conversion_functions": {Shifted: converter}, "custom_shape_calculators": {Shifted: same_type}}
    return model, convert_sklearn(model, initial_types=TYPES, **functions)


def test_a_model_wrapped_as_a_mixin_gets_our_converter():
    model = skl2onnx.wrap_as_onnx_mixin(cluster.KMeans(3, n_init=1).fit(X + 300))
    distances = run(model.to_onnx(X[:1]), X + 300)[1]
    np.testing.assert_allclose(distances, model.transform(X + 300), rtol=1e-5)


def test_a_converter_may_call_to_onnx_and_merge_the_result():
    def converter(scope, operator, container):
        inner = to_onnx(operator.raw_operator.scaler_, initial_types=TYPES, target_opset=container.target_opset)
        add_onnx_graph(scope, operator, container, inner)

    assert_same(*exported_with(converter), X)


def test_a_wrong_converter_is_refused_without_trees_too():
    def converter(scope, operator, container):
        one = np.ones(1, np.float32)
        OnnxAdd(operator.inputs[0], one, op_version=container.target_opset, output_names=operator.outputs).add_to(
            scope, container
        )

    with pytest.raises(ExportError, match=r"step 'shifted'.*would not match"):
        exported_with(converter)


def test_a_converter_may_insist_on_the_newest_opset():
    newest = skl2onnx.get_latest_tested_opset_version()

    def converter(scope, operator, container):
        scaler, names = operator.raw_operator.scaler_, [operator.inputs[0].full_name, operator.outputs[0].full_name]
        assert container.target_opset == newest
        container.add_node("Scaler", *names, op_domain="ai.onnx.ml", offset=scaler.mean_, scale=1 / scaler.scale_)

    model, onx = exported_with(converter)
    onnx.checker.check_model(onx, full_check=True)
    assert_same(model, onx, X)
