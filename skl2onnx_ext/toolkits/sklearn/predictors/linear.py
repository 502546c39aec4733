"""Linear regressors and classifiers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.outputs import (
    emit_named_outputs,
    emit_outlier_outputs,
    emit_outputs,
    emit_outputs_without_zipmap,
    tensor_output,
)
from ....frontend.scores import emit_class_index, emit_normalized, emit_with_complement
from ....ir.column_ops import plain_copy
from ....ir.ensemble import Link
from ....ir.table import Table
from ....lowering.linear import emit_linear
from ....lowering.links import emit_binary_probabilities, emit_sigmoid, emit_softmax
from ....onnx_utils.builder import Value
from ....program.parts import LinearCall
from ....program.predictions import Classification, ModelOutputs
from ....utils.arrays import I64, Array
from ....utils.class_names import isinstance_by_name
from .converters import (
    outlier_prediction,
)
from .features import as_dense, emit_features, emit_weighted, numbers_for


def emit_linear_regressor(context: Context, model: Any, table: Table) -> Value:
    return _emit_margin(context, model, table, model.intercept_, Link.IDENTITY)


def emit_generalized_linear(context: Context, model: Any, table: Table) -> Value:
    link = type(model._base_loss.link).__name__
    if link not in ("IdentityLink", "LogLink"):
        raise UnsupportedModelError(f"its link {link} is unknown. Refit with link='identity' or 'log'.")
    margin = _emit_margin(context, model, table, model.intercept_, Link.EXP if link == "LogLink" else Link.IDENTITY)
    return margin.emit("Exp") if link == "LogLink" else margin


def emit_bayesian_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    """For BayesianRidge and ARDRegression. The latter has the covariance only of the weights that it has kept."""
    mean = emit_linear_regressor(context, model, table)
    if not context.node.options.get("return_std"):
        return emit_named_outputs(context, variable=mean)
    x, noise = emit_features(context, model, table), 1 / float(model.alpha_)
    x = x - model.X_offset_ if _centers_for_deviation(model) else x
    if hasattr(model, "threshold_lambda"):
        x = x.take(np.flatnonzero(model.lambda_ < model.threshold_lambda)) if model.sigma_.size else x
    covariance = model.sigma_ if model.sigma_.size else np.zeros((x.width, x.width))
    return emit_named_outputs(context, variable=mean, std=((emit_linear(x, covariance) * x).sum() + noise).emit("Sqrt"))


def _centers_for_deviation(model: Any) -> bool:
    """It depends on the release of scikit-learn. If it does, the deviation is smallest at the mean row."""
    at_mean, at_zero = plain_copy(model).predict(np.outer([1, 0], model.X_offset_), return_std=True)[1]
    return bool(abs(at_mean - model.alpha_**-0.5) < abs(at_zero - model.alpha_**-0.5))


def emit_linear_classifier(context: Context, model: Any, table: Table) -> Classification:
    classes = np.asarray(model.classes_)
    if getattr(getattr(model, "_label_binarizer", None), "y_type_", "").startswith("multilabel"):
        margin = _emit_margin(context, model, table, model.intercept_)
        return Classification(classes, (margin > 0).cast(I64), None, lambda: margin, multilabel=True)
    emit_link = _link(model, model.coef_.shape[0]) if hasattr(model, "predict_proba") else None
    link = (
        Link.SIGMOID if emit_link is emit_binary_probabilities else Link.SOFTMAX if emit_link is emit_softmax else None
    )
    margin = _emit_margin(context, model, table, model.intercept_, link, classes.tolist())
    probabilities = emit_link(margin) if emit_link else None
    return Classification(classes, emit_class_index(margin), probabilities, lambda: margin)


def emit_margin_classifier_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    """For LinearSVC and the ridge classifiers. skl2onnx gives them no ZipMap, and mostly one score for two classes."""
    prediction, options = emit_linear_classifier(context, model, table), context.node.options
    if not context.declared_outputs:
        return emit_outputs(context, prediction)
    if (isinstance_by_name(model, "sklearn.LinearSVC") or model.coef_.ndim == 1) and not options.get("raw_scores"):
        prediction = replace(prediction, probabilities=prediction.emit_response("decision_function"))
    return emit_outputs_without_zipmap(context, prediction)


def emit_linear_one_class(context: Context, model: Any, table: Table) -> Classification:
    decision = _emit_margin(context, model, table, -model.offset_)
    return outlier_prediction(~(-decision > 0), decision)


def emit_linear_one_class_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    """skl2onnx gives this class vectors."""
    outputs = emit_outlier_outputs(context, emit_linear_one_class(context, model, table)).outputs
    return ModelOutputs([tensor_output(each.name, each.value.ravel(), [None]) for each in outputs])


def _emit_margin(
    context: Context, model: Any, table: Table, intercept: Any, link: Link | None = None, classes: Sequence[Any] = ()
) -> Value:
    numbers, weights = numbers_for(model, table), np.atleast_2d(as_dense(model.coef_)).T
    margin, bias = emit_weighted(context, numbers, weights, intercept), np.broadcast_to(intercept, weights.shape[1])
    context.parts.linear.append(LinearCall(context.node, numbers, weights, bias, margin, link, classes))
    return margin


def _link(model: Any, width: int) -> Callable[[Value], Value]:
    """Identified by calling `predict_proba`, because it depends on the model's settings and on the release."""
    clone, z = plain_copy(model), np.linspace(0.5, 2, width)[None]
    clone.coef_, clone.intercept_, clone.n_features_in_ = np.eye(width), np.zeros(width), width
    given, sigmoid, ramp = clone.predict_proba(z)[:, -1], special.expit(z), (z.clip(-1, 1) + 1) / 2

    def emit_ramp(margin: Value) -> Value:
        return (margin.clip(-1, 1) + 1) / 2

    candidates: list[tuple[Array, Callable[[Value], Value]]] = (
        [
            (sigmoid, emit_binary_probabilities),
            (special.expit(2 * z), lambda m: emit_binary_probabilities(m, 2)),
            (ramp, lambda m: emit_with_complement(emit_ramp(m))),
        ]
        if width == 1
        else [
            (special.softmax(z), emit_softmax),
            (sigmoid / sigmoid.sum(), lambda m: emit_normalized(emit_sigmoid(m), 1 / width)),
            (ramp / ramp.sum(), lambda m: emit_normalized(emit_ramp(m), 1 / width)),
        ]
    )
    for expected, link in candidates:
        if np.allclose(expected[:, -1], given, rtol=1e-9):
            return link
    raise UnsupportedModelError("its probabilities follow no known link. Register your own converter for it.")
