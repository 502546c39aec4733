"""Meta-estimators with a member for each target or class."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.multiclass import OneVsRestClassifier

from ....frontend.context import Context
from ....frontend.scores import emit_concat, emit_normalized, emit_with_complement
from ....ir.precision import Precision
from ....ir.table import Container, Table, hstack
from ....onnx_utils.builder import Value
from ....program.predictions import Classification, MultiTargetClassification
from ....utils.arrays import F32, F64, I64
from ....utils.class_names import isinstance_by_name


def emit_multi_output_regressor(context: Context, model: Any, table: Table) -> Value:
    return emit_concat([context.emit_regression(member, table) for member in model.estimators_])


def emit_multi_output_classifier(context: Context, model: Any, table: Table) -> MultiTargetClassification:
    return MultiTargetClassification(
        [context.emit_classification(member, table) for member in model.estimators_], as_sequence=True
    )


def emit_regressor_chain(context: Context, model: Any, table: Table) -> Value:
    predictions: list[Value] = []

    def emit_member(member: Any, extended: Table) -> Value:
        predictions.append(
            context.upstream_of_trees(member is not model.estimators_[-1]).emit_regression(member, extended)
        )
        return predictions[-1]

    _emit_chain(context, model, table, emit_member)
    # Under "auto" the earlier members are wider than the output only because they feed the later ones.
    dtype = context.dtype if context.precision is Precision.AUTO else None
    return emit_concat([predictions[i] for i in np.argsort(model.order_)], dtype)


def emit_classifier_chain(context: Context, model: Any, table: Table) -> Classification:
    """A multilabel result, whose columns are put back from the chain's order into that of the labels."""
    predictions: list[Classification] = []
    method = getattr(model, "chain_method_", "predict")

    def emit_member(member: Any, extended: Table) -> Value:
        predictions.append(context.upstream_of_trees(method != "predict").emit_classification(member, extended))
        return predictions[-1].emit_positive_response(method)

    _emit_chain(context, model, table, emit_member)
    ordered = [predictions[i] for i in np.argsort(model.order_)]

    def emit_responses(name: str) -> Value:
        return emit_concat(
            [prediction.emit_positive_response(name) for prediction in ordered],
            I64 if name == "predict" else context.dtype,
        )

    return Classification(
        np.arange(len(ordered)),
        emit_responses("predict"),
        emit_responses("predict_proba") if hasattr(model, "predict_proba") else None,
        (lambda: emit_responses("decision_function")) if hasattr(model, "decision_function") else None,
        multilabel=True,
    )


def _emit_chain(context: Context, model: Any, table: Table, emit_member: Callable[[Any, Table], Value]) -> None:
    """Each member gets the input columns and the predictions of all earlier members, as float64."""
    extended = table.aligned_with(model).cast(F64)
    for member in model.estimators_:
        prediction = emit_member(member, extended)
        earlier = Table.from_tensor(
            prediction if prediction.dtype == F64 else prediction.cast(F32), type(member).__name__
        )
        extended = hstack([extended, earlier], Container.SPARSE if table.is_sparse else Container.ARRAY)


def emit_one_vs_rest(context: Context, model: Any, table: Table) -> Classification:
    """Member `k` scores class `k`. The highest score wins, or for multilabel each score above its threshold.

    The probabilities are the members' positive ones, normalized to sum to 1 unless the model is multilabel.
    """
    members = model.estimators_
    predictions = [context.emit_prediction(member, table) for member in members]
    scores = emit_concat([*map(emit_binary_score, members, predictions)])
    if model.label_binarizer_.y_type_ == "multiclass":
        index = scores.argmax(last=_last_class_wins_ties())
    else:
        index = (scores > binary_threshold(members[0])).cast(I64)
    positives = [
        each.emit_positive_response("predict_proba")
        for each in predictions
        if isinstance(each, Classification) and each.probabilities
    ]
    probabilities = emit_concat(positives) if len(positives) == len(members) else None
    if probabilities is not None and not model.multilabel_:
        probabilities = emit_with_complement(probabilities) if len(members) == 1 else emit_normalized(probabilities, 0)
    return Classification(np.asarray(model.classes_), index, probabilities, lambda: scores, model.multilabel_)


def emit_binary_score(member: Any, prediction: Any) -> Value:
    """How sure a member that was fitted on two classes is of the second."""
    if isinstance(prediction, Value):
        return prediction
    return prediction.emit_positive_response(
        "decision_function" if hasattr(member, "decision_function") else "predict_proba"
    )


def binary_threshold(member: Any) -> float:
    """Above this `emit_binary_score`, the second class wins."""
    is_constant = isinstance_by_name(member, "sklearn._ConstantPredictor")
    return 0 if hasattr(member, "decision_function") and not is_regressor(member) and not is_constant else 0.5


@cache
def _last_class_wins_ties() -> bool:
    """It depends on the release of scikit-learn, so this asks a model whose three classes tie."""
    X = np.zeros((3, 1))
    return bool(OneVsRestClassifier(DummyClassifier()).fit(X, [0, 1, 2]).predict(X)[0] == 2)
