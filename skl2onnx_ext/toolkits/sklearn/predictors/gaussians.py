"""Models with a normal distribution for each class or component."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.outputs import emit_named_outputs
from ....ir.column_ops import plain_copy
from ....ir.table import Table
from ....lowering.distances import Pairwise
from ....lowering.linear import emit_linear
from ....lowering.links import emit_softmax
from ....onnx_utils.builder import Value
from ....program.predictions import Classification, ModelOutputs
from ....utils.arrays import F64, I64, Array
from .features import emit_features, numbers_for


def emit_gaussian_naive_bayes(context: Context, model: Any, table: Table) -> Classification:
    variances = model.var_.astype(F64)
    with np.errstate(divide="ignore"):
        peaks = np.log(model.class_prior_) - np.log(2 * np.pi * variances).sum(axis=1) / 2
        scores = _emit_exponents(emit_features(context, model, table), model.theta_, variances**-0.5) + peaks
    return Classification(np.asarray(model.classes_), scores.argmax(), emit_softmax(scores))


def emit_quadratic_discriminant(context: Context, model: Any, table: Table) -> Classification:
    whitenings = [rotation * each**-0.5 for rotation, each in zip(model.rotations_, model.scalings_, strict=True)]
    peaks = np.log(model.priors_) - np.array([np.log(each).sum() for each in model.scalings_]) / 2
    scores = _emit_exponents(emit_features(context, model, table), model.means_, whitenings) + peaks
    return discriminant_prediction(model, scores)


def discriminant_prediction(model: Any, scores: Value) -> Classification:
    margin = scores.take([1]) - scores.take([0]) if scores.width == 2 else scores
    return Classification(np.asarray(model.classes_), scores.argmax(), emit_softmax(scores), lambda: margin)


def emit_mixture(context: Context, model: Any, table: Table) -> Classification:
    scores = _emit_mixture_scores(context, model, table)
    return Classification(np.arange(scores.width), scores.argmax(), emit_softmax(scores))


def emit_mixture_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    scores = _emit_mixture_scores(context, model, table)
    outputs = {"label": scores.argmax(), "probabilities": emit_softmax(scores)}
    if context.node.options.get("score_samples"):
        outputs["score_samples"] = (scores - scores.max()).emit("Exp").sum().emit("Log") + scores.max()
    return replace(emit_named_outputs(context, **outputs), classes=list(range(scores.width)))


def _emit_mixture_scores(context: Context, model: Any, table: Table) -> Value:
    """The model gives each component's peak: its score at its own mean, which is moved to zero to lose no digits."""
    clone, (count, width) = plain_copy(model), model.means_.shape
    clone.means_ = np.zeros((count, width))
    peaks, factors = clone._estimate_weighted_log_prob(np.zeros((1, width)))[0], model.precisions_cholesky_
    whitenings = [factors] * count if model.covariance_type == "tied" else factors
    exponents = _emit_exponents(emit_features(context, model, table), model.means_, whitenings)
    if numbers_for(model, table).dtype.kind in "iu" and _truncates_squares(clone):
        exponents = (exponents * 2).emit("Ceil") / 2
    return exponents + peaks


def _truncates_squares(centered: Any) -> bool:
    """Some releases of scikit-learn store the squared distances in the dtype of the input, even in an integer one."""
    row = np.ones((1, centered.means_.shape[1]), I64)
    as_integers, as_floats = (centered._estimate_weighted_log_prob(each) for each in (row, row.astype(F64)))
    return centered.covariance_type in ("full", "tied") and not np.array_equal(as_integers, as_floats)


def _emit_exponents(x: Value, means: Array, whitenings: Sequence[Array] | Array) -> Value:
    """`-|(x - mean) @ whitening|**2 / 2` for each mean. A whitening with fewer than two axes is a diagonal."""

    def emit_exponent(x: Value, mean: Array, whitening: Array) -> Value:
        if np.ndim(whitening) == 2:
            z, factors = emit_linear(x - mean, whitening), np.ones(whitening.shape[1])
        else:
            z, factors = x - mean, np.broadcast_to(whitening, x.width).astype(F64) ** 2
        return emit_linear(z * z, -factors[:, None] / 2)

    def emit_all(x: Value) -> Value:
        return x.graph.concat([emit_exponent(x, *each) for each in zip(means, whitenings, strict=True)])

    return Pairwise(emit_all, x.width).emit_in_chunks(x)
