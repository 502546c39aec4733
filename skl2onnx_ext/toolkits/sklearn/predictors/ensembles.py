"""Voting, stacking and bagging."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.scores import emit_average, emit_most_likely, emit_weighted_sum
from ....ir.table import Container, Table, hstack
from ....onnx_utils.builder import Value
from ....program.predictions import Classification, MultiTargetClassification, Prediction
from ....registry.entry import Combination, Combines
from ....registry.structure import holds_trees
from ....utils.arrays import F64


def emit_voting_regressor(context: Context, model: Any, table: Table) -> Value:
    predictions = [context.emit_regression(member, table) for member in model.estimators_]
    return emit_average(predictions, model._weights_not_none)


def emit_voting_classifier(context: Context, model: Any, table: Table) -> Classification:
    predictions = [context.emit_classification(member, table) for member in model.estimators_]
    if model.voting == "hard":
        return _emit_hard_voting(context, model, predictions)
    votes = [prediction.emit_response("predict_proba") for prediction in predictions]
    return emit_most_likely(model.classes_, emit_average(votes, model._weights_not_none).clip(0, 1))


def _emit_hard_voting(context: Context, model: Any, predictions: Sequence[Classification]) -> Classification:
    """Python adds the weights in float64, where 0.1 + 0.2 beats 0.3. Only weights that add exactly may use float32."""
    weights = np.ones(len(predictions)) if model.weights is None else np.asarray(model._weights_not_none, F64)
    adds_exactly = (weights * 2**8 % 1 == 0).all() and np.abs(weights).sum() < 2**16
    dtype = context.dtype if adds_exactly else context.precision.working_dtype(F64)
    votes = [_emit_votes(prediction, len(model.classes_), context).cast(dtype) for prediction in predictions]
    totals = emit_weighted_sum(votes, weights)
    shares = (totals / float(weights.sum())).clip(0, 1).cast(context.dtype)
    return Classification(np.asarray(model.classes_), totals.argmax(), shares)


def _emit_votes(prediction: Classification, n_classes: int, context: Context) -> Value:
    """One-hot, for a member that was fitted on the positions of the classes."""
    return prediction.emit_response("predict").equal(np.arange(n_classes)).cast(context.dtype)


def emit_stacking_features(context: Context, model: Any, table: Table) -> Table:
    """The members' predictions, as the final estimator gets them."""
    members = [each for each in model.estimators_ if not isinstance(each, str)]
    tables = []
    for member, method in zip(members, model.stack_method_, strict=True):
        prediction = context.emit_prediction(member, table)
        if isinstance(prediction, MultiTargetClassification):
            parts = [target.emit_response(method) for target in prediction.targets]
            parts = [part.take(np.arange(1, part.width)) if method == "predict_proba" else part for part in parts]
        elif isinstance(prediction, Classification):
            parts = [prediction.emit_response(method)]
            if method == "predict_proba" and len(model.classes_) == 2:
                parts = [parts[0].take(np.arange(1, parts[0].width))]
        else:
            parts = [prediction]
        tables += [Table.from_tensor(part, type(member).__name__) for part in parts]
    if not model.passthrough:
        return hstack(tables, Container.ARRAY)
    return hstack([*tables, table.aligned_with(model)], Container.SPARSE if table.is_sparse else Container.ARRAY)


def emit_stacking(context: Context, model: Any, table: Table) -> Prediction:
    upstream = context.upstream_of_trees(holds_trees(model.final_estimator_))
    prediction = context.emit_prediction(model.final_estimator_, emit_stacking_features(upstream, model, table))
    if isinstance(prediction, Classification) and not prediction.multilabel:
        return replace(prediction, classes=np.asarray(model.classes_)[prediction.classes.astype(int)])
    return prediction


def emit_bagging_regressor(context: Context, model: Any, table: Table) -> Value:
    return emit_average(_emit_bagged(context.emit_regression, model, table))


def emit_bagging_classifier(context: Context, model: Any, table: Table) -> Classification:
    n_classes, predictions = len(model.classes_), _emit_bagged(context.emit_classification, model, table)

    def emit_probabilities(prediction: Classification) -> Value:
        if prediction.probabilities is None:
            return _emit_votes(prediction, n_classes, context)
        if len(prediction.classes) == n_classes:
            return prediction.probabilities
        return prediction.probabilities @ (prediction.classes[:, None] == np.arange(n_classes))

    def emit_margin() -> Value:
        if any(len(prediction.classes) != n_classes for prediction in predictions):
            raise UnsupportedModelError("a member has not seen every class, so it has no decision_function. Refit it.")
        return emit_average([prediction.emit_response("decision_function") for prediction in predictions])

    probabilities = emit_average([emit_probabilities(prediction) for prediction in predictions]).clip(0, 1)
    return emit_most_likely(model.classes_, probabilities, emit_margin if hasattr(model, "decision_function") else None)


def _emit_bagged(emit: Callable[[Any, Table], Any], model: Any, table: Table) -> list[Any]:
    """Each member's prediction from its own subset of the columns."""
    array, subsets = table.aligned_with(model).validated(), model.estimators_features_
    return [emit(member, array.take(columns)) for member, columns in zip(model.estimators_, subsets, strict=True)]


def combination_of_votes(model: Any) -> Combination | None:
    is_hard = getattr(model, "voting", None) == "hard"
    return None if is_hard else Combination(Combines.MEAN, weights=model._weights_not_none)


def emit_consensus_regressor(context: Context, model: Any, table: Table) -> Value:
    """For RANSACRegressor."""
    return context.emit_regression(model.estimator_, table.aligned_with(model).numbers())
