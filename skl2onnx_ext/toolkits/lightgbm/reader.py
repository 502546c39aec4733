"""Parses LightGBM's text format, which keeps every digit.

It is a header and a block of `name=values` lines per tree.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.ensemble import ClassSpec, Ensemble, LinearLeaves, Link
from ...ir.expressions.expr import Expr, where
from ...ir.forest import Forest, Splits, unreadable_model_error
from ...ir.table import Column, Table
from ...passes.folding.formulas import with_formula
from ...registry.toolkit import ParsedModel
from ...utils.arrays import F32, F64, I64, Array, DType, bitset_members, next_after, offsets
from ...utils.class_names import isinstance_by_name
from ..unknown import lookup_or_raise, require_known, unknown_error
from .columns import TrainingColumns

LINKS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), Link.IDENTITY),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), Link.IDENTITY),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), Link.EXP),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), Link.SIGMOID),
    "multiclass": Link.SOFTMAX,
    "cross_entropy_lambda": Link.SOFTPLUS,
}
#: LightGBM 2 writes only the second.
_END_OF_TREES = re.compile("\n(end of trees|feature importances:)")

_TREE_FIELDS = {
    *("Tree", "num_leaves", "num_cat", "split_feature", "split_gain", "threshold", "decision_type", "shrinkage"),
    *("left_child", "right_child", "leaf_value", "leaf_weight", "leaf_count", "cat_boundaries", "cat_threshold"),
    *("internal_value", "internal_weight", "internal_count"),
    *("is_linear", "leaf_const", "num_features", "leaf_features", "leaf_coeff"),
}

#: `decision_type` is a bit field: two flags, and above them the missing type.
IS_CATEGORICAL, _DEFAULT_LEFT, _MISSING_TYPE_SHIFT = 1, 2, 2
_NAN_IS_ZERO, _ZERO_IS_MISSING, _NAN_IS_MISSING = range(3)
#: LightGBM reads a value of a dense row as zero if it is this close to it.
_ZERO_RADIUS = float(np.float32(1e-35))
#: The views in which a split can read its column. Each pair of a column and a view becomes one feature of the IR.
_VIEWS = _AS_NUMBER, _ZERO_AS_MISSING, _AS_CODE = range(3)

Fields = dict[str, str]


def parse(model: Any) -> ParsedModel:
    is_wrapper = isinstance_by_name(model, "lightgbm.LGBMModel")
    booster = model.booster_ if is_wrapper else model
    if is_wrapper and str(model.get_params().get("pred_early_stop")).lower() in ("true", "1", "+"):
        raise UnsupportedModelError(
            "with pred_early_stop it skips trees row by row. Call set_params(pred_early_stop=False) first."
        )
    header, trees = read_blocks(booster.model_to_string())
    if header["version"] not in ("v3", "v4"):
        raise unknown_error(f"the model format {header['version']!r}", "lightgbm")
    require_known({name for tree in trees for name in tree}, _TREE_FIELDS, "tree field", "lightgbm")
    n_outputs = int(header["num_tree_per_iteration"])
    if not 0 < n_outputs <= len(trees):
        raise unreadable_model_error("it has fewer trees than outputs")
    forest, (splits, view, saw_nan) = read_forest(trees, n_outputs), _splits(trees)
    with_sets, with_missing = (set(splits.feature[which].tolist()) for which in (view == _AS_CODE, saw_nan))
    training = TrainingColumns(header, booster.pandas_categorical or [], with_sets, with_missing, is_wrapper)
    used_views, feature = np.unique(len(_VIEWS) * splits.feature + view, return_inverse=True)
    if len(used_views) and used_views[0] < 0:
        raise unreadable_model_error("a split reads a column that does not exist")
    is_linear = any(tree.get("is_linear", "0") != "0" for tree in trees)
    is_averaged = "average_output" in header
    forest, base_score = (forest, np.zeros(n_outputs)) if is_linear or is_averaged else _extract_base_score(forest)
    linear_leaves, linear_inputs = _linear_leaves(trees, training.count) if is_linear else (None, [])
    link, scale = _link(header.get("objective", "custom"))
    divisor = len(trees) // n_outputs if is_averaged else 1
    # With a custom objective, the classifier's `predict` returns raw scores, like a regressor's.
    has_classes = isinstance_by_name(model, "lightgbm.LGBMClassifier") and not callable(model.objective_)

    def bind(table: Table) -> Ensemble:
        columns, categories_by_column = training.convert(table)
        threshold = splits.threshold if table.is_sparse else _outside_zero_radius(splits.threshold)
        return Ensemble(
            [_view(columns[each // len(_VIEWS)], each % len(_VIEWS)) for each in used_views] or columns[:1],
            replace(splits, feature=feature, threshold=threshold),
            forest,
            base_score,
            link,
            scale,
            divisor,
            class_specs=[ClassSpec(np.asarray(model.classes_))] if has_classes else (),
            linear_leaves=linear_leaves and replace(linear_leaves, columns=[columns[i] for i in linear_inputs]),
            categories_by_column=categories_by_column,
            default_offset=None if is_averaged else np.zeros(n_outputs),
            library_columns=[{i: columns[i]} for i in (used_views // len(_VIEWS)).tolist()],
        )

    return ParsedModel(forest, bind)


def read_blocks(text: str) -> tuple[Fields, list[Fields]]:
    if (end := _END_OF_TREES.search(text)) is None:
        raise ValueError("it is truncated")
    header, *trees = (
        dict(line.partition("=")[::2] for line in block.split("\n") if line)
        for block in re.split(r"\n(?=Tree=)", text[: end.start()])
    )
    return header, trees


def read_numbers(trees: Sequence[Fields], name: str, dtype: DType) -> Array:
    """One field of all trees, concatenated."""
    return np.array(" ".join(tree.get(name, "") for tree in trees).split(), dtype)


def _link(objective: str) -> tuple[Link, float]:
    """The link and the scale of the margin, from a line such as "binary sigmoid:1"."""
    name, *words = objective.split()
    link = lookup_or_raise(name, LINKS, "objective", "lightgbm")
    settings = dict(word.partition(":")[::2] for word in words)
    require_known(set(settings), {"sqrt", "sigmoid", "num_class"}, "objective setting", "lightgbm")
    return Link.SIGNED_SQUARE if "sqrt" in settings else link, float(settings.get("sigmoid", 1))


def read_forest(trees: Sequence[Fields], n_outputs: int) -> Forest:
    """LightGBM numbers each tree's inner nodes and leaves apart, as `Forest` does, so only offsets are added."""
    n_leaves, values = read_numbers(trees, "num_leaves", I64), read_numbers(trees, "leaf_value", F64)
    if len(n_leaves) != len(trees) or (n_leaves < 1).any() or n_leaves.sum() != len(values):
        raise unreadable_model_error("the number of leaves does not match their values")
    first_inner, first_leaf = offsets(n_leaves - 1), (n_leaves - 1).sum() + offsets(n_leaves)
    tree = np.repeat(np.arange(len(trees)), n_leaves - 1)

    def children(name: str) -> Array:
        child = read_numbers(trees, name, I64)  # leaf i is written as ~i
        return np.where(child >= 0, first_inner[tree] + child, first_leaf[tree] + ~child)

    forest = Forest(
        roots=np.where(n_leaves > 1, first_inner, first_leaf),
        split_id=np.arange(len(tree)),
        left=children("left_child"),
        right=children("right_child"),
        values=values[:, None],
        output_index=np.arange(len(trees)) % n_outputs,
        n_outputs=n_outputs,
        leaf_id=np.arange(len(values)) - np.repeat(offsets(n_leaves), n_leaves),
    )
    leaf_counts = [{"leaf_count": tree.get("leaf_count") or "1"} for tree in trees]  # a single leaf may have none
    counts = np.concatenate([read_numbers(trees, "internal_count", I64), read_numbers(leaf_counts, "leaf_count", I64)])
    if len(counts) != forest.n_nodes:
        return forest
    return replace(forest, cover=counts, left_is_hot=counts[forest.left] > counts[forest.right])


