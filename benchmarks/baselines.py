"""The ways to serve a model without skl2onnx_ext."""

import copy
import tempfile
from functools import partial
from pathlib import Path

import catboost
import catboost.utils
import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import timing
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from skl2onnx.common.shape_calculator import calculate_linear_regressor_output_shapes

import skl2onnx_ext


class RegisteredByHand(lightgbm.LGBMRegressor):
    """A class of its own, so that onnxmltools' converter does not take over our export too."""


skl2onnx.update_registered_converter(
    RegisteredByHand, "ByHand", calculate_linear_regressor_output_shapes, convert_lightgbm, options={"split": None}
)


def baseline_export(model, X):
    """By onnxmltools, or by CatBoost itself. Always from float32, the only type that these converters take."""
    types = [("X", FloatTensorType([None, X.shape[1]]))]
    if isinstance(model, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(model, initial_types=types, zipmap=False)
    if isinstance(model, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(model, initial_types=types)
    if isinstance(model, catboost.CatBoost):
        return catboost.utils.convert_to_onnx_object(model)
    sample = (
        X[:1].astype(np.float32)
        if isinstance(X, np.ndarray)
        else X[:1].astype(dict.fromkeys(X.select_dtypes(exclude="number"), object))
    )
    members = [step for _, step in getattr(model, "steps", ()) if isinstance(step, lightgbm.LGBMRegressor)]
    skl2onnx_ext.uninstall()
    try:
        for member in members:
            member.__class__ = RegisteredByHand
        return skl2onnx.to_onnx(model, sample, target_opset={"": 19, "ai.onnx.ml": 3})
    finally:
        for member in members:
            member.__class__ = lightgbm.LGBMRegressor
        skl2onnx_ext.install()


def ways_to_score(model, X, lleaves_cache):
    """Functions of a frame, on one thread, for each tool that is installed and takes the model.

    The other tools take only the trees, so the steps before those run in Python. A one-hot pipeline is the exception:
    its matrix is too wide to make dense, and skl2onnx can convert its steps.
    """
    *steps, trees = [step for _, step in getattr(model, "steps", [("", model)])]
    if isinstance(trees, xgboost.XGBModel):
        trees.set_params(n_jobs=1)
    is_catboost = isinstance(model, catboost.CatBoost)
    ways = {"predict": partial(model.predict, thread_count=1) if is_catboost else model.predict}
    if is_catboost and model.get_cat_feature_indices():
        return ways
    if steps and hasattr(model[:-1].transform(X[:1]), "toarray"):
        return ways | {"onnxmltools": _as_one_file(model, X)}
    has_categories = "category" in map(str, X.dtypes)
    prepare = model[:-1].transform if steps else _with_codes if has_categories else lambda frame: frame
    tools = {
        "onnxmltools": (_by_onnxmltools(trees), np.float32),
        "lleaves": (_by_lleaves(trees, lleaves_cache), np.float64),
        "daal4py": (None if has_categories else _by_daal4py(trees), np.float64),
    }
    return ways | {name: partial(_score, prepare, *tool) for name, tool in tools.items() if tool[0]}


def _score(prepare, predict, dtype, frame):
    rows = prepare(frame)
    return predict(np.ascontiguousarray(rows.to_numpy(dtype) if hasattr(rows, "columns") else rows, dtype))


def _with_codes(frame):
    return np.column_stack([each.array.codes if each.dtype == "category" else each for _, each in frame.items()])


def _as_one_file(model, X):
    dtypes = dict.fromkeys(X, object) | dict.fromkeys(X.select_dtypes("number"), np.float32)
    session = timing.session(baseline_export(model, X[:1].astype(dtypes)))
    return lambda rows: session.run(None, {name: rows[name].to_numpy(each)[:, None] for name, each in dtypes.items()})[
        0
    ]


def _by_onnxmltools(trees):
    width = len(trees.feature_names_) if isinstance(trees, catboost.CatBoost) else trees.n_features_in_
    if isinstance(trees, xgboost.XGBModel):  # onnxmltools takes no names
        trees = copy.deepcopy(trees)
        trees.get_booster().feature_names = None
    session = timing.session(baseline_export(trees, np.zeros((1, width))))
    name = session.get_inputs()[0].name
    return lambda rows: session.run(None, {name: rows})[0]


def _by_lleaves(trees, cache):
    try:
        import lleaves
    except ImportError:
        return None
    if not isinstance(trees, lightgbm.LGBMModel):
        return None
    with tempfile.TemporaryDirectory() as folder:
        trees.booster_.save_model(Path(folder, "model.txt"))
        compiled = lleaves.Model(str(Path(folder, "model.txt")))
        compiled.compile(cache=str(cache))
    return partial(compiled.predict, n_jobs=1)


def _by_daal4py(trees):
    try:
        import daal4py
    except ImportError:
        return None
    if not isinstance(trees, lightgbm.LGBMModel | xgboost.XGBModel | catboost.CatBoost):
        return None
    converted = daal4py.mb.convert_model(copy.deepcopy(trees))
    daal4py.daalinit(1)
    return converted.predict
