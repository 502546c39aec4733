"""FLAML's `AutoML`, its preprocessing, and its wrappers of the learners."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import UnsupportedModelError
from ...frontend.context import Context
from ...frontend.registered.entries import formula_entry
from ...ir.categories import map_categories, read_categories
from ...ir.table import Column, Table
from ...program.predictions import Classification, Prediction
from ...registry.entry import Combination, Combines, Entry, SubEstimators
from ...registry.fitted import UnfittedModelError
from ...registry.structure import holds_trees
from ...registry.sub_estimators import in_attributes
from ...registry.toolkit import Toolkit
from ...utils.class_names import isinstance_by_name
from ..formulas import day_numbers

_TASKS = ("classification", "binary", "multiclass", "regression", "rank")
#: These normalize each row first, or take their probabilities from a private method.
_REFUSED = ("flaml.SGDEstimator", "flaml.SVCEstimator")
_MISSING = "__NAN__"
_DATE_FIELDS = ("year", "month", "day", "hour", "minute", "second", "dayofweek", "dayofyear", "quarter")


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
    codes = map_categories(*read_categories(column, column.categories), range(len(column.categories)), -1)
    return codes.cast(np.min_scalar_type(-len(column.categories) - 1))


def is_on_frames(model: Any) -> bool:
    """It preprocesses a frame but not an array, and records the columns only after that."""
    return hasattr(vars(model).get("_transformer"), "_num_columns")


def preprocess(step: Any, X: Any) -> pd.DataFrame:
    """Categories first, with one for missing and unseen values. Then numbers and fields of dates, with medians."""
    if not isinstance(X, pd.DataFrame):
        raise UnsupportedModelError("it was fitted on a DataFrame. Give a DataFrame as the sample.")
    numbers = dict(X.items())
    for name in step._datetime_columns:
        numbers = {**{f"{field}_{name}": getattr(X[name].dt, field) for field in _DATE_FIELDS}, **numbers}
        numbers[name] = day_numbers(X[name])
    columns = {}
    for name, known in zip(step._cat_columns, _categories(step), strict=True):
        spelled = X[name].map({each: str(each) for each in known}).astype(object).fillna(_MISSING)
        categories = {str(each): each for each in [*known, _MISSING]}
        columns[name] = pd.Series(pd.Categorical(spelled, list(categories)), X.index).cat.rename_categories(categories)
    if step._num_columns:
        given = pd.DataFrame({name: numbers[name] for name in step._num_columns})
        filled = step.transformer.transform(given.set_axis(range(given.shape[1]), axis=1) if step._drop else given)
        columns.update({name: filled[:, i] for i, name in enumerate(step._num_columns)})
    return pd.DataFrame(columns, index=X.index)


def _categories(step: Any) -> list[list[Any]]:
    if not step._cat_columns:
        return []
    if hasattr(step, "_ordinal_encoder"):
        return [list(each) for each in step._ordinal_encoder.categories_]
    raise UnsupportedModelError(
        "this release of FLAML does not store the categories, so their codes depend on the batch. "
        "Upgrade FLAML and refit, or encode the text columns ahead of AutoML."
    )


_ENTRIES = {
    "flaml.AutoML": Entry(
        predict=emit_automl,
        combination=lambda model: Combination(Combines.LAST),
        sub_estimators=in_automl,
        needs_fit=False,
        hides_columns=is_on_frames,
        is_classifier=lambda model: bool(model._state.task.is_classification()),  # it always has `predict_proba`
    ),
    "flaml.BaseEstimator": Entry(
        unwrap=unwrap_learner, sub_estimators=in_attributes(estimator="_model"), needs_fit=False
    ),
    "flaml.DataTransformer": formula_entry(preprocess),
}
TOOLKIT = Toolkit("FLAML", "flaml", _ENTRIES)
