"""The outcome of every split for every row, for outputs that need more than the sum of the leaves."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..ir.forest import SymmetricForest
from ..onnx_utils.builder import Value
from ..onnx_utils.control_flow import emit_chunked
from ..utils.arrays import F32, I64, Array, offsets
from . import cost_model
from .features.feature_matrix import emit_feature_matrix
from .features.gather import KeyedTensor, emit_sources
from .folded_ensemble import FoldedEnsemble
from .strategies.subnormals import emit_subnormal_workaround


def emit_in_chunks(
    tensors: Sequence[KeyedTensor], rows: int, compute: Callable[[Sequence[KeyedTensor]], Value]
) -> Value:
    def of_chunk(chunk: Sequence[Value]) -> Value:
        return compute([replace(tensor, value=x) for tensor, x in zip(tensors, chunk, strict=True)])

    return emit_chunked([tensor.value for tensor in tensors], rows, of_chunk)


def emit_outcomes(folded: FoldedEnsemble, matrix: KeyedTensor) -> tuple[Value, Array]:
    """A boolean matrix that is true where a row goes left, and the column of each split. Equal splits share one."""
    position = np.array([matrix.position[feature] for feature in folded.features])
    distinct, column = replace(folded.splits, feature=position[folded.splits.feature]).distinct()
    x, tests = emit_subnormal_workaround(matrix.value, distinct)
    compared = x.take(tests.feature)
    graph, goes_left = x.graph, compared <= tests.threshold
    if (nan_left := tests.sends_nan(left=True)).any():
        goes_left = graph.emit("Or", goes_left, compared.emit("IsNaN") & graph.constant(nan_left))
    return goes_left, column


def emit_symmetric_leaves(folded: FoldedEnsemble) -> Value:
    """`[rows, trees]`: each tree's leaf, as an index into `values`. Its splits give the bits of the leaf's position."""
    trees = folded.trees
    assert isinstance(trees, SymmetricForest)
    last_leaf, bit = np.cumsum(2**trees.depths) - 1, np.arange(trees.depths.max())[:, None]
    if not len(trees.split_id):
        x = emit_sources(folded.sources)[0].value
        return x.broadcast_rows(x.graph.constant(last_leaf, I64))
    is_split = bit < trees.depths
    split_ids = trees.split_id[np.where(is_split, offsets(trees.depths) + bit, 0)]

    def distance_from_last(sources: Sequence[KeyedTensor]) -> Value:
        goes_left, column = emit_outcomes(folded, emit_feature_matrix(sources, folded.features, folded.dtype))
        bits = goes_left.cast(F32).take(column[split_ids.ravel()]).reshape(-1, len(bit), trees.n_trees)
        weights = 2**bit if is_split.all() else 2**bit * is_split
        return (bits * weights).sum(1, keep=False, width=trees.n_trees)

    distance = emit_in_chunks(emit_sources(folded.sources), cost_model.symmetric_chunk_rows(trees), distance_from_last)
    return distance.graph.emit("Sub", last_leaf, distance.cast(I64))
