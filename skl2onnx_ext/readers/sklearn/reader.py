"""scikit-learn's tree models."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...ir.categories import encode_categories
from ...ir.column_ops import Function
from ...ir.ensemble import ClassSpec, Ensemble, Link, lookup_or_raise, require_known
from ...ir.forest import Forest, Splits
from ...ir.table import Column, Table
from ...utils.arrays import F32, F64, I64, Array, bitset_members
from ...utils.class_names import isinstance_by_name

_LINKS = {
    "IdentityLink": (Link.IDENTITY, 1.0),
    "LogLink": (Link.EXP, 1.0),
    "LogitLink": (Link.SIGMOID, 1.0),
    "HalfLogitLink": (Link.SIGMOID, 2.0),
    "MultinomialLogit": (Link.SOFTMAX, 1.0),
}
#: GradientBoosting before scikit-learn 1.4 has losses without a link.
_OLD_LOSSES = {
    **dict.fromkeys(("LeastSquaresError", "LeastAbsoluteError", "HuberLossFunction"), "IdentityLink"),
    "QuantileLossFunction": "IdentityLink",
    "BinomialDeviance": "LogitLink",
    "ExponentialLoss": "HalfLogitLink",
    "MultinomialDeviance": "MultinomialLogit",
}
_NODE_FIELDS = {
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left"),
    *("impurity", "n_node_samples", "weighted_n_node_samples"),
}
_HISTOGRAM_NODE_FIELDS = {
    *("value", "count", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right", "gain", "depth"),
    *("is_leaf", "bin_threshold", "is_categorical", "bitset_idx"),
}


def matched(model: Any, table: Table) -> Table:
    names = getattr(model, "feature_names_in_", None)
    return table.matched(getattr(model, "n_features_in_", None), None if names is None else list(names))


def trees_of(model: Any) -> list[Any]:
    return [estimator.tree_ for estimator in np.ravel(getattr(model, "estimators_", [model]))]


def read_forest(model: Any, table: Table) -> Ensemble:
    trees, columns = trees_of(model), matched(model, table).cast(F32).columns
    if not hasattr(model, "classes_"):
        forest, tests = _joined(trees, lambda tree: tree.value[:, :, 0])
        return Ensemble(columns, tests, forest, np.zeros(forest.outputs), divisor=len(trees))
    targets = [model.classes_] if model.n_outputs_ == 1 else model.classes_

    def shares(tree: Any) -> Array:
        parts = [tree.value[:, target, : len(classes)] for target, classes in enumerate(targets)]
        totals = [part.sum(axis=1, keepdims=True) for part in parts]  # older releases store counts
        return np.hstack([part / np.where(total == 0, 1, total) for part, total in zip(parts, totals, strict=True)])

    forest, tests = _joined(trees, shares)
    class_specs = [ClassSpec(np.asarray(classes)) for classes in targets]
    base = np.zeros(forest.outputs)
    return Ensemble(columns, tests, forest, base, Link.PROBABILITIES, divisor=len(trees), class_specs=class_specs)


def starts_from_a_model(model: Any) -> bool:
    """Whether GradientBoosting's first guess depends on the row."""
    start: Any = getattr(model, "init_", "zero")
    is_constant = (
        isinstance_by_name(start, "sklearn.DummyRegressor", "sklearn.DummyClassifier")
        and start.strategy != "stratified"
    )
    return not (isinstance(start, str) or is_constant)


def read_boosting(model: Any, table: Table) -> Ensemble:
    columns = matched(model, table).cast(F32).columns
    outputs = model.estimators_.shape[1]
    forest, tests = _joined(trees_of(model), lambda tree: model.learning_rate * tree.value[:, :, 0])
    forest = replace(forest, target=np.arange(len(forest.roots)) % outputs, outputs=outputs)
    base = np.zeros(outputs)
    if not starts_from_a_model(model):
        base = model._raw_predict_init(np.zeros((1, len(columns)), F32))[0]
    tests = replace(tests, missing_left=np.zeros_like(tests.missing_left))  # its `predict` sends NaN right, or raises
    class_specs = [ClassSpec(model.classes_, second_wins_ties=True)] if hasattr(model, "classes_") else []
    return Ensemble(columns, tests, forest, base, *_link(model._loss), class_specs=class_specs)


def read_isolation_forest(model: Any, table: Table) -> Ensemble:
    """Predicts the negative of `score_samples`."""
    columns, trees = matched(model, table).cast(F32).columns, trees_of(model)
    forest, tests = _joined(trees, lambda tree: (_depths(tree) + _average_path(tree.n_node_samples))[:, None])
    if model._max_features != len(columns):
        own = [
            chosen[t.feature[t.children_left >= 0]] for t, chosen in zip(trees, model.estimators_features_, strict=True)
        ]
        tests = replace(tests, feature=np.concatenate(own))
    divisor = len(trees) * float(_average_path(np.array(model.max_samples_)))
    return Ensemble(columns, tests, forest, np.array([float(divisor == 0)]), Link.EXP, -math.log(2), divisor or 1)


