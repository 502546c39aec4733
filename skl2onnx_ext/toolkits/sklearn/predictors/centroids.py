"""Models that choose the nearest of a few centers."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.outputs import emit_named_outputs, tensor_output
from ....frontend.set_output import as_output_of
from ....ir.table import Table
from ....lowering import distances
from ....onnx_utils.builder import Value
from ....program.predictions import Classification, ModelOutputs
from .features import emit_features, numbers_for
from .gaussians import discriminant_prediction
from .metrics import metric_distances


def emit_k_means(context: Context, model: Any, table: Table) -> Classification:
    found = _emit_distances_to_centers(context, model, table)
    return Classification(np.arange(found.width), (-found).argmax(), None)


def emit_k_means_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    found = _emit_distances_to_centers(context, model, table)
    label = tensor_output("label", (-found).argmax().ravel(), [None])
    return ModelOutputs([label, *emit_named_outputs(context, scores=found).outputs])


def emit_k_means_distances(context: Context, model: Any, table: Table) -> Table:
    dtype = np.result_type(numbers_for(model, table).float_dtype, model.cluster_centers_)
    found = _emit_distances_to_centers(context, model, table).cast(context.precision.working_dtype(dtype))
    return as_output_of(model, Table.from_tensor(found, type(model).__name__))


def emit_nearest_centroid(context: Context, model: Any, table: Table) -> Classification:
    """With equal priors the label is that of the nearest centroid, although the scores use standardized distances.

    A model without scores gets the negated distances as its own.
    """
    x, classes, centroids = emit_features(context, model, table), np.asarray(model.classes_), model.centroids_
    nearness = -metric_distances(model.metric, {}, centroids, x.dtype, np.inf).emit_in_chunks(x)
    plain = Classification(classes, nearness.argmax(), None, lambda: nearness)
    if not hasattr(model, "class_prior_"):  # before scikit-learn 1.6
        return plain
    scale = np.where(model.within_class_std_dev_ == 0, 1, model.within_class_std_dev_)
    found = metric_distances(model.metric, {}, centroids / scale, x.dtype, 1).emit_in_chunks(x / scale)
    with np.errstate(divide="ignore"):
        scored = discriminant_prediction(model, -(found * found) + 2 * np.log(model.class_prior_))
    index = plain.index if np.isclose(model.class_prior_, 1 / len(classes)).all() else scored.index
    return replace(scored if hasattr(model, "predict_proba") else plain, index=index)


def _emit_distances_to_centers(context: Context, model: Any, table: Table) -> Value:
    x = emit_features(context, model, table)
    return distances.euclidean_distances(model.cluster_centers_, x.dtype, np.inf).emit(x)