def _extract_base_score(forest: Forest) -> tuple[Forest, Array]:
    """LightGBM adds the target's mean to the leaves of each output's first tree. This takes it out again.

    Added last, a large mean costs a float32 sum one rounding error, not one per tree.
    """
    leaves = np.flatnonzero((forest.tree_of_leaf >= 0) & (forest.tree_of_leaf < forest.n_outputs))
    leaves = leaves[np.argsort(-np.abs(forest.values[leaves, 0]))]
    output, values = forest.tree_of_leaf[leaves], forest.values.copy()
    base_score = np.zeros(forest.n_outputs)
    base_score[output] = values[leaves, 0].astype(F32)  # the last and smallest, which keeps all leaves accurate
    values[leaves, 0] -= base_score[output]
    return replace(forest, values=values), base_score


def _splits(trees: Sequence[Fields]) -> tuple[Splits, Array, Array]:
    """The splits on the input columns, the view in which each reads its column, and whether training saw NaN there.

    A numeric split has one of three missing types. If training saw no NaN, a NaN is read as zero and follows the
    threshold. Otherwise NaN, and with `zero_as_missing` zero too, follows the default side. A categorical split
    truncates its value to an integer, and sends NaN right.
    """
    decision, threshold = read_numbers(trees, "decision_type", I64), read_numbers(trees, "threshold", F64)
    has_set, missing_type = decision & IS_CATEGORICAL != 0, decision >> _MISSING_TYPE_SHIFT
    if ((missing_type < 0) | (missing_type > _NAN_IS_MISSING)).any():
        raise unknown_error(f"the decision type {decision.max()}", "lightgbm")
    missing_left = np.where(missing_type == _NAN_IS_ZERO, threshold >= 0, decision & _DEFAULT_LEFT != 0) & ~has_set
    view = np.where(has_set, _AS_CODE, np.where(missing_type == _ZERO_IS_MISSING, _ZERO_AS_MISSING, _AS_NUMBER))
    sets = _sets(trees, np.flatnonzero(has_set), threshold)
    splits = Splits(read_numbers(trees, "split_feature", I64), threshold, missing_left, sets)
    return splits, view, missing_type == _NAN_IS_MISSING