def read_histogram_boosting(model: Any, table: Table) -> Ensemble:
    predictors = [predictor for iteration in model._predictors for predictor in iteration]
    require_known(set(predictors[0].nodes.dtype.names), _HISTOGRAM_NODE_FIELDS, "node field", "sklearn")
    nodes = np.concatenate([predictor.nodes for predictor in predictors])
    sizes, is_leaf = np.array([len(predictor.nodes) for predictor in predictors]), nodes["is_leaf"] != 0
    base = np.ravel(model._baseline_prediction).astype(F64)
    sides = np.where(is_leaf, -1, nodes["left"].astype(I64)), nodes["right"].astype(I64)
    forest = Forest.from_nodes(
        sizes, *sides, nodes["value"][is_leaf, None], np.arange(len(sizes)) % len(base), len(base), nodes["count"]
    )
    splits, owner = nodes[~is_leaf], np.repeat(np.arange(len(sizes)), sizes)[~is_leaf]
    sets = {
        int(i): bitset_members(predictors[owner[i]].raw_left_cat_bitsets[splits["bitset_idx"][i]])
        for i in np.flatnonzero(splits["is_categorical"])
    }
    tests = Splits(splits["feature_idx"].astype(I64), splits["num_threshold"], splits["missing_go_to_left"] != 0, sets)
    class_specs = [ClassSpec(model.classes_)] if hasattr(model, "classes_") else []
    return Ensemble(_histogram_columns(model, table), tests, forest, base, *_link(model._loss), class_specs=class_specs)


def _histogram_columns(model: Any, table: Table) -> Sequence[Column]:
    columns = list(matched(model, table).columns)
    is_categorical = np.zeros(len(columns), bool) if model.is_categorical_ is None else model.is_categorical_
    categorical = np.flatnonzero(is_categorical)
    if getattr(model, "_preprocessor", None) is not None:  # its encoder moves the categorical columns to the front
        levels = model._preprocessor.named_transformers_["encoder"].categories_
        codes = [
            encode_categories(columns[i], list(known_levels))
            for i, known_levels in zip(categorical, levels, strict=True)
        ]
        return [*codes, *(columns[i].cast(F64) for i in np.flatnonzero(~is_categorical))]
    columns = [column.cast(F64) for column in columns]
    for i in categorical:  # before scikit-learn 1.4 a value is its own code, and missing unless training saw it
        seen = set(model._bin_mapper.bin_thresholds_[i].tolist())
        levels = [code if code in seen else math.nan for code in range(256)]
        columns[i] = encode_categories(columns[i].then(Function(np.floor)), levels)
    return columns


def _link(loss: Any) -> tuple[Link, float]:
    name = (
        type(loss.link).__name__
        if hasattr(loss, "link")
        else lookup_or_raise(type(loss).__name__, _OLD_LOSSES, "loss", "sklearn")
    )
    return lookup_or_raise(name, _LINKS, "link", "sklearn")


def _joined(trees: Sequence[Any], node_values: Callable[[Any], Array]) -> tuple[Forest, Splits]:
    fields = trees[0].__getstate__()["nodes"].dtype.names
    require_known(set(fields), _NODE_FIELDS, "node field", "sklearn")

    def joined(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees])

    left = joined("children_left")
    values = np.concatenate([node_values(tree)[tree.children_left < 0] for tree in trees])
    sizes = np.array([tree.node_count for tree in trees])
    forest = Forest.from_nodes(
        sizes,
        left,
        joined("children_right"),
        values,
        np.zeros(len(trees), I64),
        values.shape[1],
        joined("n_node_samples"),
    )
    missing_left = joined("missing_go_to_left") != 0 if "missing_go_to_left" in fields else np.zeros(len(left), bool)
    return forest, Splits(joined("feature")[left >= 0], joined("threshold")[left >= 0], missing_left[left >= 0])


def parents_of(tree: Any) -> Array:
    """The root is its own parent."""
    parent, splits = np.zeros(tree.node_count, I64), np.flatnonzero(tree.children_left >= 0)
    parent[tree.children_left[splits]] = parent[tree.children_right[splits]] = splits
    return parent


def _depths(tree: Any) -> Array:
    parent, node, depth = parents_of(tree), np.arange(tree.node_count), np.zeros(tree.node_count)
    for _ in range(tree.max_depth):
        depth, node = depth + (node > 0), parent[node]
    return depth


def _average_path(samples: Array) -> Array:
    """The mean depth of an unsuccessful search in a binary search tree, as the Isolation Forest paper defines it."""
    n = np.maximum(samples, 2).astype(F64)
    return np.where(samples <= 2, np.maximum(samples - 1, 0), 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n)
