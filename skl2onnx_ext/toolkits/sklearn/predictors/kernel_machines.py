"""Support vector machines and kernel ridge regression. They compute in float64, as libsvm does."""

from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.outputs import emit_outlier_outputs, emit_outputs, emit_outputs_without_zipmap
from ....frontend.scores import emit_class_index
from ....ir.table import Table
from ....lowering import one_vs_one
from ....lowering.kernels import Kernel, emit_kernel_sum
from ....onnx_utils.builder import Value
from ....program.predictions import Classification, ModelOutputs
from ....utils.arrays import F32, F64, Array
from .converters import outlier_prediction
from .features import as_columns, as_dense, emit_features, emit_weighted, numbers_for


def emit_support_vector_regressor(context: Context, model: Any, table: Table) -> Value:
    return _emit_decisions(context, model, table, as_dense(model._dual_coef_).T)


def emit_one_class(context: Context, model: Any, table: Table) -> Classification:
    decision = emit_support_vector_regressor(context, model, table)
    return outlier_prediction(decision > 0, decision)


def emit_one_class_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    return emit_outlier_outputs(context, emit_one_class(context, model, table))


def emit_support_vector_classifier(context: Context, model: Any, table: Table) -> Classification:
    """The label comes from the votes, even where another class has the highest probability."""
    classes, count = np.asarray(model.classes_), len(model.classes_)
    weights = one_vs_one.pair_weights(as_dense(model._dual_coef_), model._n_support)
    decisions, probabilities = _emit_decisions(context, model, table, weights), None
    if hasattr(model, "predict_proba"):
        probabilities = one_vs_one.emit_coupled_probabilities(decisions, model._probA, model._probB, count)
    if count == 2:
        margin = -decisions  # at zero the second class wins
        return Classification(
            classes, emit_class_index(margin + np.finfo(margin.dtype).tiny), probabilities, lambda: margin
        )
    index = one_vs_one.emit_votes((decisions > 0).cast(F32), count).argmax()
    if model.decision_function_shape == "ovo":
        return Classification(classes, index, probabilities, lambda: decisions)
    votes = one_vs_one.emit_votes((~(-decisions > 0)).cast(decisions.dtype), count)  # here a zero wins
    scores = one_vs_one.emit_votes_with_confidence(votes, decisions)
    return Classification(classes, scores.argmax() if model.break_ties else index, probabilities, lambda: scores)


def emit_support_vector_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    """skl2onnx gives it no ZipMap if `probability` is false. Nor can one hold more scores than there are classes."""
    prediction = emit_support_vector_classifier(context, model, table)
    gives_margin = prediction.probabilities is None or context.node.options.get("raw_scores")
    has_more_scores = gives_margin and prediction.emit_response("decision_function").width > len(prediction.classes)
    emit = emit_outputs_without_zipmap if has_more_scores or not model.probability else emit_outputs
    return emit(context, prediction)


def emit_kernel_ridge(context: Context, model: Any, table: Table) -> Value:
    weights = as_columns(model.dual_coef_).astype(F64)
    if model.kernel == "precomputed":
        return emit_weighted(context, numbers_for(model, table), weights, 0.0)
    kernel = pairwise_kernel(model.kernel, model.n_features_in_, model.gamma, model.degree, model.coef0)
    return _emit_kernel_sum(context, model, table, kernel, model.X_fit_, weights, 0.0)


def pairwise_kernel(name: Any, n_columns: int, gamma: float | None, degree: float = 3, coef0: float = 1) -> Kernel:
    """From the arguments of scikit-learn's `pairwise_kernels`."""
    if callable(name):
        raise UnsupportedModelError("its kernel is arbitrary code. Refit it with one of the built-in kernels.")
    default = 1 if name == "chi2" else 1 / n_columns
    return Kernel("poly" if name == "polynomial" else name, float(default if gamma is None else gamma), degree, coef0)


def _emit_decisions(context: Context, model: Any, table: Table, weights: Array) -> Value:
    """With libsvm's signs. A precomputed kernel has a column for each training row."""
    if model.kernel == "precomputed":
        return emit_weighted(context, numbers_for(model, table).take(model.support_), weights, model._intercept_)
    kernel = pairwise_kernel(model.kernel, model.shape_fit_[-1], model._gamma, model.degree, model.coef0)
    return _emit_kernel_sum(context, model, table, kernel, model.support_vectors_, weights, model._intercept_)


def _emit_kernel_sum(
    context: Context, model: Any, table: Table, kernel: Kernel, vectors: Any, weights: Array, bias: Any
) -> Value:
    if kernel.name == "linear":  # it needs no dense matrix of the vectors, nor of one-hot columns
        return emit_weighted(context, numbers_for(model, table), np.asarray(vectors.T @ weights, F64), bias)
    return emit_kernel_sum(emit_features(context, model, table), kernel, as_dense(vectors), weights, bias)
