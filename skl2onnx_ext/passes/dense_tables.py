"""Restates trees that each read only a few features as tables, with a cell for each combination of their bins.

A leaf takes some 70 bytes in the tree operator, and a cell 4 or 8. That suits additive models, whose terms are tables
to begin with.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..ir.forest import Forest, Splits
from ..utils.arrays import F64, I64, Array, ReadOnlyArrays, group_by, offsets


@dataclass(frozen=True, eq=False)
class TableGroup(ReadOnlyArrays):
    """The trees that read the same number of features. They share the bins of each feature, which is called an axis.

    An axis has a bin up to each of its cuts, one above them all, and a last one for NaN.
    """

    #: `[axes]`
    features: Array
    cuts: Sequence[Array]
    #: `[trees]`: their numbers in the forest.
    trees: Array
    #: `[trees, features per tree]`
    axes: Array

    @property
    def shapes(self) -> Array:
        """`[trees, features per tree]`: the number of bins along each axis."""
        return np.array([len(each) + 2 for each in self.cuts], I64)[self.axes]

    @property
    def strides(self) -> Array:
        """As `shapes`, for tables in row-major order."""
        return np.cumprod(self.shapes[:, ::-1], axis=1)[:, ::-1] // self.shapes

    @property
    def sizes(self) -> Array:
        return np.asarray(self.shapes.prod(axis=1))


def table_groups(forest: Forest, splits: Splits, max_features: int) -> list[TableGroup] | None:
    """None if a tree reads more than `max_features`. A tree without a split counts as reading feature 0."""
    tree, feature = forest.tree_of_node[: forest.n_inner], splits.feature[forest.split_id].astype(I64)
    if len(np.unique(feature[tree == 0])) > max_features:  # most forests end here, without a sort of all their nodes
        return None
    threshold, width = splits.threshold[forest.split_id], int(feature.max(initial=0)) + 1
    pair_tree, pair_feature = np.divmod(np.unique(tree.astype(I64) * width + feature), width)
    counts = np.bincount(pair_tree, minlength=forest.n_trees)
    if counts.max() > max_features:
        return None
    read = [each if len(each) else np.zeros(1, I64) for each in np.split(pair_feature, np.cumsum(counts)[:-1])]
    groups = []
    for trees in group_by(range(forest.n_trees), lambda number: len(read[number])).values():
        features, axes = np.unique([read[number] for number in trees], return_inverse=True)
        is_cut = np.isin(tree, trees) & (threshold < np.inf)
        cuts = [np.unique(threshold[is_cut & (feature == each)]) for each in features]
        groups.append(TableGroup(features, cuts, np.array(trees), axes.reshape(len(trees), -1)))
    return groups


def table_values(group: TableGroup, forest: Forest, splits: Splits) -> Array:
    """`[cells, values per leaf]`, table after table. The highest value of each cell descends its tree."""
    table = np.repeat(np.arange(len(group.trees)), group.sizes)
    cell = np.arange(len(table)) - offsets(group.sizes)[table]
    highest = [np.append(each, [np.inf, np.nan]).astype(F64) for each in group.cuts]
    bins = cell[:, None] // group.strides[table] % group.shapes[table]
    values = np.concatenate(highest)[offsets([len(each) for each in highest])[group.axes[table]] + bins]
    features, node = group.features[group.axes[table]], forest.roots[group.trees[table]]
    while len(inner := np.flatnonzero(node < forest.n_inner)):
        split = forest.split_id[node[inner]]
        x = values[inner, (features[inner] == splits.feature[split][:, None]).argmax(axis=1)]
        goes_left = np.where(np.isnan(x), splits.missing_left[split], x <= splits.threshold[split])
        node[inner] = np.where(goes_left, forest.left[node[inner]], forest.right[node[inner]])
    return forest.values[node - forest.n_inner]
