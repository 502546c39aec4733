"""Finds the nodes that look text up, so that a layout with codes in place of text can replace them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import onnx
from onnx import helper, numpy_helper

from ...errors import OptionError
from ...onnx_utils.protos import names_read_by
from ...program.inputs import ModelInputs


@dataclass(frozen=True, eq=False)
class TextLookup:
    """A node that maps the text of one column to integers."""

    output: str
    column: int
    values: Mapping[str, int]
    default: int


def split_off_text(
    model: ModelInputs, nodes: Iterable[onnx.NodeProto], text_inputs: Mapping[str, Sequence[int]]
) -> tuple[list[TextLookup], list[onnx.NodeProto]]:
    """The lookups, and the nodes that read no text. `text_inputs` has the columns of each input that holds text."""
    constants, text = {tensor.name: tensor for tensor in model.graph.initializers}, dict(text_inputs)
    lookups, others = [], []
    for node in nodes:
        if not (read := [text[name] for name in sorted(names_read_by(node)) if name in text]):
            others.append(node)
            continue
        columns, fields = read[0], {each.name: helper.get_attribute_value(each) for each in node.attribute}
        operand = numpy_helper.to_array(constants[node.input[-1]]).tolist() if node.input[-1] in constants else None
        if node.op_type == "Gather" and fields.get("axis") == 1 and isinstance(operand, list):
            text[node.output[0]] = [columns[i] for i in operand]
        elif node.op_type == "Reshape" and len(columns) == 1 and operand == [-1, 1]:
            text[node.output[0]] = columns
        elif {"keys_strings", "values_int64s"} <= fields.keys() and len(columns) == 1:
            values = dict(zip(map(bytes.decode, fields["keys_strings"]), fields["values_int64s"], strict=True))
            lookups.append(TextLookup(node.output[0], columns[0], values, fields.get("default_int64", -1)))
        else:
            raise OptionError(
                f"inputs='matrix' gives text as codes, but the model needs the text of column "
                f"{model.column_names[columns[0]]!r} itself. Use inputs='columns' or 'flat'."
            )
    if not model.graph.target.allows_ml("LabelEncoder", since=2) and any(n.op_type == "LabelEncoder" for n in others):
        raise OptionError("text that the model computes needs the LabelEncoder operator of ai.onnx.ml. Allow it.")
    return lookups, others
