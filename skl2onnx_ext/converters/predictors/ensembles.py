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
from ..predictions import Classification, Prediction, SeveralTargets, average, most_likely

if TYPE_CHECKING:
    from ..context import Context


def voting_regressor(context: Context, model: Any, table: Table) -> Value:
    return average([context.regress(member, table) for member in model.estimators_], model._weights_not_none)


def voting_classifier(context: Context, model: Any, table: Table) -> Classification:
    answers = [context.classify(member, table) for member in model.estimators_]
    if model.voting == "soft":
        shares = [answer.response("predict_proba") for answer in answers]
    else:
        shares = [votes(answer, len(model.classes_), context) for answer in answers]
    return most_likely(model.classes_, average(shares, model._weights_not_none).clip(0, 1))


def votes(answer: Classification, classes: int, context: Context) -> Value:
    """One-hot, for a member that was fitted on the positions of the classes."""
    return answer.response("predict").equals(np.arange(classes)).cast(context.dtype)


def stacked(context: Context, model: Any, table: Table) -> Table:
    """The members' answers, as the final estimator gets them."""
    members = [each for each in model.estimators_ if not isinstance(each, str)]
    tables = []
    for member, method in zip(members, model.stack_method_, strict=True):
        answer = context.predict(member, table)
        if isinstance(answer, SeveralTargets):
            parts = [target.response(method) for target in answer.targets]
            parts = [part.take(np.arange(1, part.width)) if method == "predict_proba" else part for part in parts]
        elif isinstance(answer, Classification):
            parts = [answer.response(method)]
            if method == "predict_proba" and len(model.classes_) == 2:
                parts = [parts[0].take(np.arange(1, parts[0].width))]
        else:
            parts = [answer]
        tables += [Table.over(part, type(member).__name__) for part in parts]
    if not model.passthrough:
        return hstack(tables, Container.ARRAY)
    return hstack([*tables, matched(model, table)], Container.SPARSE if table.is_sparse else Container.ARRAY)


def stacking(context: Context, model: Any, table: Table) -> Prediction:
    answers = stacked(context.compared(holds_trees(model.final_estimator_)), model, table)
    answer = context.predict(model.final_estimator_, answers)
    if isinstance(answer, Classification) and not answer.multilabel:
        return replace(answer, classes=np.asarray(model.classes_)[answer.classes.astype(int)])
    return answer


def bagging_regressor(context: Context, model: Any, table: Table) -> Value:
    return average([context.regress(member, own) for member, own in _bags(model, table)])


def bagging_classifier(context: Context, model: Any, table: Table) -> Classification:
    count = len(model.classes_)
    answers = [context.classify(member, own) for member, own in _bags(model, table)]

    def shares(answer: Classification) -> Value:
        if answer.probabilities is None:
            return votes(answer, count, context)
        if len(answer.classes) == count:
            return answer.probabilities
        return answer.probabilities @ (answer.classes[:, None] == np.arange(count))

    def margin() -> Value:
        if any(len(answer.classes) != count for answer in answers):
            raise UnsupportedModelError("a member has not seen every class, so it has no decision_function. Refit it.")
        return average([answer.response("decision_function") for answer in answers])

    probabilities = average([shares(answer) for answer in answers]).clip(0, 1)
    return most_likely(model.classes_, probabilities, margin if hasattr(model, "decision_function") else None)


def _bags(model: Any, table: Table) -> list[tuple[Any, Table]]:
    array = matched(model, table).validated()
    return [
        (member, array.take(own)) for member, own in zip(model.estimators_, model.estimators_features_, strict=True)
    ]
