"""Symmetric trees in tensor operators. The outcomes of a tree's splits are the bits of its leaf's number.

So all splits are evaluated at once, a weighted sum of the outcomes gives each tree's leaf, and a gather gives its
value. Both functions take `x` as `[rows, features]` and return the sum of the trees as `[rows, outputs]`. Every
split must send NaN left; see `emit_nan_left`.
"""

import numpy as np

from ...ir.forest import Splits, SymmetricForest
from ...onnx_utils.builder import Value
from ...passes.flip_splits import negate_splits
from ...utils.arrays import F32, I32, U8, Array, DType, offsets
from ..cost_model import MAX_OUTPUTS_GATHERED_SEPARATELY


def has_uniform_depth(forest: SymmetricForest) -> bool:
    """Whether padding all trees to the greatest depth at most doubles the leaves."""
    return len(forest.split_id) > 0 and forest.n_trees * 2 ** int(forest.depths.max()) <= 2 * len(forest.values)


def emit_row_major(x: Value, forest: SymmetricForest, splits: Splits, dtype: DType) -> Value:
    """Takes the fewest nodes, which suits a few rows. The outcomes are `[rows, depth, trees]`."""
    graph, (split_ids, leaves), n_outputs = x.graph, pad_depth(forest), forest.n_outputs
    depth, n_trees = split_ids.shape
    ids = graph.indices(split_ids.ravel())
    features = graph.emit("Gather", graph.indices(splits.feature), ids, width=split_ids.size)
    compared = x.gather_elements(x.broadcast_rows(features), axis=1)
    goes_right = compared.exceeds(ids.gather_from(splits.threshold, x.dtype))
    bits = goes_right.cast(F32).reshape(-1, depth, n_trees)
    if n_outputs > MAX_OUTPUTS_GATHERED_SEPARATELY:
        leaf = _emit_leaf_numbers(bits, depth, 1) + 2**depth * np.arange(n_trees)
        return leaf.reshape(-1, n_trees).gather_from(leaves, dtype).sum(1, keep=False, width=n_outputs)
    by_leaf = graph.emit("Transpose", graph.constant(leaves.T, dtype).reshape(-1, n_trees, 2**depth), perm=[2, 0, 1])
    values = by_leaf.gather_elements(_emit_leaf_numbers(bits, depth, n_outputs), axis=0)
    return values.sum(2, keep=False, width=n_outputs)


def _emit_leaf_numbers(bits: Value, depth: int, copies: int) -> Value:
    """`[rows, copies, trees]`, by a Conv: onnxruntime 1.18 cannot broadcast a MatMul over an empty batch.

    The bias of one half makes the cast give the right integer even if the Conv is slightly inexact.
    """
    powers, bias = np.tile(2.0 ** np.arange(depth)[:, None], (copies, 1, 1)), np.full(copies, 0.5)
    return bits.graph.emit("Conv", bits, powers, bias).cast(I32)


def emit_column_major(x: Value, forest: SymmetricForest, splits: Splits, dtype: DType) -> Value:
    """For a chunk of rows. The outcomes are `[depth, trees * rows]`, so every operator works on contiguous bytes."""
    graph, (split_ids, leaves), n_outputs = x.graph, pad_depth(forest), forest.n_outputs
    depth, n_trees = split_ids.shape
    compared = graph.emit("Gather", x.transpose(), graph.indices(splits.feature))
    goes_right = compared.exceeds(graph.constant(splits.threshold, x.dtype).reshape(-1, 1))
    bits = graph.emit("Gather", goes_right.cast(np.dtype(np.int8)), graph.indices(split_ids.ravel())).reshape(depth, -1)
    if depth <= 8:  # the only arithmetic on bytes in onnxruntime 1.18, and fastest as unsigned times signed
        leaf = graph.emit("MatMulInteger", graph.constant(2 ** np.arange(depth)[None], U8), bits, dtype=I32)
    else:
        leaf = graph.emit("MatMul", 2.0 ** np.arange(depth)[None], bits.cast(F32)).cast(I32)
    leaf = leaf.reshape(n_trees, -1)
    if n_outputs > MAX_OUTPUTS_GATHERED_SEPARATELY:
        values = (leaf + 2**depth * np.arange(n_trees)[:, None]).gather_from(leaves, dtype)
        return values.sum(0, keep=False, width=n_outputs)
    by_output = graph.constant(leaves.T, dtype).reshape(-1, n_trees, 2**depth)
    tables = [graph.emit("Gather", by_output, graph.constant(output, I32)) for output in range(n_outputs)]
    return graph.concat([table.gather_elements(leaf, axis=1).sum(0) for table in tables], axis=0).transpose(n_outputs)


def emit_nan_left(x: Value, forest: SymmetricForest, splits: Splits) -> tuple[Value, SymmetricForest, Splits]:
    """Flips the splits that send NaN right, because NaN fails every `>` and so goes left.

    A split that only separates NaN from numbers cannot be flipped by negation. It reads an is-a-number column instead.
    """
    flip = splits.sends_nan(left=False)
    if not flip.any():
        return x, forest, splits
    flipped, parts = negate_splits(splits, flip, x.width, x.dtype), [x, -x]
    if (tests_nan := flip & (splits.threshold == np.inf)).any():
        parts.append((x <= np.inf).cast(x.dtype))
        threshold = np.where(tests_nan, 0.5, flipped.threshold)
        flipped = Splits(flipped.feature + x.width * tests_nan, threshold, flipped.missing_left)
    return x.graph.concat(parts), forest.remap_splits(np.arange(len(flip)), flip), flipped


def pad_depth(forest: SymmetricForest) -> tuple[Array, Array]:
    """The split ids as `[depth, trees]`, and the leaf values as `[trees * 2**depth, outputs]`.

    A shallower tree repeats its leaves, so the splits that pad it have no effect.
    """
    depth = int(forest.depths.max())
    bit = np.arange(depth)[:, None]
    split_ids = forest.split_id[np.where(bit < forest.depths, offsets(forest.depths) + bit, 0)]
    counts = 2**forest.depths
    leaf = offsets(counts)[:, None] + (np.arange(2**depth) & (counts[:, None] - 1))
    return split_ids, forest.values[leaf.ravel()]
