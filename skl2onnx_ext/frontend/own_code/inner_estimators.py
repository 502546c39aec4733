"""The estimators that traced code calls. Each goes to its own converter."""

from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.conditions import input_of
from ...ir.ensemble import Link
from ...ir.expressions.expr import Expr, lookup
from ...ir.missing_text import spelled
from ...ir.table import Table
from ...onnx_utils.builder import Value
from ...program.predictions import Classification, Prediction
from ...registry.structure import final_estimator
from ...registry.toolkit import MARGIN
from ...tracing.estimator_calls import EstimatorCall
from ...utils.class_names import isinstance_by_name
from ..context import Context


def emit_call(context: Context, call: EstimatorCall, table: Table, predictions: dict[Any, Prediction]) -> list[Expr]:
    """An input expression for each result of the call. `predictions` lets a classifier's methods share its trees."""
    model, key = call.estimator, (call.identity, *(each.expr for each in call.argument.cells_))
    if model is context.node.model:
        raise UnsupportedModelError(
            f"its formula calls the step's own `{call.method}`. Restate what that computes, in pandas or numpy."
        )
    if call.method == MARGIN and context.entry_of(model).trees is None:
        raise UnsupportedModelError(
            f"its code asks {type(model).__name__} for raw scores, which the converter registered for it does not give."
        )
    # The tracer may call a copy of the user's estimator, and that inherits the options of the original.
    context.options.node_of(model, context.options.find(call.identity[0]) or context.node)
    if call.method == "transform":
        leaves = [input_of(each) for each in context.emit_transform(model, table).columns]
    elif call.method == "inverse_transform":
        y = context.emit_columns(table.numbers().columns, context.working_dtype(table))
        leaves = _leaves_of(context.emit_inverse_transform(model, y), model)
    elif isinstance_by_name(final_estimator(model), "sklearn.IsolationForest"):
        leaves = _emit_outlier_response(context, call, table)
    elif call.method == "predict_log_proba":
        leaves = _emit_log_probabilities(context, model, table)
    else:
        if key not in predictions:
            predictions[key] = context.emit_prediction(model, table)
            if trees := context.calls_of(model):
                predictions[key, MARGIN] = trees[-1].margin
        leaves = _response(predictions.get((key, call.method), predictions[key]), call)
    if [each.is_text for each in leaves] != [each.is_text for each in call.results]:
        raise UnsupportedModelError(
            f"its code calls `{type(model).__name__}.{call.method}`, whose columns are not those of its converter. "
            "Make that estimator a step of a Pipeline."
        )
    return [leaf.cast(result.dtype) for leaf, result in zip(leaves, call.results, strict=True)]


def _leaves_of(value: Value, model: Any) -> list[Expr]:
    return [input_of(each) for each in Table.from_tensor(value, type(model).__name__).columns]


def _response(prediction: Prediction, call: EstimatorCall) -> list[Expr]:
    if isinstance(prediction, Value):
        return _leaves_of(prediction, call.estimator)
    if not isinstance(prediction, Classification):
        raise UnsupportedModelError("its code calls a classifier of several targets. Call one for each target.")
    if call.method != "predict" or prediction.multilabel:
        return _leaves_of(prediction.emit_response(call.method), call.estimator)
    (index,), result = _leaves_of(prediction.index, call.estimator), call.results[0]
    labels = [spelled(each) if result.is_text else each for each in prediction.classes.tolist()]
    if labels == [*range(len(labels))]:
        return [index]
    return [lookup(index, dict(enumerate(labels)), labels[0], result.dtype)]


def _emit_log_probabilities(context: Context, model: Any, table: Table) -> list[Expr]:
    """From probabilities in double, because the logarithm magnifies the rounding of a small one."""
    probabilities = context.upstream_of_trees(True).emit_classification(model, table).emit_response("predict_proba")
    leaves = _leaves_of(probabilities, model)
    is_mean = any(each.ensemble.link is Link.PROBABILITIES for each in context.calls_of(final_estimator(model)))
    for each in () if is_mean else leaves:  # only a forest's zero is exact
        underflows = each < 1e6 * float(np.finfo(each.dtype).tiny)
        context.reject(underflows, "a probability is too small for the file to take its logarithm", is_unreadable=True)
    return [each.apply("log") for each in leaves]


def _emit_outlier_response(context: Context, call: EstimatorCall, table: Table) -> list[Expr]:
    with context.at_final_step(call.estimator, table) as (context, forest, table):
        label, scores = (each.value for each in context.convert(forest, table, lambda entry: entry.outputs).outputs[:2])
    responses = {"predict": label, "decision_function": scores, "score_samples": scores + forest.offset_}
    return _leaves_of(responses[call.method], forest)
