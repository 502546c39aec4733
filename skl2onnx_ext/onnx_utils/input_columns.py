"""What a graph does with each column of its inputs. Columns are numbered through all inputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import onnx
from onnx import numpy_helper

from .protos import all_nodes, names_read_by

#: The attributes in which LabelEncoder, CategoryMapper and OneHotEncoder list their texts.
_KEYS = ("keys_strings", "classes_strings", "cats_strings")
_SELECTING = ("Gather", "ArrayFeatureExtractor")
_COPYING = (*_SELECTING, "Cast", "Concat", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze", "Where")


def texts_looked_up(
    nodes: Sequence[onnx.NodeProto], initializers: Iterable[onnx.TensorProto], inputs: Mapping[str, Sequence[int]]
) -> dict[int, set[str]]:
    """Follows each of the `inputs`, which have these columns, to the nodes that look its text up."""
    known: dict[int, set[str]] = defaultdict(set)
    columns_in, constants = dict(inputs), {tensor.name: tensor for tensor in initializers}
    for node in all_nodes(nodes):
        columns = sorted({column for name in node.input for column in columns_in.get(name, ())})
        if node.op_type in _SELECTING and node.input[0] in inputs and node.input[1] in constants and len(columns) > 1:
            columns = [columns[i] for i in numpy_helper.to_array(constants[node.input[1]]).flat]
        if node.op_type in _COPYING:
            columns_in[node.output[0]] = columns
        for column in columns:
            keys = (key for attribute in node.attribute if attribute.name in _KEYS for key in attribute.strings)
            known[column].update(key.decode(errors="replace") for key in keys)
    return known


def values_read(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> set[str]:
    """The names on whose values the outputs depend. To take a tensor's shape is not to read it."""
    read = set(outputs)
    for node in reversed(nodes):
        if node.op_type != "Shape" and read.intersection(node.output):
            read.update(names_read_by(node))
    return read
