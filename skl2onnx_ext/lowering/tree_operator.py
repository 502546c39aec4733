"""A forest as one tree operator, kept to the subset that every onnxruntime from 1.18 computes correctly.

That subset is `BRANCH_LEQ` alone, no `post_transform`, and never `TreeEnsembleClassifier`. Each function takes a pruned
forest and `x` as `[rows, features]`, and returns the sum of the trees as `[rows, outputs]`.
"""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..ir.forest import Forest, Splits, SymmetricForest
from ..onnx_utils.builder import Value
from ..onnx_utils.protos import ML, add_list_attribute
from ..passes.exact_sum import split_into_limbs
from ..utils.arrays import F32, F64, I64, U8, Array, astype_quiet, offsets
from . import cost_model


def file_bytes(trees: Forest | SymmetricForest, exact_sum: bool) -> int:
    """An estimate."""
    n_values = int(np.count_nonzero(trees.values)) * (cost_model.LIMBS_PER_LEAF_VALUE if exact_sum else 1)
    return cost_model.OPERATOR_BYTES_PER_TREE_NODE * trees.n_nodes + cost_model.OPERATOR_BYTES_PER_LEAF_VALUE * n_values


def emit_tree_ensemble_regressor(x: Value, forest: Forest, splits: Splits, base_score: Array | None = None) -> Value:
    """The operator of ai.onnx.ml 1 and 3. It returns float32, whatever the dtype of `x`."""
    return x.graph.append(regressor_node(x, forest, splits, base_score), F32, forest.n_outputs)


def regressor_node(x: Value, forest: Forest, splits: Splits, base_score: Array | None = None) -> onnx.NodeProto:
    """A TreeEnsembleRegressor that is not yet in the graph.

    Its `nodes_*` attributes list inner nodes and leaves together, tree by tree with the root first. Its `target_*`
    attributes list the leaf values. Zeros are left out of those, but every leaf keeps at least one entry.
    """
    n_inner, tree = forest.n_inner, forest.tree_of_node
    is_root = np.zeros(forest.n_nodes, bool)
    is_root[forest.roots] = True
    order = np.lexsort((~is_root, tree))
    node_id = np.empty(forest.n_nodes, I64)
    node_id[order] = np.arange(forest.n_nodes)
    node_id -= offsets(np.bincount(tree))[tree]

    def per_node(per_inner_node: Array) -> Array:
        return np.concatenate([per_inner_node, np.zeros(len(forest.values), per_inner_node.dtype)])[order]

    is_stored = forest.values != 0
    is_stored[:, 0] |= ~is_stored.any(axis=1)
    leaf, column = np.nonzero(is_stored)
    by_node = np.lexsort((node_id[n_inner + leaf], tree[n_inner + leaf]))
    leaf, column = leaf[by_node], column[by_node]
    lists = {
        "nodes_treeids": tree[order],
        "nodes_nodeids": node_id[order],
        "nodes_featureids": per_node(splits.feature[forest.split_id]),
        "nodes_truenodeids": per_node(node_id[forest.left]),
        "nodes_falsenodeids": per_node(node_id[forest.right]),
        "nodes_modes": np.array([b"BRANCH_LEQ", b"LEAF"], object)[(order >= n_inner).astype(I64)],
        "target_treeids": tree[n_inner + leaf],
        "target_nodeids": node_id[n_inner + leaf],
        "target_ids": forest.output_index[tree[n_inner + leaf]] + column,
        "target_weights": astype_quiet(forest.values[leaf, column], F32),
    }
    may_see_nan = splits.can_be_nan is None or splits.can_be_nan[forest.split_id].any()
    if may_see_nan or splits.missing_left[forest.split_id].any():  # ONNX's reference evaluator has no default for it
        lists["nodes_missing_value_tracks_true"] = per_node(splits.missing_left[forest.split_id])
    if base_score is not None and base_score.any():
        lists["base_values"] = astype_quiet(base_score, F32)
    thresholds = astype_quiet(per_node(splits.threshold[forest.split_id]), x.dtype)
    if x.dtype == F32:
        return _make_node("TreeEnsembleRegressor", x, forest, {**lists, "nodes_values": thresholds}, {})
    return _make_node("TreeEnsembleRegressor", x, forest, lists, {"nodes_values_as_tensor": thresholds})


