"""The package's own `Average` and `MultiOutput`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ....errors import InputError, UnsupportedModelError
from ....frontend.context import Context
from ....frontend.scores import emit_concat, emit_most_likely, emit_weighted_sum
from ....ir.table import Table
from ....onnx_utils.builder import Value
from ....program.predictions import Prediction
from ....registry.entry import Combination, Combines, SubEstimators
from ....registry.structure import gives_probabilities


def emit_average_of_models(context: Context, model: Any, table: Table) -> Prediction:
    weights = model.normalized_weights_
    members = [each for each, weight in zip(model.named_models_.values(), weights, strict=True) if weight]
    if not gives_probabilities(model):
        results = [context.emit_regression(member, table) for member in members]
        if len(widths := {each.width for each in results}) > 1:
            raise UnsupportedModelError(
                f"its models give different numbers of values for a row, {sorted(widths)}. Use MultiOutput."
            )
        return emit_weighted_sum(results, weights[weights > 0])
    predictions = [context.emit_classification(member, table) for member in members]
    if any(each.multilabel for each in predictions):
        raise UnsupportedModelError("its classifiers have several labels. Average their bare boosters instead.")
    classes, votes = model.classes_, []
    for prediction in predictions:
        probabilities, own = prediction.emit_response("predict_proba"), prediction.classes
        votes.append(probabilities if np.array_equal(own, classes) else probabilities @ (own[:, None] == classes))
    return emit_most_likely(classes, emit_weighted_sum(votes, weights[weights > 0]).clip(0, 1))


def emit_multi_output(context: Context, model: Any, table: Table) -> Value:
    for name, member in model.named_models_.items():
        if gives_probabilities(member) and np.asarray(getattr(member, "classes_", 0)).dtype.kind in "OU":
            raise InputError(f"models[{name!r}] predicts text. Give only models that predict numbers.")
    return emit_concat([context.emit_regression(member, table) for member in model.named_models_.values()])


def in_named_models(model: Any) -> SubEstimators:
    return [(str(name), each) for name, each in model.named_models_.items()]


def combination_of_average(model: Any) -> Combination:
    return Combination(Combines.MEAN, weights=model.normalized_weights_)


def combination_of_multi_output(model: Any) -> Combination:
    return Combination(Combines.SIDE_BY_SIDE, names=list(model.models) if isinstance(model.models, Mapping) else None)


def average_predicts_a_matrix(context: Context, model: Any) -> bool:
    return not gives_probabilities(model) and context.predicts_a_matrix(in_named_models(model)[0][1])
