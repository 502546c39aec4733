"""Core ML's tree ensembles. They compare doubles, in six ways."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin, RegressorMixin

from ...ir.categories import map_categories
from ...ir.ensemble import ClassSpec, Ensemble, Link
from ...ir.forest import Forest, Splits, unreadable_model_error
from ...ir.table import Table
from ...onnx_utils.builder import require_file_size
from ...registry.toolkit import ParsedModel
from ...utils.arrays import F32, F64, I64, Array, next_after
from .models import Fitted

#: By `nodeBehavior`.
_COMPARISONS = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal)
_LESS, _GREATER_EQUAL, _GREATER, _EQUAL, _NOT_EQUAL, _LEAF = range(1, 7)
_NODES_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Nodes:
    """Those of all trees, as Core ML has them, with positions for ids."""

    roots: Array
    #: `[nodes]`
    tree: Array
    behavior: Array
    feature: Array
    threshold: Array
    if_true: Array
    if_false: Array
    missing_is_true: Array
    hit_rate: Array
    #: `[terms]`: a leaf adds a value to an output.
    term_node: Array
    term_output: Array
    term_value: Array


def read_nodes(nodes: Any, n_columns: int, n_outputs: int) -> Nodes:
    position = {(node.treeId, node.nodeId): i for i, node in enumerate(nodes)}
    if len(position) < len(nodes) or not nodes:
        raise unreadable_model_error("it has no nodes, or two with the same id")
    rows, terms = list[tuple[Any, ...]](), []
    for i, node in enumerate(nodes):
        if node.nodeBehavior == _LEAF:
            rows.append((_LEAF, 0, 0, i, i, 0, node.relativeHitRate))
            terms += [(i, each.evaluationIndex, each.evaluationValue) for each in node.evaluationInfo]
        else:
            children = (position.get((node.treeId, each), -1) for each in (node.trueChildNodeId, node.falseChildNodeId))
            test = node.nodeBehavior, node.branchFeatureIndex, node.branchFeatureValue
            rows.append((*test, *children, node.missingValueTracksTrueChild, node.relativeHitRate))
    behavior, feature, threshold, if_true, if_false, missing_is_true, hit_rate = np.array(rows, F64).T
    term_node, term_output, term_value = np.array(terms, F64).reshape(-1, 3).T
    if not np.isin(behavior, range(_LEAF + 1)).all():
        raise unreadable_model_error("a node has an unknown `nodeBehavior`")
    if feature.max() >= n_columns or term_output.max(initial=0) >= n_outputs or min(if_true.min(), if_false.min()) < 0:
        raise unreadable_model_error("a node names a feature, an output or a child that does not exist")
    if np.isnan(threshold).any() or not np.isfinite(term_value.astype(F32)).all():
        raise unreadable_model_error("a threshold is NaN, or a leaf is too large")
    tree = np.unique(np.array([each for each, _ in position], np.uint64), return_inverse=True)[1]
    if_true, if_false, is_inner = if_true.astype(I64), if_false.astype(I64), behavior != _LEAF
    n_parents = np.bincount(np.r_[if_true[is_inner], if_false[is_inner]], minlength=len(tree))
    roots = np.flatnonzero(n_parents == 0)
    if n_parents.max() > 1 or not np.array_equal(np.sort(tree[roots]), np.arange(tree.max() + 1)):
        raise unreadable_model_error("a tree has a cycle, a shared node or several roots")
    splits = behavior.astype(I64), feature.astype(I64), threshold, if_true, if_false, missing_is_true == 1
    roots = roots[np.argsort(tree[roots])]
    return Nodes(roots, tree, *splits, hit_rate, term_node.astype(I64), term_output.astype(I64), term_value)


@dataclass(eq=False, repr=False)
class Trees(Fitted):
    nodes: Nodes
    base_score: Array
    #: IDENTITY, SIGMOID or SOFTMAX.
    link: Link

    def margin(self, X: Array) -> Array:
        nodes = self.nodes
        values = np.zeros((len(nodes.tree), len(self.base_score)))
        np.add.at(values, (nodes.term_node, nodes.term_output), nodes.term_value)
        parts = np.array_split(np.asarray(X, F64), 1 + len(X) * len(nodes.roots) * values.shape[1] // _NODES_AT_ONCE)
        return np.vstack([values[self._leaves(rows)].sum(axis=1) for rows in parts]) + self.base_score

    def _leaves(self, X: Array) -> Array:
        """`[rows, trees]`. A leaf is its own child."""
        nodes, at = self.nodes, np.tile(self.nodes.roots, (len(X), 1))
        while ((behavior := nodes.behavior[at]) != _LEAF).any():
            x, threshold = np.take_along_axis(X, nodes.feature[at], axis=1), nodes.threshold[at]
            holds = np.choose(behavior, [compare(x, threshold) for compare in _COMPARISONS], mode="clip")
            at = np.where(
                np.where(np.isnan(x), nodes.missing_is_true[at], holds), nodes.if_true[at], nodes.if_false[at]
            )
        return at

    def _scores(self, X: Array) -> Array:
        z = self.margin(X)
        return (
            special.softmax(z, 1) if self.link is Link.SOFTMAX else special.expit(z) if self.link is Link.SIGMOID else z
        )


class TreeEnsembleRegressor(RegressorMixin, Trees):
    def predict(self, X: Array) -> Array:
        y = self._scores(X)
        return y[:, 0] if y.shape[1] == 1 else y


@dataclass(eq=False, repr=False)
class TreeEnsembleClassifier(ClassifierMixin, Trees):
    classes_: Array

    def predict_proba(self, X: Array) -> Array:
        p = self._scores(X)
        return np.hstack([1 - p, p]) if p.shape[1] == 1 else p

    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def parse(model: Trees) -> ParsedModel:
    """A test of equality becomes a split on a column of its own, which is 1 where the feature has that value."""
    nodes = model.nodes
    inner = np.flatnonzero(nodes.behavior != _LEAF)
    behavior, feature, threshold = nodes.behavior[inner], nodes.feature[inner], nodes.threshold[inner]
    true_is_right, tests_equality = np.isin(behavior, (_GREATER_EQUAL, _GREATER, _EQUAL)), behavior >= _EQUAL
    equalities, number = np.unique(np.c_[feature, threshold][tests_equality], axis=0, return_inverse=True)
    threshold = np.where(np.isin(behavior, (_LESS, _GREATER_EQUAL)), next_after(threshold, -1), threshold)
    threshold[tests_equality], missing_left = 0.5, nodes.missing_is_true[inner] != true_is_right
    forest = _forest(nodes, inner, true_is_right, len(model.base_score))
    specs = [ClassSpec(model.classes_)] if isinstance(model, TreeEnsembleClassifier) else []

    def bind(table: Table) -> Ensemble:
        features, given = feature.copy(), table.columns
        features[tests_equality] = len(table) + number.ravel()
        tests = [map_categories(given[int(i)], [value, np.nan], [1, np.nan], 0) for i, value in equalities.tolist()]
        origins = [{i: given[i]} for i in (*range(len(given)), *equalities[:, 0].astype(I64).tolist())]
        splits = Splits(features, threshold, missing_left)
        ensemble = Ensemble([*given, *tests], splits, forest, model.base_score, model.link, class_specs=specs)
        return replace(ensemble, library_columns=origins) if tests else ensemble

    return ParsedModel(forest, bind)


def _forest(nodes: Nodes, inner: Array, true_is_right: Array, n_outputs: int) -> Forest:
    order = np.r_[inner, np.flatnonzero(nodes.behavior == _LEAF)]
    number, n_leaves = np.argsort(order), len(order) - len(inner)
    yes, no = number[nodes.if_true[inner]], number[nodes.if_false[inner]]
    left, right = np.where(true_is_right, no, yes), np.where(true_is_right, yes, no)

    term_tree, first_output = nodes.tree[nodes.term_node], np.zeros(len(nodes.roots), I64)
    first_output[term_tree] = nodes.term_output
    has_one_output = (first_output[term_tree] == nodes.term_output).all()
    first_output *= has_one_output
    require_file_size(len(order) * n_outputs * F32.itemsize)
    values = np.zeros((n_leaves, 1 if has_one_output else n_outputs))
    place = number[nodes.term_node] - len(inner), nodes.term_output - first_output[term_tree]
    np.add.at(values, place, nodes.term_value)

    rates = nodes.hit_rate[order]
    adds_up = np.allclose(rates[: len(inner)], rates[left] + rates[right], rtol=1e-3, atol=0)
    cover = rates if adds_up and ((rates > 0) & np.isfinite(rates)).all() else None
    forest = Forest(number[nodes.roots], np.arange(len(inner)), left, right, values, first_output, n_outputs, cover)
    if (forest.tree_of_node < 0).any():
        raise unreadable_model_error("a tree has a cycle")
    return forest
