"""Activations. They use only operators that onnxruntime 1.18 has for both floats and doubles."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from ...ir.ensemble import Link
from ...lowering.links import LINKS, emit_expm1, emit_sigmoid, emit_softmax
from ...onnx_utils.builder import Value
from ...utils.arrays import F32
from .tensors import Call, Tensor

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_softplus = LINKS[Link.SOFTPLUS]


def _relu(x: Value, negative_slope: float = 0.0, max_value: float | None = None, threshold: float = 0.0) -> Value:
    y = x.graph.where(x > threshold, x, 0) if threshold else x.emit("Relu")
    y = y if max_value is None else y.clip(0, max_value)
    return y - (threshold - x).emit("Relu") * float(negative_slope) if negative_slope else y


def _elu(x: Value, alpha: float = 1.0, width: float = 1.0) -> Value:
    return x.emit("Relu") + emit_expm1(x.graph.emit("Min", x, 0) / width) * alpha


def _gelu(x: Value, approximate: bool = False) -> Value:
    if approximate:
        curve = ((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).emit("Tanh")
    else:
        curve = (x / math.sqrt(2)).cast(F32).emit("Erf").cast(x.dtype)
    return x * 0.5 * (curve + 1)


def _hard_sigmoid(x: Value) -> Value:
    return (x + 3).clip(0, 6) / 6


def _sparse_plus(x: Value) -> Value:
    shifted = x.clip(-1, 1) + 1
    return x.graph.where(x >= 1, x, shifted * shifted / 4)


def _log_softmax(x: Value) -> Value:
    shifted = x - x.max()
    return shifted - shifted.emit("Exp").sum().emit("Log")


#: By the name in lower case and without underscores, which a function shares with its layer and its operation.
#: Their parameters have the names of those objects' attributes.
_ELEMENTWISE: dict[str, Any] = {
    "relu": _relu,
    "relu6": lambda x: x.clip(0, 6),
    "leakyrelu": lambda x, negative_slope=0.2: _relu(x, negative_slope),
    "elu": _elu,
    "selu": lambda x: _elu(x, _SELU_ALPHA) * _SELU_SCALE,
    "celu": lambda x, alpha=1.0: _elu(x, alpha, alpha),
    "gelu": _gelu,
    "silu": lambda x: x * emit_sigmoid(x),
    "hardsilu": lambda x: x * _hard_sigmoid(x),
    "mish": lambda x: x * _softplus(x).emit("Tanh"),
    "sigmoid": emit_sigmoid,
    "hardsigmoid": _hard_sigmoid,
    "logsigmoid": lambda x: -_softplus(-x),
    "sparsesigmoid": lambda x: (x.clip(-1, 1) + 1) / 2,
    "tanh": lambda x: x.emit("Tanh"),
    "hardtanh": lambda x: x.clip(-1, 1),
    "tanhshrink": lambda x: x - x.emit("Tanh"),
    "softshrink": lambda x, threshold=0.5: x - x.clip(-threshold, threshold),
    "hardshrink": lambda x, threshold=0.5: x.graph.where(x.emit("Abs") > threshold, x, 0),
    "softplus": _softplus,
    "sparseplus": _sparse_plus,
    "squareplus": lambda x, b=4: (x + (x * x + b).emit("Sqrt")) / 2,
    "softsign": lambda x: x / (x.emit("Abs") + 1),
    "exponential": lambda x: x.emit("Exp"),
}
_ALONG_AN_AXIS: dict[str, Callable[[Value], Value]] = {"softmax": emit_softmax, "logsoftmax": _log_softmax}


def _key(name: str) -> str:
    return name.lower().replace("_", "")


def is_activation(name: str) -> bool:
    return _key(name) in {"linear", *_ELEMENTWISE, *_ALONG_AN_AXIS}


def emit_activation(call: Call, x: Tensor, name: str, settings: Any) -> Tensor:
    """`settings` is the function, the layer or the operation."""
    if (key := _key(name)) == "linear":
        return x
    if key in _ALONG_AN_AXIS:
        return call.along(x, getattr(settings, "axis", -1), _ALONG_AN_AXIS[key])
    names = list(inspect.signature(_ELEMENTWISE[key]).parameters)[1:]
    given = {each: getattr(settings, each) for each in names if hasattr(settings, each)}
    return call.result(_ELEMENTWISE[key](call.matrix(x), **given))
