"""Restates `model.predict(inputs)` or `model(inputs)` in a user's code as the call of a `Network` on one table."""

import math
from typing import Any

import numpy as np

from ...ir.conditions import is_beyond_float32
from ...registry.toolkit import PlainCall
from ...tracing.broadcasting import as_array
from ...tracing.proxies import Array
from ...tracing.registry import call
from ...tracing.session import file_cannot_read_if, refuse
from .network import KerasNetwork, keras


class _Tensor(Array):
    """What a plain call gives. The trace treats it as an array."""

    def numpy(self) -> Array:
        return Array(self.store_, self.slots_, self.axis_, self.rows_)


def plain_call(model: Any, method: str, settings: dict[str, Any]) -> PlainCall:
    network = KerasNetwork(model)
    if settings.get("training") is False:
        del settings["training"]

    def as_given(output: Array) -> Array:
        return output if method == "predict" else _Tensor(output.store_, output.slots_, output.axis_, output.rows_)

    def joined(given: Any) -> Any:
        """The columns of all inputs, in their order and without names."""
        if isinstance(given, dict):
            parts = [given[each.name] for each in network.inputs]
        else:
            is_list = isinstance(given, list | tuple) and (len(network.inputs) > 1 or getattr(given[0], "ndim", 0) > 1)
            parts = list(given) if is_list else [given]
        arrays = [as_array(each) for each in parts]
        for cell in (cell for each in arrays for cell in each.cells_ if cell.expr.dtype.kind == "f"):
            file_cannot_read_if(cell.expr.is_nan() | is_beyond_float32(cell.expr), "a network gets NaN or infinity")
        matrices = [each if each.ndim == 2 else each.reshape(-1, math.prod(each.shape[1:])) for each in arrays]
        return call("pandas.DataFrame", dict(enumerate(x[:, i] for x in matrices for i in range(x.shape[1]))))

    def split(result: Any) -> Any:
        """As `predict` gives its outputs."""
        if network.graph is None:
            return as_given(result)
        symbols, structure = network.graph.outputs, network.graph.output
        if any(len(each.shape) > 2 for each in symbols):
            refuse("the network gives more than two axes", "End it with a Flatten layer.")
        ends = np.cumsum([math.prod(each.shape[1:]) for each in symbols]).tolist()
        parts = [
            as_given(result[:, first:end] if len(each.shape) == 2 else result[:, first])
            for each, first, end in zip(symbols, [0, *ends], ends, strict=False)
        ]
        is_alone = len(parts) == 1 and not isinstance(structure, dict)
        return parts[0] if is_alone else keras().tree.pack_sequence_as(structure, parts)

    return PlainCall("predict", change=(KerasNetwork,), before=joined, after=split)
