"""OneVsOneClassifier. skl2onnx's converter gives the position of a class in place of its label."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.outputs import emit_outputs, tensor_output
from ....frontend.scores import emit_concat
from ....ir.table import Table
from ....onnx_utils.builder import Value
from ....program.predictions import Classification, ModelOutputs
from ....utils.arrays import I64
from .multioutput import binary_threshold, emit_binary_score


def emit_one_vs_one(context: Context, model: Any, table: Table) -> Classification:
    scores = _emit_class_scores(context, model, table)
    if scores.width > 2:
        return Classification(np.asarray(model.classes_), scores.argmax(), None, lambda: scores)
    index = (scores.take([1]) > binary_threshold(model.estimators_[0])).cast(I64)
    return Classification(np.asarray(model.classes_), index, None, lambda: scores.take([1]))


def emit_one_vs_one_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    """In skl2onnx's layout for this class: the label is a column, and two classes have a score each."""
    prediction = emit_one_vs_one(context, model, table)
    scores = prediction.emit_response("decision_function")
    both = context.graph.concat([1 - scores, scores]) if scores.width == 1 else scores
    result = emit_outputs(context, replace(prediction, emit_margin=lambda: both))
    label, *others = result.outputs
    return replace(result, outputs=[tensor_output(label.name, label.value.reshape(-1, 1)), *others])


def _emit_class_scores(context: Context, model: Any, table: Table) -> Value:
    """`[rows, classes]`: the pairs that a class wins, plus its summed confidence squeezed into (-1/3, 1/3)."""
    if model.pairwise_indices_ is not None:
        raise UnsupportedModelError("its members take a precomputed kernel. Refit them with a built-in kernel.")
    table = table.aligned_with(model)
    table = table.numbers() if table.dtype.kind == "O" else table.validated()
    predictions: list[Any] = [context.emit_prediction(member, table) for member in model.estimators_]
    confidence = emit_concat([*map(emit_binary_score, model.estimators_, predictions)], context.dtype)
    labels = [each.emit_response("predict") if isinstance(each, Classification) else each for each in predictions]
    label = emit_concat(labels, context.dtype)
    first, second = np.eye(len(model.classes_))[np.array([*combinations(range(len(model.classes_)), 2)]).T]
    votes = label.equal(0).cast(context.dtype) @ first + label.equal(1).cast(context.dtype) @ second
    total = confidence @ (second - first)
    return votes + total / ((total.emit("Abs") + 1) * 3)
