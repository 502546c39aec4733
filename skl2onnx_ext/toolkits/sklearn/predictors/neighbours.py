"""Models that predict from the training rows near a row."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.outputs import emit_named_outputs, emit_outlier_outputs, emit_outputs, emit_outputs_without_zipmap
from ....frontend.scores import emit_most_likely
from ....ir.conditions import input_of
from ....ir.expressions.expr import Expr
from ....ir.table import Container, Table
from ....lowering.linear import emit_linear
from ....onnx_utils.builder import Value
from ....program.predictions import Classification, ModelOutputs, MultiTargetClassification, Prediction
from ....utils.arrays import F32, F64, Array, offsets
from .converters import (
    outlier_prediction,
)
from .features import as_columns, emit_features
from .neighbour_search import Search, emit_nearest

_NO_NEIGHBOURS = "no training row is within its radius"


def emit_neighbours_regressor(context: Context, model: Any, table: Table) -> Value:
    """NaN for a row without neighbours."""
    sums, total = _emit_weighted_sums(context, model, table, as_columns(model._y).astype(F64))
    if model._y.dtype.kind != "f" and not hasattr(model, "kneighbors"):  # Python casts that NaN to an integer
        context.reject(_is_zero(total, table), _NO_NEIGHBOURS, drops_row=True, is_unreadable=True)
    return sums / total


def emit_neighbours_classifier(context: Context, model: Any, table: Table) -> Prediction:
    classes = model.classes_ if model.outputs_2d_ else [model.classes_]
    counts = [len(each) for each in classes]
    votes = np.hstack([y[:, None] == np.arange(n) for y, n in zip(as_columns(model._y).T, counts, strict=True)])
    sums, total = _emit_weighted_sums(context, model, table, votes)
    outliers = getattr(model, "outlier_label_", None)
    if outliers is None and not hasattr(model, "kneighbors"):
        context.reject(_is_zero(total, table), _NO_NEIGHBOURS)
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
    radii = model._distances_fit_X_[:, model.n_neighbors_ - 1]
    found, index = emit_nearest(context, model, table, model.n_neighbors_, np.c_[radii, model._lrd].astype(F32))
    radius = index.gather_from(radii, found.dtype)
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
    found, index = emit_nearest(context, model, table, model.n_neighbors, np.arange(model.n_samples_fit_))
    return emit_named_outputs(context, index=index, distance=found)


def emit_neighbours_graph(context: Context, model: Any, table: Table) -> Table:
    """For KNeighborsTransformer. With distances it takes one more neighbour, because a training row finds itself."""
    has_distances = model.mode == "distance"
    found, index = emit_nearest(
        context, model, table, model.n_neighbors + has_distances, np.arange(model.n_samples_fit_)
    )
    zeros = found.broadcast_rows(found.graph.constant(np.zeros(model.n_samples_fit_), found.dtype))
    values = found if has_distances else found * 0.0 + 1
    matrix = found.graph.emit("ScatterElements", zeros, index, values, width=zeros.width, axis=1)
    return Table.from_tensor(matrix, type(model).__name__, Container.SPARSE)


def _is_zero(total: Value, table: Table) -> Expr:
    return input_of(Table.derived(total, "weight", [table.columns]).columns[0]) <= 0


def _emit_with_outliers(prediction: Classification, has_neighbours: Value, label: Any) -> Classification:
    is_label = np.array([each == label for each in prediction.classes.tolist()])
    if not is_label.any():
        raise UnsupportedModelError(
            f"its outlier_label {label!r} is not among its classes. Refit with one of them, or with 'most_frequent'."
        )
    graph = has_neighbours.graph
    probabilities = graph.where(has_neighbours, prediction.emit_response("predict_proba"), is_label)
    return emit_most_likely(prediction.classes, probabilities)


def _emit_weighted_sums(context: Context, model: Any, table: Table, targets: Array) -> tuple[Value, Value]:
    """Of the neighbours' `targets`, which are `[training rows, columns]`, and of their weights."""
    if callable(model.weights):
        raise UnsupportedModelError("its `weights` is arbitrary code. Refit it with 'uniform' or 'distance'.")
    values, by_distance = np.c_[targets, np.ones(len(targets))], model.weights == "distance"
    if hasattr(model, "kneighbors"):
        found, index = emit_nearest(context, model, table, model.n_neighbors, targets)
        rows = index.gather_from(values, found.dtype)
        rows = rows * _emit_inverse_distances(found).reshape(-1, found.width, 1) if by_distance else rows
        sums = rows.sum(1, keep=False, width=values.shape[1])
    else:
        search = Search.of(context, model, table)

        def emit_sums(powers: Value) -> Value:
            weights = _emit_inverse_distances(search.emit_distances(powers)) if by_distance else 1
            is_outside = powers > search.power_of(model.radius)
            return emit_linear(powers.graph.where(is_outside, 0, weights, powers.dtype), values)

        sums = search.powers.then(emit_sums).emit_in_chunks(emit_features(context, model, table))
    return sums.take(np.arange(sums.width - 1)), sums.take([sums.width - 1])


def _emit_inverse_distances(found: Value) -> Value:
    """Neighbours at distance zero share all the weight."""
    is_equal = found.equal(0).cast(found.dtype)
    return found.graph.where(is_equal.sum() > 0, is_equal, found.emit("Reciprocal"))
