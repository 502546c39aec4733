"""Removes the branches and loops with which an exported file adapts its trees to the size of the batch.

The library needs neither. Both branches of such an If give the same result, and the one for small batches is plainer.
"""

from __future__ import annotations

import math

import onnx
import onnx.inliner

from ..onnx_utils.accelerator import DOMAIN, is_shap
from ..onnx_utils.builder import Value
from ..onnx_utils.protos import LOCAL, TREE_OPERATORS, all_nodes
from ..utils.arrays import F32
from .editor import EditedFile, Editor, attributes_of
from .tensor_types import chunk_slices

#: A loop stays if it bounds a tensor that is wider than this.
_MAX_ROW_BYTES = 2048


def inline_shared_branches(model: onnx.ModelProto) -> onnx.ModelProto:
    """The exporter puts an If into a function if both its branches run the same trees."""
    shared = [(each.domain, each.name) for each in model.functions if each.domain == LOCAL and not is_shap(each.name)]
    return onnx.inliner.inline_selected_functions(model, shared) if shared else model


def drop_large_batch_branches(editor: Editor) -> None:
    for node in (each for each in editor.nodes if editor.file.is_ours and each.op_type == "If"):
        test, small = editor.match(node.input[0], "Greater", "Size"), attributes_of(node)["else_branch"].g
        limit = editor.constant(test[0].input[1]) if test else None
        has_trees = any(
            each.op_type in (*TREE_OPERATORS, "Conv") or each.domain == DOMAIN for each in all_nodes(small.node)
        )
        if limit is not None and limit > 0 and has_trees:
            _splice(editor, small, small.output[0].name, node.output[0])


def unroll_chunk_loops(editor: Editor) -> None:
    """The loops of `emit_chunked` whose trees the library has taken over."""
    for last in (each for each in editor.nodes if editor.file.is_ours and each.op_type == "Slice"):
        nodes = editor.match(last.output[0], "Slice", "Reshape", "Loop")
        body = attributes_of(nodes[-1])["body"].g if nodes else onnx.GraphProto()
        if not any(each.domain == DOMAIN and "Forest" in each.op_type for each in body.node):
            continue
        padding = Editor(editor.file, body, editor).match(body.output[-1].name, "Pad")
        if padding and widest_row_bytes(editor.file, body) <= _MAX_ROW_BYTES:
            for node in chunk_slices(body):
                node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output))
            _splice(editor, body, padding[0].input[0], last.output[0])


def widest_row_bytes(file: EditedFile, graph: onnx.GraphProto) -> int:
    """Among the tensors of the graph itself whose shape is known."""
    types = (file.types.get(name) for node in graph.node for name in node.output)
    batched = [each for each in types if each and each.shape and each.shape[0] is None]
    return max((each.dtype.itemsize * math.prod(filter(None, each.shape or ())) for each in batched), default=0)


def _splice(editor: Editor, graph: onnx.GraphProto, result: str, name: str) -> None:
    editor.graph.extend(list(graph.node))
    editor.graph.initializers += graph.initializer
    editor.replace(name, Value(editor.graph, result, F32))
