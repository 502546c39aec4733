"""A forest as one tree operator, kept to the subset that every onnxruntime from 1.18 gets right.

That is `BRANCH_LEQ` alone, no `post_transform`, and never `TreeEnsembleClassifier`.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..ir.forest import Forest, Splits, SymmetricForest
from ..onnx_utils.builder import Value
from ..onnx_utils.protos import ML
from ..passes.exact_sum import split_into_limbs
from ..utils.arrays import F32, F64, I64, U8, Array, astype_quiet, offsets

_BYTES_A_NODE, _BYTES_A_WEIGHT = 27, 13


def size_of(trees: Forest | SymmetricForest, exact: bool) -> int:
    """About how many bytes the operator takes."""
    return _BYTES_A_NODE * trees.size + _BYTES_A_WEIGHT * int(np.count_nonzero(trees.values)) * (4 if exact else 1)


def emit_tree_ensemble_regressor(x: Value, forest: Forest, tests: Splits, base: Array | None = None) -> Value:
    """Gives float, whatever `x` is."""
    splits, tree = len(forest.test), forest.walk[0]
    is_root = np.zeros(forest.size, bool)
    is_root[forest.roots] = True
    order = np.lexsort((~is_root, tree))
    number = np.empty(forest.size, I64)
    number[order] = np.arange(forest.size)
    number -= offsets(np.bincount(tree))[tree]

    def of_nodes(of_splits: Array) -> Array:
        return np.concatenate([of_splits, np.zeros(len(forest.values), of_splits.dtype)])[order]

    written = forest.values != 0
    written[:, 0] |= ~written.any(axis=1)
    leaf, column = np.nonzero(written)
    by_node = np.lexsort((number[splits + leaf], tree[splits + leaf]))
    leaf, column = leaf[by_node], column[by_node]
    attributes = {
        "nodes_treeids": tree[order],
        "nodes_nodeids": number[order],
        "nodes_featureids": of_nodes(tests.feature[forest.test]),
        "nodes_truenodeids": of_nodes(number[forest.left]),
        "nodes_falsenodeids": of_nodes(number[forest.right]),
        "nodes_modes": np.array([b"BRANCH_LEQ", b"LEAF"], object)[(order >= splits).astype(I64)],
        "target_treeids": tree[splits + leaf],
        "target_nodeids": number[splits + leaf],
        "target_ids": forest.target[tree[splits + leaf]] + column,
        "target_weights": astype_quiet(forest.values[leaf, column], F32),
    }
    if tests.missing_left[forest.test].any():
        attributes["nodes_missing_value_tracks_true"] = of_nodes(tests.missing_left[forest.test])
    if base is not None and base.any():
        attributes["base_values"] = astype_quiet(base, F32)
    thresholds = astype_quiet(of_nodes(tests.threshold[forest.test]), x.dtype)
    if x.dtype == F32:
        node = _make_node("TreeEnsembleRegressor", x, forest, {**attributes, "nodes_values": thresholds}, {})
    else:
        node = _make_node("TreeEnsembleRegressor", x, forest, attributes, {"nodes_values_as_tensor": thresholds})
    return x.graph.append(node, F32, forest.outputs)


def emit_exact_sum(x: Value, forest: Forest, tests: Splits) -> Value:
    """In double, from the operator's float sums of the leaves' digits."""
    digits, places = split_into_limbs(forest)
    sums = emit_tree_ensemble_regressor(x, digits, tests).cast(F64).reshape(-1, *places.shape)
    return (sums * places).sum(2, False, forest.outputs)


def emit_tree_ensemble(x: Value, forest: Forest, tests: Splits) -> Value:
    """The operator of ai.onnx.ml 5, for leaves of one value. Gives the type of `x`."""
    splits, leaves = len(forest.test), len(forest.values)
    feature, threshold, missing_left = (a[forest.test] for a in (tests.feature, tests.threshold, tests.missing_left))
    weights, targets = forest.values[:, 0], forest.target[forest.tree_of_leaf]
    # Children as the operator numbers them, with ~i for leaf i.
    left, right, roots = (np.where(n < splits, n, ~(n - splits)) for n in (forest.left, forest.right, forest.roots))

    # onnxruntime up to 1.26 misreads a tree of one leaf, so that becomes a stump with the leaf twice.
    lone = ~roots[roots < 0]
    roots[roots < 0] = splits + np.arange(len(lone))
    feature, threshold, missing_left = (np.pad(a, (0, len(lone))) for a in (feature, threshold, missing_left))
    left, right = np.append(left, ~lone), np.append(right, ~(leaves + np.arange(len(lone))))
    copies = [lone]

    # onnxruntime up to 1.22 misreads a root whose leaf and branch have one number, so that leaf gets a new one.
    while len(clashing := roots[left[roots] == ~right[roots]]):
        fresh = leaves + sum(map(len, copies)) + np.arange(len(clashing))
        is_left = left[clashing] < 0
        original = np.concatenate([np.arange(leaves), *copies])
        copies.append(original[~np.minimum(left[clashing], right[clashing])])
        left[clashing[is_left]], right[clashing[~is_left]] = ~fresh[is_left], ~fresh[~is_left]

    leaf = np.concatenate([np.arange(leaves), *copies])
    attributes = {
        "tree_roots": roots,
        "nodes_featureids": feature,
        "nodes_truenodeids": np.maximum(left, ~left),
        "nodes_trueleafs": left < 0,
        "nodes_falsenodeids": np.maximum(right, ~right),
        "nodes_falseleafs": right < 0,
        "nodes_missing_value_tracks_true": missing_left,
        "leaf_targetids": targets[leaf],
    }
    tensors = {
        "nodes_modes": np.zeros(len(feature), U8),
        "nodes_splits": astype_quiet(threshold, x.dtype),
        "leaf_weights": astype_quiet(weights[leaf], x.dtype),
    }
    return x.graph.append(_make_node("TreeEnsemble", x, forest, attributes, tensors), x.dtype, forest.outputs)


def _make_node(
    op_type: str, x: Value, forest: Forest, lists: Mapping[str, Array], tensors: Mapping[str, Array]
) -> onnx.NodeProto:
    """`helper.make_node` would check the type of every element in Python."""
    as_protos = {name: numpy_helper.from_array(array) for name, array in tensors.items()}
    node = helper.make_node(op_type, [x.name], [x.graph.name()], domain=ML, n_targets=forest.outputs, **as_protos)
    kinds = onnx.AttributeProto
    for name, array in lists.items():
        if array.dtype.kind == "O":
            node.attribute.add(name=name, type=kinds.STRINGS, strings=array.tolist())
        elif array.dtype.kind == "f":
            node.attribute.add(name=name, type=kinds.FLOATS, floats=array.tolist())
        else:
            node.attribute.add(name=name, type=kinds.INTS, ints=array.astype(I64).tolist())
    return node
