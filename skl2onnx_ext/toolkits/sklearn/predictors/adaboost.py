"""AdaBoost."""

from functools import partial, reduce
from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.scores import emit_class_index, emit_common_type, emit_concat
from ....ir.table import Table
from ....lowering.links import emit_binary_probabilities, emit_softmax
from ....onnx_utils.builder import Value
from ....onnx_utils.control_flow import emit_never_empty, emit_sort_descending
from ....program.predictions import Classification
from ....utils.arrays import F32, F64, I64, Array
from ....utils.versions import is_at_least

#: Since scikit-learn 1.3, a member's vote also counts against the other classes.
_VOTES_AGAINST = is_at_least("sklearn", 1, 3)


def emit_adaboost_regressor(context: Context, model: Any, table: Table) -> Value:
    array = table.aligned_with(model).validated()
    predictions = emit_concat([context.emit_regression(member, array) for member in model.estimators_])
    emit_median = partial(_emit_weighted_median, model.estimator_weights_[: predictions.width])
    return emit_never_empty(predictions, emit_median)


def _emit_weighted_median(member_weights: Array, predictions: Value) -> Value:
    """The first sorted prediction at which the cumulative weight reaches half the total."""
    graph, count = predictions.graph, predictions.width
    negated, order = emit_sort_descending(-predictions, graph.constant([count], I64), axis=1)
    weights = order.gather_from(member_weights, predictions.dtype)
    has_cumsum = graph.target.opset >= 11
    cumulative = graph.emit("CumSum", weights, graph.constant(1, I64)) if has_cumsum else weights @ np.tri(count).T
    median = (~(cumulative.take([count - 1]) * 0.5 > cumulative)).cast(F32).argmax()
    return -(negated * median.equal(np.arange(count)).cast(predictions.dtype)).sum()


def emit_adaboost_classifier(context: Context, model: Any, table: Table) -> Classification:
    """The margin is the members' weighted mean score, `[rows, classes]`.

    Under SAMME a member scores its weight for the class that it predicts. Under SAMME.R it scores its centered
    log-probabilities.
    """
    array, count = table.aligned_with(model).validated(), len(model.classes_)
    predictions = [context.emit_classification(member, array) for member in model.estimators_]
    if count == 1:
        return predictions[0]
    if getattr(model, "algorithm", None) == "SAMME.R":
        logs = [
            context.graph.emit("Max", each.emit_response("predict_proba"), np.finfo(F64).eps).emit("Log")
            for each in predictions
        ]
        terms = [(log - log.sum() / count) * (count - 1) for log in logs]
    else:
        against = -1 / (count - 1) if _VOTES_AGAINST else 0
        terms = [
            prediction.index.ravel().gather_from(
                np.where(prediction.classes[:, None] == model.classes_, 1, against) * weight, context.dtype
            )
            for prediction, weight in zip(predictions, model.estimator_weights_, strict=False)
        ]
    total = reduce(Value.__add__, emit_common_type(terms)) / float(model.estimator_weights_.sum())
    margin = total.take([1]) - total.take([0]) if count == 2 else total
    probabilities = emit_binary_probabilities(margin) if count == 2 else emit_softmax(margin / (count - 1))
    return Classification(model.classes_, emit_class_index(margin), probabilities, lambda: margin)
