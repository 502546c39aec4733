"""The nodes that call the functions for forests. Each holds its trees, and returns their sum as `[rows, outputs]`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from ...onnx_utils.accelerator import DOMAIN, FORMAT_VERSION
from ...onnx_utils.builder import Value, element_type
from ...onnx_utils.protos import add_list_attribute, packed
from ...utils.arrays import F32, F64, U8, Array, DType, astype_quiet, offsets
from ..editor import Editor
from . import functions
from .trees import LEAF, Trees

#: From here on a forest is stored compactly. Its standard body is then slow for single rows.
_MIN_COMPACT_NODES = 300_000
#: The standard body of a compact forest gives every leaf a value for every output.
_MAX_DENSE_LEAF_VALUES = 2**28
#: The widest tensor of a standard body has about so many elements at a time.
_ELEMENTS_PER_CHUNK = 2**18
#: The library adds the trees one by one, so more symmetric trees than this are added in double.
_MAX_TREES_IN_FLOAT = 2048


@dataclass(frozen=True, eq=False)
class ExtraFeatures:
    """Those that follow the columns of `X`. The function computes them from its second input."""

    #: The start of the function's name.
    kind: str
    codes: Value
    attributes: Mapping[str, Any]
    count: int


def emit_forest(
    editor: Editor,
    x: Value,
    trees: Trees,
    dtype: DType,
    extra: ExtraFeatures | None = None,
    base: Array | None = None,
    limb_scales: Array | None = None,
) -> Value | None:
    """The sum in `dtype`, plus `base`. None if the nodes form no trees.

    With `limb_scales`, `[outputs, limbs]`, each output is the sum of its limbs, which the trees have as their outputs.
    """
    if (found := trees.breadth_first()) is None:
        return None
    trees, tree_of_node = found
    scales = np.ones((trees.n_outputs, 1)) if limb_scales is None else limb_scales
    ml_opset, n_trees = x.graph.target.ml_opset, len(trees.roots)
    fits_operator = ml_opset < 5 and (x.dtype == F32 or ml_opset >= 3)
    fits_operator &= bool((astype_quiet(trees.term_value, F32) == trees.term_value).all())
    fits_compact = trees.is_split.any() and len(trees.left) // 2 * len(scales) <= _MAX_DENSE_LEAF_VALUES
    if fits_compact and (not fits_operator or len(trees.left) >= _MIN_COMPACT_NODES):
        kind, attributes = "CompactForest", _compact_attributes(trees, scales, dtype)
        elements = n_trees * len(scales)
    elif fits_operator:
        kind, attributes, elements = "Forest", _operator_attributes(trees, tree_of_node), 0
        if dtype == F64:
            attributes["limb_scales"] = numpy_helper.from_array(scales)
        elif base is not None and base.any():
            attributes["base_values"], base = astype_quiet(base, F32), None
    else:
        return None
    total = _emit_call(editor, kind, x, extra, dtype, len(scales), attributes, elements)
    return total + base if base is not None and base.any() else total


def emit_symmetric_forest(
    editor: Editor, x: Value, features: Array, thresholds: Array, leaves: Array, extra: ExtraFeatures | None
) -> Value:
    """The splits are `[depth, trees]`, and send NaN left. `leaves` is `[trees, 2**depth, outputs]`."""
    splits, ids = np.unique(np.column_stack([features.ravel(), thresholds.ravel()]), axis=0, return_inverse=True)
    attributes = {
        "split_features": splits[:, 0].astype(int),
        "split_thresholds": numpy_helper.from_array(splits[:, 1].astype(x.dtype)),
        "tree_splits": ids.ravel(),
        "depth": len(features),
        "leaf_values": numpy_helper.from_array(leaves),
    }
    n_trees, _, n_outputs = leaves.shape
    dtype, elements = F64 if n_trees > _MAX_TREES_IN_FLOAT else leaves.dtype, features.size + n_trees * n_outputs
    return _emit_call(editor, "SymmetricForest", x, extra, dtype, n_outputs, attributes, elements).cast(leaves.dtype)


def _operator_attributes(trees: Trees, tree_of_node: Array) -> dict[str, Any]:
    """Those of TreeEnsembleRegressor."""
    order = np.argsort(tree_of_node, kind="stable")
    trees, tree = trees.reordered(order), tree_of_node[order]
    first, is_split = offsets(np.bincount(tree))[tree], trees.is_split
    node, threshold = np.arange(len(tree)) - first, np.where(is_split, trees.threshold, trees.threshold.dtype.type(0))
    as_doubles = {"nodes_values_as_tensor": numpy_helper.from_array(threshold)} if threshold.dtype == F64 else {}
    return {
        "n_targets": trees.n_outputs,
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": trees.feature * is_split,
        "nodes_truenodeids": (trees.left - first) * is_split,
        "nodes_falsenodeids": (trees.right - first) * is_split,
        "nodes_modes": np.array([b"LEAF", b"BRANCH_LEQ"], object)[is_split.astype(U8)],
        "nodes_missing_value_tracks_true": trees.missing_left & is_split,
        **(as_doubles or {"nodes_values": threshold}),
        "target_treeids": tree[trees.term_node],
        "target_nodeids": node[trees.term_node],
        "target_ids": trees.term_output,
        "target_weights": trees.term_value.astype(F32),
    }


def _compact_attributes(trees: Trees, scales: Array, dtype: DType) -> dict[str, Any]:
    """`trees` is in breadth-first order, which leaves nothing to store about children."""
    n_outputs, n_limbs = scales.shape
    keys, term = np.unique(trees.term_node * n_outputs + trees.term_output // n_limbs, return_inverse=True)
    values = np.bincount(term, trees.term_value * scales.ravel()[trees.term_output])
    is_split, depth, last = trees.is_split, 0, len(trees.left) - 1
    (splits,) = np.nonzero(is_split)
    while last >= len(trees.roots):
        depth, last = depth + 1, splits[(last - len(trees.roots)) // 2]
    leaf = np.cumsum(trees.left == LEAF)[keys // n_outputs] - 1
    return {
        "n_trees": len(trees.roots),
        "n_outputs": n_outputs,
        "depth": depth,
        "node_features": packed((trees.feature + 1) * is_split),
        "split_thresholds": numpy_helper.from_array(trees.threshold[splits]),
        "split_missing_left": packed(trees.missing_left[splits].astype(U8)),
        "leaf_steps": packed(np.diff(leaf * n_outputs + keys % n_outputs, prepend=-1)),
        "leaf_values": numpy_helper.from_array(astype_quiet(values, dtype)),
    }


def _emit_call(
    editor: Editor,
    kind: str,
    x: Value,
    extra: ExtraFeatures | None,
    dtype: DType,
    n_outputs: int,
    attributes: Mapping[str, Any],
    elements_per_row: int,
) -> Value:
    attributes = {"format_version": FORMAT_VERSION, "n_features": x.width, **attributes}
    if extra:
        attributes |= {"input_type": element_type(x.dtype), **extra.attributes}
        elements_per_row += x.width + extra.count
    if elements_per_row:
        attributes["chunk_rows"] = max(1, _ELEMENTS_PER_CHUNK // elements_per_row)
    function = functions.forest(x.graph.target, extra.kind if extra else "", kind, dtype == F64)
    editor.file.add_function(function)
    inputs = [x.name, extra.codes.name] if extra else [x.name]
    node = helper.make_node(function.name, inputs, [x.graph.name()], domain=DOMAIN)
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            add_list_attribute(node, name, value)
        else:
            node.attribute.append(helper.make_attribute(name, value))
    return x.graph.append(node, dtype, n_outputs)
