"""Nearest neighbours, found by comparing each row with all training rows.

Of equally distant ones the earlier is taken. Python's choice depends on its search, and `ties.py` finds those rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.outputs import emit_outputs
from ....frontend.scores import emit_most_likely
from ....ir.conditions import input_of
from ....ir.table import Container, Table
from ....lowering.distances import Pairwise
from ....lowering.linear import emit_linear
from ....onnx_utils.builder import Value
from ....onnx_utils.control_flow import emit_never_empty, emit_sort_descending
from ....program.predictions import Classification, ModelOutputs, MultiTargetClassification, Prediction
from ....utils.arrays import F64, I64, Array, DType, offsets
from .converters import (
    emit_named_outputs,
    emit_outlier_outputs,
    emit_outputs_without_zipmap,
    outlier_prediction,
)
from .features import as_columns, as_dense, emit_features
from .metrics import metric_distances


def emit_neighbours_regressor(context: Context, model: Any, table: Table) -> Value:
    """NaN for a row without neighbours."""
    sums, total = _emit_weighted_sums(context, model, table, as_columns(model._y).astype(F64))
    return sums / total


def emit_neighbours_classifier(context: Context, model: Any, table: Table) -> Prediction:
    classes = model.classes_ if model.outputs_2d_ else [model.classes_]
    counts = [len(each) for each in classes]
    votes = np.hstack([y[:, None] == np.arange(n) for y, n in zip(as_columns(model._y).T, counts, strict=True)])
    sums, total = _emit_weighted_sums(context, model, table, votes)
    outliers = getattr(model, "outlier_label_", None)
    if outliers is None and not hasattr(model, "kneighbors"):
        context.reject(
            input_of(Table.from_tensor(total, "votes").columns[0]) <= 0, "no training row is within its radius"
        )
    targets = []
    for i, (own, first) in enumerate(zip(classes, offsets(counts), strict=True)):
        own_sums = sums.take(first + np.arange(len(own)))
        prediction = Classification(np.asarray(own), own_sums.argmax(), own_sums / total)
        targets.append(prediction if outliers is None else _emit_with_outliers(prediction, total > 0, outliers[i]))
    return MultiTargetClassification(targets, as_sequence=False) if model.outputs_2d_ else targets[0]


def emit_neighbours_classifier_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    """In skl2onnx, the raw scores are the probabilities, and only the nearest neighbours have a ZipMap."""
    context = replace(context, node=replace(context.node, options={**context.node.options, "raw_scores": False}))
    emit = emit_outputs if hasattr(model, "kneighbors") else emit_outputs_without_zipmap
    return emit(context, emit_neighbours_classifier(context, model, table))


def emit_local_outlier_factor(context: Context, model: Any, table: Table) -> Classification:
    if not model.novelty:
        raise UnsupportedModelError("it predicts only for its training rows. Refit it with novelty=True.")
    found, index = _emit_nearest(context, model, table, model.n_neighbors_)
    radius = index.gather_from(model._distances_fit_X_[:, model.n_neighbors_ - 1], found.dtype)
    reach = found.graph.where(found > radius, found, radius).sum() / found.width + 1e-10
    decision = -(index.gather_from(model._lrd / found.width, found.dtype).sum() * reach) - model.offset_
    return outlier_prediction(~(-decision > 0), decision)


def emit_local_outlier_factor_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    prediction = emit_local_outlier_factor(context, model, table)
    scores = {"score_samples": prediction.emit_response("decision_function") + model.offset_}
    return emit_outlier_outputs(context, prediction, **(scores if context.node.options.get("score_samples") else {}))


def emit_nearest_neighbours_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    """Those of `kneighbors`."""
    if model.n_neighbors is None:
        raise UnsupportedModelError("the number of neighbours in a radius varies. Refit it with `n_neighbors`.")
    found, index = _emit_nearest(context, model, table, model.n_neighbors)
    return emit_named_outputs(context, index=index, distance=found)


def emit_neighbours_graph(context: Context, model: Any, table: Table) -> Table:
    """For KNeighborsTransformer. With distances it takes one more neighbour, because a training row finds itself."""
    has_distances = model.mode == "distance"
    found, index = _emit_nearest(context, model, table, model.n_neighbors + has_distances)
    zeros = found.broadcast_rows(found.graph.constant(np.zeros(model.n_samples_fit_), found.dtype))
    values = found if has_distances else found * 0.0 + 1
    matrix = found.graph.emit("ScatterElements", zeros, index, values, width=zeros.width, axis=1)
    return Table.from_tensor(matrix, type(model).__name__, Container.SPARSE)


def _emit_with_outliers(prediction: Classification, has_neighbours: Value, label: Any) -> Classification:
    is_label = np.array([each == label for each in prediction.classes.tolist()])
    if not is_label.any():
        raise UnsupportedModelError(
            f"its outlier_label {label!r} is not among its classes. Refit with one of them, or with 'most_frequent'."
        )
    graph = has_neighbours.graph
    probabilities = graph.where(has_neighbours, prediction.emit_response("predict_proba"), is_label)
    return emit_most_likely(prediction.classes, probabilities)


def _emit_weighted_sums(context: Context, model: Any, table: Table, values: Array) -> tuple[Value, Value]:
    """Of the neighbours' `values`, which are `[training rows, columns]`, and of their weights."""
    if callable(model.weights):
        raise UnsupportedModelError("its `weights` is arbitrary code. Refit it with 'uniform' or 'distance'.")
    x, values = emit_features(context, model, table), np.c_[values, np.ones(len(values))]

    def emit_of_nearest(found: Value) -> Value:
        found, index = _emit_smallest(found, model.n_neighbors)
        rows = index.gather_from(values, x.dtype)
        if model.weights == "distance":
            rows = rows * _emit_inverse_distances(found).reshape(-1, found.width, 1)
        return rows.sum(1, keep=False, width=values.shape[1])

    def emit_within_radius(found: Value) -> Value:
        weights = _emit_inverse_distances(found) if model.weights == "distance" else 1
        return emit_linear(x.graph.where(found > model.radius, 0, weights, x.dtype), values)

    emit_sums = emit_of_nearest if hasattr(model, "kneighbors") else emit_within_radius
    sums = emit_never_empty(x, _distances_of(model, x.dtype).then(emit_sums).emit_in_chunks)
    return sums.take(np.arange(sums.width - 1)), sums.take([sums.width - 1])


