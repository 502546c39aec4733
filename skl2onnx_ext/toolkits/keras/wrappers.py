"""The scikit-learn estimators of `keras.wrappers` and of scikeras. Each keeps its network in `model_`."""

from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...frontend.context import Context
from ...frontend.scores import emit_most_likely, emit_with_complement
from ...ir.table import Table
from ...onnx_utils.builder import Value
from ...program.predictions import Classification
from ...utils.arrays import I64
from ...utils.class_names import qualified_name
from .graph import emit_network
from .network import KerasNetwork


def emit_result(context: Context, wrapper: Any, table: Table) -> Value:
    return emit_network(context, KerasNetwork(wrapper.model_), table.aligned_with(wrapper).numbers())


def emit_features(context: Context, wrapper: Any, table: Table) -> Table:
    return Table.from_tensor(emit_result(context, wrapper, table), type(wrapper).__name__).cast(np.dtype("float32"))


def emit_classifier(context: Context, wrapper: Any, table: Table) -> Classification:
    """It has no `predict_proba`. Its `decision_function` is the network's result, with a column for each class."""
    scores = emit_result(context, wrapper, table)
    _require_width(scores, len(wrapper.classes_))
    return Classification(np.asarray(wrapper.classes_), scores.argmax(), None, lambda: scores)


def emit_scikeras_regressor(context: Context, wrapper: Any, table: Table) -> Value:
    _require_default_encoders(wrapper, "scikeras.RegressorTargetEncoder")
    return emit_result(context, wrapper, table)


def emit_scikeras_classifier(context: Context, wrapper: Any, table: Table) -> Classification:
    _require_default_encoders(wrapper, "scikeras.ClassifierLabelEncoder")
    scores, target = emit_result(context, wrapper, table), wrapper.target_encoder_._target_type
    if target not in ("binary", "multiclass", "multiclass-onehot", "multilabel-indicator"):
        raise UnsupportedModelError(f"its target is {target}. Export its `model_`.")
    classes = np.asarray(wrapper.classes_)
    if target == "binary" and scores.width == 1:
        scores = emit_with_complement(scores)
    _require_width(scores, len(classes))
    if target == "multiclass-onehot":
        return Classification(classes, scores.argmax().equal(classes).cast(I64), scores, multilabel=True)
    if target == "multilabel-indicator":
        return Classification(classes, scores.emit("Round").cast(I64), scores, multilabel=True)
    return emit_most_likely(classes, scores)


def _require_width(scores: Value, n_classes: int) -> None:
    if scores.width != n_classes:
        raise UnsupportedModelError(
            f"its network gives {scores.width} scores for {n_classes} classes. Refit it with one for each class."
        )


def _require_default_encoders(wrapper: Any, target_encoder: str) -> None:
    features = wrapper.feature_encoder_
    keeps_features = qualified_name(type(features)) == "sklearn.FunctionTransformer" and features.func is None
    if not keeps_features or qualified_name(type(wrapper.target_encoder_)) != target_encoder:
        raise UnsupportedModelError(
            "it has a `feature_encoder` or a `target_encoder` of its own. Make that a step of a Pipeline, or export "
            "a function that calls `model_.predict`."
        )
