"""LightGBM, read from its text format, which keeps every digit."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import InputError, UnsupportedModelError
from ...ir.categories import encode_categories
from ...ir.column_ops import Function, NearZeroIsMissing
from ...ir.ensemble import ClassSpec, Ensemble, LinearLeaves, Link, lookup_or_raise, require_known, unsupported_error
from ...ir.forest import Forest, Splits, corrupt_model_error
from ...ir.table import Column, Table
from ...utils.arrays import F32, F64, I64, Array, DType, bitset_members, next_after, offsets
from ...utils.class_names import isinstance_by_name

LINKS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), Link.IDENTITY),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), Link.IDENTITY),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), Link.EXP),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), Link.SIGMOID),
    "multiclass": Link.SOFTMAX,
    "cross_entropy_lambda": Link.SOFTPLUS,
}

_TREE_FIELDS = {
    *("Tree", "num_leaves", "num_cat", "split_feature", "split_gain", "threshold", "decision_type", "shrinkage"),
    *("left_child", "right_child", "leaf_value", "leaf_weight", "leaf_count", "cat_boundaries", "cat_threshold"),
    *("internal_value", "internal_weight", "internal_count"),
    *("is_linear", "leaf_const", "num_features", "leaf_features", "leaf_coeff"),
}

#: LightGBM reads every value of a dense row that is this close to zero.
_ZERO = float(np.float32(1e-35))
_NAN_IS_ZERO, _ZERO_IS_MISSING, _NAN_IS_MISSING = range(3)
_AS_NUMBER, _ZERO_AS_MISSING, _AS_CODE = range(3)

Fields = dict[str, str]


def read(model: Any, table: Table) -> Ensemble:
    is_wrapper = isinstance_by_name(model, "lightgbm.LGBMModel")
    booster = model.booster_ if is_wrapper else model
    if is_wrapper and str(model.get_params().get("pred_early_stop")).lower() in ("true", "1", "+"):
        raise UnsupportedModelError(
            "with pred_early_stop it skips trees row by row. Call set_params(pred_early_stop=False) first."
        )
    ensemble = read_text(booster.model_to_string(), table, booster.pandas_categorical or [], is_wrapper)
    # With an objective of the user's own, the classifier's `predict` gives raw scores, like a regressor.
    if isinstance_by_name(model, "lightgbm.LGBMClassifier") and not callable(model.objective_):
        return replace(ensemble, class_specs=[ClassSpec(np.asarray(model.classes_))])
    return ensemble


def read_text(text: str, table: Table, levels: Sequence[Sequence[Any]], is_wrapper: bool) -> Ensemble:
    header, *trees = map(_fields, re.split(r"\n(?=Tree=)", text[: text.rindex("\nend of trees")]))
    if header["version"] not in ("v3", "v4"):
        raise unsupported_error(f"the model format {header['version']!r}", "lightgbm")
    require_known({name for tree in trees for name in tree}, _TREE_FIELDS, "tree field", "lightgbm")
    outputs = int(header["num_tree_per_iteration"])
    if not 0 < outputs <= len(trees):
        raise corrupt_model_error("it has fewer trees than outputs")
    forest = _forest(trees, outputs)
    tests, reading = _tests(trees, table.is_sparse)
    columns, dtypes = _columns(header, table, levels, is_wrapper, tests.feature[reading == _AS_CODE], _sees_nan(trees))
    views, feature = np.unique(3 * tests.feature + reading, return_inverse=True)
    if len(views) and views[0] < 0:
        raise corrupt_model_error("a split reads a column that does not exist")
    linear_leaves = _linear_leaves(trees, columns)
    base = np.zeros(outputs)
    if linear_leaves is None:
        forest, base = _without_starting_score(forest)
    link, scale = _link(header.get("objective", "custom"))
    return Ensemble(
        [_view(columns[view // 3], view % 3) for view in views] or columns[:1],
        replace(tests, feature=feature),
        forest,
        base,
        link,
        scale,
        divisor=len(trees) // outputs if "average_output" in header else 1,
        linear_leaves=linear_leaves,
        dtypes=dtypes,
    )


def _fields(block: str) -> Fields:
    return dict(line.partition("=")[::2] for line in block.split("\n") if line)


def _numbers(trees: Sequence[Fields], name: str, dtype: DType) -> Array:
    return np.array(" ".join(tree.get(name, "") for tree in trees).split(), dtype)


def _link(objective: str) -> tuple[Link, float]:
    name, *words = objective.split()
    link = lookup_or_raise(name, LINKS, "objective", "lightgbm")
    settings = dict(word.partition(":")[::2] for word in words)
    require_known(set(settings), {"sqrt", "sigmoid", "num_class"}, "objective setting", "lightgbm")
    return Link.SIGNED_SQUARE if "sqrt" in settings else link, float(settings.get("sigmoid", 1))


def _forest(trees: Sequence[Fields], outputs: int) -> Forest:
    leaves = _numbers(trees, "num_leaves", I64)
    values = _numbers(trees, "leaf_value", F64)
    if len(leaves) != len(trees) or (leaves < 1).any() or leaves.sum() != len(values):
        raise corrupt_model_error("the number of leaves does not fit their values")
    first_split, first_leaf = offsets(leaves - 1), (leaves - 1).sum() + offsets(leaves)
    tree = np.repeat(np.arange(len(trees)), leaves - 1)

    def children(name: str) -> Array:
        child = _numbers(trees, name, I64)  # leaf i is written as ~i
        return np.where(child >= 0, first_split[tree] + child, first_leaf[tree] + ~child)

    roots = np.where(leaves > 1, first_split, first_leaf)
    sides = children("left_child"), children("right_child")
    forest = Forest(roots, np.arange(len(tree)), *sides, values[:, None], np.arange(len(trees)) % outputs, outputs)
    rows = np.concatenate([_numbers(trees, "internal_count", I64), _numbers(trees, "leaf_count", I64)])
    return replace(forest, left_is_hot=rows[forest.left] > rows[forest.right]) if len(rows) == forest.size else forest


def _without_starting_score(forest: Forest) -> tuple[Forest, Array]:
    """The first trees hold the mean of the target. Added last, it costs a float sum one rounding, not one a tree."""
    first = np.flatnonzero((forest.tree_of_leaf >= 0) & (forest.tree_of_leaf < forest.outputs))
    tree, values = forest.tree_of_leaf[first], forest.values.copy()
    base = np.zeros(forest.outputs)
    base[tree] = values[first, 0].astype(F32)
    values[first, 0] -= base[tree]
    return replace(forest, values=values), base


def _tests(trees: Sequence[Fields], is_sparse: bool) -> tuple[Splits, Array]:
    """The tests, and for each how it reads its column."""
    decision, threshold = _numbers(trees, "decision_type", I64), _numbers(trees, "threshold", F64)
    is_set, missing_kind = decision & 1 == 1, decision >> 2
    if ((missing_kind < 0) | (missing_kind > _NAN_IS_MISSING)).any():
        raise unsupported_error(f"the decision type {decision.max()}", "lightgbm")
    sets = _sets(trees, np.flatnonzero(is_set), threshold)
    missing_left = np.where(missing_kind == _NAN_IS_ZERO, threshold >= 0, decision & 2 == 2) & ~is_set
    beside_zero = np.where(threshold < 0, next_after(np.array(-_ZERO), -1), _ZERO)
    threshold = np.where((np.abs(threshold) <= _ZERO) & (not is_sparse), beside_zero, threshold)
    reading = np.where(is_set, _AS_CODE, np.where(missing_kind == _ZERO_IS_MISSING, _ZERO_AS_MISSING, _AS_NUMBER))
    return Splits(_numbers(trees, "split_feature", I64), threshold, missing_left, sets), reading


def _sets(trees: Sequence[Fields], splits: Array, threshold: Array) -> dict[int, Array]:
    owner = np.searchsorted(offsets(_numbers(trees, "num_leaves", I64) - 1), splits, "right") - 1
    bitsets = {
        tree: (
            _numbers([trees[tree]], "cat_boundaries", I64),
            _numbers([trees[tree]], "cat_threshold", np.dtype("<u4")),
        )
        for tree in np.unique(owner)
    }
    sets = {}
    for split, tree in zip(splits.tolist(), owner, strict=True):
        (bounds, words), index = bitsets[tree], int(threshold[split])
        sets[split] = bitset_members(words[bounds[index] : bounds[index + 1]])
    return sets


def _sees_nan(trees: Sequence[Fields]) -> set[int]:
    kinds = _numbers(trees, "decision_type", I64) >> 2
    return set(_numbers(trees, "split_feature", I64)[kinds == _NAN_IS_MISSING].tolist())


def _columns(
    header: Fields, table: Table, levels: Sequence[Sequence[Any]], is_wrapper: bool, in_sets: Array, sees_nan: set[int]
) -> tuple[list[Column], dict[str, Sequence[Any]]]:
    names = header["feature_names"].split(" ")
    width = int(header["max_feature_idx"]) + 1
    named = len(names) == width and names != [f"Column_{i}" for i in range(width)]
    table = table.matched(width, names if named else None)
    if not table.is_frame:
        kept = table.dtype in (F32, F64) or (table.dtype.kind == "O" and is_wrapper)
        return list((table if kept else table.cast(F32)).cast(F64).columns), {}
    columns, dtypes = list(table.columns), {}
    ranges = header["feature_infos"].split(" ")
    categorical = {i for i, info in enumerate(ranges) if info != "none" and not info.startswith("[")}
    for i, known_levels in zip(_category_columns(table, levels, categorical | set(in_sets)), levels, strict=False):
        has_text = any(isinstance(level, str) for level in known_levels)
        if columns[i].is_text or not (
            has_text and table.names_are_arbitrary
        ):  # else `initial_types` asks for the codes
            dtypes[columns[i].name] = known_levels
            columns[i] = encode_categories(columns[i], known_levels, knows_missing=i in sees_nan)
    return [column.cast(F64) for column in columns], dtypes


def _category_columns(table: Table, levels: Sequence[Sequence[Any]], categorical: set[int]) -> list[int]:
    """LightGBM stores the levels of the `category` columns in order, but not which columns those were."""
    if not levels:
        return []
    declared = {i for i, column in enumerate(table.columns) if column.categories is not None or column.is_text}
    stray_text = {i for i in declared - categorical if table.columns[i].categories is None}  # refused later, by name
    for candidates in (declared, declared | categorical, (declared | categorical) - stray_text):
        if len(candidates) == len(levels):
            return sorted(candidates)
    raise InputError(
        f"it was fitted on {len(levels)} `category` columns, but gets {len(declared)}. "
        "Give a DataFrame sample in which the same columns have the `category` dtype."
    )


def _view(column: Column, reading: int) -> Column:
    if reading == _ZERO_AS_MISSING:
        return column.then(NearZeroIsMissing(_ZERO))
    return column.then(Function(np.trunc)) if reading == _AS_CODE else column


def _linear_leaves(trees: Sequence[Fields], columns: Sequence[Column]) -> LinearLeaves | None:
    if all(tree.get("is_linear", "0") == "0" for tree in trees):
        return None
    as_linear = [
        tree
        if tree.get("is_linear") == "1"
        else {"leaf_const": tree["leaf_value"], "num_features": "0 " * len(tree["leaf_value"].split())}
        for tree in trees
    ]
    counts, constant = _numbers(as_linear, "num_features", I64), _numbers(as_linear, "leaf_const", F64)
    if counts.max() > len(columns) or not len(counts) == len(constant) == _numbers(trees, "num_leaves", I64).sum():
        raise corrupt_model_error("its linear leaves do not fit its trees")
    used, index = np.unique(_numbers(as_linear, "leaf_features", I64), return_inverse=True)
    filled = np.arange(max(counts.max(), 1)) < counts[:, None]
    features, weights = np.full(filled.shape, max(len(used), 1)), np.zeros(filled.shape)
    features[filled], weights[filled] = index, _numbers(as_linear, "leaf_coeff", F64)
    return LinearLeaves([columns[i] for i in used] or columns[:1], constant, features, weights)
