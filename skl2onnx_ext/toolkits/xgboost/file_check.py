"""Finds the faults in a file on which XGBoost itself would crash or loop for ever. It trusts every length and index."""

import json
from typing import Any

import numpy as np

from ...ir.forest import Forest
from ...utils.arrays import I64
from . import ubjson
from .reader import MAX_OUTPUTS, Json, booster_model

#: The feature of a node that pruning has deleted.
_DELETED = 2**31 - 1


def check_structure(data: bytes) -> None:
    """For JSON or UBJSON, of any release."""
    learner = (ubjson.loads(data) if data[1:2].isalpha() else json.loads(data))["learner"]
    model, settings = booster_model(learner), learner["learner_model_param"]
    n_features = int(settings["num_feature"])
    n_outputs = max(int(settings["num_class"]), int(settings.get("num_target", 1)), 1)
    _require(n_outputs <= MAX_OUTPUTS, f"it claims {n_outputs} outputs")
    if "trees" not in model:
        _require(len(model["weights"]) == (n_features + 1) * n_outputs, "its weights do not match its features")
        return
    trees, rounds = model["trees"], model.get("iteration_indptr", [0, len(model["trees"])])
    weights = learner["gradient_booster"].get("weight_drop", trees)
    is_counted = len(trees) == len(model["tree_info"]) == len(weights) == int(model["gbtree_model_param"]["num_trees"])
    is_in_order = [tree["id"] for tree in trees] == [*range(len(trees))] and (np.diff(rounds) >= 0).all()
    _require(is_counted and is_in_order and [rounds[0], rounds[-1]] == [0, len(trees)], "its trees are miscounted")
    _require(_are_below(model["tree_info"], n_outputs), "a tree adds to an output that does not exist")
    for tree in trees:
        _check_tree(tree, n_features, n_outputs)
        _check_sets(tree)
    if names := model.get("cats", {}).get("enc"):
        _check_category_names(names, model["cats"]["feature_segments"], model["cats"]["sorted_idx"])


def _check_tree(tree: Json, n_features: int, n_outputs: int) -> None:
    left, right, feature = (
        np.asarray(tree[name], I64) for name in ("left_children", "right_children", "split_indices")
    )
    size, width = len(left), int(tree["tree_param"]["size_leaf_vector"])
    is_counted = size == int(tree["tree_param"]["num_nodes"]) == len(right) == len(feature) == len(tree["parents"])
    _require(is_counted and width in (0, 1, n_outputs), "the nodes of a tree are miscounted")
    is_leaf = left == -1
    _require(_are_below(left[~is_leaf], size) and _are_below(tree["parents"][1:], size), "a node lies outside its tree")
    forest = Forest.from_nodes(np.array([size]), left, right, np.zeros((is_leaf.sum(), 1)), np.zeros(1, I64), 1)
    is_reached, features = forest.tree_of_node >= 0, np.concatenate([feature[~is_leaf], feature[is_leaf]])
    _require((is_reached != (features == _DELETED)).all(), "a node is not reached from the root of its tree")
    _require(_are_below(feature[~is_leaf & (feature != _DELETED)], n_features), "a split reads an unknown column")


def _check_sets(tree: Json) -> None:
    nodes, starts, sizes = (
        np.asarray(tree.get(f"categories_{name}", ()), I64) for name in ("nodes", "segments", "sizes")
    )
    codes = tree.get("categories", ())
    are_inside = len(nodes) == len(starts) == len(sizes) and _are_below([starts, sizes, starts + sizes], len(codes) + 1)
    _require(are_inside and _are_below(codes, 2**24), "a set of categories is out of range")
    _require(np.array_equal(nodes, np.flatnonzero(tree.get("split_type", ()))), "its sets do not match its splits")


def _check_category_names(columns: list[Json], starts: Any, order: Any) -> None:
    """Text is stored as bytes with offsets, and numbers as they are. `order` sorts the categories of each column."""
    counts = [max(len(each["offsets"]) - 1, 0) if "offsets" in each else len(each["values"]) for each in columns]
    _require(
        np.array_equal(starts, np.cumsum([0, *counts])) and len(order) == sum(counts), "its categories are miscounted"
    )
    for column, start, count in zip(columns, starts, counts, strict=False):
        offsets = column.get("offsets", ())
        are_inside = _are_below(offsets, len(column["values"]) + 1) and (np.diff(offsets) >= 0).all()
        _require(are_inside and _are_below(order[start : start + count], count), "a category is out of range")


def _are_below(values: Any, limit: int) -> bool:
    """And not negative."""
    found = np.asarray(values, I64)
    return bool(((found >= 0) & (found < limit)).all())


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
