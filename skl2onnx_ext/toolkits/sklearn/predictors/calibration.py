"""Calibrated probabilities and decision thresholds."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.python_step import PythonStep, input_of_step
from ....frontend.scores import emit_average, emit_most_likely, emit_normalized, emit_with_complement
from ....ir.ensemble import Link
from ....ir.table import Table
from ....lowering.features.interpolation import emit_interpolation
from ....lowering.links import emit_sigmoid, emit_softmax
from ....onnx_utils.builder import Value
from ....program.predictions import Classification
from ....registry.entry import SubEstimators
from ....registry.lookup import tree_toolkits_of
from ....registry.own_code import disposable_copy
from ....registry.structure import descendants, final_estimator
from ....utils.arrays import F32, F64, I64, DType
from ....utils.class_names import isinstance_by_name
from ....utils.quiet import quiet
from ..calibrated_method import READS_LOGITS, calibrated_method


def emit_calibrated(context: Context, model: Any, table: Table) -> Classification:
    if model.method not in ("sigmoid", "isotonic", "temperature"):
        raise UnsupportedModelError(f"its method {model.method!r} is unknown. Refit with 'sigmoid' or 'isotonic'.")
    # An isotonic curve is as steep as a split in places, and would magnify a float32 rounding error. So would the
    # logarithm of a small `1 - p`.
    is_binary, first = len(model.classes_) == 2, model.calibrated_classifiers_[0].estimator
    if READS_LOGITS:
        logs_complement = calibrated_method(first) == "predict_proba" and (is_binary or model.method == "sigmoid")
    else:
        logs_complement = model.method == "temperature" and is_binary and _predicts_float32(context, model)
    inner = context.upstream_of_trees(model.method == "isotonic" or logs_complement)
    folds = [_emit_calibrated_fold(inner, fold, table) for fold in model.calibrated_classifiers_]
    probabilities = emit_average(folds).clip(0, 1)
    return emit_most_likely(model.classes_, probabilities)


def _emit_calibrated_fold(context: Context, fold: Any, table: Table) -> Value:
    prediction, n_classes = context.emit_classification(fold.estimator, table), len(fold.classes)
    method = calibrated_method(fold.estimator)
    scores = prediction.emit_positive_response(method) if n_classes == 2 else prediction.emit_response(method)
    if READS_LOGITS and method == "predict_proba" and fold.method != "isotonic":
        scores = _emit_clipped_logits(scores, _probability_dtype(fold.estimator, table), fold.method)
    elif fold.method == "temperature":
        scores = _emit_logits(context, fold.estimator, prediction.emit_response(method), method)
    if fold.method == "temperature":
        return emit_softmax(scores * float(fold.calibrators[0].beta_))
    if fold.method == "sigmoid":
        slope, offset = np.array([(each.a_, each.b_) for each in fold.calibrators]).T
        mapped = emit_sigmoid(scores * -slope - offset)
    else:
        curves = [(each.X_thresholds_, each.y_thresholds_) for each in fold.calibrators]
        mapped = context.graph.concat([emit_interpolation(scores.take([i]), *curve) for i, curve in enumerate(curves)])
    if n_classes == 2:
        return emit_with_complement(mapped)
    if len(prediction.classes) < n_classes:
        mapped = mapped @ (prediction.classes[:, None] == np.asarray(fold.classes))
    return emit_normalized(mapped, 1 / n_classes)


def _emit_clipped_logits(probabilities: Value, python_dtype: DType, method: str) -> Value:
    """From one column for two classes, else one for each. Python clips them to `[eps, 1 - eps]` of its own dtype.

    Clipping `1 - p` from below gives the same, and also works in a graph whose dtype has no `1 - eps`.
    """
    p, eps = probabilities, float(np.finfo(python_dtype).eps)
    if python_dtype == F32 and p.dtype == F64:  # near 1, a sigmoid or a softmax has the rounding of its denominator
        p = p.emit("Reciprocal").cast(F32).emit("Reciprocal")

    def emit_log(x: Value) -> Value:
        return x.cast(probabilities.dtype).clip(eps, 1 - eps).emit("Log")

    if method == "sigmoid":
        return emit_log(p) - emit_log(1 - p)
    return emit_log(emit_with_complement(p) if p.width == 1 else p)


def _probability_dtype(estimator: Any, table: Table) -> DType:
    """That of `predict_proba`, which depends on the class, its training data and its input."""
    with suppress(Exception), quiet():  # it may reject the row
        if table.is_sparse:
            row = sparse.csr_matrix(np.ones((1, len(table)), table.dtype))
        else:
            row = PythonStep(estimator, input_of_step(estimator, table)).input_with({})
        return F32 if disposable_copy(estimator).predict_proba(row).dtype == F32 else F64
    return F64


def _emit_logits(context: Context, estimator: Any, scores: Value, method: str) -> Value:
    """As scikit-learn's temperature scaling finds them. It takes logarithms only if every row sums to 1."""
    if method == "decision_function":
        return context.graph.concat([-scores, scores]) if scores.width == 1 else scores
    final = final_estimator(estimator)
    ensembles = [next((call.ensemble for call in context.calls_of(each)), None) for each in descendants(final)]
    can_be_zero = any(each and each.link is Link.PROBABILITIES for each in ensembles)
    if scores.width == 2 and _predicts_float32(context, final):
        scores = emit_with_complement(scores.take([1]).cast(F32)).cast(scores.dtype)
    elif scores.width > 2 and ensembles[0] and ensembles[0].link is Link.SIGMOID:
        return scores
    elif scores.width > 2 and isinstance_by_name(final, "sklearn.OneVsRestClassifier") and can_be_zero:
        raise UnsupportedModelError(
            "its one-vs-rest trees can give a row all zeros, and temperature scaling then treats the whole batch "
            "differently. Refit with method='sigmoid', or calibrate one multiclass model."
        )
    return (scores + 1e-12).emit("Log")


def _predicts_float32(context: Context, model: Any) -> bool:
    used = tree_toolkits_of(descendants(model))
    return bool(used) and all(toolkit.sums_in_float32 for toolkit in used)


def emit_thresholded(context: Context, model: Any, table: Table) -> Classification:
    """Changes only the label: the positive class wins if its score reaches the threshold."""
    inner = getattr(model, "estimator_", model.estimator)
    is_tuned = hasattr(model, "best_threshold_")
    methods = ("predict_proba", "decision_function") if model.response_method == "auto" else (model.response_method,)
    method = next(name for name in methods if hasattr(inner, name))
    threshold = model.best_threshold_ if is_tuned else model.threshold
    if threshold == "auto":
        threshold = 0.5 if method == "predict_proba" else 0.0
    positive = model._curve_scorer._get_pos_label() if is_tuned else model.pos_label
    prediction = context.emit_classification(inner, table)
    if positive is None or positive == prediction.classes[1]:
        return replace(prediction, index=(prediction.emit_positive_response(method) >= threshold).cast(I64))
    response = prediction.emit_response(method)
    score = response.take([0]) if method == "predict_proba" else -response
    return replace(prediction, index=(~(score >= threshold)).cast(I64))


def in_calibrated_folds(model: Any) -> SubEstimators | None:
    folds = vars(model).get("calibrated_classifiers_")
    return None if folds is None else [("estimator", fold.estimator) for fold in folds]
