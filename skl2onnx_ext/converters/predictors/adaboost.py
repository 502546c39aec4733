"""AdaBoost."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import sklearn

from ...ir.table import Table
from ...lowering.links import both_probabilities, softmax
from ...onnx_utils.builder import Value
from ...onnx_utils.control_flow import descending_with_order
from ...readers.sklearn.reader import matched
from ...utils.arrays import F32, F64, I64
from ..predictions import Classification, alike, index_by_margin, joined

if TYPE_CHECKING:
    from ..context import Context

#: Since scikit-learn 1.3, a member's vote also counts against the other classes.
_VOTES_AGAINST = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 3)


def adaboost_regressor(context: Context, model: Any, table: Table) -> Value:
    """The weighted median of the members."""
    graph, array = context.graph, matched(model, table).validated()
    answers = joined([context.regress(member, array) for member in model.estimators_])
    count = answers.width
    negated, order = descending_with_order(-answers, graph.constant([count], I64), axis=1)
    weights = order.pick(model.estimator_weights_[:count], answers.dtype)
    has_cumsum = graph.target.opset >= 11
    running = graph.op("CumSum", weights, graph.constant(1, I64)) if has_cumsum else weights @ np.tri(count).T
    middle = (~(running.take([count - 1]) * 0.5 > running)).cast(F32).argmax()
    return -(negated * middle.equals(np.arange(count)).cast(answers.dtype)).sum()


def adaboost_classifier(context: Context, model: Any, table: Table) -> Classification:
    array, count = matched(model, table).validated(), len(model.classes_)
    answers = [context.classify(member, array) for member in model.estimators_]
    if count == 1:
        return answers[0]
    if getattr(model, "algorithm", None) == "SAMME.R":
        logs = [context.graph.op("Max", a.response("predict_proba"), np.finfo(F64).eps).apply("Log") for a in answers]
        terms = [(log - log.sum() / count) * (count - 1) for log in logs]
    else:
        against = -1 / (count - 1) if _VOTES_AGAINST else 0
        terms = [
            answer.index.flat().pick(
                np.where(answer.classes[:, None] == model.classes_, 1, against) * weight, context.dtype
            )
            for answer, weight in zip(answers, model.estimator_weights_, strict=False)
        ]
    total = reduce(Value.__add__, alike(terms)) / float(model.estimator_weights_.sum())
    margin = total.take([1]) - total.take([0]) if count == 2 else total
    probabilities = both_probabilities(margin) if count == 2 else softmax(margin / (count - 1))
    return Classification(model.classes_, index_by_margin(margin), probabilities, lambda: margin)
