"""The arguments of LightGBM's `predict`."""

import copy
from importlib import import_module
from typing import Any

from ...registry.toolkit import MARGIN, PlainCall
from ...utils.class_names import isinstance_by_name

HARMLESS = (
    *("num_threads", "num_thread", "nthread", "nthreads", "n_jobs", "verbose", "verbosity"),
    *("validate_features", "predict_disable_shape_check"),
)


def plain_call(model: Any, method: str, settings: dict[str, Any]) -> PlainCall:
    booster = _booster_of(model)
    start, count = max(settings.pop("start_iteration", 0), 0), settings.pop("num_iteration", None)
    is_default = not start and count in (None, booster.best_iteration)
    change = () if is_default else (_with_iterations, start, count if count and count > 0 else -1)
    return PlainCall(MARGIN if settings.pop("raw_score", False) else method, change)


def _booster_of(model: Any) -> Any:
    return model.booster_ if isinstance_by_name(model, "lightgbm.LGBMModel") else model


def _with_iterations(model: Any, start: int, count: int) -> Any:
    text = _booster_of(model).model_to_string(num_iteration=count, start_iteration=start)
    booster = import_module("lightgbm").Booster(model_str=text)
    if _booster_of(model) is model:
        return booster
    model = copy.copy(model)
    model._Booster = booster
    return model
