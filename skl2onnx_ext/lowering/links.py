"""From margins to predictions, in plain nodes: the operators' own `post_transform` is unreliable."""

from collections.abc import Callable

import numpy as np

from ..ir.ensemble import Link
from ..onnx_utils.builder import Value
from ..onnx_utils.control_flow import emit_sort_descending
from ..utils.arrays import F64, I64


def emit_sigmoid(z: Value) -> Value:
    """Not the Sigmoid operator, which rounds small probabilities to zero."""
    return _emit_sigmoid_of_negative(-z)


def emit_binary_probabilities(z: Value, scale: float = 1.0) -> Value:
    """`[rows, 2]`, each column computed separately so that a small probability keeps its accuracy."""
    return _emit_sigmoid_of_negative(z @ np.array([[scale, -scale]]))


def _emit_sigmoid_of_negative(z: Value) -> Value:
    return (z.emit("Exp") + 1).emit("Reciprocal")


def emit_softmax(z: Value) -> Value:
    return z.emit("Softmax", axis=1)


def emit_softmax_in_float32(z: Value) -> Value:
    """With its sum in float64, as libraries that predict in float32 have it. That decides `1 - p` for a `p` near 1."""
    terms = (z - z.max()).emit("Exp")
    return terms / terms.cast(F64).sum().cast(z.dtype)


def emit_log1p(x: Value) -> Value:
    """`log(u) * x / (u - 1)` with `u = 1 + x`. Near zero, the quotient cancels the rounding error of `u`."""
    u = x + 1
    is_far_from_zero = x.graph.emit("Or", u > 2, u <= 0.5)
    corrected = x.graph.where(u.equal(1), x, u.emit("Log") * (x / (u - 1)))
    return x.graph.where(is_far_from_zero, u.emit("Log"), corrected)


def emit_expm1(x: Value) -> Value:
    """`(u - 1) * x / log(u)` with `u = exp(x)`. Near zero, the quotient cancels the rounding error of `u`."""
    u = x.emit("Exp")
    corrected = x.graph.where(u.equal(1), x, (u - 1) * (x / u.emit("Log")))
    return x.graph.where(x.emit("Abs") > 1, u - 1, corrected)


def _emit_softplus(z: Value) -> Value:
    return z.graph.emit("Max", z, 0) + emit_log1p((-z.emit("Abs")).emit("Exp"))


def _emit_mean_and_variance(z: Value) -> Value:
    return z.graph.concat([z.take([0]), (z.take([1]) * 2).emit("Exp")])


LINKS: dict[Link, Callable[[Value], Value]] = {
    Link.IDENTITY: lambda z: z,
    Link.EXP: lambda z: z.emit("Exp"),
    Link.SIGMOID: emit_sigmoid,
    Link.SOFTMAX: emit_softmax,
    Link.SOFTPLUS: _emit_softplus,
    Link.SIGNED_SQUARE: lambda z: z * z.emit("Abs"),
    Link.STEP: lambda z: (z > 0).cast(z.dtype),
    Link.ARGMAX: lambda z: z.argmax().cast(z.dtype),
    Link.SORTED: lambda z: -emit_sort_descending(-z, z.graph.constant([z.width], I64), axis=1)[0],
    Link.MEAN_AND_VARIANCE: _emit_mean_and_variance,
    Link.PROBABILITIES: lambda z: z.clip(0, 1),
}
