"""Any forest in plain tensor operators: all rows step down all trees together, one level at a time."""

from __future__ import annotations

import numpy as np

from ..arrays import I32, I64, DType
from ..forest import Forest, Tests
from ..passes.mirror import mirrored
from .control import repeated, row_count
from .graph import Value

_DEEPEST_UNROLLED = 12
_CELLS_A_BLOCK = 2**17


def block_rows(forest: Forest) -> int:
    return max(1, _CELLS_A_BLOCK // (len(forest.roots) * forest.values.shape[1]))


def traversed(x: Value, forest: Forest, tests: Tests, dtype: DType) -> Value:
    graph, trees, splits, depth = x.graph, len(forest.roots), len(forest.test), forest.walk[1]
    if tests.missing_left[forest.test].any():
        tests, flip = mirrored(tests, x.width, x.dtype)
        forest = forest.retested(np.arange(len(flip)), flip)
        x = graph.concat([x, -x])

    # Slots: the roots, then each split's right and left child side by side, so that a step is `first + (x <= t)`.
    node = np.concatenate([forest.roots, np.column_stack([forest.right, forest.left]).ravel()])
    is_split = node < splits
    feature, threshold, first = np.zeros(len(node), I32), np.full(len(node), np.nan), np.arange(len(node))
    asked = forest.test[node[is_split]]
    feature[is_split], threshold[is_split] = tests.feature[asked], tests.threshold[asked]
    first[is_split] = trees + 2 * node[is_split]

    def step(slot: Value) -> Value:
        value = graph.op("GatherElements", x, slot.pick(feature), width=trees, axis=1)
        return slot.pick(first, I32) + (value <= slot.pick(threshold, x.dtype)).cast(I32)

    shape = graph.concat([row_count(x), graph.constant([trees], I64)], axis=0)
    slot = graph.op("Expand", graph.indices(np.arange(trees)), shape, width=trees)
    if depth > _DEEPEST_UNROLLED and graph.target.subgraphs:
        slot = repeated(slot, depth, step)
    else:
        for _ in range(depth):
            slot = step(slot)

    leaf = np.maximum(node - splits, 0)
    if forest.values.shape[1] > 1:
        return slot.pick(leaf, I32).pick(forest.values, dtype).sum(keep=False, width=forest.outputs)
    return summed_by_target(slot.pick(np.where(is_split, 0, forest.values[leaf, 0]), dtype), forest)


def summed_by_target(of_trees: Value, forest: Forest) -> Value:
    if np.array_equal(forest.target, np.arange(forest.outputs)):
        return of_trees
    return of_trees @ (forest.target[:, None] == np.arange(forest.outputs))
