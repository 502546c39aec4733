"""Restates `model.predict(inputs)` in a user's code as the call of a `Network` on one table."""

import math
from typing import Any

import numpy as np

from ...registry.toolkit import PlainCall
from ...tracing.broadcasting import as_array
from ...tracing.registry import call
from ...tracing.session import refuse
from .network import KerasNetwork, keras


def plain_call(model: Any) -> PlainCall:
    network = KerasNetwork(model)

    def joined(given: Any) -> Any:
        """The columns of all inputs, in their order and without names."""
        if isinstance(given, dict):
            parts = [given[each.name] for each in network.inputs]
        else:
            parts = list(given) if len(network.inputs) > 1 else [given]
        arrays = [as_array(each) for each in parts]
        columns = [x[:, i] if x.ndim == 2 else x for x in arrays for i in range(x.shape[1] if x.ndim == 2 else 1)]
        return call("pandas.DataFrame", dict(enumerate(columns)))

    def split(result: Any) -> Any:
        """As `predict` gives its outputs."""
        symbols = getattr(model, "outputs", None) or ()
        if any(len(each.shape) > 2 for each in symbols):
            refuse("the network gives more than two axes", "End it with a Flatten layer.")
        if not symbols:
            return result
        ends = np.cumsum([math.prod(each.shape[1:]) for each in symbols]).tolist()
        parts = [
            result[:, first:end] if len(each.shape) == 2 else result[:, first]
            for each, first, end in zip(symbols, [0, *ends], ends, strict=False)
        ]
        structure = symbols if hasattr(model, "add") else model.output
        is_alone = len(parts) == 1 and not isinstance(structure, dict)
        return parts[0] if is_alone else keras().tree.pack_sequence_as(structure, parts)

    return PlainCall("predict", change=(KerasNetwork,), before=joined, after=split)
