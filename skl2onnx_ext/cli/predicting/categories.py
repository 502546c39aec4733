"""The texts that a file knows in each of its columns."""

from pathlib import Path

from ...onnx_utils.files import read_onnx
from ...serving.signature import Signature
from ...utils.arrays import OBJECT

#: The attributes in which LabelEncoder, CategoryMapper and OneHotEncoder list their texts.
_KEYS = ("keys_strings", "classes_strings", "cats_strings")
_SELECTING = ("Gather", "ArrayFeatureExtractor")
_COPYING = (*_SELECTING, "Cast", "Concat", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze", "Where")


def known_categories(file: Path, signature: Signature) -> dict[int, set[str]]:
    """By the position of the column. Follows each text input to the nodes that look it up."""
    known: dict[int, set[str]] = {}
    columns_in: dict[str, list[int]] = {}
    first = 0
    for spec in signature.specs:
        positions = range(first, first + (spec.width or 1))
        first = positions.stop
        if spec.dtype == OBJECT:
            columns_in[spec.name] = list(positions)
            known.update({position: set(spec.categories or ()) for position in positions})
    if signature.matrix or not columns_in:
        return known
    from onnx import numpy_helper  # slow to import, and only text needs it

    from ...onnx_utils.protos import all_nodes

    model = read_onnx(file)
    inputs, constants = set(columns_in), {tensor.name: tensor for tensor in model.graph.initializer}
    for node in all_nodes(model.graph.node):
        columns = sorted({column for name in node.input for column in columns_in.get(name, ())})
        if node.op_type in _SELECTING and node.input[0] in inputs and node.input[1] in constants and len(columns) > 1:
            columns = [columns[i] for i in numpy_helper.to_array(constants[node.input[1]]).flat]
        if node.op_type in _COPYING:
            columns_in[node.output[0]] = columns
        for column in columns:
            keys = (key for attribute in node.attribute if attribute.name in _KEYS for key in attribute.strings)
            known[column].update(key.decode(errors="replace") for key in keys)
    return known
