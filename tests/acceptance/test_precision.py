import numpy as np
import onnx
import pytest
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType
from skl2onnx.sklapi import CastTransformer
from sklearn.linear_model import Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import (
    CLASSIFIERS,
    ML5,
    REGRESSORS,
    TENSORS,
    assert_same,
    cents,
    classes,
    exported,
    hgb,
    lgbm,
    numbers,
    run,
    shops,
    xgb,
)

from skl2onnx_ext import insert_casts
from skl2onnx_ext.onnx_utils.protos import nodes_of

each_library = pytest.mark.parametrize("library", REGRESSORS)


def doubles_in(onx):
    nodes = list(nodes_of(onx))
    tensors = [*onx.graph.initializer, *(a.t for node in nodes for a in node.attribute)]
    casts = [a.i for node in nodes if node.op_type == "Cast" for a in node.attribute]
    return [*(t.data_type for t in tensors), *casts].count(onnx.TensorProto.DOUBLE)


@each_library
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_on_a_threshold_reach_the_same_leaf_behind_a_scaler(library, dtype):
    fitted_on, y, X = cents(dtype)
    model = MultiOutputRegressor(make_pipeline(StandardScaler(), REGRESSORS[library]())).fit(fitted_on, np.c_[y, -y])
    onx = exported(model, X)
    assert run(onx, X)[0].dtype == dtype
    assert dtype == np.float64 or doubles_in(onx) == 0


@each_library
@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.int32, np.int64, np.uint8, np.uint64, bool])
def test_every_element_type_is_taken_as_it_is(library, dtype):
    X, y = numbers(dtype)
    onx = exported(REGRESSORS[library]().fit(X, y), X)
    assert onx.graph.input[0].type.tensor_type.elem_type == onnx.helper.np_dtype_to_tensor_dtype(X.dtype)
    assert run(onx, X)[0].dtype == np.float32


@pytest.mark.parametrize("opset", [12, 13, 15, 17, 18, 21, {"": 19, "ai.onnx.ml": 1}, ML5], ids=str)
@pytest.mark.parametrize("precision", ["auto", "double"])
def test_doubles_are_compared_exactly_at_every_opset(opset, precision):
    fitted_on, y, X = cents(np.float64)
    tolerance = 1e-13 if precision == "double" else 1e-5
    onx = exported(lgbm().fit(fitted_on, y), X, tolerance, options={"precision": precision}, target_opset=opset)
    limits = opset if isinstance(opset, dict) else {"": opset, "ai.onnx.ml": 2 if opset < 16 else 3}
    assert all(each.version <= limits[each.domain] for each in onx.opset_import)


@each_library
def test_double_precision_gives_probabilities_to_twelve_decimals(library):
    X, y = numbers()
    model = CLASSIFIERS[library]().fit(X, classes(y, 3))
    onx = exported(model, X, 1e-6 if library == "xgb" else 1e-12, options={"precision": np.float64, **TENSORS})
    assert run(onx, X)[1].dtype == np.float64


def test_small_probabilities_keep_their_relative_accuracy():
    X, _ = numbers()
    model = CLASSIFIERS["lgbm"](learning_rate=1, n_estimators=25, min_child_weight=0).fit(X, X[:, 0] > 0)
    want = 1 / (1 + np.exp(np.outer(model.predict(X, raw_score=True), [1, -1])))
    assert want.min() < 1e-9
    np.testing.assert_allclose(run(to_onnx(model, X[:1], options=TENSORS), X)[1], want, rtol=1e-4)


@each_library
def test_float_precision_predicts_what_the_copy_with_casts_does(library):
    fitted_on, y, X = cents(np.float64)
    model = make_pipeline(StandardScaler(), REGRESSORS[library]()).fit(fitted_on, y)
    onx, with_casts = to_onnx(model, X[:1], options={"precision": "float32"}), insert_casts(model, X, precision="float")
    assert isinstance(with_casts[0], CastTransformer)
    assert len(model.steps) == 2
    assert doubles_in(onx) == 0
    assert_same(with_casts, onx, X)


def test_float_precision_keeps_the_text_and_categories_of_a_frame():
    X, y = shops(missing=0.1)
    model = lgbm().fit(X, y)
    with_casts = insert_casts(model, X, precision="float")
    assert_same(with_casts, to_onnx(model, X[:1], options={"precision": "float"}), X)
    assert_same(with_casts, to_onnx(with_casts, X[:1]), X)


def test_the_casts_that_a_library_makes_itself_are_shown_and_change_nothing():
    X, y = numbers(np.float64, targets=2)
    model = make_pipeline(StandardScaler(), MultiOutputRegressor(xgb())).fit(X, y)
    with_casts = insert_casts(model, X)
    assert [member[0].dtype for member in with_casts[-1].estimators_] == [np.float32, np.float32]
    np.testing.assert_array_equal(with_casts.predict(X), model.predict(X))


@pytest.mark.parametrize("precision", ["auto", "float"])
def test_integers_beyond_a_float_keep_their_order(precision):
    X = 2**40 + np.random.default_rng(0).integers(500, size=(300, 2))
    onx = exported(hgb().fit(X, np.sin(X % 500 / 20).sum(axis=1)), X, options={"precision": precision})
    assert precision == "auto" or doubles_in(onx) == 0


@pytest.mark.parametrize("key", ["bare", "class", "template", "step", "path"])
def test_an_option_reaches_the_clones_in_every_spelling(key):
    X, y = numbers(targets=2)
    template, double = lgbm(), {"precision": "double"}
    model = make_pipeline(StandardScaler(), MultiOutputRegressor(template)).fit(X, y)
    options = {
        "bare": double,
        "class": {type(template): double, "trees": "operator"},
        "template": {id(template): double},
        "step": {"multioutputregressor__precision": "double"},
        "path": {"precision": "float", "multioutputregressor__estimator__precision": "double"},
    }[key]
    assert_same(model, to_onnx(model, X[:1], options=options), X, 1e-13)


def test_final_types_have_the_last_word():
    X, y = numbers()
    onx = to_onnx(lgbm().fit(X, y), X[:1], final_types=[("price", DoubleTensorType([None]))])
    (price,) = run(onx, X)
    assert (onx.graph.output[0].name, price.dtype, price.shape) == ("price", np.float64, (len(X),))


def test_a_fixed_batch_size_and_a_free_width_are_honoured():
    X, y = numbers()
    model = lgbm().fit(X, y)
    fixed = convert_sklearn(model, initial_types=[("x", FloatTensorType([1, 5]))])
    assert [dim.dim_value for dim in fixed.graph.output[0].type.tensor_type.shape.dim] == [1, 1]
    assert_same(model, convert_sklearn(model, initial_types=[("x", FloatTensorType([None, None]))]), X)


@pytest.mark.parametrize(("given", "computed"), [(np.float32, np.float64), (np.float64, np.float32)])
def test_a_model_without_trees_gets_the_casts_that_it_lacks(given, computed):
    X, y = numbers(given, targets=2)
    model = MultiOutputRegressor(make_pipeline(CastTransformer(dtype=computed), StandardScaler(), Ridge())).fit(X, y)
    assert_same(model, to_onnx(model, X[:1]), X)


def test_precision_also_works_on_a_model_without_trees():
    X, y = numbers(np.float64)
    model = make_pipeline(StandardScaler(), Ridge()).fit(X, y)
    onx = exported(model, X, options={"precision": "float"})
    assert (run(onx, X)[0].dtype, doubles_in(onx)) == (np.float32, 0)
