"""The models that are built from `sklearn.tree`. All of them round their input to float32."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....ir.categories import encode_categories
from ....ir.ensemble import ClassSpec, Ensemble, InitEstimator, Link
from ....ir.forest import Forest, Splits, expected_depth
from ....ir.table import Column, Table
from ....registry.toolkit import ParsedModel
from ....utils.arrays import F32, F64, I64, Array
from ....utils.class_names import isinstance_by_name
from ...unknown import lookup_or_raise, require_known

_NODE_FIELDS = {
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left"),
    *("impurity", "n_node_samples", "weighted_n_node_samples", "split_kind", "left_cat_bitset"),
}
_NUMERIC, _BITSET, _HASH = range(3)
_ROUNDING = 1e-9
#: With the scale of the margin.
_LINKS = {
    "IdentityLink": (Link.IDENTITY, 1.0),
    "LogLink": (Link.EXP, 1.0),
    "LogitLink": (Link.SIGMOID, 1.0),
    "HalfLogitLink": (Link.SIGMOID, 2.0),
    "MultinomialLogit": (Link.SOFTMAX, 1.0),
}
#: Before scikit-learn 1.4, GradientBoosting has its own losses, without a `link`.
_LINKS_OF_OLD_LOSSES = {
    **dict.fromkeys(("LeastSquaresError", "LeastAbsoluteError", "HuberLossFunction"), "IdentityLink"),
    "QuantileLossFunction": "IdentityLink",
    "BinomialDeviance": "LogitLink",
    "ExponentialLoss": "HalfLogitLink",
    "MultinomialDeviance": "MultinomialLogit",
}


def link_of(loss: Any) -> tuple[Link, float]:
    """The link of a loss object, and the factor by which the margin is multiplied first."""
    if hasattr(loss, "link"):
        name = type(loss.link).__name__
    else:
        name = lookup_or_raise(type(loss).__name__, _LINKS_OF_OLD_LOSSES, "loss", "sklearn")
    return lookup_or_raise(name, _LINKS, "link", "sklearn")


def trees_of(model: Any) -> list[Any]:
    return [estimator.tree_ for estimator in np.ravel(getattr(model, "estimators_", [model]))]


def parse_forest(model: Any) -> ParsedModel:
    """A single tree, or a forest that averages its trees."""
    trees, targets = trees_of(model), list[Any]()
    if hasattr(model, "classes_"):
        targets = [model.classes_] if model.n_outputs_ == 1 else model.classes_

    def probabilities(tree: Any) -> Array:
        parts = [tree.value[:, target, : len(classes)] for target, classes in enumerate(targets)]
        totals = [part.sum(axis=1, keepdims=True) for part in parts]  # older releases store counts
        return np.hstack([part / np.where(total == 0, 1, total) for part, total in zip(parts, totals, strict=True)])

    forest, splits = _concatenate(trees, probabilities if targets else lambda tree: tree.value[:, :, 0])
    if targets and (forest.values < -_ROUNDING).any():
        raise UnsupportedModelError(
            "negative sample weights have given it probabilities outside [0, 1]. Refit it without those."
        )
    link = Link.PROBABILITIES if targets else Link.IDENTITY
    class_specs = [ClassSpec(np.asarray(classes)) for classes in targets]
    ensemble = Ensemble([], splits, forest, np.zeros(forest.n_outputs), link, class_specs=class_specs)
    return _parsed(model, replace(ensemble, divisor=len(trees), shap_divisor=len(trees)))


def parse_embedding(model: Any) -> ParsedModel:
    """Predicts the node number of the leaf in each tree."""
    forest, splits = _concatenate(trees_of(model), lambda tree: np.arange(tree.node_count, dtype=F64)[:, None])
    forest = forest.with_leaf_outputs(forest.values)
    return _parsed(model, Ensemble([], splits, forest, np.zeros(forest.n_trees), predicts_leaf_ids=True))


def parse_gradient_boosting(model: Any) -> ParsedModel:
    n_outputs = model.estimators_.shape[1]
    forest, splits = _concatenate(trees_of(model), lambda tree: model.learning_rate * tree.value[:, :, 0])
    forest = replace(forest, output_index=np.arange(forest.n_trees) % n_outputs, n_outputs=n_outputs)
    splits = replace(splits, missing_left=np.zeros(len(splits), bool))  # its `predict` sends NaN right, or raises
    link, scale = link_of(model._loss)
    class_specs = [ClassSpec(model.classes_, second_wins_ties=True)] if hasattr(model, "classes_") else []

    def bind(table: Table) -> Ensemble:
        table = table.aligned_with(model).cast(F32)
        ensemble = Ensemble(table.columns, splits, forest, np.zeros(n_outputs), link, scale, class_specs=class_specs)
        if _has_constant_init(model):
            return replace(ensemble, base_score=model._raw_predict_init(np.zeros((1, len(table)), F32))[0])
        is_since_1_4 = hasattr(model._loss, "link")
        epsilon = float(np.finfo(F64 if is_since_1_4 else F32).eps)
        return replace(ensemble, init=InitEstimator(model.init_, table, epsilon, is_centered=is_since_1_4))

    return ParsedModel(forest, bind)


def parse_isolation_forest(model: Any) -> ParsedModel:
    """Predicts the anomaly score `2 ** -(mean depth / expected depth)`, which is the negative of `score_samples`."""
    trees = trees_of(model)
    forest, splits = _concatenate(trees, lambda tree: (_depths(tree) + expected_depth(tree.n_node_samples))[:, None])
    if model._max_features != model.n_features_in_:  # each tree was fitted on its own subset of the columns
        subsets = zip(trees, model.estimators_features_, strict=True)
        feature = np.concatenate([subset[tree.feature[tree.children_left >= 0]] for tree, subset in subsets])
        splits = replace(splits, feature=feature)
    divisor = len(trees) * float(expected_depth(np.array(model.max_samples_)))
    base_score = np.array([float(divisor == 0)])  # for a single training row, scikit-learn takes 0 / 0 as 1
    ensemble = Ensemble([], splits, forest, base_score, Link.EXP, -math.log(2), divisor or 1)
    return _parsed(model, replace(ensemble, outlier_threshold=-model.offset_, shap_divisor=len(trees)))


def decision_paths(tree: Any) -> list[str]:
    """For each leaf, a string with a digit for each node: 1 for the nodes on the path to that leaf."""
    node, parent = np.flatnonzero(tree.children_left < 0), _parents(tree)
    digits = np.full((len(node), tree.node_count), b"0")
    for _ in range(tree.max_depth + 1):
        digits[np.arange(len(node)), node] = b"1"
        node = parent[node]
    return [row.tobytes().decode() for row in digits]


def _parsed(model: Any, unbound: Ensemble) -> ParsedModel:
    return ParsedModel(unbound.trees, lambda table: replace(unbound, columns=_columns(model, table)))


def _columns(model: Any, table: Table) -> Sequence[Column]:
    table = table.aligned_with(model)
    if getattr(model, "is_categorical_", None) is None:
        return table.cast(F32).columns
    if model._categorical_encoder is None:
        raise UnsupportedModelError("it is one tree of a forest, which alone knows the categories. Export the forest.")
    categories = iter(model._categorical_encoder.categories_)
    return [
        encode_categories(column, list(next(categories))) if is_categorical else column.cast(F32)
        for column, is_categorical in zip(table.columns, model.is_categorical_, strict=True)
    ]


def _has_constant_init(model: Any) -> bool:
    init: Any = getattr(model, "init_", "zero")
    is_dummy = isinstance_by_name(init, "sklearn.DummyRegressor", "sklearn.DummyClassifier")
    return isinstance(init, str) or (is_dummy and init.strategy != "stratified")


def _concatenate(trees: Sequence[Any], node_values: Callable[[Any], Array]) -> tuple[Forest, Splits]:
    """`node_values` gives a tree's `[nodes, outputs]`, of which the leaves are kept."""
    fields = trees[0].__getstate__()["nodes"].dtype.names
    require_known(set(fields), _NODE_FIELDS, "node field", "sklearn")

    def joined(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees])

    left = joined("children_left")
    values = np.concatenate([node_values(tree)[tree.children_left < 0] for tree in trees])
    forest = Forest.from_nodes(
        np.array([tree.node_count for tree in trees]),
        left,
        joined("children_right"),
        values,
        output_index=np.zeros(len(trees), I64),
        n_outputs=values.shape[1],
        cover=joined("weighted_n_node_samples"),
        row_counts=joined("n_node_samples"),
    )
    missing_left = joined("missing_go_to_left") != 0 if "missing_go_to_left" in fields else np.zeros(len(left), bool)
    splits = Splits(joined("feature")[left >= 0], joined("threshold")[left >= 0], missing_left[left >= 0])
    if "split_kind" not in fields:
        return forest, splits
    kinds = joined("split_kind")[left >= 0]
    require_known(set(np.unique(kinds).tolist()), {_NUMERIC, _BITSET, _HASH}, "kind of split", "sklearn")
    if (kinds == _NUMERIC).all():
        return forest, splits
    sets = _left_sets(forest, splits.feature, kinds, joined("_left_cat_bitset")[left >= 0], trees[0]._n_categories)
    return forest, replace(splits, sets=sets)


