"""What an estimator gives. A regressor gives a plain `Value`, with a column for each target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..errors import UnsupportedModelError
from ..onnx_utils.builder import Value
from ..utils.arrays import F64, I64, Array, DType


@dataclass(frozen=True, eq=False)
class Classification:
    classes: Array
    #: The position of the label among `classes`. For multilabel: the labels themselves, a column for each.
    index: Value
    probabilities: Value | None
    #: `decision_function`, with one column for two classes. Built only when it is asked for.
    margin: Callable[[], Value] | None = None
    multilabel: bool = False

    def response(self, method: str) -> Value:
        """What the scikit-learn method of this name gives, as numbers."""
        if method == "predict":
            return self.index if self.multilabel else self.index.gather_from(self.classes.astype(I64))
        if method == "decision_function" and self.margin is not None:
            return self.margin()
        if method == "predict_proba" and self.probabilities is not None:
            return self.probabilities
        if method == "predict_log_proba":
            return self.response("predict_proba").apply("Log")
        raise UnsupportedModelError(
            f"it has no `{method}` to export. Use a classifier that has one, or another method."
        )

    def positive(self, method: str) -> Value:
        """The response for the second of two classes."""
        scores = self.response(method)
        return scores.take([1]) if scores.width == 2 and not self.multilabel else scores


@dataclass(frozen=True, eq=False)
class MultiTargetClassification:
    targets: Sequence[Classification]
    #: skl2onnx gives a forest's probabilities as one tensor, and MultiOutputClassifier's as a sequence.
    as_sequence: bool


Prediction = Value | Classification | MultiTargetClassification


def emit_most_likely(classes: Array, probabilities: Value, margin: Callable[[], Value] | None = None) -> Classification:
    return Classification(np.asarray(classes), probabilities.argmax(), probabilities, margin)


def emit_class_index(margin: Value) -> Value:
    return (margin > 0).cast(I64) if margin.width == 1 else margin.argmax()


def emit_with_complement(probability: Value) -> Value:
    return probability.graph.concat([1 - probability, probability])


def emit_common_type(values: Sequence[Value], dtype: DType | None = None) -> list[Value]:
    """In one type: the one given, or else the widest among them."""
    common = dtype or np.result_type(*(value.dtype for value in values))
    return [value.cast(common) for value in values]


def emit_concat(values: Sequence[Value], dtype: DType | None = None) -> Value:
    return values[0].graph.concat(emit_common_type(values, dtype))


def emit_average(values: Sequence[Value], weights: Sequence[float] | None = None) -> Value:
    shares = np.ones(len(values)) if weights is None else np.asarray(weights, F64)
    terms = [value * float(share) for value, share in zip(emit_common_type(values), shares, strict=True)]
    return reduce(Value.__add__, terms) / float(shares.sum())


def emit_normalized(scores: Value, if_all_zero: float) -> Value:
    total = scores.sum()
    return scores.graph.where(total.equal(0), if_all_zero, scores / total)
