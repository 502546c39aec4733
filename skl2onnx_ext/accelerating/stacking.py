"""Builds the input of each forest in one native node, in place of a Concat, Cast or Gather for each part.

onnxruntime takes several nanoseconds for each element of such narrow tensors, which can be a third of a whole job. The
node has a varying number of inputs and so cannot be a function. It exists only in the memory of `load`.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import onnx
from onnx import helper

from ..onnx_utils.accelerator import DOMAIN, FORMAT_VERSION, is_accelerated, is_shap
from ..onnx_utils.protos import nodes_of
from ..utils.arrays import BOOL, F32, F64, I32, I64, U8, DType
from . import Rewritten
from .editor import EditedFile, Editor
from .forests.columns import JOINS, MOVES, ColumnReader, Columns

_OPERATORS = {F32: "Columns", F64: "ColumnsDouble", I32: "ColumnsInt32"}
_INTEGERS = (BOOL, U8, I32, I64)


def with_stacked_inputs(rewritten: Rewritten) -> Rewritten:
    if not any(map(_has_trees, nodes_of(rewritten.model))):
        return rewritten
    file = EditedFile(rewritten.model)
    file.apply(partial(_stack_inputs, set(rewritten.positions.values())))
    return replace(rewritten, model=file.model)


def _has_trees(node: onnx.NodeProto) -> bool:
    return is_accelerated(node) and ("Forest" in node.op_type or is_shap(node.op_type))


def _stack_inputs(positions: set[str], editor: Editor) -> None:
    computed = {name for node in editor.nodes if node.op_type in ("Concat", "Cast", "Gather") for name in node.output}
    for name in dict.fromkeys(name for node in editor.nodes if _has_trees(node) for name in node.input):
        if name in computed and (matrix := editor.value(name)) and matrix.dtype in _OPERATORS:
            moves = MOVES if editor.file.is_ours else JOINS  # a part that is left out may fail for a row on purpose
            columns = ColumnReader(editor, [*moves, ("Cast", partial(_cast, matrix.dtype))]).columns(name)
            if columns and all(_is_taken(editor, each.source.tensor, matrix.dtype) for each in columns):
                _replace(editor, name, matrix.dtype, columns, positions)


def _cast(target: DType, reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    """A cast can be left to the end if it rounds to the final type, or not at all."""
    before, after = (reader.editor.value(name) for name in (node.input[0], node.output[0]))
    if before is None or after is None or not _is_taken(reader.editor, before.name, target):
        return None
    is_exact = np.can_cast(before.dtype, after.dtype) and before.dtype != I64
    return reader.columns(before.name) if is_exact or after.dtype == target else None


def _is_taken(editor: Editor, name: str, target: DType) -> bool:
    return editor.file.types[name].dtype in (*_INTEGERS, *((F32, F64) if target.kind == "f" else ()))


def _replace(editor: Editor, name: str, dtype: DType, columns: Columns, positions: set[str]) -> None:
    """A run is some consecutive columns of one input. Its rows may be chosen by another input, of positions."""
    inputs, runs, last = dict[str, int](), list[list[int]](), None
    for tensor, position in (each.source for each in columns):
        if tensor == name:
            return
        if last == (tensor, position - 1):
            runs[-1][-1] += 1
        else:
            gather = editor.match(tensor, "Gather")
            data, *rows = gather[0].input if gather and gather[0].input[1] in positions else [tensor]
            own, *chooser = (inputs.setdefault(each, len(inputs)) for each in (data, *rows))
            runs.append([own, *(chooser or [-1]), position, 1])
        last = tensor, position
    lists = dict(zip(("run_inputs", "run_rows", "run_starts", "run_lengths"), zip(*runs, strict=True), strict=True))
    node = helper.make_node(_OPERATORS[dtype], list(inputs), [editor.graph.name()], domain=DOMAIN)
    node.attribute.extend(helper.make_attribute(*each) for each in {"format_version": FORMAT_VERSION, **lists}.items())
    editor.replace(name, editor.graph.append(node, dtype, len(columns)))
