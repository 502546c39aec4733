"""The converters of a MOJO and its parts. They compute in float64, as H2O does."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...frontend.context import Context
from ...frontend.outputs import emit_outlier_outputs
from ...ir.column_ops import Replace
from ...ir.conditions import input_of, is_infinite, is_not_finite
from ...ir.table import Column, Container, Table
from ...lowering.linear import emit_linear
from ...onnx_utils.builder import Value
from ...program.predictions import Classification, ModelOutputs
from ...registry.entry import Combination, Combines, Counterparts, Entry, Rounding, SubEstimators
from ...utils.arrays import F64, I64
from .margins import MojoNetwork, MojoTrees
from .models import Mojo, MojoAnomalyDetector, MojoClassifier, MojoRegressor, MojoStack

_OWN_READING = (
    "The file was compared with skl2onnx_ext's own reading of the MOJO, and not with H2O. "
    "`verify` takes H2O's predictions as `expected`."
)


def _emit_scores(context: Context, model: Mojo, table: Table) -> Value:
    """As `Mojo.scores`. H2O takes the threshold of a label from the predictions of some rows, so many rows may lie
    on it. The trees must then be added exactly, as they are ahead of a split."""
    table = model.columns.named_table(table)
    has_threshold = isinstance(model, MojoClassifier) and len(model.classes_) == 2
    margin = context.upstream_of_trees(has_threshold).emit_regression(model.margin, table)
    margin = margin.cast(context.precision.working_dtype(F64))
    if model.offset is not None:
        (column,) = model.offset.coded_columns(table)
        context.reject_values(column, is_not_finite(input_of(column)), "is missing or infinite")
        margin = margin + context.emit_columns([column], margin.dtype)
    return model.link.emit(margin)


def _emit_classifier(context: Context, model: MojoClassifier, table: Table) -> Classification:
    scores = _emit_scores(context, model, table)
    index = scores.argmax() if scores.width > 2 else (scores.take([1]) >= model.threshold).cast(I64)
    return Classification(model.classes_, index, model.calibration.emit(scores))


def _emit_anomalies(context: Context, model: MojoAnomalyDetector, table: Table) -> Classification:
    scores = _emit_scores(context, model, table)
    return Classification(model.classes_, (scores >= model.threshold).cast(I64), None, lambda: scores)


def _emit_anomaly_outputs(context: Context, model: MojoAnomalyDetector, table: Table) -> ModelOutputs:
    return emit_outlier_outputs(context, _emit_anomalies(context, model, table))


def _emit_network(context: Context, model: MojoNetwork, table: Table) -> Value:
    coded, dtype = model.columns.coded_columns(table), context.precision.working_dtype(F64)
    codes, numbers = coded[: len(model.level_weights)], coded[len(model.level_weights) :]
    terms = []
    for column in numbers:
        context.reject_values(column, is_infinite(input_of(column)), "is infinite")
    if numbers:
        x = context.emit_columns([*map(_filled, numbers, model.fill)], dtype)
        terms.append(emit_linear(x - model.center if model.center.any() else x, model.weights, model.bias))
    for column, weights in zip(codes, model.level_weights, strict=True):
        code = context.emit_columns([_filled(column, len(weights) - 1)], dtype).cast(I64).ravel()
        terms.append(code.gather_from(weights if terms else weights + model.bias, dtype))
    z = sum(terms[1:], terms[0])
    for layer in model.layers:
        z = emit_linear(layer.activation.emit(z), layer.weights, layer.bias)
    return z


def _filled(column: Column, value: float) -> Column:
    return column.then(Replace(np.nan, float(value)))


def _emit_stack(context: Context, model: MojoStack, table: Table) -> Value:
    meta = model.metalearner
    ahead = context.upstream_of_trees(isinstance(meta.margin, MojoTrees))
    scores = {each: model.transform.emit(_emit_member(ahead, each, table)) for each in model.members if each}
    some = next(iter(scores.values()))
    zeros = some.broadcast_rows(context.graph.constant(np.zeros(model.width), some.dtype))
    joined = context.graph.concat([scores[each] if each else zeros for each in model.members])
    columns = list(Table.from_tensor(joined, "scores").columns)
    columns += [] if meta.offset is None else meta.offset.coded_columns(table)
    return _emit_member(context, meta, Table(columns, Container.FRAME, meta.columns.names))


def _emit_member(context: Context, model: Mojo, table: Table) -> Value:
    if isinstance(model, MojoClassifier):
        return context.emit_classification(model, table).emit_response("predict_proba")
    return context.emit_regression(model, table)


def _members(model: MojoStack) -> SubEstimators:
    named = [(f"base_model{i}", each) for i, each in enumerate(model.members) if each]
    return [*named, ("metalearner", model.metalearner)]


_part: Callable[..., Entry] = partial(Entry, needs_fit=False, validates_input=False)
_mojo = partial(
    _part,
    sub_estimators=lambda model: [("margin", model.margin)],
    combination=lambda model: Combination(Combines.LAST, is_linear=False),
    compared_with=lambda model: _OWN_READING,
)
ENTRIES: dict[Any, Entry] = {
    MojoRegressor: _mojo(predict=_emit_scores),
    MojoClassifier: _mojo(
        predict=_emit_classifier,
        rounding=Rounding(label_thresholds=lambda model: [model.threshold]),
    ),
    MojoAnomalyDetector: _mojo(
        predict=_emit_anomalies, outputs=_emit_anomaly_outputs, counterparts=Counterparts(scores=Mojo.scores)
    ),
    MojoNetwork: _part(predict=_emit_network),
    MojoStack: _part(predict=_emit_stack, sub_estimators=_members),
}
