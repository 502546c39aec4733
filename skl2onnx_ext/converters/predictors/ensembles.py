"""Voting, stacking and bagging."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.table import Container, Table, hstack
from ...onnx_utils.builder import Value
from ...readers.sklearn.reader import matched
from ...request.estimator_tree import holds_trees
from ..predictions import Classification, MultiTargetClassification, Prediction, emit_average, emit_most_likely

if TYPE_CHECKING:
    from ..context import Context


def emit_voting_regressor(context: Context, model: Any, table: Table) -> Value:
    return emit_average([context.regress(member, table) for member in model.estimators_], model._weights_not_none)


def emit_voting_classifier(context: Context, model: Any, table: Table) -> Classification:
    answers = [context.classify(member, table) for member in model.estimators_]
    if model.voting == "soft":
        shares = [prediction.response("predict_proba") for prediction in answers]
    else:
        shares = [_emit_votes(prediction, len(model.classes_), context) for prediction in answers]
    return emit_most_likely(model.classes_, emit_average(shares, model._weights_not_none).clip(0, 1))


def _emit_votes(prediction: Classification, classes: int, context: Context) -> Value:
    """One-hot, for a member that was fitted on the positions of the classes."""
    return prediction.response("predict").equal(np.arange(classes)).cast(context.dtype)


def emit_stacking_features(context: Context, model: Any, table: Table) -> Table:
    """The members' answers, as the final estimator gets them."""
    members = [each for each in model.estimators_ if not isinstance(each, str)]
    tables = []
    for member, method in zip(members, model.stack_method_, strict=True):
        prediction = context.predict(member, table)
        if isinstance(prediction, MultiTargetClassification):
            parts = [target.response(method) for target in prediction.targets]
            parts = [part.take(np.arange(1, part.width)) if method == "predict_proba" else part for part in parts]
        elif isinstance(prediction, Classification):
            parts = [prediction.response(method)]
            if method == "predict_proba" and len(model.classes_) == 2:
                parts = [parts[0].take(np.arange(1, parts[0].width))]
        else:
            parts = [prediction]
        tables += [Table.over(part, type(member).__name__) for part in parts]
    if not model.passthrough:
        return hstack(tables, Container.ARRAY)
    return hstack([*tables, matched(model, table)], Container.SPARSE if table.is_sparse else Container.ARRAY)


def emit_stacking(context: Context, model: Any, table: Table) -> Prediction:
    answers = emit_stacking_features(context.compared(holds_trees(model.final_estimator_)), model, table)
    prediction = context.predict(model.final_estimator_, answers)
    if isinstance(prediction, Classification) and not prediction.multilabel:
        return replace(prediction, classes=np.asarray(model.classes_)[prediction.classes.astype(int)])
    return prediction


def emit_bagging_regressor(context: Context, model: Any, table: Table) -> Value:
    return emit_average([context.regress(member, own) for member, own in _members_with_tables(model, table)])


def emit_bagging_classifier(context: Context, model: Any, table: Table) -> Classification:
    count = len(model.classes_)
    answers = [context.classify(member, own) for member, own in _members_with_tables(model, table)]

    def shares(prediction: Classification) -> Value:
        if prediction.probabilities is None:
            return _emit_votes(prediction, count, context)
        if len(prediction.classes) == count:
            return prediction.probabilities
        return prediction.probabilities @ (prediction.classes[:, None] == np.arange(count))

    def margin() -> Value:
        if any(len(prediction.classes) != count for prediction in answers):
            raise UnsupportedModelError("a member has not seen every class, so it has no decision_function. Refit it.")
        return emit_average([prediction.response("decision_function") for prediction in answers])

    probabilities = emit_average([shares(prediction) for prediction in answers]).clip(0, 1)
    return emit_most_likely(model.classes_, probabilities, margin if hasattr(model, "decision_function") else None)


def _members_with_tables(model: Any, table: Table) -> list[tuple[Any, Table]]:
    array = matched(model, table).validated()
    return [
        (member, array.take(own)) for member, own in zip(model.estimators_, model.estimators_features_, strict=True)
    ]
