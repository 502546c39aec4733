"""FLAML's `AutoML`, and its wrappers of the learners."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import UnsupportedModelError
from ...frontend.context import Context
from ...ir.categories import category_keys, map_categories
from ...ir.table import Column, Table
from ...program.predictions import Classification, Prediction
from ...registry.entry import SubEstimators
from ...registry.fitted import UnfittedModelError
from ...registry.structure import holds_trees
from ...utils.class_names import isinstance_by_name

_TASKS = ("classification", "binary", "multiclass", "regression", "rank")
#: These normalize each row first, or take their probabilities from a private method.
_REFUSED = ("flaml.SGDEstimator", "flaml.SVCEstimator")


def in_automl(model: Any) -> SubEstimators:
    held = {"transformer": vars(model).get("_transformer"), "model": vars(model).get("_trained_estimator")}
    return [(name, each) for name, each in held.items() if each is not None and each is not False]


def emit_automl(context: Context, model: Any, table: Table) -> Prediction:
    parts = dict(in_automl(model))
    if "model" not in parts:
        raise UnfittedModelError("it holds no trained model. Call `fit`, with a budget that is enough for one.")
    if (task := model._state.task.name) not in _TASKS:
        raise UnsupportedModelError(f"its task {task!r} is not supported. The tasks {', '.join(_TASKS)} are.")
    if is_on_frames(model):
        upstream = context.upstream_of_trees(holds_trees(parts["model"]))
        table = upstream.emit_transform(parts["transformer"], table)
    prediction = context.emit_prediction(parts["model"], table)
    if not model._label_transformer:
        return prediction
    if not isinstance(prediction, Classification):
        raise UnsupportedModelError("it is a regressor of labels. Refit it with task='classification'.")
    return replace(prediction, classes=np.asarray(model.classes_)[prediction.classes.astype(int)])


def unwrap_learner(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    """A learner keeps `category` columns, takes their codes, or drops them. An example shows which."""
    if vars(model).get("_model") is None:
        raise UnfittedModelError("it is not fitted. Call `fit` before the export.")
    if isinstance_by_name(model, *_REFUSED):
        raise UnsupportedModelError(
            "this learner has steps of its own that are not supported. Leave it out of `estimator_list`, and refit."
        )
    if not table.is_frame or all(each.categories is None for each in table.columns):
        return model._model, table
    found = model._preprocess(pd.DataFrame({"category": pd.Categorical(["a"]), "number": [1.0]})).get("category")
    if found is None:
        return model._model, table.take(i for i, each in enumerate(table.columns) if each.categories is None)
    return model._model, table if isinstance(found.dtype, pd.CategoricalDtype) else table.map(_as_codes)


def _as_codes(column: Column) -> Column:
    if column.categories is None:
        return column
    codes = map_categories(column, category_keys(column, column.categories), range(len(column.categories)), -1)
    return codes.cast(np.min_scalar_type(-len(column.categories) - 1))


def is_on_frames(model: Any) -> bool:
    """It preprocesses a frame but not an array, and records the columns only after that."""
    return hasattr(vars(model).get("_transformer"), "_num_columns")
