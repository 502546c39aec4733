"""The ways to serve a model without skl2onnx_ext."""

import tempfile
from pathlib import Path

import catboost
import catboost.utils
import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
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


def own_predict(model):
    """On one thread."""
    if isinstance(model, catboost.CatBoost):
        return lambda rows: model.predict(rows, thread_count=1)
    return (model.set_params(n_jobs=1) if isinstance(model, xgboost.XGBModel) else model).predict


def compiled_by_lleaves(model):
    """None unless it is a LightGBM model and lleaves is installed."""
    try:
        import lleaves
    except ImportError:
        return None
    if not isinstance(model, lightgbm.LGBMModel):
        return None
    with tempfile.TemporaryDirectory() as folder:
        model.booster_.save_model(Path(folder, "model.txt"))
        compiled = lleaves.Model(str(Path(folder, "model.txt")))
        compiled.compile()
    return compiled


def converted_by_daal4py(model):
    """Its `predict` on one thread. None unless daal4py is installed and takes the model."""
    try:
        import daal4py
    except ImportError:
        return None
    if not isinstance(model, lightgbm.LGBMModel | xgboost.XGBModel | catboost.CatBoost):
        return None
    converted = daal4py.mb.convert_model(model)
    daal4py.daalinit(1)
    return converted.predict
