"""numpy's functions of floats, composed from the operators that onnxruntime has for both float and double."""

import math
from collections.abc import Callable

import numpy as np

from ....onnx_utils.builder import Value
from ....utils.arrays import F32, I64
from ...links import emit_expm1, emit_log1p, emit_sigmoid

#: Pi as a sum. The first three terms have so few bits that their products with a count of half turns are exact.
_PI_TERMS = {
    8: (3.1415926218032837, 3.1786509424591713e-08, 1.2246467864107189e-16, 1.27366343270219e-24),
    4: (3.140625, 0.0009670257568359375, 6.2771141529083252e-07, 1.2154201256553420e-10),
}


def _emit_sine(x: Value, phase: float) -> Value:
    """`sin(x + phase * pi)`, by Cody and Waite's range reduction.

    onnxruntime 1.18 has no Cos for doubles, and the Sin of later versions is accurate only on [-pi/2, pi/2].
    """
    turns = (x / math.pi + phase).emit("Round")
    reduced = x
    for term in _PI_TERMS[x.dtype.itemsize]:
        reduced = reduced - (turns - phase) * term
    is_odd = x.graph.emit("Mod", turns, 2, fmod=1).emit("Abs")
    return reduced.emit("Sin") * (1 - is_odd * 2)


def emit_arctan2(y: Value, x: Value) -> Value:
    """onnxruntime has Atan only for floats. One Newton step triples the number of its correct digits."""
    graph, abs_x, abs_y = x.graph, x.emit("Abs"), y.emit("Abs")
    is_steep = abs_y.exceeds(abs_x)
    ratio = graph.where(is_steep, abs_x / abs_y, abs_y / abs_x)
    ratio = graph.where(abs_x.equal(abs_y), (abs_x > 0).cast(x.dtype), ratio)
    guess = ratio.cast(F32).emit("Atan").cast(x.dtype)
    sine = guess.emit("Sin")
    cosine = (1 - sine * sine).emit("Sqrt")
    angle = guess + (ratio * cosine - sine) / (cosine + ratio * sine)
    angle = graph.where(is_steep, math.pi / 2 - angle, angle)
    angle = graph.where(emit_sign_bit(x), math.pi - angle, angle)
    return graph.where(emit_sign_bit(y), -angle, angle)


def emit_accurate_log(x: Value) -> Value:
    """onnxruntime's Log of doubles misses the last bit of every fifth value. ReduceLogSum calls the C library."""
    graph = x.graph
    if not graph.target.allows("ReduceLogSum"):
        return x.emit("Log")
    column = x.reshape(-1, 1)
    if graph.target.opset >= 18:
        logarithms = graph.emit("ReduceLogSum", column, graph.constant([1], I64))
    else:
        logarithms = graph.emit("ReduceLogSum", column, axes=[1])
    return logarithms if x.width == 1 else logarithms.reshape(-1, x.width)


def emit_sign_bit(x: Value) -> Value:
    return x.graph.emit("Less", x + x.emit("Reciprocal"), 0)


def _emit_cosine_from_sine(x: Value) -> Value:
    return ((1 - x) * (x + 1)).emit("Sqrt")


def _emit_hypot(x: Value, y: Value) -> Value:
    is_infinite = x.graph.emit("Or", x.emit("Abs").equal(np.inf), y.emit("Abs").equal(np.inf))
    return x.graph.where(is_infinite, np.inf, (x * x + y * y).emit("Sqrt"))


def _emit_arcsinh(x: Value) -> Value:
    size = x.emit("Abs")
    moderate = emit_log1p(size + x * x / ((x * x + 1).emit("Sqrt") + 1))
    return x.emit("Sign") * x.graph.where(size > 1e9, size.emit("Log") + math.log(2), moderate)


def _emit_boxcox(log: Value, power: Value) -> Value:
    return log.graph.where(power.equal(0), log, emit_expm1(log * power) / power)


def _operator(op_type: str) -> Callable[..., Value]:
    return lambda x, *others: x.graph.emit(op_type, x, *others)


#: By numpy's name.
FLOAT_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _operator(name.title()) for name in ("log", "exp", "sqrt", "tanh", "floor", "ceil")},
    "rint": _operator("Round"),
    "power": _operator("Pow"),
    "log1p": emit_log1p,
    "log2": lambda x: x.emit("Log") / math.log(2),
    "log10": lambda x: x.emit("Log") / math.log(10),
    "expm1": emit_expm1,
    "exp2": lambda x: x.graph.emit("Pow", 2, x),
    "square": lambda x: x * x,
    "cbrt": lambda x: x.emit("Sign") * x.graph.emit("Pow", x.emit("Abs"), 1 / 3),
    "trunc": lambda x: x.emit("Sign") * x.emit("Abs").emit("Floor"),
    "sinh": lambda x: (emit_expm1(x) - emit_expm1(-x)) * 0.5,
    "cosh": lambda x: (x.emit("Exp") + (-x).emit("Exp")) * 0.5,
    "arcsinh": _emit_arcsinh,
    "arctanh": lambda x: (emit_log1p(x) - emit_log1p(-x)) * 0.5,
    "expit": emit_sigmoid,
    "logit": lambda x: (x / (1 - x)).emit("Log"),
    "sin": lambda x: _emit_sine(x, 0),
    "cos": lambda x: _emit_sine(x, 0.5),
    "tan": lambda x: _emit_sine(x, 0) / _emit_sine(x, 0.5),
    "arctan2": emit_arctan2,
    "arctan": lambda x: emit_arctan2(x, x.graph.constant(1, x.dtype)),
    "arcsin": lambda x: emit_arctan2(x, _emit_cosine_from_sine(x)),
    "arccos": lambda x: emit_arctan2(_emit_cosine_from_sine(x), x),
    "hypot": _emit_hypot,
    "boxcox": lambda x, power: _emit_boxcox(x.emit("Log"), power),
    "boxcox1p": lambda x, power: _emit_boxcox(emit_log1p(x), power),
}
