"""The SHAP values of all tree models of a file, as one call of a model-local function.

Its body is the standard nodes. Its attributes hold the same trees for the accelerator, whose operator takes the body's
place under `load`. docs/accelerator.md defines them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...ir.forest import Splits
from ...onnx_utils.accelerator import FORMAT_VERSION, SHAP_OPERATOR
from ...onnx_utils.builder import Value
from ...onnx_utils.functions import emit_call
from ...onnx_utils.protos import packed
from ...utils.arrays import F64, U8, Array, DType, astype_quiet, offsets
from ..segment_sum import emit_zero_columns
from .forests import ShapForest
from .tree_shap import emit_tree_shap


def emit_shap_values(forests: Sequence[ShapForest], n_outputs: int, n_targets: int) -> Value:
    """`[rows, outputs * targets]`"""
    inputs = {each.value.name: each.value for trees in forests for each in trees.inputs}
    graph = forests[0].inputs[0].value.graph
    dtype = np.result_type(*(each.folded.arithmetic.sum_dtype for each in forests))

    def emit_body(given: Mapping[str, Value]) -> Value:
        def emit_one(trees: ShapForest) -> Value:
            own = emit_tree_shap(trees, [replace(e, value=given[e.value.name]) for e in trees.inputs], n_targets, dtype)
            before = trees.first_output * n_targets
            return emit_zero_columns(own, before, n_outputs * n_targets - before - own.width)

        return reduce(Value.__add__, map(emit_one, forests))

    has_splits = any(each.forest.n_inner for each in forests)
    if not (has_splits and graph.target.has_functions and graph.target.ml_opset):  # a file of tensors has no domain
        return emit_body(inputs)
    parameters = {name: graph.placeholder(each) for name, each in inputs.items()}
    with graph.isolated_scope():
        result = emit_body(parameters)
        nodes, constants = graph.live_nodes([result.name])
    widths = [each.width for each in inputs.values()]
    sizes: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "n_columns": sum(widths),
        "n_outputs": n_outputs,
        "n_targets": n_targets,
    }
    trees = _attributes_of(forests, dict(zip(inputs, offsets(widths).tolist(), strict=True)), dtype)
    call = helper.make_node(SHAP_OPERATOR + "Double" * (dtype == F64), list(inputs), [], **sizes, **trees)
    body = onnx.GraphProto(node=nodes, initializer=constants)
    return emit_call(call, [each.name for each in parameters.values()], body, result)


def _attributes_of(forests: Sequence[ShapForest], first_column: Mapping[str, int], dtype: DType) -> dict[str, Any]:
    """The forests are joined by numbering their splits, features and nodes through all of them."""

    def joined(parts: Sequence[Array], counts: Sequence[int] | None = None) -> Array:
        starts = offsets(counts).tolist() if counts else [0] * len(parts)
        return np.concatenate([part + start if start else part for part, start in zip(parts, starts, strict=True)])

    def by_node(parts: Sequence[Array], counts: Sequence[int] | None = None) -> Array:
        """From an entry for each inner node."""
        return joined([np.pad(part, (0, len(each.values))) for part, each in zip(parts, forests, strict=True)], counts)

    trees, own_splits = [each.forest for each in forests], [each.folded.splits for each in forests]
    splits, split_of = Splits(
        joined([_columns_of(each, first_column)[each.folded.splits.feature] for each in forests]),
        joined([each.threshold.astype(F64) for each in own_splits]),
        joined([each.missing_left for each in own_splits]),
    ).distinct()
    sizes = [each.n_nodes for each in trees]
    is_inner = by_node([np.ones(each.n_inner, bool) for each in trees])
    left, right = by_node([each.left for each in trees], sizes), by_node([each.right for each in trees], sizes)
    levels = [joined([each.roots for each in trees], sizes)]
    while len(parents := levels[-1][is_inner[levels[-1]]]):
        levels.append(np.column_stack([left[parents], right[parents]]).ravel())
    order = np.concatenate(levels)
    inner, leaves = order[is_inner[order]], order[~is_inner[order]]
    node_splits = np.zeros(len(is_inner), int)
    node_splits[inner] = 1 + split_of[by_node([each.split_id for each in trees], [*map(len, own_splits)])[inner]]
    features = joined([each.edges.feature for each in forests], [len(each.targets) for each in forests])
    widths = np.repeat([each.values.shape[1] for each in forests], sizes) * ~is_inner
    values, counts = joined([each.values.ravel() for each in forests]), widths[leaves]
    values = values[np.repeat(offsets(widths)[leaves] - offsets(counts), counts) + np.arange(counts.sum())]
    return {
        "split_columns": packed(splits.feature),
        "split_thresholds": numpy_helper.from_array(splits.threshold),
        "split_missing_left": packed(splits.missing_left.astype(U8)),
        "feature_targets": packed(joined([each.targets for each in forests])),
        "tree_outputs": packed(joined([each.first_output + each.tree_outputs for each in forests])),
        "tree_widths": packed(joined([np.full(each.forest.n_trees, each.values.shape[1]) for each in forests])),
        "node_splits": packed(node_splits[order]),
        "inner_features": packed(features[left[inner]]),
        "inner_left_shares": numpy_helper.from_array(
            joined([e.edges.own_share for e in forests])[left[inner]].astype(dtype)
        ),
        "leaf_values": numpy_helper.from_array(astype_quiet(values, dtype)),
    }


def _columns_of(trees: ShapForest, first_column: Mapping[str, int]) -> Array:
    """The column, among those of all inputs of the call, that holds each of the folded ensemble's features."""
    column = {key: first_column[each.value.name] + i for each in trees.inputs for key, i in each.position.items()}
    return np.array([column[feature] for feature in trees.folded.features])
