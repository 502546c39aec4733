"""Adds up the columns of a matrix that share an id. A MatMul would take time and memory for every pair of both."""

import numpy as np

from ..onnx_utils.builder import Value
from ..utils.arrays import I64, Array, offsets
from .cost_model import MAX_SEGMENT_WIDTH


def segments_of(ids: Array) -> tuple[Array, Array]:
    """Packs the positions with equal ids into the rows of a matrix, which is padded with `len(ids)`.

    Also returns the id of each row. The width is at most the mean count, so padding at most doubles the entries.
    """
    distinct, counts = np.unique(ids, return_counts=True)
    width = int(np.clip(counts.mean(), min(2, counts.max()), MAX_SEGMENT_WIDTH))
    n_segments = -(-counts // width)
    positions = np.full(n_segments.sum() * width, len(ids))
    shift = np.repeat(offsets(n_segments) * width - offsets(counts), counts)
    positions[np.arange(len(ids)) + shift] = np.argsort(ids, kind="stable")
    return positions.reshape(-1, width), np.repeat(distinct, n_segments)


def emit_segment_sum(x: Value, ids: Array, n_ids: int) -> Value:
    """`[rows, n_ids]`. Each round gathers the columns of an id side by side, and adds them."""
    while len(np.unique(ids)) < len(ids):
        positions, ids = segments_of(ids)
        x = emit_zero_columns(x).take(positions.ravel()).reshape(-1, *positions.shape).sum(2, False, len(ids))
    position = np.full(n_ids, len(ids))
    position[ids] = np.arange(len(ids))
    return emit_zero_columns(x).take(position)


def emit_zero_columns(x: Value, before: int = 0, after: int = 1) -> Value:
    if not (before or after):
        return x
    return x.graph.emit("Pad", x, x.graph.constant([0, before, 0, after], I64), width=before + x.width + after)
