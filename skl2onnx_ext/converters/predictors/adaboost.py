"""AdaBoost."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import sklearn

from ...ir.table import Table
from ...lowering.links import emit_binary_probabilities, emit_softmax
from ...onnx_utils.builder import Value
from ...onnx_utils.control_flow import emit_sort_descending
from ...readers.sklearn.reader import matched
from ...utils.arrays import F32, F64, I64
from ..predictions import Classification, emit_class_index, emit_common_type, emit_concat

if TYPE_CHECKING:
    from ..context import Context

#: Since scikit-learn 1.3, a member's vote also counts against the other classes.
_VOTES_AGAINST = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 3)


def emit_adaboost_regressor(context: Context, model: Any, table: Table) -> Value:
    """The weighted median of the members."""
    graph, array = context.graph, matched(model, table).validated()
    answers = emit_concat([context.regress(member, array) for member in model.estimators_])
    count = answers.width
    negated, order = emit_sort_descending(-answers, graph.constant([count], I64), axis=1)
    weights = order.gather_from(model.estimator_weights_[:count], answers.dtype)
    has_cumsum = graph.target.opset >= 11
    running = graph.op("CumSum", weights, graph.constant(1, I64)) if has_cumsum else weights @ np.tri(count).T
    middle = (~(running.take([count - 1]) * 0.5 > running)).cast(F32).argmax()
    return -(negated * middle.equal(np.arange(count)).cast(answers.dtype)).sum()


def emit_adaboost_classifier(context: Context, model: Any, table: Table) -> Classification:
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
            prediction.index.flat().gather_from(
                np.where(prediction.classes[:, None] == model.classes_, 1, against) * weight, context.dtype
            )
            for prediction, weight in zip(answers, model.estimator_weights_, strict=False)
        ]
    total = reduce(Value.__add__, emit_common_type(terms)) / float(model.estimator_weights_.sum())
    margin = total.take([1]) - total.take([0]) if count == 2 else total
    probabilities = emit_binary_probabilities(margin) if count == 2 else emit_softmax(margin / (count - 1))
    return Classification(model.classes_, emit_class_index(margin), probabilities, lambda: margin)
