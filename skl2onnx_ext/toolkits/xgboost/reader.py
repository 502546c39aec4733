"""Parses XGBoost's binary JSON (UBJSON), which holds its float32 values bit for bit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.column_ops import AbsentIsMissing, Replace
from ...ir.conditions import input_of, is_beyond_float32
from ...ir.ensemble import ClassSpec, Ensemble, Link
from ...ir.forest import Forest, Splits, unreadable_model_error
from ...ir.table import Column, Table
from ...passes.folding.formulas import floor, with_formula
from ...registry.toolkit import ParsedModel
from ...utils.arrays import F32, F64, I64, Array, DType, astype_quiet, next_after, offsets
from ...utils.class_names import isinstance_by_name
from ..unknown import lookup_or_raise, require_known, unknown_error
from . import ubjson
from .categories import category_sets, encode_category_columns, unseen_categories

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
MAX_OUTPUTS = 100_000
_MIN_PROBABILITY = np.float32(1e-6)

Json = dict[str, Any]


def parse(model: Any) -> ParsedModel:
    is_wrapper = isinstance_by_name(model, "xgboost.XGBModel")
    booster = model.get_booster() if is_wrapper else model
    content = ubjson.loads(bytes(booster.save_raw("ubj")))
    learner = content["learner"]
    if is_wrapper and booster.attr("best_iteration") is not None:  # a bare Booster predicts with all rounds
        _drop_later_rounds(learner, int(booster.attr("best_iteration")) + 1)
    unbound = _unbound_ensemble(learner, list(content["version"]))
    if isinstance_by_name(model, "xgboost.XGBClassifier", "xgboost.DaskXGBClassifier"):
        unbound = _as_classifier(unbound)
    missing = model.missing if is_wrapper and model.missing is not None else math.nan
    builds_dmatrix = not is_wrapper or learner["gradient_booster"]["name"] == "gblinear"

    def bind(table: Table) -> Ensemble:
        table = table.aligned(int(learner["learner_model_param"]["num_feature"]), learner.get("feature_names") or None)
        encoded, categories_by_column = encode_category_columns(table, learner, booster_model(learner))
        columns = [_as_dmatrix_column(column, table.is_sparse, missing) for column in encoded]
        if table.is_sparse and missing != 0:
            _require_known_zeros(columns, unbound.splits)
        for feature in {int(unbound.splits.feature[split]) for split in unbound.splits.sets}:
            columns[feature] = with_formula(columns[feature], floor)
        rejected = unseen_categories(table, encoded, booster_model(learner))
        if builds_dmatrix and not math.isinf(missing):
            rejected += [(each, is_beyond_float32(input_of(each)), "is infinite as a float32") for each in encoded]
        return replace(unbound, columns=columns, categories_by_column=categories_by_column, rejected_values=rejected)

    return ParsedModel(unbound.trees, bind)


def booster_model(learner: Json) -> Json:
    """DART wraps an ordinary tree booster."""
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def _drop_later_rounds(learner: Json, n_rounds: int) -> None:
    """Slicing the Booster would do the same, but lose its stored categories."""
    booster, model = learner["gradient_booster"], booster_model(learner)
    if "trees" not in model:
        return
    n_trees = model["iteration_indptr"][min(n_rounds, len(model["iteration_indptr"]) - 1)]
    for fields, name in ((model, "trees"), (model, "tree_info"), (model, "weight_drop"), (booster, "weight_drop")):
        if name in fields:
            fields[name] = fields[name][:n_trees]


def _unbound_ensemble(learner: Json, version: list[int]) -> Ensemble:
    """The ensemble without its columns."""
    settings, booster = learner["learner_model_param"], learner["gradient_booster"]
    objective = learner["objective"]["name"]
    link = lookup_or_raise(objective, LINKS, "objective", "xgboost")
    require_known({booster["name"]}, {"gbtree", "dart", "gblinear"}, "booster", "xgboost")
    n_outputs = max(int(settings["num_class"]), int(settings.get("num_target", 1)), 1)
    if n_outputs > MAX_OUTPUTS:
        raise unreadable_model_error(f"it claims {n_outputs} outputs")
    base_score, model = _base_margin(settings["base_score"], link, n_outputs), booster_model(learner)
    require_known({*learner, *settings, *booster, *model}, _MODEL_FIELDS, "model field", "xgboost")
    if objective == "reg:quantileerror" and n_outputs > 1 and version >= [3, 4]:
        link = Link.SORTED

    if booster["name"] == "gblinear":
        weights = np.asarray(model["weights"], F64).reshape(int(settings["num_feature"]) + 1, n_outputs)
        start = base_score[0] if int(settings["num_class"]) > 1 else base_score  # all classes use the first one's
        forest, splits = _trees([], [], n_outputs, [])
        start = np.broadcast_to(start, n_outputs)
        return Ensemble([], splits, forest, start + weights[-1], link, linear_coef=weights[:-1], default_offset=start)

    tree_weights = booster.get("weight_drop", model.get("weight_drop", []))  # XGBoost 3.4 moved them
    forest, splits = _trees(model["trees"], model["tree_info"], n_outputs, tree_weights)
    forest, start = _absorb_base_score(forest, base_score)
    return Ensemble([], splits, forest, start, link, default_offset=base_score, training_values_go="right")


def _as_classifier(ensemble: Ensemble) -> Ensemble:
    n_outputs, link = len(ensemble.base_score), Link.SOFTMAX if ensemble.link is Link.ARGMAX else ensemble.link
    class_spec = ClassSpec(np.arange(max(n_outputs, 2)), multilabel=n_outputs > 1 and link is not Link.SOFTMAX)
    return replace(ensemble, link=link, class_specs=[class_spec])


def _base_margin(stored: str, link: Link, n_outputs: int) -> Array:
    """XGBoost stores the base score as a prediction. This inverts the link, rounding as XGBoost does."""
    score = np.broadcast_to(np.array(stored.strip("[]").split(","), F32), n_outputs)
    with np.errstate(all="ignore"):
        if link is Link.SIGMOID:
            clamped = np.clip(score, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
            score = clamped if (clamped != score).any() and _clamps_base_score() else score
            score = -np.log((1 / score - 1).astype(F64))
        elif link is Link.EXP:
            score = np.log(score.astype(F64))
    return astype_quiet(score, F32).astype(F64)


@cache
def _clamps_base_score() -> bool:
    """It depends on the installed release, so this asks a model without trees."""
    xgboost = import_module("xgboost")
    data = xgboost.DMatrix(np.zeros((1, 1)), np.zeros(1))
    booster = xgboost.train({"objective": "binary:logistic", "base_score": 1e-9, "nthread": 1}, data, 0)
    return bool(booster.predict(data)[0] > _MIN_PROBABILITY / 2)


def _as_dmatrix_column(column: Column, is_sparse: bool, missing: float) -> Column:
    """The column as a DMatrix holds it: in float32, with NaN for absent sparse entries and for the value `missing`."""
    if is_sparse:
        column = column.cast(column.dtype if column.dtype.kind == "f" else F32).then(AbsentIsMissing())
    column = column.cast(F32)
    return column if math.isnan(missing) else column.then(Replace(float(astype_quiet(missing, F32)), math.nan))


def _require_known_zeros(columns: Sequence[Column], splits: Splits) -> None:
    """Refuses a split that separates a stored zero from an absent entry, where the file sees the same for both."""
    for feature in np.unique(splits.feature[(splits.threshold >= 0) != splits.missing_left]):
        if (name := columns[feature].notes.may_store_zeros) is not None:
            raise UnsupportedModelError(
                f"it treats a zero of {name!r} differently from an absent value, but the file gets the same "
                "for both. Refit with a dense matrix, as with `sparse=False` or `sparse_output=False`."
            )


def _trees(trees: Sequence[Json], output_index: Any, n_outputs: int, tree_weights: Any) -> tuple[Forest, Splits]:
    """The trees and their splits, restated for the IR, in which `<=` and set members go left.

    XGBoost sends `x < threshold` left, which for float32 is `x <= next_below(threshold)`. It sends the members of a set
    right, so a categorical split has its children and its default side swapped. A leaf's value is stored in place of
    its threshold. `tree_weights` are DART's.
    """
    require_known({name for tree in trees for name in tree}, _TREE_FIELDS, "tree field", "xgboost")

    def joined(name: str, dtype: DType) -> Array:
        return np.concatenate([np.zeros(0, dtype), *(tree[name] for tree in trees)]).astype(dtype)

    sizes = np.array([len(tree["left_children"]) for tree in trees], I64)
    left, right, split_type = (joined(name, I64) for name in ("left_children", "right_children", "split_type"))
    if ((split_type != 0) & (split_type != 1) & (left >= 0)).any():
        raise unknown_error(f"the split type {split_type.max()}", "xgboost")
    is_inner, has_set, condition = left >= 0, split_type == 1, joined("split_conditions", F32)
    values = _vector_leaves(trees)
    if values is None:
        values = condition[~is_inner, None]
    if len(tree_weights):
        values = values * np.repeat(np.asarray(tree_weights, F32), sizes)[~is_inner, None]

    cover = joined("sum_hessian", F32) if all("sum_hessian" in tree for tree in trees) else None
    children = np.where(has_set & is_inner, right, left), np.where(has_set, left, right)
    forest = Forest.from_nodes(
        sizes, *children, values.astype(F64), np.asarray(output_index, I64), n_outputs, cover, cover
    )
    is_reachable = forest.tree_of_node[: forest.n_inner] >= 0  # pruning leaves deleted nodes, with invalid features
    split_number = np.cumsum(is_inner) - 1
    sets = {
        int(split_number[first + node]): np.asarray(codes, I64)
        for tree, first in zip(trees, offsets(sizes), strict=True)
        for node, codes in category_sets(tree)
        if is_inner[first + node]
    }
    if set(sets) != set(np.flatnonzero(has_set[is_inner]).tolist()):
        raise unreadable_model_error("its categorical splits do not match its sets")
    feature = np.where(is_reachable, joined("split_indices", I64)[is_inner], 0)
    threshold = np.where(has_set, 0, next_after(condition, -1))[is_inner].astype(F64)
    missing_left = (joined("default_left", I64) != 0) ^ has_set
    return forest, Splits(feature, threshold, missing_left[is_inner], sets)


def _vector_leaves(trees: Sequence[Json]) -> Array | None:
    """`[leaves, targets]` for `multi_strategy="multi_output_tree"`, else None."""
    width, *others = {max(int(tree["tree_param"]["size_leaf_vector"]), 1) for tree in trees} or {1}
    if others:
        raise UnsupportedModelError("its training was continued with another `multi_strategy`. Refit it with one.")
    if width == 1:
        return None

    def leaves(tree: Json) -> Array:
        is_leaf = np.asarray(tree["left_children"]) < 0
        if "leaf_weights" in tree:
            return np.reshape(tree["leaf_weights"], (-1, width))[np.asarray(tree["right_children"])[is_leaf]]
        return np.reshape(tree["base_weights"], (-1, width))[: len(is_leaf)][is_leaf]

    return np.concatenate([leaves(tree) for tree in trees]).astype(F32)


def _absorb_base_score(forest: Forest, base_score: Array) -> tuple[Forest, Array]:
    """Moves the base score into each output's first tree, so that a float32 sum rounds as XGBoost's does."""
    values, base_score = forest.values.copy(), base_score.copy()
    width = values.shape[1]
    for output, tree in zip(*np.unique(forest.output_index, return_index=True), strict=True):
        leaves = forest.tree_of_leaf == tree
        values[leaves] = astype_quiet(values[leaves] + base_score[output : output + width], F32)
        base_score[output : output + width] = 0
    return replace(forest, values=values), base_score
