"""XGBoost, read from its binary JSON."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...ir.column_ops import AbsentIsMissing, Function, Replace
from ...ir.ensemble import ClassSpec, Ensemble, Link, lookup_or_raise, require_known, unsupported_error
from ...ir.forest import Forest, Splits, corrupt_model_error
from ...ir.table import Column, Table
from ...utils.arrays import F32, F64, I64, Array, DType, astype_quiet, next_after, offsets
from ...utils.class_names import isinstance_by_name
from . import ubjson
from .categories import with_codes

LINKS = {
    **dict.fromkeys(("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:absoluteerror"), Link.IDENTITY),
    **dict.fromkeys(("reg:pseudohubererror", "reg:quantileerror", "binary:logitraw"), Link.IDENTITY),
    **dict.fromkeys(("rank:ndcg", "rank:map", "rank:pairwise"), Link.IDENTITY),
    **dict.fromkeys(("reg:logistic", "binary:logistic"), Link.SIGMOID),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), Link.EXP),
    "binary:hinge": Link.STEP,
    "multi:softprob": Link.SOFTMAX,
    "multi:softmax": Link.ARGMAX,
}

_MODEL_FIELDS = {
    *("attributes", "feature_names", "feature_types", "gradient_booster", "learner_model_param", "objective"),
    *("base_score", "boost_from_average", "num_class", "num_feature", "num_target"),
    *("name", "model", "gbtree", "weight_drop", "weights", "boosted_rounds"),
    *("cats", "gbtree_model_param", "iteration_indptr", "tree_info", "trees"),
}
_TREE_FIELDS = {
    *("id", "tree_param", "left_children", "right_children", "parents", "split_indices", "split_conditions"),
    *("split_type", "default_left", "base_weights", "leaf_weights", "loss_changes", "sum_hessian"),
    *("categories", "categories_nodes", "categories_segments", "categories_sizes"),
}
_MOST_OUTPUTS = 100_000

Json = dict[str, Any]


def read(model: Any, table: Table) -> Ensemble:
    if not isinstance_by_name(model, "xgboost.XGBModel"):
        return read_dump(bytes(model.save_raw("ubj")), table, math.nan)
    booster = model.get_booster()
    if booster.attr("best_iteration") is not None and model.booster != "gblinear":
        booster = booster[: int(booster.attr("best_iteration")) + 1]  # a bare Booster predicts with all rounds
    ensemble = read_dump(bytes(booster.save_raw("ubj")), table, math.nan if model.missing is None else model.missing)
    if not isinstance_by_name(model, "xgboost.XGBClassifier", "xgboost.DaskXGBClassifier"):
        return ensemble
    link = Link.SOFTMAX if ensemble.link is Link.ARGMAX else ensemble.link
    multilabel = len(ensemble.base) > 1 and link is not Link.SOFTMAX
    class_spec = ClassSpec(np.arange(max(len(ensemble.base), 2)), multilabel)
    return replace(ensemble, link=link, class_specs=[class_spec])


def read_dump(dump: bytes, table: Table, missing: float) -> Ensemble:
    content = ubjson.loads(dump)
    learner = content["learner"]
    settings, booster = learner["learner_model_param"], learner["gradient_booster"]
    link = lookup_or_raise(learner["objective"]["name"], LINKS, "objective", "xgboost")
    require_known({booster["name"]}, {"gbtree", "dart", "gblinear"}, "booster", "xgboost")
    outputs = max(int(settings["num_class"]), int(settings.get("num_target", 1)), 1)
    if outputs > _MOST_OUTPUTS:
        raise corrupt_model_error(f"it claims {outputs} outputs")
    base = _base_margin(settings["base_score"], link, outputs)
    model = booster.get("gbtree", booster)["model"]
    require_known({*learner, *settings, *booster, *model}, _MODEL_FIELDS, "model field", "xgboost")
    if learner["objective"]["name"] == "reg:quantileerror" and outputs > 1 and list(content["version"]) >= [3, 4]:
        link = Link.SORTED  # so that the quantiles do not cross
    table = table.matched(int(settings["num_feature"]), learner.get("feature_names") or None)
    codes, dtypes = with_codes(table, learner, model)
    columns = [_as_read(column, table.is_sparse, missing) for column in codes]

    if booster["name"] == "gblinear":
        weights = np.asarray(model["weights"], F64).reshape(len(columns) + 1, outputs)
        start = base[0] if int(settings["num_class"]) > 1 else base  # every class starts from the first one's score
        forest, tests = _trees([], [], outputs, [])
        return Ensemble(columns, tests, forest, start + weights[-1], link, weights=weights[:-1], adds_in_float=True)

    tree_weights = booster.get("weight_drop", model.get("weight_drop", []))  # XGBoost 3.4 moved them
    forest, tests = _trees(model["trees"], model["tree_info"], outputs, tree_weights)
    for feature in {int(tests.feature[split]) for split in tests.sets}:
        columns[feature] = columns[feature].then(Function(np.floor))
    forest, base = _starting_from(base, forest)
    return Ensemble(columns, tests, forest, base, link, adds_in_float=True, dtypes=dtypes)


def _base_margin(stored: str, link: Link, outputs: int) -> Array:
    score = np.broadcast_to(np.array(stored.strip("[]").split(","), F32), outputs)
    with np.errstate(all="ignore"):
        if link is Link.SIGMOID:
            score = -np.log((1 / score - 1).astype(F64))
        elif link is Link.EXP:
            score = np.log(score.astype(F64))
    return astype_quiet(score, F32).astype(F64)


def _as_read(column: Column, is_sparse: bool, missing: float) -> Column:
    if is_sparse:
        column = column.cast(column.dtype if column.dtype.kind == "f" else F32).then(AbsentIsMissing())
    column = column.cast(F32)
    return column if math.isnan(missing) else column.then(Replace(float(astype_quiet(missing, F32)), math.nan))


def _trees(trees: Sequence[Json], targets: Any, outputs: int, tree_weights: Any) -> tuple[Forest, Splits]:
    require_known({name for tree in trees for name in tree}, _TREE_FIELDS, "tree field", "xgboost")

    def joined(name: str, dtype: DType) -> Array:
        return np.concatenate([np.zeros(0, dtype), *(tree[name] for tree in trees)]).astype(dtype)

    sizes = np.array([len(tree["left_children"]) for tree in trees], I64)
    left, right, kind = (joined(name, I64) for name in ("left_children", "right_children", "split_type"))
    if ((kind != 0) & (kind != 1) & (left >= 0)).any():
        raise unsupported_error(f"the split type {kind.max()}", "xgboost")
    is_split, is_set, condition = left >= 0, kind == 1, joined("split_conditions", F32)
    values = _vector_leaves(trees)
    if values is None:
        values = condition[~is_split, None]
    if len(tree_weights):
        values = values * np.repeat(np.asarray(tree_weights, F32), sizes)[~is_split, None]

    rows = joined("sum_hessian", F32) if all("sum_hessian" in tree for tree in trees) else None
    # A set holds the codes that go right, so those splits swap their sides.
    sides = np.where(is_set & is_split, right, left), np.where(is_set, left, right)
    forest = Forest.from_nodes(sizes, *sides, values.astype(F64), np.asarray(targets, I64), outputs, rows)
    reached = forest.walk[0][: len(forest.test)] >= 0
    split_number = np.cumsum(is_split) - 1
    sets = {
        int(split_number[first + node]): np.asarray(tree["categories"][start : start + size], I64)
        for tree, first in zip(trees, offsets(sizes), strict=True)
        for node, start, size in zip(*(tree[f"categories_{f}"] for f in ("nodes", "segments", "sizes")), strict=True)
        if is_split[first + node]
    }
    if set(sets) != set(np.flatnonzero(is_set[is_split]).tolist()):
        raise corrupt_model_error("its categorical splits do not fit its sets")
    feature = np.where(reached, joined("split_indices", I64)[is_split], 0)
    threshold = np.where(is_set, 0, next_after(condition, -1))[is_split].astype(F64)
    missing_left = (joined("default_left", I64) != 0) ^ is_set
    return forest, Splits(feature, threshold, missing_left[is_split], sets)


def _vector_leaves(trees: Sequence[Json]) -> Array | None:
    width = int(trees[0]["tree_param"]["size_leaf_vector"]) if trees else 1
    if width <= 1:
        return None

    def leaves(tree: Json) -> Array:
        is_leaf = np.asarray(tree["left_children"]) < 0
        if "leaf_weights" in tree:
            return np.reshape(tree["leaf_weights"], (-1, width))[np.asarray(tree["right_children"])[is_leaf]]
        return np.reshape(tree["base_weights"], (-1, width))[: len(is_leaf)][is_leaf]

    return np.concatenate([leaves(tree) for tree in trees]).astype(F32)


def _starting_from(base: Array, forest: Forest) -> tuple[Forest, Array]:
    """Moves the base into each output's first tree, so that a float sum rounds at the steps where XGBoost's does."""
    values, base = forest.values.copy(), base.copy()
    width = values.shape[1]
    for target, tree in zip(*np.unique(forest.target, return_index=True), strict=True):
        own = forest.tree_of_leaf == tree
        values[own] = astype_quiet(values[own] + base[target : target + width], F32)
        base[target : target + width] = 0
    return replace(forest, values=values), base
