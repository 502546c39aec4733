"""Lays a forest out for the branch predictor of the CPU that runs onnxruntime's tree operator.

The operator evaluates every split with the same branch instruction. That branch is predictable if most rows take the
same side at every node, so splits are flipped until the likelier child is always the false branch. The rule for missing
values is a second branch, so it is removed too: NaN is replaced by a number that goes the same way.

The likelier child is known from the training counts. The size of its subtree is too weak a guess to gain anything.
Doubles are compared as they are, because converting them to float32 ranks costs more than it saves.
"""

from dataclasses import replace

import numpy as np

from ...ir.forest import Forest, Splits
from ...onnx_utils.builder import Target, Value
from ...passes.fill_nan import nan_fill_values
from ...passes.flip_splits import flip_to_hot_path, nodes_to_flip
from ...utils.arrays import F32, Array, DType
from .. import cost_model
from ..features.gather import is_small_selection


def cost(forest: Forest, splits: Splits, width: int, dtype: DType, target: Target) -> cost_model.HotPathCost:
    """Of `emit_hot_path_layout`, for a feature matrix of this width and dtype."""
    if forest.left_is_hot is None or not _sends_nan_left_once_flipped(forest, splits):
        base = cost_model.HOT_PATH_WITHOUT_NAN
    elif nan_fill_values(splits, width) is not None:
        base = cost_model.HOT_PATH_FILLING_NAN[_has_imputer(target, dtype)]
    else:
        base = cost_model.HOT_PATH_COPYING_NAN[_has_imputer(target, dtype)]
    return replace(base, nodes=base.nodes + width // cost_model.COLUMNS_COPIED_PER_NODE)


def emit_hot_path_layout(x: Value, forest: Forest, splits: Splits) -> tuple[Value, Forest, Splits]:
    """Returns an equivalent matrix, forest and splits, in which the likelier child and NaN always go right.

    The matrix is `[x, -x]`. If splits still send NaN left and no fill value suits all splits of a feature, those splits
    read further copies of their columns, in which NaN is minus infinity.
    """
    graph, fill_values = x.graph, nan_fill_values(splits, x.width)
    forest, splits = flip_to_hot_path(forest, splits, x.width, x.dtype)
    nan_left = splits.sends_nan(left=True)
    splits = replace(splits, missing_left=np.zeros_like(nan_left))
    if fill_values is not None and nan_left.any():
        x, splits = _emit_fill(x, fill_values), replace(splits, can_be_nan=np.zeros_like(nan_left))
    signed = graph.concat([x, -x])
    if fill_values is not None or not nan_left.any():
        return signed, forest, splits
    columns = np.unique(splits.feature[nan_left])
    columns = columns if is_small_selection(len(columns), signed.width) else np.arange(signed.width)
    feature = np.where(nan_left, signed.width + np.searchsorted(columns, splits.feature), splits.feature)
    copies = _emit_fill(signed.take(columns), np.array([-np.inf]))
    return graph.concat([signed, copies]), forest, replace(splits, feature=feature)


def _sends_nan_left_once_flipped(forest: Forest, splits: Splits) -> bool:
    of_nodes = splits.take(forest.split_id)
    flipped = replace(of_nodes, missing_left=of_nodes.missing_left ^ nodes_to_flip(forest, splits))
    return bool(flipped.sends_nan(left=True).any())


def _has_imputer(target: Target, dtype: DType) -> bool:
    return bool(dtype == F32) and target.allows_ml("Imputer")


def _emit_fill(x: Value, values: Array) -> Value:
    if _has_imputer(x.graph.target, x.dtype):  # one fast node in place of two slow ones
        return x.graph.emit_ml("Imputer", x, F32, imputed_value_floats=values.tolist(), replaced_value_float=np.nan)
    return x.graph.where(x.emit("IsNaN"), values, x)  # not Shrink, in which onnxruntime rounds doubles to float
