"""The arguments of XGBoost's `predict` and `inplace_predict`."""

import copy
import json
import math
from importlib import import_module
from typing import Any

from ...registry.toolkit import MARGIN, PlainCall
from ...utils.class_names import isinstance_by_name
from .reader import booster_model


def plain_call(model: Any, method: str, settings: dict[str, Any]) -> PlainCall:
    start, end = map(int, settings.pop("iteration_range", (0, 0)))
    is_margin = settings.pop("output_margin", False) or settings.pop("predict_type", None) == "margin"
    change: tuple[Any, ...] = ()
    if method == "inplace_predict":
        method, change = "predict", (_as_regressor, start, end, settings.pop("missing", math.nan))
    elif end or (start and _booster_of(model) is model):  # a wrapper ignores a range without an end
        change = (_with_rounds, start, end)
    names = None if settings.pop("validate_features", True) else _booster_of(model).feature_names
    is_matrix = settings.pop("strict_shape", False)
    return PlainCall(
        MARGIN if is_margin else method,
        change,
        column_names=names,
        after=lambda result: result[:, None] if is_matrix and result.ndim == 1 else result,
    )


def _booster_of(model: Any) -> Any:
    return model.get_booster() if isinstance_by_name(model, "xgboost.XGBModel") else model


def _with_rounds(model: Any, start: int, end: int) -> Any:
    """Slicing loses the stored categories, so they are put back."""
    original = _booster_of(model)
    whole = json.loads(original.save_raw("json"))["learner"]
    if "trees" not in booster_model(whole):
        return model
    booster = original[start:end]
    if booster_model(whole).get("cats", {}).get("enc"):
        content = json.loads(booster.save_raw("json"))
        booster_model(content["learner"])["cats"] = booster_model(whole)["cats"]
        booster.load_model(bytearray(json.dumps(content).encode()))
    if original is model:
        return booster
    model = copy.copy(model)
    model._Booster = booster
    return model


def _as_regressor(booster: Any, start: int, end: int, missing: float) -> Any:
    """Its `predict` is `inplace_predict`, which takes infinite values where a DMatrix does not."""
    has_categories = "c" in (booster.feature_types or ())
    model = import_module("xgboost").XGBRegressor(missing=missing, enable_categorical=has_categories)
    model._Booster = _with_rounds(booster, start, end)
    return model
