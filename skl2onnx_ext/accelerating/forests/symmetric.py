"""Replaces the nodes of `lowering.strategies.symmetric.emit_row_major` by a call of the library."""

from __future__ import annotations

import numpy as np

from ...onnx_utils.builder import UNKNOWN_WIDTH
from ...utils.arrays import Array
from ..editor import Editor
from .calls import emit_symmetric_forest
from .columns import SIGNS, ColumnReader, selection
from .ctr import emit_ctr_features
from .functions import MAX_SYMMETRIC_DEPTH

#: From the sum back to the outcomes of the splits, for a few outputs and for many.
_PATHS = (
    ("ReduceSum", "GatherElements:1", "Cast", "Conv", "Reshape", "Cast"),
    ("ReduceSum", "Gather:1", "Reshape", "Add", "Cast", "Conv", "Reshape", "Cast"),
)


def replace_symmetric_trees(editor: Editor) -> None:
    for name in (node.output[0] for node in editor.nodes if editor.file.is_ours and node.op_type == "ReduceSum"):
        if (found := _read(editor, name)) and (x := editor.value(found[0])):
            features, thresholds, leaves = found[1:]
            sources, extra = ColumnReader(editor, SIGNS).sources(x.name) or [], None
            if sources and (ctrs := emit_ctr_features(editor, [sources[i] for i in np.unique(features)], x.dtype)):
                x, position, extra = ctrs
                features = np.array([position.get(each, 0) for each in sources])[features]
            elif x.width == UNKNOWN_WIDTH:
                used = np.unique(features)
                x, features = x.take(used), np.searchsorted(used, features)
            editor.replace(name, emit_symmetric_forest(editor, x, features, thresholds, leaves, extra))


def _read(editor: Editor, name: str) -> tuple[str, Array, Array, Array] | None:
    """The feature matrix, the features and thresholds as `[depth, trees]`, and `[trees, 2**depth, outputs]`."""
    nodes = next(filter(None, (editor.match(name, *path) for path in _PATHS)), None)
    outcomes = editor.producer(nodes[-1].input[0]) if nodes else None
    if not nodes or outcomes is None or outcomes.op_type not in ("Less", "Greater"):
        return None
    compared, limits = outcomes.input if outcomes.op_type == "Greater" else outcomes.input[::-1]
    x, features = selection(editor, compared)
    thresholds, shape, values = (editor.constant(each) for each in (limits, nodes[-2].input[1], nodes[1].input[0]))
    if features is None or thresholds is None or shape is None or values is None or len(shape) != 3:
        return None
    depth, n_trees = shape[1:].tolist()
    leaves = values.transpose(2, 0, 1) if values.ndim == 3 else values.reshape(n_trees, 2**depth, -1)
    if depth > MAX_SYMMETRIC_DEPTH or not np.isfinite(leaves).all():
        return None
    return x, features.reshape(depth, n_trees), thresholds.reshape(depth, n_trees), leaves
