"""Meta-estimators with a member for each target or class."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_regressor

from ...ir.table import Container, Table, hstack
from ...onnx_utils.builder import Value
from ...readers.sklearn.reader import matched
from ...utils.arrays import F32, F64, I64
from ...utils.class_names import isinstance_by_name
from ..predictions import Classification, MultiTargetClassification, emit_concat, emit_normalized, emit_with_complement

if TYPE_CHECKING:
    from ..context import Context


def emit_multi_output_regressor(context: Context, model: Any, table: Table) -> Value:
    return emit_concat([context.regress(member, table) for member in model.estimators_])


def emit_multi_output_classifier(context: Context, model: Any, table: Table) -> MultiTargetClassification:
    return MultiTargetClassification(
        [context.classify(member, table) for member in model.estimators_], as_sequence=True
    )


def emit_regressor_chain(context: Context, model: Any, table: Table) -> Value:
    answers: list[Value] = []

    def link(member: Any, extended: Table) -> Value:
        answers.append(context.compared(member is not model.estimators_[-1]).regress(member, extended))
        return answers[-1]

    _emit_chain(context, model, table, link)
    is_auto = context.site.precision == "auto"
    return emit_concat([answers[i] for i in np.argsort(model.order_)], context.dtype if is_auto else None)


def emit_classifier_chain(context: Context, model: Any, table: Table) -> Classification:
    answers: list[Classification] = []
    method = getattr(model, "chain_method_", "predict")

    def link(member: Any, extended: Table) -> Value:
        answers.append(context.compared(method != "predict").classify(member, extended))
        return answers[-1].positive(method)

    _emit_chain(context, model, table, link)
    ordered = [answers[i] for i in np.argsort(model.order_)]

    def response(name: str) -> Value:
        return emit_concat(
            [prediction.positive(name) for prediction in ordered], I64 if name == "predict" else context.dtype
        )

    return Classification(
        np.arange(len(ordered)),
        response("predict"),
        response("predict_proba") if hasattr(model, "predict_proba") else None,
        (lambda: response("decision_function")) if hasattr(model, "decision_function") else None,
        multilabel=True,
    )


def _emit_chain(context: Context, model: Any, table: Table, link: Callable[[Any, Table], Value]) -> None:
    """Each member gets the columns and all earlier answers, as doubles."""
    extended = matched(model, table).cast(F64)
    for member in model.estimators_:
        prediction = link(member, extended)
        earlier = Table.over(prediction if prediction.dtype == F64 else prediction.cast(F32), type(member).__name__)
        extended = hstack([extended, earlier], Container.SPARSE if table.is_sparse else Container.ARRAY)


def emit_one_vs_rest(context: Context, model: Any, table: Table) -> Classification:
    members = model.estimators_
    answers = [context.predict(member, table) for member in members]

    def score(member: Any, prediction: Any) -> Value:
        if isinstance(prediction, Value):
            return prediction
        return prediction.positive("decision_function" if hasattr(member, "decision_function") else "predict_proba")

    scores = emit_concat([score(member, prediction) for member, prediction in zip(members, answers, strict=True)])
    first = members[0]
    by_margin = (
        hasattr(first, "decision_function")
        and not is_regressor(first)
        and not isinstance_by_name(first, "sklearn._ConstantPredictor")
    )
    is_multiclass = model.label_binarizer_.y_type_ == "multiclass"
    index = scores.argmax() if is_multiclass else (scores > (0 if by_margin else 0.5)).cast(I64)
    positives = [a.positive("predict_proba") for a in answers if isinstance(a, Classification) and a.probabilities]
    probabilities = emit_concat(positives) if len(positives) == len(members) else None
    if probabilities is not None and not model.multilabel_:
        probabilities = emit_with_complement(probabilities) if len(members) == 1 else emit_normalized(probabilities, 0)
    return Classification(np.asarray(model.classes_), index, probabilities, lambda: scores, model.multilabel_)
