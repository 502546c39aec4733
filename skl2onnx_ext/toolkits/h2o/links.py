"""H2O's functions from a margin to a prediction, and from one layer of a network to the next."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...frontend.scores import emit_normalized, emit_with_complement
from ...lowering.features.interpolation import emit_interpolation
from ...lowering.links import emit_binary_probabilities, emit_sigmoid, emit_softmax
from ...onnx_utils.builder import Value
from ...utils.arrays import Array

_MAX_EXP, _MIN_TWEEDIE, _MIN_DIVISOR, _MIN_ODDS = 1e19, 2e-16, 1e-5, 1e-9
_MIN_LOGIT = -19


@dataclass(frozen=True)
class Function:
    """From a matrix to a matrix: in numpy, and as nodes."""

    compute: Callable[[Array], Array]
    emit: Callable[[Value], Value]

    def then(self, other: "Function") -> "Function":
        return Function(lambda z: other.compute(self.compute(z)), lambda z: other.emit(self.emit(z)))


def affine(factor: Array | float, shift: Array | float = 0.0) -> Function:
    return Function(lambda z: z * factor + shift, lambda z: z * factor + shift if np.any(shift) else z * factor)


def clipped(low: float, high: float) -> Function:
    return Function(lambda z: z.clip(low, high), lambda z: z.clip(low, high))


def column(position: int) -> Function:
    return Function(lambda z: z[:, [position]], lambda z: z.take([position]))


def interpolation(knots: Array, values: Array) -> Function:
    return Function(lambda p: np.interp(p, knots, values), lambda p: emit_interpolation(p, knots, values))


def tweedie(link_power: float) -> Function:
    if link_power == 0:
        return EXP.then(clipped(_MIN_TWEEDIE, np.inf))
    return Function(lambda z: z ** (1 / link_power), lambda z: z.graph.emit("Pow", z, 1 / link_power))


def _emit_inverse(z: Value) -> Value:
    graph = z.graph
    return graph.where(z >= 0, graph.emit("Max", z, _MIN_DIVISOR), graph.emit("Min", z, -_MIN_DIVISOR)).emit(
        "Reciprocal"
    )


def _emit_ordinal(z: Value) -> Value:
    k = z.width
    return emit_sigmoid(z) @ (np.eye(k, k + 1) - np.eye(k, k + 1, 1)) + np.eye(k + 1)[-1]


def _normalized(p: Array) -> Array:
    total = p.sum(axis=1, keepdims=True)
    return p / np.where(total == 0, 1, total)


IDENTITY = affine(1)
EXP = Function(np.exp, lambda z: z.emit("Exp"))
BOUNDED_EXP = EXP.then(clipped(0, _MAX_EXP))
SIGMOID = Function(special.expit, emit_sigmoid)
INVERSE = Function(lambda z: 1 / np.where(z >= 0, z.clip(_MIN_DIVISOR), z.clip(None, -_MIN_DIVISOR)), _emit_inverse)

#: These give the probability of each class.
BINARY = Function(lambda z: special.expit(np.hstack([-z, z])), emit_binary_probabilities)
WITH_COMPLEMENT = Function(lambda p: np.hstack([1 - p, p]), emit_with_complement)
SOFTMAX = Function(lambda z: special.softmax(z, axis=1), emit_softmax)
NORMALIZED = Function(_normalized, lambda p: emit_normalized(p, 0))
#: From the log-odds of each class but the last, together with those before it.
ORDINAL = Function(lambda z: np.diff(special.expit(z), prepend=0, append=1), _emit_ordinal)

LOGIT = (
    clipped(_MIN_ODDS, 1 - _MIN_ODDS)
    .then(Function(special.logit, lambda p: (p / (1 - p)).emit("Log")))
    .then(clipped(_MIN_LOGIT, np.inf))
)

ACTIVATIONS = {
    "Rectifier": Function(lambda z: np.maximum(z, 0), lambda z: z.emit("Relu")),
    "Tanh": Function(np.tanh, lambda z: z.emit("Tanh")),
    "Maxout": Function(
        lambda z: np.maximum(z[:, ::2], z[:, 1::2]),
        lambda z: z.graph.emit("Max", z.take(np.arange(0, z.width, 2)), z.take(np.arange(1, z.width, 2))),
    ),
}
