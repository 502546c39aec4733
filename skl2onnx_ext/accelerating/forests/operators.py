"""Reads the tree operators of ai.onnx.ml. A node that is odd in any way reads as None, and stays with onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import numpy_helper

from ...utils.arrays import F64, I64, Array, DType, astype_quiet
from ..editor import attributes_of
from .trees import LEAF, Trees

#: In the order of their numbers in TreeEnsemble.
_MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(8)
_MODE_NUMBERS = {b"LEAF": _LEAF, **{f"BRANCH_{name}".encode(): i for i, name in enumerate(_MODES[:_MEMBER])}}
_MAX_ID, _MAX_OUTPUTS = 2**31, 2**22


@dataclass(frozen=True, eq=False)
class Operator:
    trees: Trees
    #: The splits at which a row goes left if its value is one of these, whatever their thresholds.
    members: Mapping[int, Array]


class _OddNodeError(Exception):
    pass


def read_operator(node: onnx.NodeProto, dtype: DType) -> Operator | None:
    """`dtype` is that in which the node compares."""
    try:
        trees, modes, members = (_read_version_5 if node.op_type == "TreeEnsemble" else _read_version_3)(node, dtype)
        _require(np.isfinite(trees.term_value).all() and not np.isnan(trees.threshold[trees.is_split]).any())
        _require((trees.feature[trees.is_split] >= 0).all() and len(trees.term_output) > 0)
        _require(0 <= trees.term_output.min() <= trees.term_output.max() < trees.n_outputs <= _MAX_OUTPUTS)
    except _OddNodeError:
        return None
    trees = replace(trees, missing_left=trees.missing_left | (modes == _NEQ))  # NaN differs from every number
    trees = trees.swapped(np.isin(modes, (_GTE, _GT, _NEQ))).from_strict((modes == _LT) | (modes == _GTE))
    equal = {i: trees.threshold[i : i + 1] for i in np.flatnonzero((modes == _EQ) | (modes == _NEQ)).tolist()}
    return _with_merged_chains(trees, {**equal, **members})


def numbers_in(node: onnx.NodeProto, name: str) -> Array:
    """An attribute that is a list of floats or a tensor. Empty if it is absent."""
    attributes = attributes_of(node)
    found = attributes.get(f"{name}_as_tensor") or attributes.get(name) or onnx.AttributeProto()
    return numpy_helper.to_array(found.t).ravel() if found.HasField("t") else np.array(found.floats, np.float32)


def _integers_in(node: onnx.NodeProto, name: str) -> Array:
    return np.array(attributes_of(node).get(name, onnx.AttributeProto()).ints, I64)


def _require(condition: object) -> None:
    if not condition:
        raise _OddNodeError


def _read_version_3(node: onnx.NodeProto, dtype: DType) -> tuple[Trees, Array, dict[int, Array]]:
    """TreeEnsembleRegressor and TreeEnsembleClassifier, which know a node by the ids of its tree and of itself."""
    attributes, prefix = attributes_of(node), "target" if node.op_type == "TreeEnsembleRegressor" else "class"
    names = attributes.get("nodes_modes", onnx.AttributeProto()).strings
    modes = np.fromiter((_MODE_NUMBERS.get(each, -1) for each in names), np.int8, len(names))
    tree, own, feature, left, right = (
        _integers_in(node, f"nodes_{name}ids") for name in ("tree", "node", "feature", "truenode", "falsenode")
    )
    threshold, missing_left = numbers_in(node, "nodes_values"), _integers_in(node, "nodes_missing_value_tracks_true")
    missing_left = missing_left if len(missing_left) else np.zeros(len(modes), I64)
    _require(len(modes) and modes.min() >= 0 and np.can_cast(threshold.dtype, dtype))
    _require({len(each) for each in (tree, own, feature, left, right, threshold, missing_left)} == {len(modes)})
    keys = _keys(tree, own)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    _require(np.diff(keys).all() and np.isin(missing_left, (0, 1)).all())

    def positions(trees: Array, nodes: Array) -> Array:
        found = np.searchsorted(keys, wanted := _keys(trees, nodes)).clip(max=len(keys) - 1)
        _require((keys[found] == wanted).all())
        return order[found]

    is_split, children = modes != _LEAF, np.full((2, len(modes)), LEAF)
    children[:, is_split] = [positions(tree[is_split], each[is_split]) for each in (left, right)]
    roots = np.flatnonzero(np.diff(tree, prepend=-1))
    _require(len(np.unique(tree[roots])) == len(roots))
    term_tree, term_node, output = (_integers_in(node, f"{prefix}_{name}ids") for name in ("tree", "node", ""))
    values = numbers_in(node, f"{prefix}_weights").astype(F64)
    _require(len(term_tree) == len(term_node) == len(output) == len(values))
    labels = [each for name, each in attributes.items() if name.startswith("classlabels_")]
    n_outputs = (
        attributes["n_targets"].i if "n_targets" in attributes else sum(len(x.ints or x.strings) for x in labels)
    )
    splits = feature, threshold.astype(dtype), missing_left == 1
    terms = positions(term_tree, term_node), output, values
    return Trees(roots, children[0], children[1], *splits, *terms, n_outputs), modes, {}


def _keys(trees: Array, nodes: Array) -> Array:
    _require(all(0 <= each.min(initial=0) <= each.max(initial=0) < _MAX_ID for each in (trees, nodes)))
    return trees * _MAX_ID + nodes


def _read_version_5(node: onnx.NodeProto, dtype: DType) -> tuple[Trees, Array, dict[int, Array]]:
    """TreeEnsemble, which lists its leaves apart. Here they follow the splits, with a copy for each parent."""
    modes, threshold, values = (numbers_in(node, name) for name in ("nodes_modes", "nodes_splits", "leaf_weights"))
    roots, feature, output = (_integers_in(node, name) for name in ("tree_roots", "nodes_featureids", "leaf_targetids"))
    sides = [_integers_in(node, f"nodes_{side}{name}") for name in ("nodeids", "leafs") for side in ("true", "false")]
    missing_left, count = _integers_in(node, "nodes_missing_value_tracks_true"), len(modes)
    missing_left = missing_left if len(missing_left) else np.zeros(count, I64)
    _require({len(each) for each in (threshold, feature, missing_left, *sides)} == {count} and len(roots))
    children, is_leaf = np.array(sides[:2]), np.array(sides[2:]) != 0
    _require(
        ((children >= 0) & (children < np.where(is_leaf, len(values), count))).all() and len(output) == len(values)
    )
    _require(0 <= roots.min() <= roots.max() < count and modes.max() < _LEAF and "n_targets" in attributes_of(node))
    leaves = children[is_leaf]
    children[is_leaf] = count + np.arange(len(leaves))
    listed = numbers_in(node, "membership_values")
    sets = [each[:-1] for each in np.split(listed, np.flatnonzero(np.isnan(listed)) + 1)[:-1]]  # NaN ends each
    _require(len(sets) == (modes == _MEMBER).sum())
    padding = 0, len(leaves)
    splits = (
        np.pad(feature, padding),
        np.pad(astype_quiet(threshold, dtype), padding),
        np.pad(missing_left != 0, padding),
    )
    terms = count + np.arange(len(leaves)), output[leaves], values[leaves].astype(F64)
    children = np.pad(children, ((0, 0), padding), constant_values=LEAF)
    trees = Trees(roots, children[0], children[1], *splits, *terms, attributes_of(node)["n_targets"].i)
    members = dict(zip(np.flatnonzero(modes == _MEMBER).tolist(), sets, strict=True))
    return trees, np.pad(modes, padding, constant_values=_LEAF), members


def _with_merged_chains(trees: Trees, members: Mapping[int, Array]) -> Operator:
    """Other converters write a set as a chain of tests for equality that share their left child."""
    if not members:
        return Operator(trees, members)
    left, right, feature, missing_left = (
        x.tolist() for x in (trees.left, trees.right, trees.feature, trees.missing_left)
    )
    remaining = {node: [values] for node, values in members.items()}
    n_parents = np.bincount(np.concatenate([trees.roots, trees.left, trees.right]) + 1, minlength=len(left) + 1)[1:]
    for node in members:
        while node in remaining and (after := right[node]) in remaining and after != node and n_parents[after] == 1:
            if (left[after], feature[after]) != (left[node], feature[node]):
                break
            remaining[node] += remaining.pop(after)
            right[node], missing_left[node] = right[after], missing_left[node] or missing_left[after]
            left[after] = right[after] = LEAF
    merged = replace(trees, left=np.array(left), right=np.array(right), missing_left=np.array(missing_left))
    return Operator(merged, {node: np.unique(np.concatenate(values)) for node, values in remaining.items()})
