"""The category values that a file mentions, for a model that stores only their hashes."""

from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import numpy_helper

from ..frontend.sample import input_dtype
from ..onnx_utils.protos import nodes_of, subgraphs
from ..probing.data import columns_of
from ..serving.signature import input_specs
from ..utils.arrays import F64, OBJECT

_MAX_NUMBERS = 100_000


def categories_in(proto: onnx.ModelProto, X: Any) -> dict[str, list[Any]]:
    """For each column of `X` that is text or integers, all such values in the file. Most belong to other columns."""
    attributes = [attribute for node in nodes_of(proto) for attribute in node.attribute]
    texts = [
        text.decode() for each in attributes if each.name in ("keys_strings", "cats_strings") for text in each.strings
    ]
    texts += [text for spec in input_specs(proto) for text in spec.categories or ()]
    graphs = [proto.graph, *(graph for node in nodes_of(proto) for graph in subgraphs(node))]
    tensors = [*(each for graph in graphs for each in graph.initializer), *(a.t for a in attributes if a.HasField("t"))]
    arrays = [
        *map(numpy_helper.to_array, tensors),
        *(np.array(a.floats) for a in attributes if a.name == "nodes_values"),
    ]
    numbers = np.concatenate([[], *(each.astype(F64).ravel() for each in arrays if each.dtype.kind in "iuf")])
    whole = np.unique(numbers[(np.abs(numbers) < 2**53) & (numbers == np.rint(numbers))]).astype(int)[:_MAX_NUMBERS]
    names = X.columns if isinstance(X, pd.DataFrame) else range(len(columns_of(X)))
    return {
        str(name): list(dict.fromkeys(texts)) if input_dtype(column) == OBJECT else whole.tolist()
        for name, column in zip(names, columns_of(X), strict=True)
        if input_dtype(column) == OBJECT or column.dtype.kind in "iu" or isinstance(column.dtype, pd.CategoricalDtype)
    }
