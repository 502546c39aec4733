"""Loads a model from joblib, pickle, or a booster's own file."""

from __future__ import annotations

import importlib
import json
from pathlib import Path
from typing import Any

import joblib

from ..errors import InputError
from ..request.estimator_tree import members
from ..utils.class_names import isinstance_by_name

_HEAD = 4096


def load_model(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
        model = _loader(head)(str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except ImportError as error:
        raise InputError(f"{path} needs the package {error.name!r}. Install it.") from error
    except Exception as error:  # unpickling can raise anything
        reason = f"{type(error).__name__}: {str(error).splitlines()[0][:200] if str(error) else ''}"
        raise InputError(
            f"{path} is not a whole joblib, pickle, LightGBM, XGBoost or CatBoost file ({reason})."
        ) from error
    if not hasattr(model, "predict") and not hasattr(model, "transform"):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model. Save the fitted estimator by itself.")
    return model


def gives_labels(model: Any) -> bool:
    while isinstance_by_name(model, "sklearn.Pipeline", "sklearn.BaseSearchCV", "sklearn.FrozenEstimator") and members(
        model
    ):
        model = members(model)[-1][1]
    return isinstance_by_name(model, "sklearn.ClassifierMixin", "catboost.CatBoostClassifier")


def _loader(head: bytes) -> Any:
    if head.startswith((b"tree\n", b"tree\r\n")):
        return _lightgbm
    if head.startswith(b"CBM1"):
        return _catboost
    if head.lstrip().startswith(b"{"):
        return _xgboost if b"learner" in head[:64] else lambda path: _catboost(path, "json")
    return joblib.load


def _lightgbm(path: str) -> Any:
    text = Path(path).read_text(encoding="utf-8")
    if "\nend of trees" not in text:  # LightGBM would end the process
        raise ValueError("it is cut short")
    return importlib.import_module("lightgbm").Booster(model_str=text)


def _xgboost(path: str) -> Any:
    """As the estimator that saved it, which stops at the best iteration; else as a Booster."""
    xgboost = importlib.import_module("xgboost")
    data = bytearray(Path(path).read_bytes())
    booster = xgboost.Booster(model_file=data)
    saved_by = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
    if saved_by not in ("classifier", "regressor"):
        return booster
    model = xgboost.XGBClassifier() if saved_by == "classifier" else xgboost.XGBRegressor()
    model.load_model(data)
    return model.set_params(enable_categorical=True) if "c" in (booster.feature_types or ()) else model


def _catboost(path: str, form: str = "cbm") -> Any:
    """The file does not say which class saved it, so its loss function decides."""
    catboost = importlib.import_module("catboost")
    bare = catboost.CatBoost().load_model(path, format=form)
    loss = bare.get_all_params().get("loss_function", "")
    if catboost.CatBoost._is_classification_objective(loss):
        return catboost.CatBoostClassifier().load_model(path, format=form)
    if catboost.CatBoost._is_regression_objective(loss):
        return catboost.CatBoostRegressor().load_model(path, format=form)
    return bare