def _outside_zero_radius(threshold: Array) -> Array:
    """Moves a threshold inside the radius to its edge, so that every value there goes the way that zero does."""
    edge = np.where(threshold < 0, next_after(np.array(-_ZERO_RADIUS), -1), _ZERO_RADIUS)
    return np.where(np.abs(threshold) <= _ZERO_RADIUS, edge, threshold)


def _sets(trees: Sequence[Fields], ids: Array, threshold: Array) -> dict[int, Array]:
    """The threshold of a categorical split is the number of its bitset among those of its tree."""
    tree_of_split = np.searchsorted(offsets(read_numbers(trees, "num_leaves", I64) - 1), ids, "right") - 1
    with_sets = np.unique(tree_of_split)
    bounds = {tree: read_numbers([trees[tree]], "cat_boundaries", I64) for tree in with_sets}
    words = {tree: read_numbers([trees[tree]], "cat_threshold", np.dtype("<u4")) for tree in with_sets}
    sets = {}
    for split, tree in zip(ids.tolist(), tree_of_split, strict=True):
        index = int(threshold[split])
        sets[split] = bitset_members(words[tree][bounds[tree][index] : bounds[tree][index + 1]])
    return sets


def _near_zero_as_missing(x: Expr) -> Expr:
    return where((x >= -_ZERO_RADIUS) & (x <= _ZERO_RADIUS), np.nan, x)


def _as_code(x: Expr) -> Expr:
    return x.apply("trunc")


def _view(column: Column, view: int) -> Column:
    if view == _ZERO_AS_MISSING:
        return with_formula(column, _near_zero_as_missing)
    return with_formula(column, _as_code) if view == _AS_CODE else column


def _linear_leaves(trees: Sequence[Fields], n_columns: int) -> tuple[LinearLeaves, list[int]]:
    """The linear leaves, still without their columns, and the positions of those columns in the input."""
    as_linear = [
        tree
        if tree.get("is_linear") == "1"
        else {"leaf_const": tree["leaf_value"], "num_features": "0 " * len(tree["leaf_value"].split())}
        for tree in trees
    ]
    n_terms, constant = read_numbers(as_linear, "num_features", I64), read_numbers(as_linear, "leaf_const", F64)
    if n_terms.max() > n_columns or not len(n_terms) == len(constant) == read_numbers(trees, "num_leaves", I64).sum():
        raise unreadable_model_error("its linear leaves do not match its trees")
    used, index = np.unique(read_numbers(as_linear, "leaf_features", I64), return_inverse=True)
    inputs = used.tolist() or [0]
    is_term = np.arange(max(n_terms.max(), 1)) < n_terms[:, None]
    features, weights = np.full(is_term.shape, len(inputs)), np.zeros(is_term.shape)
    features[is_term], weights[is_term] = index, read_numbers(as_linear, "leaf_coeff", F64)
    return LinearLeaves([], constant, features, weights), inputs
