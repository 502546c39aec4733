"""The plugin leaves skl2onnx, other converters and the user's model as they were."""

import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import onnx
import pytest
import skl2onnx
from onnxmltools.convert.common.data_types import DoubleTensorType, FloatTensorType
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.algebra.onnx_operator import OnnxSubEstimator
from skl2onnx.algebra.onnx_ops import OnnxAdd, OnnxIdentity
from skl2onnx.common.shape_calculator import calculate_linear_regressor_output_shapes
from sklearn import (
    decomposition,
)
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from support import (
    REGRESSORS,
    assert_same,
    classes,
    exported,
    lgbm,
    numbers,
    operators,
    run,
    shops,
    uninstalled,
)

import skl2onnx_ext
from skl2onnx_ext.frontend.options import PLUGIN_OPTIONS, TREES_VALUES
from skl2onnx_ext.ir.precision import Precision
from skl2onnx_ext.onnx_utils.skl2onnx_api import internals

X, Y = numbers()


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_imports_no_optional_library_and_works_in_any_order_of_imports():
    python("""
import contextlib, sys, importlib, numpy as np
with contextlib.suppress(ImportError):  # beside scikit-learn 1.10, where it can be repeated after the plugin
    import skl2onnx
sys.modules["xgboost"] = sys.modules["catboost"] = None
before = set(sys.modules)
import skl2onnx_ext
from skl2onnx_ext.frontend.options import PLUGIN_OPTIONS, TREES_VALUES
importlib.reload(skl2onnx_ext)
optional = {"lightgbm", "category_encoders", "feature_engine", "skrub", "polars", "flaml", "ngboost", "interpret"}
assert not optional & set(sys.modules) - before
assert "verify" in dir(skl2onnx_ext)
import lightgbm, skl2onnx, sklearn.linear_model
from skl2onnx import to_onnx
assert skl2onnx.common.data_types
assert not [name for name, cls in vars(sklearn.linear_model).items() if "Passive" in name and not hasattr(cls, "fit")]
X = np.random.default_rng(0).random((50, 2))
assert to_onnx(lightgbm.LGBMRegressor(verbose=-1).fit(X, X[:, 0]), X).metadata_props
""")


def test_a_moved_private_name_gives_one_error_and_leaves_skl2onnx_working():
    printed = python("""
import sys, skl2onnx_ext, skl2onnx
skl2onnx_ext.uninstall()
for name in [name for name in sys.modules if name.startswith("skl2onnx_ext")]:
    del sys.modules[name]
before = skl2onnx.convert.parse_sklearn_model
del skl2onnx.convert._process_options
try:
    import skl2onnx_ext
except RuntimeError as error:
    print(error)
assert skl2onnx.convert.parse_sklearn_model is before
""")
    assert f"skl2onnx {skl2onnx.__version__}" in printed
    assert "_process_options" in printed


def test_uninstall_gives_skl2onnx_back():
    model = lgbm().fit(X, Y)
    to_onnx(model, X)
    with uninstalled():
        assert skl2onnx.convert.convert_topology is skl2onnx.common._topology.convert_topology
        assert not [alias for alias in internals().converters if alias.startswith("Ext")]
        with pytest.raises(RuntimeError, match="shape calculator"):
            to_onnx(model, X)
    skl2onnx_ext.install()
    exported(model, X)


def test_an_svd_in_float32_ahead_of_xgboost_needs_a_sample_to_show_that_rows_do_not_repeat():
    model = make_pipeline(pre.PowerTransformer(), decomposition.PCA(svd_solver="full"), REGRESSORS["xgb"]()).fit(X, Y)
    with pytest.raises(skl2onnx_ext.UnsupportedModelError, match="show that with a sample"):
        convert_sklearn(model, initial_types=[("X", FloatTensorType([None, 5]))])

    unseen = numbers(seed=1)[0]
    assert skl2onnx_ext.load(to_onnx(model, X[:1])).predict(unseen) == pytest.approx(model.predict(unseen), abs=1e-5)


@pytest.mark.parametrize("library", REGRESSORS)
def test_the_model_is_unchanged_and_the_bytes_repeat(library):
    model = make_pipeline(pre.PowerTransformer(copy=False), decomposition.PCA(), REGRESSORS[library]())
    before, types = pickle.dumps(model.fit(X.astype(float), Y)), [("X", DoubleTensorType([None, 5]))]
    first, second = (convert_sklearn(model, initial_types=types).SerializeToString() for _ in range(2))
    assert first == second
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("opset", [None, {"": 19, "ai.onnx.ml": 2}], ids=str)
def test_a_converter_registered_by_hand_wins_and_gets_its_casts(dtype, opset):
    class Registered(lightgbm.LGBMRegressor):
        pass

    calls = []

    def converter(scope, operator, container):
        calls.append(container.get_options(operator.raw_operator))
        convert_lightgbm(scope, operator, container)

    skl2onnx.update_registered_converter(
        Registered, "ByHand", calculate_linear_regressor_output_shapes, converter, options={"split": None}
    )
    rows, y = numbers(dtype, targets=2)
    model = MultiOutputRegressor(make_pipeline(pre.StandardScaler(), lgbm(Registered))).fit(rows, y)
    onx = to_onnx(model, rows[:1], target_opset=opset, options={Registered: {"split": 100}})
    assert calls == [{"split": 100}] * 2
    assert run(onx, rows)[0].dtype == dtype
    assert_same(model, onx, rows)


