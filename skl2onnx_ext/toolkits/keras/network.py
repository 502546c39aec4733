"""`Network`: a network as a model of one table. Its inputs take the columns, and its outputs stand side by side."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from ...errors import UnsupportedModelError
from ...frontend.named_inputs import NamedInput, names_in, positions_of_inputs
from ...ir.table import column_count_error
from ...utils.arrays import OBJECT, Array, DType
from ...utils.class_names import find_base, package_of, require_inherited_behaviour

Shape = tuple[int, ...]
_ROWS_PER_CALL = 4096


def keras() -> Any:
    return import_module("keras")


def as_numpy(tensor: Any) -> Array:
    return np.asarray(keras().ops.convert_to_numpy(tensor))


def numpy_dtype(name: str) -> DType:
    if name == "string":
        return OBJECT
    if not name.startswith(("int", "uint", "bool", "float32", "float64")):
        raise UnsupportedModelError(
            f"it computes in {name}, whose rounding differs between machines. "
            "Build it with the dtype policy 'float32', and copy its weights with `set_weights`."
        )
    return np.dtype(name)


@dataclass(frozen=True)
class Input:
    name: str
    #: Without the axis of rows. None stands for a length that the network leaves open.
    shape: tuple[int | None, ...]
    dtype: DType

    @property
    def size(self) -> int | None:
        return None if None in self.shape else math.prod(filter(None, self.shape))

    def shape_for(self, n_columns: int) -> Shape:
        fixed = math.prod(filter(None, self.shape))
        if self.shape.count(None) > 1:
            raise UnsupportedModelError(f"its input {self.name!r} has several open lengths. Build it with fixed ones.")
        if n_columns % fixed or self.size not in (None, n_columns):
            raise column_count_error(fixed, n_columns)
        return tuple(each or n_columns // fixed for each in self.shape)


class Network(ABC):
    def __init__(self, model: Any, inputs: Sequence[Input]) -> None:
        self.model, self.inputs = model, inputs

    @abstractmethod
    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """From an array for each input to one for each output."""

    @property
    def named_inputs(self) -> list[NamedInput]:
        return [(each.name, each.size) for each in self.inputs]

    @property
    def n_features_in_(self) -> int | None:
        """None for several inputs, whose columns are found by name."""
        return self.inputs[0].size if len(self.inputs) == 1 else None

    def takes_rows_of(self, shape: Shape) -> bool:
        return len(self.inputs) == 1 and self.inputs[0].shape_for(math.prod(shape)) in (shape, (*shape, 1))

    def predict(self, X: Any) -> Array:
        frame = pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X)
        found = positions_of_inputs(self.named_inputs, names_in(frame), frame.shape[1])
        arrays = [
            _as_array(frame.iloc[:, positions], each.dtype).reshape(len(frame), *each.shape_for(len(positions)))
            for each, positions in zip(self.inputs, found, strict=True)
        ]
        batches = (
            self.run([each[first : first + _ROWS_PER_CALL] for each in arrays])
            for first in range(0, len(frame), _ROWS_PER_CALL)
        )
        return np.vstack([np.hstack([each.reshape(len(each), -1) for each in outputs]) for outputs in batches])


def _as_array(columns: pd.DataFrame, dtype: DType) -> Array:
    if dtype.kind != "f" and columns.isna().any(axis=None):
        raise ValueError(f"an input of {'text' if dtype == OBJECT else 'integers'} cannot hold a missing value")
    return columns.to_numpy(dtype, na_value=np.nan) if dtype.kind == "f" else columns.to_numpy(dtype)


class KerasNetwork(Network):
    def __init__(self, model: Any) -> None:
        base = find_base(type(model), ["keras.Model"])
        assert base is not None
        require_inherited_behaviour(model, base, ("predict", "predict_step"))
        if not model.built:
            raise UnsupportedModelError("it has no weights yet. Fit it, or call it once, before the export.")
        #: None for a subclass with a `call` of its own.
        self.graph = graph_of(model)
        super().__init__(model, self._inputs_of(model))

    def _inputs_of(self, model: Any) -> list[Input]:
        if self.graph is None:
            shape = (model.get_build_config() or {}).get("input_shape", (None, None))
            if isinstance(shape, dict) or not all(isinstance(each, int | None) for each in shape):
                raise UnsupportedModelError(
                    "its inputs are unknown. Call it on `keras.Input`s, and export `keras.Model(inputs, outputs)`."
                )
            return [Input("X", tuple(shape[1:]), numpy_dtype(model.input_dtype))]
        return [
            Input(name, tuple(each.shape[1:]), numpy_dtype(each.dtype))
            for name, each in named_tensors(self.graph.input)
        ]

    def packed(self, inputs: Sequence[Any]) -> Any:
        """As the model takes them."""
        return inputs[0] if self.graph is None else keras().tree.pack_sequence_as(self.graph.input, inputs)

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """By a plain call, because `predict` compiles a function for each new shape, and keeps it on the model."""
        convert = keras().ops.convert_to_tensor
        tensors = [convert(each, "string" if each.dtype == OBJECT else None) for each in arrays]
        return [as_numpy(each) for each in keras().tree.flatten(self.model(self.packed(tensors), training=False))]


def keras_class_name(op: Any) -> str | None:
    """That of its nearest class from Keras. None if a subclass computes in its own way."""
    for cls in type(op).__mro__:
        if package_of(cls) == "keras":
            return cls.__name__
        if {"call", "__call__"} & vars(cls).keys():
            break
    return None


def graph_of(model: Any) -> Any:
    """The Functional model that computes it, or None."""
    name = keras_class_name(model)
    return model._functional if name == "Sequential" else model if name == "Functional" else None


def named_tensors(structure: Any) -> list[tuple[str, Any]]:
    """In the order in which Keras flattens them. The name is the key in a dict, or else that of the layer."""
    return [
        (path[-1] if path and isinstance(path[-1], str) else each._keras_history.operation.name, each)
        for path, each in keras().tree.flatten_with_path(structure)
    ]


class SavedModelNetwork(Network):
    """What `tf.saved_model.load` gives, by its serving signature."""

    def __init__(self, model: Any) -> None:
        signatures = getattr(model, "signatures", {})
        if "serving_default" not in signatures:
            raise UnsupportedModelError(
                "it has no signature 'serving_default'. Save it with one, and give what `tf.saved_model.load` returns."
            )
        self.function = signatures["serving_default"]
        specs = sorted(self.function.structured_input_signature[1].items())
        inputs = [Input(name, tuple(each.shape[1:]), numpy_dtype(each.dtype.name)) for name, each in specs]
        super().__init__(model, inputs)

    def call(self, *tensors: Any) -> list[Any]:
        results = self.function(**{each.name: tensor for each, tensor in zip(self.inputs, tensors, strict=True)})
        return [results[name] for name in sorted(results)]

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        return [each.numpy() for each in self.call(*map(import_module("tensorflow").constant, arrays))]