def emit_exact_sum(x: Value, forest: Forest, splits: Splits) -> Value:
    """Returns float64, from the exact float32 sums of `passes.exact_sum`."""
    limbs, scales = split_into_limbs(forest)
    sums = emit_tree_ensemble_regressor(x, limbs, splits).cast(F64).reshape(-1, *scales.shape)
    return (sums * scales).sum(2, keep=False, width=forest.n_outputs)


def emit_tree_ensemble(x: Value, forest: Forest, splits: Splits) -> Value:
    """The operator of ai.onnx.ml 5, for leaves of one value. It returns the dtype of `x`."""
    roots, left, right, leaf = _version_5_layout(forest)
    feature, threshold, missing_left = (
        np.pad(per_split[forest.split_id], (0, len(left) - forest.n_inner))
        for per_split in (splits.feature, splits.threshold, splits.missing_left)
    )
    lists = {
        "tree_roots": roots,
        "nodes_featureids": feature,
        "nodes_truenodeids": np.maximum(left, ~left),
        "nodes_trueleafs": left < 0,
        "nodes_falsenodeids": np.maximum(right, ~right),
        "nodes_falseleafs": right < 0,
        "nodes_missing_value_tracks_true": missing_left,
        "leaf_targetids": forest.output_index[forest.tree_of_leaf][leaf],
    }
    tensors = {
        "nodes_modes": np.zeros(len(feature), U8),
        "nodes_splits": astype_quiet(threshold, x.dtype),
        "leaf_weights": astype_quiet(forest.values[leaf, 0], x.dtype),
    }
    return x.graph.append(_make_node("TreeEnsemble", x, forest, lists, tensors), x.dtype, forest.n_outputs)


def _version_5_layout(forest: Forest) -> tuple[Array, Array, Array, Array]:
    """Roots, left and right children, with `~i` for the operator's leaf `i`; and the forest's leaf for each of those.

    The operator numbers inner nodes and leaves separately. Two bugs of onnxruntime are avoided by copying leaves.
    """
    n_inner, leaf = forest.n_inner, np.arange(len(forest.values))
    left, right, roots = (np.where(n < n_inner, n, ~(n - n_inner)) for n in (forest.left, forest.right, forest.roots))

    # Up to 1.26 it misreads a tree that is a single leaf. That becomes a stump with the leaf on both sides.
    single = ~roots[roots < 0]
    roots[roots < 0] = n_inner + np.arange(len(single))
    left, right = np.append(left, ~single), np.append(right, ~(len(leaf) + np.arange(len(single))))
    leaf = np.append(leaf, single)

    # Up to 1.22 it misreads a root whose children are a leaf and an inner node of the same number.
    while len(clashing := roots[left[roots] == ~right[roots]]):
        copy, is_left = len(leaf) + np.arange(len(clashing)), left[clashing] < 0
        leaf = np.append(leaf, leaf[~np.minimum(left[clashing], right[clashing])])
        left[clashing[is_left]], right[clashing[~is_left]] = ~copy[is_left], ~copy[~is_left]
    return roots, left, right, leaf


def _make_node(
    op_type: str, x: Value, forest: Forest, lists: Mapping[str, Array], tensors: Mapping[str, Array]
) -> onnx.NodeProto:
    as_protos = {name: numpy_helper.from_array(array) for name, array in tensors.items()}
    node = helper.make_node(op_type, [x.name], [x.graph.name()], domain=ML, n_targets=forest.n_outputs, **as_protos)
    for name, array in lists.items():
        add_list_attribute(node, name, array)
    return node