def _left_sets(forest: Forest, features: Array, kinds: Array, words: Array, n_categories: Array) -> dict[int, Array]:
    """For each categorical split, those codes that go left among the codes that can reach it.

    A hash sends half of all codes left at every node, but few of them get far. Parents precede their children.
    """
    sets, reaching = {}, {root: dict[int, Array]() for root in forest.roots.tolist()}
    columns = zip(features.tolist(), kinds.tolist(), forest.left.tolist(), forest.right.tolist(), strict=True)
    for i, (feature, kind, left, right) in enumerate(columns):
        reaching[left] = reaching[right] = above = reaching.pop(i)
        if kind != _NUMERIC:
            codes = above[feature] if feature in above else np.arange(n_categories[feature], dtype=np.uint32)
            bits = words[i, codes >> 5] >> (codes & 31) if kind == _BITSET else _hash(codes ^ words[i, 0])
            goes_left = bits & 1 == 1
            sets[i] = codes[goes_left].astype(I64)
            reaching[left], reaching[right] = above | {feature: codes[goes_left]}, above | {feature: codes[~goes_left]}
    return sets


def _hash(x: Array) -> Array:
    """lowbias32, on uint32."""
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return x ^ x >> 16


def _parents(tree: Any) -> Array:
    """The root is its own parent."""
    parent, inner = np.zeros(tree.node_count, I64), np.flatnonzero(tree.children_left >= 0)
    parent[tree.children_left[inner]] = parent[tree.children_right[inner]] = inner
    return parent


def _depths(tree: Any) -> Array:
    parent, node, depth = _parents(tree), np.arange(tree.node_count), np.zeros(tree.node_count)
    for _ in range(tree.max_depth):
        depth, node = depth + (node > 0), parent[node]
    return depth
