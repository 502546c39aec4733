"""Computes what depends on one text input once for each distinct value.

    before   text [rows, 1] -> lookups, patterns, arithmetic -> the other nodes
    after    text [m, 1]    -> lookups, patterns, arithmetic -> Gather(., positions [rows]) -> the other nodes

Only nodes that provably work row by row come before the Gather. Every other node, such as a Shape, a guard or a
subgraph, reads the tensors that it read before.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..onnx_utils.protos import ML, attribute_values, declared_shape, names_read_by, rename_in_nodes
from ..onnx_utils.rejections import PREFIX
from ..utils.arrays import I64, Array
from . import Rewritten
from .editor import EditedFile, Editor
from .text.direct_inputs import is_text_call

#: A tensor's shape after its first axis, which has an entry for each row.
RowShape = tuple[int, ...]
#: From this version on, an input can have a default.
_MIN_IR_VERSION = 4


@dataclass(frozen=True)
class _Call:
    node: onnx.NodeProto
    #: For each input: its row shape, or its value if it is a constant.
    operands: Sequence[RowShape | Array]

    @property
    def shapes(self) -> list[RowShape]:
        return [each for each in self.operands if isinstance(each, tuple)]

    def axis(self, default: int = 0) -> int:
        """Counted within a row, so -1 is the axis of the rows."""
        return int(attribute_values(self.node).get("axis", default)) % (len(self.shapes[0]) + 1) - 1


def _elementwise(call: _Call) -> RowShape | None:
    """No operand may broadcast along the rows, or put another axis in their place."""
    rank, constants = len(call.shapes[0]), [each.shape for each in call.operands if not isinstance(each, tuple)]
    fits = all(len(each) <= rank or (len(each) == rank + 1 and each[0] == 1) for each in constants)
    if not fits or any(len(each) != rank for each in call.shapes):
        return None
    return np.broadcast_shapes((1, *call.shapes[0]), *call.shapes, *constants)[1:]


def _concat(call: _Call) -> RowShape | None:
    first, axis = call.shapes[0], call.axis()
    if axis < 0 or len(call.shapes) < len(call.operands):
        return None
    return *first[:axis], sum(each[axis] for each in call.shapes), *first[axis + 1 :]


def _gather(call: _Call) -> RowShape | None:
    """Fixed columns of each row, or the entries of a table that each row names."""
    data, indices = call.operands
    if isinstance(data, tuple) and not isinstance(indices, tuple) and (axis := call.axis()) >= 0:
        return *data[:axis], *indices.shape, *data[axis + 1 :]
    if isinstance(indices, tuple) and not isinstance(data, tuple) and not attribute_values(call.node).get("axis"):
        return *indices, *data.shape[1:]
    return None


def _reshape(call: _Call) -> RowShape | None:
    old, new = call.operands
    if not isinstance(old, tuple) or isinstance(new, tuple) or not new.size or new[0] != -1 or (new[1:] <= 0).any():
        return None
    return tuple(new[1:].tolist()) if new[1:].prod() == math.prod(old) else None


def _matrix_product(call: _Call) -> RowShape | None:
    rows, matrix = call.operands
    if not isinstance(rows, tuple) or not rows or isinstance(matrix, tuple) or matrix.ndim != 2:
        return None
    return *rows[:-1], matrix.shape[1]


def _one_hot(call: _Call) -> RowShape:
    fields = attribute_values(call.node)
    return *call.shapes[0], len(fields.get("cats_strings") or fields["cats_int64s"])


_ELEMENTWISE = (
    *("Abs", "Add", "Ceil", "Clip", "Div", "Floor", "Max", "Min", "Mod", "Mul", "Neg", "Round", "Sign", "Sub"),
    *("And", "Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less", "LessOrEqual", "Not", "Or", "Where"),
    *("Cast", "Identity", "RegexFullMatch", "StringConcat"),
)
#: By domain and operator: the row shape of the result, or None if this call mixes rows.
_RULES: dict[tuple[str, str], Callable[[_Call], RowShape | None]] = {
    **{("", each): _elementwise for each in _ELEMENTWISE},
    ("", "Concat"): _concat,
    ("", "Gather"): _gather,
    ("", "MatMul"): _matrix_product,
    ("", "Reshape"): _reshape,
    (ML, "CategoryMapper"): _elementwise,
    (ML, "LabelEncoder"): _elementwise,
    (ML, "OneHotEncoder"): _one_hot,
}


def with_distinct_values(rewritten: Rewritten) -> Rewritten:
    if rewritten.model.ir_version < _MIN_IR_VERSION or not (inputs := _text_columns(rewritten.model.graph)):
        return rewritten
    file = EditedFile(rewritten.model)
    editor, graph = Editor(file, file.model.graph), file.model.graph
    regions = {name: _row_wise_nodes(editor, name, shape) for name, shape in inputs.items()}
    positions = {name: f"{name}#positions" for name, nodes in regions.items() if nodes}
    if not positions or any(each.name in positions.values() for each in graph.input):
        return rewritten
    nodes = editor.nodes
    for name, own in positions.items():
        nodes = _with_gathers(file, nodes, name, regions[name], own)
        graph.input.append(helper.make_tensor_value_info(own, onnx.TensorProto.INT64, [None]))
        graph.initializer.append(numpy_helper.from_array(np.zeros(1, I64), own))
    added = [node for node in nodes if node.op_type == "Gather" and node.input[1] in positions.values()]
    graph.node.extend(added)
    rank = {tuple(node.output): i for i, node in enumerate(nodes)}
    graph.node.sort(key=lambda node: rank[tuple(node.output)])
    return replace(rewritten, model=file.model, positions=positions)


def _text_columns(graph: onnx.GraphProto) -> dict[str, RowShape]:
    """The inputs that hold one text for each of any number of rows."""
    excluded = {each.name for each in (*graph.initializer, *graph.output)}
    return {
        each.name: (1,) * (len(shape) - 1)
        for each in graph.input
        if each.type.tensor_type.elem_type == onnx.TensorProto.STRING and each.name not in excluded
        if (shape := declared_shape(each.type)) in ([None], [None, 1])
    }


def _row_wise_nodes(editor: Editor, text: str, shape: RowShape) -> list[onnx.NodeProto]:
    """Those that compute each row from that row of `text`, and from constants."""
    shapes, found = {text: shape}, []
    for node in editor.nodes:
        if not shapes.keys().isdisjoint(node.input) and (results := _result_shapes(editor, node, shapes)):
            shapes.update(zip(node.output, results, strict=True))
            found.append(node)
    return found


def _result_shapes(editor: Editor, node: onnx.NodeProto, shapes: dict[str, RowShape]) -> list[RowShape] | None:
    if is_text_call(node) and shapes.keys() >= set(node.input):
        return [(width,) if width else () for width in attribute_values(node)["output_widths"]]
    rule = _RULES.get((node.domain, node.op_type))
    if rule is None or node.name.startswith(PREFIX):
        return None
    operands = [shapes[name] if name in shapes else editor.constant(name) for name in node.input]
    known = [each for each in operands if each is not None]
    result = rule(_Call(node, known)) if len(known) == len(operands) else None
    return None if result is None else [result]


def _with_gathers(
    file: EditedFile, nodes: list[onnx.NodeProto], text: str, region: list[onnx.NodeProto], positions: str
) -> list[onnx.NodeProto]:
    """The nodes, with a Gather after each tensor that leaves the region. The region's tensors get new names."""
    graph, inside = file.model.graph, {id(node) for node in region}
    others = [node for node in nodes if id(node) not in inside]
    leaving = {each.name for each in graph.output}.union(*map(names_read_by, others))
    distinct = {name: file.new_name() for node in region for name in node.output}
    rename_in_nodes(region, lambda name: distinct.get(name, name))
    for entry in (*graph.value_info, *graph.input):
        if entry.name == text or entry.name in distinct:
            entry.name = distinct.get(entry.name, text)
            for axis in entry.type.tensor_type.shape.dim[:1]:
                axis.Clear()  # onnxruntime takes axes of one name to be of one length
    gathered = {new: old for old, new in distinct.items() if old in leaving}
    if text in leaving:
        gathered[text] = file.new_name()
        rename_in_nodes(others, lambda name: gathered[text] if name == text else name)

    def gathers(names: Sequence[str]) -> list[onnx.NodeProto]:
        return [helper.make_node("Gather", [name, positions], [gathered[name]]) for name in names if name in gathered]

    return [*gathers([text]), *(each for node in nodes for each in (node, *gathers(node.output)))]
