"""Every output of a file is compared with Python, in its values and in its shape."""

import copy
import warnings

import numpy as np
import pytest
from changed_files import with_last_node
from skl2onnx import to_onnx, update_registered_converter
from skl2onnx.algebra.onnx_ops import OnnxIdentity, OnnxNeg, OnnxReshape
from skl2onnx.common.data_types import FloatTensorType
from sklearn import cluster, gaussian_process, linear_model, mixture, multiclass, neighbors, preprocessing, svm
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from support import TENSORS, classes, numbers, run

from skl2onnx_ext import UnsupportedModelError, verify

X, Y = numbers(np.float64, rows=60)
X /= X.std(axis=0)
PROCESS = gaussian_process.GaussianProcessRegressor(alpha=0.1, optimizer=None)
MODELS = {
    "clusters": (cluster.KMeans(3, n_init=1, random_state=0), {}),
    "one class": (svm.OneClassSVM(), {}),
    "outliers": (neighbors.LocalOutlierFactor(novelty=True), {"score_samples": True}),
    "mixture": (mixture.GaussianMixture(2, random_state=0), {"score_samples": True}),
    "margins": (svm.SVC(), TENSORS),
    "votes": (multiclass.OneVsOneClassifier(linear_model.LogisticRegression()), TENSORS),
    "deviation": (linear_model.BayesianRidge(), {"return_std": True}),
    "process": (PROCESS, {"return_std": True}),
    "neighbours": (neighbors.NearestNeighbors(n_neighbors=3, radius=None), {}),
    "sparse": (preprocessing.KBinsDiscretizer(3, strategy="uniform"), {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_an_error_in_any_output_is_found(name):
    final, options = MODELS[name]
    model = make_pipeline(preprocessing.StandardScaler(), final).fit(X, classes(Y))
    onx = to_onnx(model, X[:1], options={id(final): options})
    report = verify(model, onx, X)
    assert report.ok, report
    assert not report.notes
    for position, value in enumerate(run(onx, X)):
        wrong = with_last_node(onx, "Add", value.dtype.type(0.003 if value.dtype.kind == "f" else 1), position)
        assert not verify(model, wrong, X, made_up_rows=False).ok


@pytest.mark.parametrize("signs", [[-1, -1], [-1, 1], [1, -1]])
def test_the_sign_of_each_margin_of_two_classes_is_compared(signs):
    model = svm.SVC().fit(X, classes(Y))
    onx = to_onnx(model, X[:1], options=TENSORS)
    assert not verify(model, with_last_node(onx, "Mul", np.array(signs, run(onx, X)[1].dtype)), X).ok


def test_a_covariance_is_compared_for_pairs_of_rows():
    model = gaussian_process.GaussianProcessRegressor(gaussian_process.kernels.RBF(2.0))
    onx = to_onnx(model, X[:1], options={"return_cov": True})
    assert verify(model, onx, X).ok
    assert "GPcovstd" in verify(model, with_last_node(onx, "Max", np.float64(0.5)), X).problem


def test_clusters_that_were_fitted_on_doubles_take_floats():
    model = cluster.KMeans(3, n_init=1, random_state=0).fit(X)
    assert run(to_onnx(model, np.float32(X)), np.float32(X))[0].tolist() == model.predict(X).tolist()


def test_neighbours_at_the_same_distance_may_come_in_any_order():
    twice = np.vstack([X, X]).round()
    model = neighbors.NearestNeighbors(n_neighbors=3, radius=None).fit(twice)
    np.testing.assert_allclose(run(to_onnx(model, twice), twice)[1], model.kneighbors(twice)[0], atol=1e-6)


def test_text_results_are_compared():
    towns = np.array([["Bern"], ["Chur"], ["Bern"], [""]], object)
    model = SimpleImputer(missing_values="", strategy="most_frequent").fit(towns)
    onx = to_onnx(model, towns)
    assert verify(model, onx, towns, made_up_rows=False).ok
    assert verify(model.fit(towns[1:2]), onx, towns, made_up_rows=False).rows_differing == [3]


def test_values_in_the_wrong_shape_and_a_wrong_declaration():
    rows, y = numbers(targets=3)
    model = linear_model.Ridge().fit(rows, y)
    onx = to_onnx(model, rows[:1])
    stacked = with_last_node(onx, "Reshape", np.array([-1, 1]))
    stacked.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
    assert "has the shape" in verify(model, stacked, rows).problem
    declared = copy.deepcopy(onx)
    declared.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1
    assert "declares 'variable' as [1, 3], but gives [2, 3]" in str(verify(model, declared, rows))


class Negation(BaseEstimator):
    """Its converter gives an output for each of `names`. Only the last is negated."""

    def __init__(self, names=("variable",), width=5):
        self.names, self.width = names, width

    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self


class NegatingTransformer(Negation):
    def transform(self, X):
        return -X


class NegatingPredictor(NegatingTransformer):
    def predict(self, X):
        return X[:, 0]


def parse(scope, model, inputs, custom_parsers=None):
    operator = scope.declare_local_operator(type(model).__name__, model)
    operator.inputs = inputs
    for name in model.names:
        operator.outputs.append(scope.declare_local_variable(name, FloatTensorType([None, model.width])))
    return operator.outputs


def convert(scope, operator, container):
    version = {"op_version": container.target_opset}
    x = OnnxReshape(operator.inputs[0], np.array([-1, operator.raw_operator.width]), **version)
    for output in operator.outputs:
        node = OnnxNeg if output is operator.outputs[-1] else OnnxIdentity
        node(x, output_names=[output], **version).add_to(scope, container)


for each in (Negation, NegatingTransformer, NegatingPredictor):
    update_registered_converter(each, each.__name__, lambda operator: None, convert, parser=parse)
FLOATS = np.float32(X)


@pytest.mark.parametrize("kind", [Negation, NegatingTransformer, NegatingPredictor])
@pytest.mark.parametrize("names", [["variable"], ["own"], ["same", "negated"]])
def test_the_outputs_of_the_user_s_own_parser_export_without_a_warning(kind, names):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        onx = to_onnx(kind(names).fit(X), FLOATS)
    assert [each.name for each in onx.graph.output] == names
    assert run(onx, FLOATS)[-1].tolist() == (-FLOATS).tolist()


def test_verify_finds_the_method_that_the_user_s_converter_computes():
    model = NegatingPredictor(["own"]).fit(X)
    onx = to_onnx(model, FLOATS)
    assert verify(model, onx, FLOATS).notes == ["The file gives the result of `transform`."]
    assert not verify(model, with_last_node(onx, "Add", np.float32(1)), FLOATS).ok
    assert "no method" in verify(Negation().fit(X), onx, FLOATS).problem


def test_an_own_output_that_mostly_agrees_with_a_method_must_do_so_on_every_row():
    model = NegatingPredictor(["own"]).fit(X)
    model.transform = lambda X: -np.clip(X, -100, 100)
    with pytest.raises(UnsupportedModelError, match="synthetic row"):
        to_onnx(model, FLOATS)


def test_an_export_in_the_wrong_shape_is_refused():
    with pytest.raises(UnsupportedModelError, match="has the shape"):
        to_onnx(NegatingTransformer(width=1).fit(X), FLOATS)


@pytest.mark.slow
def test_only_some_rows_of_a_wide_output_are_compared():
    texts = np.array([f"w{i} w{i + 10000}" for i in range(10000)], object)
    model = CountVectorizer().fit(texts)
    report = verify(model, to_onnx(model, texts), texts, made_up_rows=False)
    assert report.ok
    assert report.rows_given == 500
    assert "first 500 rows" in report.notes[0]
