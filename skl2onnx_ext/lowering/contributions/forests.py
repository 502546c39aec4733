"""A tree model, in the form from which both the standard nodes and the accelerator compute its SHAP values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...ir.ensemble import Ensemble
from ...ir.forest import Forest, SymmetricForest
from ...ir.table import Column
from ...passes.leaf_paths import Edges, edges_of
from ...utils.arrays import Array
from ..features.feature_matrix import emit_feature_parts
from ..features.gather import KeyedTensor, emit_sources
from ..folded_ensemble import FoldedEnsemble


@dataclass(frozen=True, eq=False)
class ShapForest:
    """One tree model. It adds to a result of the shape `[rows, outputs, targets]`."""

    folded: FoldedEnsemble
    #: Not pruned: a split that no row can take one way still has training weight on both sides.
    forest: Forest
    edges: Edges
    #: In place of the forest's own, with one value for each leaf or one for each of its outputs.
    values: Array
    #: `[its outputs]`: its expected value.
    base: Array
    first_output: int
    #: `[features]`
    targets: Array
    #: The matrices that hold the columns of its splits.
    inputs: Sequence[KeyedTensor]

    @classmethod
    def of(
        cls, folded: FoldedEnsemble, weight: float, first_output: int, target_of: Callable[[Sequence[Column]], int]
    ) -> ShapForest:
        """`target_of` is given the library's input columns that one feature stands for."""
        forest, original = _as_forest(folded.trees), _as_forest(folded.ensemble.trees)
        feature_of_column, features = _features_of(folded.ensemble)
        edges = edges_of(forest, feature_of_column[folded.ensemble.splits.feature[original.split_id]])
        values, expected = _centered_values(forest, edges)
        base, targets = expected + folded.ensemble.base_score, np.array([*map(target_of, features)])
        inputs = emit_feature_parts(emit_sources(folded.sources), folded.features, folded.dtype)
        return cls(folded, forest, edges, values * weight, base * weight, first_output, targets, inputs)

    @property
    def tree_outputs(self) -> Array:
        """`[trees]`: the first of its own outputs to which each adds."""
        return self.forest.output_index * (self.values.shape[1] == 1)


def _as_forest(trees: Forest | SymmetricForest) -> Forest:
    return trees.to_forest() if isinstance(trees, SymmetricForest) else trees


def _features_of(ensemble: Ensemble) -> tuple[Array, list[list[Column]]]:
    """The feature of each of the ensemble's columns, and the library's input columns that each feature stands for."""
    library_columns = ensemble.library_columns or [
        {i: column} for i, column in enumerate(ensemble.columns) if isinstance(column, Column)
    ]
    features = {frozenset(each): list(each.values()) for each in library_columns}
    number = {key: i for i, key in enumerate(features)}
    return np.array([number[frozenset(each)] for each in library_columns]), list(features.values())


def _centered_values(forest: Forest, edges: Edges) -> tuple[Array, Array]:
    """The leaves, with one value or one for each output, and the expected sum of the trees, `[outputs]`.

    Adding a constant to a tree changes no SHAP value. So a tree without a zero leaf is centered on its expected value,
    which keeps rounding errors small. Zero leaves are worth more, because they cost nothing.
    """
    leaves = np.flatnonzero(forest.tree_of_leaf >= 0)
    tree, values = forest.tree_of_leaf[leaves], forest.values[leaves]
    expected = np.zeros((forest.n_trees, values.shape[1]))
    np.add.at(expected, tree, values * edges.probability[forest.n_inner + leaves, None])
    outputs = forest.output_index[:, None] + np.arange(values.shape[1])
    has_zero = np.bincount(tree, ~values.any(axis=1), forest.n_trees) > 0
    centered = np.zeros((len(forest.values), 1 if values.shape[1] == 1 else forest.n_outputs))
    centered[leaves[:, None], outputs[tree] % centered.shape[1]] = values - (expected * ~has_zero[:, None])[tree]
    return centered, np.bincount(outputs.ravel(), expected.ravel(), forest.n_outputs)
