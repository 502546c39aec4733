"""Any forest in tensor operators: all rows descend all trees together, one depth at a time."""

import numpy as np

from ...ir.forest import Forest, Splits
from ...onnx_utils.builder import Value
from ...onnx_utils.control_flow import emit_loop
from ...passes.flip_splits import negate_splits
from ...utils.arrays import I32, Array, DType, offsets
from ..cost_model import MAX_UNROLLED_DEPTH, TRAVERSAL_BYTES_PER_SLOT
from .subnormals import emit_subnormal_workaround


def emit_traversal(x: Value, forest: Forest, splits: Splits, dtype: DType) -> Value:
    """The sum of a pruned forest, `[rows, outputs]`.

    Each node gets a slot within its tree: 0 for the root, and adjacent slots for the right and the left child of a
    split. The node data are `[slots, trees]` tables, and the state is each row's slot in each tree, `[rows, trees]`.
    One descent is `slot = right_slot + (x <= threshold)`. A leaf has itself as `right_slot` and NaN as its threshold,
    so a row that has reached a leaf stays there.
    """
    if (flip := splits.sends_nan(left=True)).any():  # NaN fails every `<=`, and so goes right
        forest = forest.remap_splits(np.arange(len(flip)), flip)
        splits, x = negate_splits(splits, flip, x.width, x.dtype), x.graph.concat([x, -x])
    x, splits = emit_subnormal_workaround(x, splits)
    graph, n_inner, tree, slot_of = x.graph, forest.n_inner, forest.tree_of_node, _slots(forest)
    shape = (int(slot_of.max()) + 1, forest.n_trees)
    graph.reserve(shape[0] * shape[1] * TRAVERSAL_BYTES_PER_SLOT)

    def table(of_inner: Array | float, of_leaves: Array | float) -> Array:
        entries = np.zeros(shape)
        entries[slot_of[:n_inner], tree[:n_inner]], entries[slot_of[n_inner:], tree[n_inner:]] = of_inner, of_leaves
        return entries

    features = graph.indices(table(splits.feature[forest.split_id], 0))
    thresholds = graph.constant(table(splits.threshold[forest.split_id], np.nan), x.dtype)
    right_slots = graph.indices(table(slot_of[forest.right], slot_of[n_inner:]))

    def emit_descent(slot: Value) -> Value:
        value = x.gather_elements(features.gather_elements(slot, axis=0), axis=1)
        right_slot = right_slots.gather_elements(slot, axis=0)
        return right_slot + (value <= thresholds.gather_elements(slot, axis=0)).cast(I32)

    slot = x.broadcast_rows(graph.indices(np.zeros(forest.n_trees)))
    if forest.max_depth > MAX_UNROLLED_DEPTH and graph.target.subgraphs:
        slot = emit_loop(slot, forest.max_depth, emit_descent)
    else:
        for _ in range(forest.max_depth):
            slot = emit_descent(slot)

    if forest.values.shape[1] > 1:
        leaf = graph.indices(table(0, np.arange(len(forest.values)))).gather_elements(slot, axis=0)
        return leaf.gather_from(forest.values, dtype).sum(keep=False, width=forest.n_outputs)
    per_tree = graph.constant(table(0, forest.values[:, 0]), dtype).gather_elements(slot, axis=0)
    return emit_sum_by_output(per_tree, forest.output_index, forest.n_outputs)


def _slots(forest: Forest) -> Array:
    """`[nodes]`. The children of a tree's inner node number `k` get the slots `2k + 1` (right) and `2k + 2` (left)."""
    tree = forest.tree_of_node[: forest.n_inner]
    order, first = np.argsort(tree, kind="stable"), offsets(np.bincount(tree, minlength=forest.n_trees))
    number_in_tree = np.empty(forest.n_inner, I32)
    number_in_tree[order] = np.arange(forest.n_inner) - first[tree[order]]
    slot = np.zeros(forest.n_nodes, I32)
    slot[forest.right], slot[forest.left] = 2 * number_in_tree + 1, 2 * number_in_tree + 2
    return slot


def emit_sum_by_output(terms: Value, output_index: Array, n_outputs: int) -> Value:
    """Adds each column of `terms` to the output that `output_index` names."""
    if np.array_equal(output_index, np.arange(n_outputs)):
        return terms
    return terms.sum() if n_outputs == 1 else terms @ (output_index[:, None] == np.arange(n_outputs))
