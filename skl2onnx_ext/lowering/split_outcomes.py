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
from .features.gather import emit_sources
from .folded_ensemble import FoldedEnsemble
from .strategies.subnormals import emit_subnormal_workaround

#: From the outcomes of a chunk of rows, and the column that each entry of the splits has among them.
Consumer = Callable[[Value, Array], Value]


def emit_from_outcomes(folded: FoldedEnsemble, chunk_rows: int, compute: Consumer) -> Value:
    """Runs `compute` on chunks of a boolean matrix that is true where a row goes left. Equal splits share a column."""
    sources, splits = emit_sources(folded.sources), folded.splits
    conditions = np.column_stack([splits.feature, splits.threshold, splits.missing_left])
    _, first, column = np.unique(conditions, axis=0, return_index=True, return_inverse=True)
    distinct = splits.take(first)

    def of_chunk(inputs: Sequence[Value]) -> Value:
        chunk = [replace(tensor, value=x) for tensor, x in zip(sources, inputs, strict=True)]
        matrix = emit_feature_matrix(chunk, folded.features, folded.dtype)
        position = np.array([matrix.position[feature] for feature in folded.features])
        x, tests = emit_subnormal_workaround(matrix.value, replace(distinct, feature=position[distinct.feature]))
        compared = x.take(tests.feature)
        graph, goes_left = x.graph, compared <= tests.threshold
        if (nan_left := tests.sends_nan(left=True)).any():
            goes_left = graph.emit("Or", goes_left, compared.emit("IsNaN") & graph.constant(nan_left))
        return compute(goes_left, column.ravel())

    return emit_chunked([tensor.value for tensor in sources], chunk_rows, of_chunk)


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

    def distance_from_last(goes_left: Value, column: Array) -> Value:
        bits = goes_left.cast(F32).take(column[split_ids.ravel()]).reshape(-1, len(bit), trees.n_trees)
        weights = 2**bit if is_split.all() else 2**bit * is_split
        return (bits * weights).sum(1, keep=False, width=trees.n_trees)

    distance = emit_from_outcomes(folded, cost_model.symmetric_chunk_rows(trees), distance_from_last)
    return distance.graph.emit("Sub", last_leaf, distance.cast(I64))
