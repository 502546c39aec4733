"""Exact path-dependent TreeSHAP in tensor operators, without recursion.

For each feature `j` on the path to a leaf of value `v`, let `z_j` be the share of the training weight that meets the
path's conditions on `j`. Let `o_j` be 1 if the row meets them, and 0 if it fails one. The leaf gives feature `i`

    v (o_i - z_i) ∫ ∏_{j≠i} f_j(t) dt    over 0 ≤ t ≤ 1, with f_j(t) = z_j + (o_j - z_j) t.

The integrand is a polynomial, so Gauss-Legendre quadrature with half as many points as features is exact. With `P(t)`
the product over all `j`, and `m_j(t)` the value of `f_j` for a row that meets the conditions, the amount is

    v (o_i ∫ P / (m_i (1 - t)) dt - ∫ P / (1 - t) dt).

Only `P` and `o` depend on the row, and `log P` is linear in `o`. The tables of its coefficients are large, so the file
stores only `z`, and the runtime's constant folding computes them once, at load. Where they would be too large, `z` is
made to depend on the input, and each block of trees computes its own as it runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...ir.forest import Forest
from ...onnx_utils.builder import Value
from ...onnx_utils.control_flow import emit_row_count
from ...passes.leaf_paths import Edges, path_features
from ...utils.arrays import I64, Array, DType, group_positions, offsets
from .. import cost_model
from ..features.gather import KeyedTensor, emit_hstack_as
from ..segment_sum import emit_segment_sum, emit_zero_columns, segments_of
from ..split_outcomes import emit_in_chunks, emit_outcomes
from .forests import ShapForest


@dataclass(frozen=True, eq=False)
class _Block:
    """The leaves of some trees, which are computed together."""

    #: Those on their paths, by their `repeats`.
    edges: Sequence[Array]
    #: For each number of quadrature points: the leaves that need it, and their path features, `[2 * points, leaves]`.
    #: Those are padded with -1.
    leaves: Sequence[Array]
    paths: Sequence[Array]

    @property
    def table_sizes(self) -> list[int]:
        return [len(paths) // 2 * paths.size for paths in self.paths]

    def entries(self) -> tuple[Array, Array]:
        """The leaf and the edge of each entry of `paths`, flattened."""
        leaves = [np.tile(each, len(paths)) for each, paths in zip(self.leaves, self.paths, strict=True)]
        return np.concatenate(leaves), np.concatenate([paths.ravel() for paths in self.paths])


def emit_tree_shap(trees: ShapForest, inputs: Sequence[KeyedTensor], n_targets: int, dtype: DType) -> Value:
    """`[rows, its outputs * n_targets]`. `inputs` stand for the forest's own."""
    forest, edges, values = trees.forest, trees.edges, trees.values
    blocks = _blocks_of(forest, edges, values)
    table_bytes = 2 * dtype.itemsize * sum(size for block in blocks for size in block.table_sizes)
    output, n_ids = trees.tree_outputs[forest.tree_of_leaf], n_targets * forest.n_outputs // values.shape[1]

    def compute(chunk: Sequence[KeyedTensor]) -> Value:
        goes_left, column = emit_outcomes(trees.folded, emit_hstack_as(chunk, trees.folded.dtype))
        # The row fails a left edge where it goes right. The last column is for padding, and never fails.
        fails = _emit_padded(goes_left.graph.concat([goes_left, ~goes_left]).cast(dtype))
        failure_column = column[forest.split_id[edges.parent]] + goes_left.width * edges.is_left
        parts, ids = [], []
        for block in blocks:
            leaf, edge = block.entries()
            used = np.flatnonzero(edge >= 0)
            segments, own_ids = segments_of(output[leaf[used]] * n_targets + trees.targets[edges.feature[edge[used]]])
            factors = _emit_factors(fails, failure_column, edges, block, table_bytes <= cost_model.SHAP_MAX_TABLE_BYTES)
            parts.append(_emit_weighted_sums(factors, np.append(used, len(edge))[segments], block, values))
            ids.append(own_ids)
        total = emit_segment_sum(fails.graph.concat(parts), np.concatenate(ids), n_ids)
        return total.reshape(-1, forest.n_outputs * n_targets)

    if not blocks:
        x = inputs[0].value
        return x.broadcast_rows(x.graph.constant(np.zeros(forest.n_outputs * n_targets), dtype))
    largest = max(max(*each.table_sizes, values.shape[1] * sum(p.size for p in each.paths)) for each in blocks)
    return emit_in_chunks(inputs, max(1, cost_model.SHAP_ELEMENTS_PER_CHUNK // max(largest, n_ids)), compute)


def _blocks_of(forest: Forest, edges: Edges, values: Array) -> list[_Block]:
    leaves = np.flatnonzero(values.any(axis=1) & (edges.parent[forest.n_inner :] >= 0))
    counts, path_edges = path_features(edges, forest.n_inner + leaves)
    points, starts, tree = (counts + 1) // 2, offsets(counts), forest.tree_of_leaf[leaves]
    block_of_tree = offsets(np.bincount(tree, 2 * points, forest.n_trees)) // cost_model.SHAP_PATH_FEATURES_PER_BLOCK

    def paths_of(group: Array) -> Array:
        place = np.arange(2 * points[group[0]])[:, None]
        return np.where(place < counts[group], path_edges[starts[group] + np.minimum(place, counts[group] - 1)], -1)

    blocks = []
    for members in group_positions(block_of_tree[tree], np.arange(len(leaves))):
        groups = group_positions(points, members)
        paths = [paths_of(group) for group in groups]
        needed = waiting = np.unique(np.concatenate([each[each >= 0] for each in paths]))
        while len(waiting := np.setdiff1d(edges.previous[waiting], np.append(needed, -1))):
            needed = np.union1d(needed, waiting)
        blocks.append(_Block(group_positions(edges.repeats, needed), [leaves[group] for group in groups], paths))
    return blocks


def _emit_padded(x: Value) -> Value:
    """With a column of zeros, and a row of them if it has none: onnxruntime 1.18's MatMul fails on an empty batch."""
    graph = x.graph
    extra_rows = 1 - graph.emit("Min", emit_row_count(x), 1)
    pads = graph.concat([graph.constant([0, 0], I64), extra_rows, graph.constant([1], I64)], axis=0)
    return graph.emit("Pad", x, pads, width=x.width + 1)


def _emit_factors(fails: Value, failure_column: Array, edges: Edges, block: _Block, keeps_tables: bool) -> Value:
    """`[rows, entries]`: what each path feature gets for a leaf value of 1."""
    graph, order = fails.graph, np.concatenate(block.edges)
    position = np.full(len(edges.parent) + 1, len(order))  # edge -1 gets the padding column
    position[order] = np.arange(len(order))
    levels = [fails.take(failure_column[block.edges[0]])]
    for level, start in zip(block.edges[1:], offsets([len(each) for each in block.edges]), strict=False):
        earlier = levels[-1].take(position[edges.previous[level]] - start)
        levels.append(graph.emit("Max", fails.take(failure_column[level]), earlier))
    failed = emit_zero_columns(graph.concat(levels))
    shares = graph.constant(np.append(edges.share[order], 1), fails.dtype)
    if not keeps_tables:
        shares = shares * graph.emit("Min", emit_row_count(fails), 1).cast(fails.dtype)  # 1, as `fails` is padded
    factors = []
    for paths in block.paths:
        index = graph.indices(position[paths.ravel()])
        z = graph.emit("Gather", shares, index).reshape(1, *paths.shape)
        misses = failed.gather_elements(failed.broadcast_rows(index), axis=1).reshape(-1, 1, *paths.shape)
        factors.append(_emit_integrals(misses, z, len(paths) // 2).reshape(-1, paths.size))
    return graph.concat(factors)


def _emit_integrals(misses: Value, z: Value, n_points: int) -> Value:
    """The module's second formula without `v`. The axes are `[rows, points, path features, leaves]`.

    `misses` is `1 - o`. It and the result have length 1 on the axis of the points.
    """
    graph = misses.graph
    nodes, weights = (each[:, None, None] for each in np.polynomial.legendre.leggauss(n_points))
    t = (nodes + 1) / 2
    if_missed = z * (1 - t)
    if_met = if_missed + t
    log_all_met = if_met.emit("Log").sum(1)
    # onnxruntime's ReduceSum takes a slow path if there are few rows, and its MatMul does not.
    log_changes = graph.emit("MatMul", np.ones((1, 2 * n_points)), misses * (if_missed / if_met).emit("Log"))
    product = (log_changes + log_all_met).emit("Exp")

    def integral(integrand: Value, n_features: int) -> Value:
        by_point = integrand.reshape(-1, n_points, n_features * z.width)
        weighted = graph.emit("MatMul", (weights / 2 / (1 - t)).reshape(1, -1), by_point)
        return weighted.reshape(-1, 1, n_features, z.width)

    return (1 - misses) * integral(product * graph.emit("Div", 1, if_met), 2 * n_points) - integral(product, 1)


def _emit_weighted_sums(factors: Value, segments: Array, block: _Block, values: Array) -> Value:
    """`[rows * values per leaf, segments]`: the sum of each segment's factors, each times the value of its leaf."""
    graph, tables = factors.graph, []
    for leaves, paths in zip(block.leaves, block.paths, strict=True):
        table = graph.constant(values[leaves].T, factors.dtype)
        tables.append(graph.emit("Tile", table, graph.constant([1, len(paths)], I64), width=paths.size))
    index = graph.indices(segments.ravel())
    leaf_values = graph.emit("Gather", emit_zero_columns(graph.concat(tables)), index, axis=1)
    clipped = graph.emit("Min", index, factors.width - 1)  # padding has the value zero, so any factor serves
    gathered = factors.gather_elements(factors.broadcast_rows(clipped), axis=1).reshape(-1, 1, *segments.shape)
    return (gathered * leaf_values.reshape(-1, *segments.shape)).sum(3, keep=False).reshape(-1, len(segments))
