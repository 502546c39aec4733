"""Multi-layer perceptrons."""

from functools import partial
from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.scores import emit_class_index
from ....ir.table import Table
from ....lowering.dense_layers import DenseLayer, emit_dense_layers
from ....lowering.links import emit_binary_probabilities, emit_sigmoid, emit_softmax
from ....onnx_utils.builder import Value
from ....program.predictions import Classification
from ....utils.arrays import I64
from .features import emit_weighted, numbers_for


def emit_perceptron_regressor(context: Context, model: Any, table: Table) -> Value:
    margin = _emit_margin(context, model, table)
    return margin.emit("Exp") if model.out_activation_ == "exp" else margin


def emit_perceptron_classifier(context: Context, model: Any, table: Table) -> Classification:
    margin, classes = _emit_margin(context, model, table), np.asarray(model.classes_)
    if model.out_activation_ == "softmax":
        return Classification(classes, margin.argmax(), emit_softmax(margin))
    if margin.width > 1:
        return Classification(classes, (margin > 0).cast(I64), emit_sigmoid(margin), multilabel=True)
    classes = np.resize(classes, 2)  # it has two probabilities even if training saw one class
    return Classification(classes, emit_class_index(margin), emit_binary_probabilities(margin))


def _emit_margin(context: Context, model: Any, table: Table) -> Value:
    *hidden, last = zip(model.coefs_, model.intercepts_, strict=True)
    layers = [*(DenseLayer(weights, bias, model.activation) for weights, bias in hidden), DenseLayer(*last)]
    return emit_dense_layers(partial(emit_weighted, context, numbers_for(model, table)), layers)
