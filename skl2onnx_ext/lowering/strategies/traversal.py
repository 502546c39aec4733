"""Any forest in plain tensor operators: all rows step down all trees together, one level at a time."""

from __future__ import annotations

import numpy as np

from ...ir.forest import Forest, Splits
from ...onnx_utils.builder import Value
from ...onnx_utils.control_flow import emit_loop
from ...passes.flip_splits import negate_splits
from ...utils.arrays import I32, Array, DType, offsets
from .subnormals import emit_subnormal_workaround

_DEEPEST_UNROLLED = 12
_CELLS_A_BLOCK = 2**16


def block_rows(forest: Forest) -> int:
    return max(1, _CELLS_A_BLOCK // (len(forest.roots) * forest.values.shape[1]))


def emit_traversal(x: Value, forest: Forest, tests: Splits, dtype: DType) -> Value:
    if (flip := tests.sends_nan(left=True)).any():  # NaN fails every `<=`
        forest = forest.remap_splits(np.arange(len(flip)), flip)
        tests, x = negate_splits(tests, flip, x.width, x.dtype), x.graph.concat([x, -x])
    x, tests = emit_subnormal_workaround(x, tests)
    graph, trees, splits = x.graph, len(forest.roots), len(forest.test)
    tree, depth = forest.walk

    # A tree's slots are its root, then each split's right and left child side by side.
    # So a step is `first + (x <= threshold)`, and a leaf stays put because its threshold is NaN.
    first = np.empty(splits, I32)
    order = np.argsort(tree[:splits], kind="stable")
    first[order] = 1 + 2 * (np.arange(splits) - offsets(np.bincount(tree[:splits], minlength=trees))[tree[order]])
    slot_of = np.zeros(forest.size, I32)
    slot_of[forest.right], slot_of[forest.left] = first, first + 1
    shape = (int(slot_of.max()) + 1, trees)
    graph.reserve(shape[0] * trees * 8)

    def table(of_splits: Array | float, of_leaves: Array | float) -> Array:
        cells = np.zeros(shape)
        cells[slot_of[:splits], tree[:splits]], cells[slot_of[splits:], tree[splits:]] = of_splits, of_leaves
        return cells

    features = graph.indices(table(tests.feature[forest.test], 0))
    thresholds = graph.constant(table(tests.threshold[forest.test], np.nan), x.dtype)
    firsts = graph.indices(table(first, slot_of[splits:]))

    def step(slot: Value) -> Value:
        value = x.elements(features.elements(slot, axis=0), axis=1)
        return firsts.elements(slot, axis=0) + (value <= thresholds.elements(slot, axis=0)).cast(I32)

    slot = x.broadcast_rows(graph.indices(np.zeros(trees)))
    if depth > _DEEPEST_UNROLLED and graph.target.subgraphs:
        slot = emit_loop(slot, depth, step)
    else:
        for _ in range(depth):
            slot = step(slot)

    if forest.values.shape[1] > 1:
        leaf = graph.indices(table(0, np.arange(len(forest.values)))).elements(slot, axis=0)
        return leaf.gather_from(forest.values, dtype).sum(keep=False, width=forest.outputs)
    of_trees = graph.constant(table(0, forest.values[:, 0]), dtype).elements(slot, axis=0)
    return emit_sum_by_output(of_trees, forest.target, forest.outputs)


def emit_sum_by_output(terms: Value, target: Array, outputs: int) -> Value:
    if np.array_equal(target, np.arange(outputs)):
        return terms
    return terms.sum() if outputs == 1 else terms @ (target[:, None] == np.arange(outputs))
