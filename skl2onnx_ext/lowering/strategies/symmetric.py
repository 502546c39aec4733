"""Symmetric trees in plain tensor operators: the answers of a tree's levels are the bits of its leaf's number."""

from __future__ import annotations

import numpy as np

from ...ir.forest import Splits, SymmetricForest
from ...onnx_utils.builder import Value
from ...passes.flip_splits import negate_splits
from ...utils.arrays import F32, I32, U8, Array, DType, offsets
from .subnormals import emit_subnormal_workaround

#: With more outputs it is quicker to fetch whole rows of leaves than each output by itself.
_MOST_OUTPUTS_APART = 8


def has_uniform_depth(forest: SymmetricForest) -> bool:
    """Whether little is lost by giving all trees the depth of the deepest."""
    return len(forest.test) > 0 and len(forest.depths) * 2 ** int(forest.depths.max()) <= 2 * len(forest.values)


def emit_row_major(x: Value, forest: SymmetricForest, tests: Splits, dtype: DType) -> Value:
    """For a few rows."""
    x, forest, tests = _with_nan_left(x, forest, tests)
    x, tests = emit_subnormal_workaround(x, tests)
    graph, (levels, leaves) = x.graph, _padded(forest)
    depth, trees = levels.shape
    asked = graph.indices(levels.ravel())
    features = graph.op("Gather", graph.indices(tests.feature), asked, width=levels.size)
    is_right = x.elements(x.broadcast_rows(features), axis=1) > asked.gather_from(tests.threshold, x.dtype)
    bits = is_right.cast(F32).reshape(-1, depth, trees)
    if forest.outputs > _MOST_OUTPUTS_APART:
        leaf = _leaf_numbers(bits, depth, 1) + 2**depth * np.arange(trees)
        return leaf.reshape(-1, trees).gather_from(leaves, dtype).sum(1, False, forest.outputs)
    by_leaf = graph.op("Transpose", graph.constant(leaves.T, dtype).reshape(-1, trees, 2**depth), perm=[2, 0, 1])
    return by_leaf.elements(_leaf_numbers(bits, depth, forest.outputs), axis=0).sum(2, False, forest.outputs)


def _leaf_numbers(bits: Value, depth: int, copies: int) -> Value:
    """As `[rows, copies, trees]`. Not by a MatMul, which onnxruntime 1.18 cannot broadcast over an empty batch."""
    powers, halves = np.tile(2.0 ** np.arange(depth)[:, None], (copies, 1, 1)), np.full(copies, 0.5)
    return bits.graph.op("Conv", bits, powers, halves).cast(I32)  # with the half, an inexact Conv is cut off rightly


def emit_column_major(x: Value, forest: SymmetricForest, tests: Splits, dtype: DType) -> Value:
    """For a block of rows, which lie side by side so that every operator works on long runs of bytes."""
    x, forest, tests = _with_nan_left(x, forest, tests)
    x, tests = emit_subnormal_workaround(x, tests)
    graph, (levels, leaves) = x.graph, _padded(forest)
    depth, trees = levels.shape
    asked = graph.op("Gather", x.transpose(), graph.indices(tests.feature))
    is_right = asked > graph.constant(tests.threshold, x.dtype).reshape(-1, 1)
    bits = graph.op("Gather", is_right.cast(np.dtype(np.int8)), graph.indices(levels.ravel())).reshape(depth, -1)
    if depth <= 8:  # the only arithmetic on bytes in onnxruntime 1.18, and quickest as unsigned times signed
        leaf = graph.op("MatMulInteger", graph.constant(2 ** np.arange(depth)[None], U8), bits, dtype=I32).reshape(
            trees, -1
        )
    else:
        leaf = graph.op("MatMul", 2.0 ** np.arange(depth)[None], bits.cast(F32)).cast(I32).reshape(trees, -1)
    if forest.outputs > _MOST_OUTPUTS_APART:
        return (leaf + 2**depth * np.arange(trees)[:, None]).gather_from(leaves, dtype).sum(0, False, forest.outputs)
    by_output = graph.constant(leaves.T, dtype).reshape(-1, trees, 2**depth)
    tables = [graph.op("Gather", by_output, graph.constant(output, I32)) for output in range(forest.outputs)]
    return graph.concat([table.elements(leaf, axis=1).sum(0) for table in tables], axis=0).transpose(forest.outputs)


def _with_nan_left(x: Value, forest: SymmetricForest, tests: Splits) -> tuple[Value, SymmetricForest, Splits]:
    """NaN fails every `>`. A test of "NaN or not" has no such form, so it reads a column that says which."""
    flip = tests.sends_nan(left=False)
    if not flip.any():
        return x, forest, tests
    plain, parts = negate_splits(tests, flip, x.width, x.dtype), [x, -x]
    if (is_nan_test := flip & (tests.threshold == np.inf)).any():
        parts.append((x <= np.inf).cast(x.dtype))
        plain = Splits(
            plain.feature + x.width * is_nan_test, np.where(is_nan_test, 0.5, plain.threshold), plain.missing_left
        )
    return x.graph.concat(parts), forest.remap_splits(np.arange(len(flip)), flip), plain


def _padded(forest: SymmetricForest) -> tuple[Array, Array]:
    """The tests as `[depth, trees]`, and the leaves.

    A shallower tree repeats its leaves, so that the tests that pad it do not matter.
    """
    depth = int(forest.depths.max())
    level = np.arange(depth)[:, None]
    levels = forest.test[np.where(level < forest.depths, offsets(forest.depths) + level, 0)]
    counts = 2**forest.depths
    leaf = offsets(counts)[:, None] + (np.arange(2**depth) & (counts[:, None] - 1))
    return levels, forest.values[leaf.ravel()]
