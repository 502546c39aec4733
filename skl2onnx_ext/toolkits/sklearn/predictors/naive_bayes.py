"""Naive Bayes for counts and categories, whose log-likelihoods are linear or looked up."""

from typing import Any

import numpy as np

from ....frontend.context import Context
from ....ir.conditions import input_of
from ....ir.table import Table
from ....lowering.linear import emit_linear
from ....lowering.links import emit_softmax
from ....onnx_utils.builder import Value
from ....program.predictions import Classification
from ....utils.arrays import I64, offsets
from ....utils.class_names import isinstance_by_name
from .features import dtype_with, emit_features, emit_weighted, numbers_for


def emit_multinomial(context: Context, model: Any, table: Table) -> Classification:
    """Also for ComplementNB, which ignores the prior."""
    prior = 0.0 if isinstance_by_name(model, "sklearn.ComplementNB") else model.class_log_prior_
    return _emit_posterior(model, emit_weighted(context, numbers_for(model, table), model.feature_log_prob_.T, prior))


def emit_bernoulli(context: Context, model: Any, table: Table) -> Classification:
    absent, table = np.log(1 - np.exp(model.feature_log_prob_)), numbers_for(model, table)
    weights, bias = (model.feature_log_prob_ - absent).T, model.class_log_prior_ + absent.sum(axis=1)
    if model.binarize is None:
        return _emit_posterior(model, emit_weighted(context, table, weights, bias))
    x = context.emit_columns(table.columns, context.precision.working_dtype(table.float_dtype))
    is_present = (x > model.binarize).cast(dtype_with(context, table, weights))
    return _emit_posterior(model, emit_linear(is_present, weights, bias))


def emit_categorical(context: Context, model: Any, table: Table) -> Classification:
    """Python truncates each value to an index, and raises if that is out of range."""
    table, counts = numbers_for(model, table), np.array([each.shape[1] for each in model.feature_log_prob_])
    for column, count in zip(table.columns, counts.tolist(), strict=True):
        value = input_of(column)
        context.reject_values(column, (value <= -1) | (value >= count), f"is not among the codes 0 to {count - 1}")
    x = emit_features(context, model, table)
    codes = x.graph.where((x > 0) & (-x > -counts), x, 0).cast(I64) + offsets(counts)
    terms = codes.gather_from(np.hstack(model.feature_log_prob_).T, x.dtype)
    return _emit_posterior(model, terms.sum(1, keep=False, width=terms.width) + model.class_log_prior_)


def _emit_posterior(model: Any, log_likelihoods: Value) -> Classification:
    return Classification(np.asarray(model.classes_), log_likelihoods.argmax(), emit_softmax(log_likelihoods))
