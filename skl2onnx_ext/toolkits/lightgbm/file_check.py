"""Finds the faults in a file on which LightGBM itself would crash or loop for ever."""

import re

import numpy as np

from ...utils.arrays import F64, I64
from .reader import IS_CATEGORICAL, Fields, read_blocks, read_forest, read_numbers


def check_structure(text: str) -> None:
    header, trees = read_blocks(text)
    forest = read_forest(trees, 1)
    feature = np.concatenate([read_numbers(trees, name, I64) for name in ("split_feature", "leaf_features")])
    if ((feature < 0) | (feature > int(header["max_feature_idx"]))).any():
        raise ValueError("a split reads a column that does not exist")
    if (forest.tree_of_node < 0).any():
        raise ValueError("a node is not reached from the root of its tree")
    if not 0 < int(header["num_class"]) == int(header.get("num_tree_per_iteration", header["num_class"])) <= len(trees):
        raise ValueError("its classes do not match its trees in number")
    for tree in trees:
        _check_counts(tree)
    settings = text.partition("\nparameters:\n")[2].partition("\nend of parameters")[0]
    if "\0" in text or not all(re.fullmatch(r"(\[\w+: .*\])?", line) for line in settings.split("\n")):
        raise ValueError("its list of parameters is damaged")


def _check_counts(tree: Fields) -> None:
    """LightGBM allocates what a tree states, and then reads as much."""
    bounds, n_terms, words, terms = (
        read_numbers([tree], name, I64) for name in ("cat_boundaries", "num_features", "cat_threshold", "leaf_features")
    )
    n_leaves, n_sets = int(tree["num_leaves"]), int(tree.get("num_cat", 0))
    children = np.concatenate([read_numbers([tree], name, I64) for name in ("left_child", "right_child")])
    sets = read_numbers([tree], "threshold", F64)[read_numbers([tree], "decision_type", I64) & IS_CATEGORICAL != 0]
    has_sets = len(bounds) == n_sets + bool(n_sets) and (np.diff([0, *bounds, len(words)]) >= 0).all()
    has_terms = n_terms.min(initial=0) >= 0 and n_terms.sum() == len(terms)
    are_inside = ((children >= -n_leaves) & (children < n_leaves - 1)).all() and ((sets >= 0) & (sets < n_sets)).all()
    if not (has_sets and has_terms and are_inside):
        raise ValueError("a tree has other children, sets or linear terms than it states")
