"""`insert_casts`: the casts of an export as pipeline steps, which can be inspected and run in Python.

Users' pickles name `skl2onnx_ext.casts.RoundToFloat`, so that class cannot move.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import pandas as pd
from skl2onnx.sklapi import CastTransformer
from sklearn.pipeline import Pipeline

from .errors import ExportError, UnsupportedModelError
from .frontend.sample import input_dtype, read_sample, require_sample, rounded_to_float
from .ir.precision import Precision
from .registry.fitted import require_fitted
from .registry.lookup import is_tree_model, standalone_toolkit_of, tree_toolkit_of
from .registry.model_files import as_model
from .registry.structure import descendants
from .utils.arrays import F64
from .utils.class_names import isinstance_by_name


class RoundToFloat(CastTransformer):
    """Rounds the double columns of a table to float, and leaves its other columns and its names as they are."""

    def __init__(self, *, dtype: Any = np.float32) -> None:
        super().__init__(dtype=dtype)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> RoundToFloat:
        return self

    def transform(self, X: Any, y: Any = None) -> Any:
        return rounded_to_float(X)


def insert_casts(model: Any, X: Any, precision: Any = "auto") -> Any:
    """A fitted copy of `model`, with a `CastTransformer` wherever the export changes the element type.

    `X` is a sample, as for `to_onnx`. Under "float" the copy predicts in Python what the file will.
    """
    model, precision = as_model(model), Precision.parse(precision)
    if standalone := standalone_toolkit_of(model):
        name = standalone.name
        raise UnsupportedModelError(f"A {name} model cannot be a step of a Pipeline. Cast its columns in {name}.")
    given, X = X, read_sample(X)[0]
    require_sample(X)
    if (toolkit := tree_toolkit_of(model)) and toolkit.is_bare(model):
        raise UnsupportedModelError("A bare Booster cannot be a step of a Pipeline. Cast its input with `astype`.")
    for estimator in filter(is_tree_model, descendants(model)):
        try:
            require_fitted(estimator)
        except ExportError as error:
            error.step = type(estimator).__name__
            raise
    clone = copy.deepcopy(model)
    if precision.float32_only:
        is_doubles = isinstance(X, np.ndarray) and X.dtype == F64
        cast = CastTransformer(dtype=np.float32) if is_doubles else RoundToFloat()
        return _with_step(clone, 0, cast) if is_doubles or _has_doubles(X) else clone
    return _with_library_casts(clone, given)


def _has_doubles(X: Any) -> bool:
    columns = [X[name] for name in X.columns] if isinstance(X, pd.DataFrame) else [X]
    return any(input_dtype(column) == F64 for column in columns)


def _with_library_casts(model: Any, X: Any) -> Any:
    """Makes explicit the cast that a library applies to its input anyway, so no prediction changes."""
    if isinstance_by_name(model, "sklearn.MultiOutputRegressor", "sklearn.MultiOutputClassifier") and hasattr(
        model, "estimators_"
    ):
        model.estimators_ = [_with_library_casts(estimator, X) for estimator in model.estimators_]
        return model
    steps = model.steps if isinstance(model, Pipeline) else [("model", model)]
    for _, step in steps[:-1]:
        if not (step is None or isinstance(step, str) or hasattr(step, "fit_resample")):
            X = step.transform(X)
    name, last = steps[-1]
    if (toolkit := tree_toolkit_of(last)) is None:
        if isinstance(model, Pipeline):
            steps[-1] = (name, _with_library_casts(last, X))
        return model
    if not isinstance(X, np.ndarray) or X.dtype.kind not in "biuf":
        return model
    read_as = toolkit.input_dtype(last, X.dtype)
    return model if read_as == X.dtype else _with_step(model, len(steps) - 1, CastTransformer(dtype=read_as.type))


def _with_step(model: Any, position: int, cast: CastTransformer) -> Pipeline:
    pipeline = model if isinstance(model, Pipeline) else Pipeline([(type(model).__name__.lower(), model)])
    name = "cast"
    while name in pipeline.named_steps:
        name += "2"
    pipeline.steps = [*pipeline.steps[:position], (name, cast), *pipeline.steps[position:]]
    return pipeline
