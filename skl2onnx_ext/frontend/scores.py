"""Arithmetic on scores and probabilities that many converters share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ..onnx_utils.builder import Value
from ..program.predictions import Classification
from ..utils.arrays import F64, I64, Array, DType


def emit_most_likely(
    classes: Array, probabilities: Value, emit_margin: Callable[[], Value] | None = None
) -> Classification:
    return Classification(np.asarray(classes), probabilities.argmax(), probabilities, emit_margin)


def emit_class_index(margin: Value) -> Value:
    if margin.width > 1:
        return margin.argmax()
    flat = (margin.ravel() > 0).cast(I64)  # onnxruntime compares a column row by row, and a vector at once
    return replace(flat.reshape(-1, 1), as_vector=flat)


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