def test_calibration_gets_margins_that_a_registered_converter_cannot_give():
    class Registered(lightgbm.LGBMClassifier):
        pass

    shapes = skl2onnx.common.shape_calculator.calculate_linear_classifier_output_shapes
    options = {"nocl": [True, False], "zipmap": [True, False]}
    skl2onnx.update_registered_converter(Registered, "ClassesByHand", shapes, convert_lightgbm, options=options)
    for model in (lgbm(Registered), CalibratedClassifierCV(lgbm(Registered), cv=2)):
        assert_same(model.fit(X, classes(Y)), to_onnx(model, X[:1]), X)


class PlusOne(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        return np.asarray(X) + 1


class Wrapper(RegressorMixin, BaseEstimator):
    def __init__(self, inner):
        self.inner = inner

    def fit(self, X, y):
        self.inner_ = self.inner.fit(X, y)
        return self

    def predict(self, X):
        return self.inner_.predict(X)


def test_the_users_own_steps_and_meta_estimators():
    def same_shape(operator):
        operator.outputs[0].type = operator.inputs[0].type

    def plus_one(scope, operator, container):
        one = np.ones(1, np.float64 if "Double" in type(operator.inputs[0].type).__name__ else np.float32)
        OnnxAdd(operator.inputs[0], one, op_version=container.target_opset, output_names=operator.outputs).add_to(
            scope, container
        )

    def wrapper(scope, operator, container):
        inner = OnnxSubEstimator(operator.raw_operator.inner_, operator.inputs[0], op_version=container.target_opset)
        OnnxIdentity(inner, op_version=container.target_opset, output_names=operator.outputs).add_to(scope, container)

    skl2onnx.update_registered_converter(PlusOne, "PlusOne", same_shape, plus_one)
    skl2onnx.update_registered_converter(Wrapper, "Wrapper", calculate_linear_regressor_output_shapes, wrapper)
    rows, y = numbers(np.float64)
    exported(make_pipeline(PlusOne(), pre.MinMaxScaler(), Wrapper(REGRESSORS["cat"]())).fit(rows, y), rows)


def test_the_other_arguments_of_skl2onnx():
    model = lgbm().fit(X, Y)
    types = [("X", FloatTensorType([None, 5]))]
    onx, topology = convert_sklearn(model, "price", types, doc_string="Euros", naming="own_", intermediate=True)
    assert (onx.graph.name, onx.doc_string) == ("price", "Euros")
    assert [operator.raw_operator for operator in topology.unordered_operator_iterator()] == [model]
    assert operators(to_onnx(model, X, options={"split": 3})) == ["TreeEnsembleRegressor"]


def test_threads_do_not_mix_their_options():
    model = make_pipeline(pre.QuantileTransformer(n_quantiles=9), decomposition.PCA(), lgbm()).fit(X, Y)
    choices = [{"precision": p, "trees": t} for p in ("auto", "double") for t in ("auto", "operator")]

    def convert(options):
        return to_onnx(model, X[:1], options=options).SerializeToString()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(convert, choices * 5)) == [convert(options) for options in choices] * 5


def test_a_conversion_keeps_nothing_whether_it_fails_or_not():
    frame, y = shops()
    model = lgbm().fit(frame, y)
    before = to_onnx(model, frame).SerializeToString()
    with pytest.raises(skl2onnx_ext.ExportError):
        to_onnx(model, frame.drop(columns="staff"), options={"precision": "double"})
    assert to_onnx(model, frame).SerializeToString() == before
    references = weakref.ref(model), weakref.ref(frame)
    del model, frame
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    onnx.checker.check_model(before)


def test_the_public_names():
    assert skl2onnx_ext.__all__ == [
        *("Average", "ExportError", "InputError", "MultiOutput", "OptionError", "Predictor", "RejectedRowError"),
        *("StableKNNImputer", "Tree", "TreeEnsemble"),
        *("UnfittedModelError", "UnsupportedModelError", "__version__", "diagnose", "feeds", "insert_casts", "install"),
        *("load", "log_mlflow_model", "register_elementwise", "register_encoder", "register_trees", "repair"),
        *("save_mlflow_model", "uninstall", "verify"),
    ]
    assert PLUGIN_OPTIONS == (
        "precision",
        "categories",
        "trees",
        "check",
        "inputs",
        "offset",
        "on_invalid",
        "contributions",
        "reasons",
        "reasons_for",
    )
    assert list(Precision) == ["auto", "float", "double"]
    assert TREES_VALUES == ("auto", "operator", "tensor", "accelerated")
