"""The arguments of CatBoost's `predict`."""

from importlib import import_module
from typing import Any

import numpy as np

from ...registry.toolkit import MARGIN, PlainCall
from ...utils.class_names import isinstance_by_name
from .reader import loss_of

_METHODS_OF_CLASSIFIER = {"Class": "predict", "Probability": "predict_proba", "LogProbability": "predict_log_proba"}


def plain_call(model: Any, method: str, settings: dict[str, Any]) -> PlainCall:
    start, end = settings.pop("ntree_start", 0), settings.pop("ntree_end", 0)
    end = min(end or model.tree_count_, model.tree_count_)
    kind, catboost = settings.get("prediction_type"), import_module("catboost")
    is_classifier = isinstance_by_name(model, "catboost.CatBoostClassifier")
    becomes_classifier = kind in _METHODS_OF_CLASSIFIER and not is_classifier
    if becomes_classifier and not catboost.CatBoost._is_classification_objective(loss_of(model) or ""):
        return PlainCall(method)
    cls = catboost.CatBoostClassifier if becomes_classifier else type(model)
    change = (_variant, cls, start, end) if becomes_classifier or (start, end) != (0, model.tree_count_) else ()
    settings.pop("prediction_type", None)
    if kind == "Exponent":
        return PlainCall(MARGIN, change, after=np.exp)
    if kind == "RMSEWithUncertainty":
        return PlainCall(MARGIN, change, after=lambda z: np.column_stack([z[:, 0], np.exp(2 * z[:, 1])]))
    return PlainCall(method if kind is None else _METHODS_OF_CLASSIFIER.get(kind, MARGIN), change)


def _variant(model: Any, cls: type, start: int, end: int) -> Any:
    model = model.copy()
    model.__class__ = cls
    if (start, end) != (0, model.tree_count_):
        model.shrink(end, start)
    return model