def _emit_inverse_distances(found: Value) -> Value:
    """Neighbours at distance zero share all the weight."""
    is_equal = found.equal(0).cast(found.dtype)
    return found.graph.where(is_equal.sum() > 0, is_equal, found.emit("Reciprocal"))


def _emit_nearest(context: Context, model: Any, table: Table, count: int) -> tuple[Value, Value]:
    """The distances and the positions of the nearest training rows."""
    x = emit_features(context, model, table)

    def emit_both(found: Value) -> Value:
        return x.graph.concat([each.cast(x.dtype) for each in _emit_smallest(found, count)])

    both = emit_never_empty(x, _distances_of(model, x.dtype).then(emit_both).emit_in_chunks)
    return both.take(np.arange(count)), both.take(count + np.arange(count)).cast(I64)


def _emit_smallest(found: Value, count: int) -> tuple[Value, Value]:
    negated, index = emit_sort_descending(-found, found.graph.constant([count], I64), axis=1)
    return -replace(negated, width=count), replace(index, width=count)


def _distances_of(model: Any, dtype: DType) -> Pairwise:
    """Python's search trees subtract the coordinates, and its brute force expands the squares."""
    if model.effective_metric_ == "precomputed":
        return Pairwise(lambda x: x, model.n_samples_fit_)
    resolution = np.inf if model._fit_method == "brute" and dtype == F64 else 0
    return metric_distances(
        model.effective_metric_, model.effective_metric_params_, as_dense(model._fit_X), dtype, resolution
    )
