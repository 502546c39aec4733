"""What converters return. A regressor's prediction is a plain `Value`, with a column for each target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import onnx

from ..errors import UnsupportedModelError
from ..onnx_utils.builder import Value
from ..utils.arrays import F64, I64, Array, DType


@dataclass(frozen=True, eq=False)
class Classification:
    classes: Array
    #: The position of the label among `classes`. For multilabel: the labels themselves, a column for each.
    index: Value
    probabilities: Value | None
    #: Gives `decision_function`, with one column for two classes. Few callers need it.
    emit_margin: Callable[[], Value] | None = None
    multilabel: bool = False

    def emit_response(self, method: str) -> Value:
        """What the scikit-learn method of this name gives, as numbers."""
        if method == "predict":
            return self.index if self.multilabel else self.index.gather_from(self.classes.astype(I64))
        if method == "decision_function" and self.emit_margin is not None:
            return self.emit_margin()
        if method == "predict_proba" and self.probabilities is not None:
            return self.probabilities
        if method == "predict_log_proba":
            return self.emit_response("predict_proba").emit("Log")
        raise UnsupportedModelError(
            f"it has no `{method}` to export. Use a classifier that has one, or a different method."
        )

    def emit_positive_response(self, method: str) -> Value:
        """The response for the second of two classes."""
        scores = self.emit_response(method)
        return scores.take([1]) if scores.width == 2 and not self.multilabel else scores


@dataclass(frozen=True, eq=False)
class MultiTargetClassification:
    targets: Sequence[Classification]
    #: skl2onnx gives a forest's probabilities as one tensor, and MultiOutputClassifier's as a sequence.
    as_sequence: bool


Prediction = Value | Classification | MultiTargetClassification


@dataclass(frozen=True, eq=False)
class Output:
    """One output of the graph."""

    name: str
    value: Value
    type: onnx.TypeProto
    #: Whether its only axis of unknown length counts the rows.
    has_rows: bool = True


@dataclass(frozen=True, eq=False)
class ModelOutputs:
    outputs: Sequence[Output]
    #: For the metadata: the labels in the order of the probabilities, or a list of such lists for several targets.
    classes: Any = None


def emit_most_likely(
    classes: Array, probabilities: Value, emit_margin: Callable[[], Value] | None = None
) -> Classification:
    return Classification(np.asarray(classes), probabilities.argmax(), probabilities, emit_margin)


def emit_class_index(margin: Value) -> Value:
    return (margin > 0).cast(I64) if margin.width == 1 else margin.argmax()


def emit_with_complement(probability: Value) -> Value:
    return probability.graph.concat([1 - probability, probability])


def emit_common_type(values: Sequence[Value], dtype: DType | None = None) -> list[Value]:
    """Casts all to `dtype`, or else to the widest dtype among them."""
    common = dtype or np.result_type(*(value.dtype for value in values))
    return [value.cast(common) for value in values]


def emit_concat(values: Sequence[Value], dtype: DType | None = None) -> Value:
    return values[0].graph.concat(emit_common_type(values, dtype))


def emit_average(values: Sequence[Value], weights: Sequence[float] | None = None) -> Value:
    factors = np.ones(len(values)) if weights is None else np.asarray(weights, F64)
    return emit_weighted_sum(values, factors) / float(factors.sum())


def emit_weighted_sum(values: Sequence[Value], weights: Array) -> Value:
    terms = [value * float(weight) for value, weight in zip(emit_common_type(values), weights, strict=True)]
    return reduce(Value.__add__, terms)


def emit_normalized(scores: Value, if_all_zero: float) -> Value:
    """Each row divided by its sum."""
    total = scores.sum()
    return scores.graph.where(total.equal(0), if_all_zero, scores / total)
