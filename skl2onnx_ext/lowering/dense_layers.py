"""Feed-forward networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from ..onnx_utils.builder import Value
from ..utils.arrays import Array
from .linear import emit_linear

_OPERATORS = {"relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid"}


@dataclass(frozen=True, eq=False)
class DenseLayer:
    #: `[inputs, outputs]`
    weights: Array
    bias: Array
    activation: Literal["identity", "relu", "tanh", "logistic"] = "identity"


def emit_dense_layers(emit_first: Callable[[Array, Array], Value], layers: Sequence[DenseLayer]) -> Value:
    """`emit_first` applies the first layer's weights and bias to the input, as `partial(emit_linear, x)` does."""
    x = _emit_activation(emit_first(layers[0].weights, layers[0].bias), layers[0].activation)
    for layer in layers[1:]:
        x = _emit_activation(emit_linear(x, layer.weights, layer.bias), layer.activation)
    return x


def _emit_activation(z: Value, name: str) -> Value:
    return z if name == "identity" else z.emit(_OPERATORS[name])
