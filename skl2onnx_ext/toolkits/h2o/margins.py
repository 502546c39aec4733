"""What gives the margin of a MOJO, before its link: trees, or a network. Each `predict` takes a frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ...ir.column_ops import Lookup, Replace
from ...ir.ensemble import Ensemble
from ...ir.forest import Forest, unreadable_model_error
from ...ir.table import Column, Table
from ...utils.arrays import F32, F64, I64, Array, astype_quiet
from .columns import Columns
from .links import Function

_PATHS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Feature:
    """A column, or the indicator of one of its levels. The level NaN stands for a missing value."""

    column: int
    level: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class MojoTrees:
    columns: Columns
    features: Sequence[Feature]
    #: Without its columns.
    ensemble: Ensemble
    #: XGBoost reads floats. From a sparse matrix, it takes every zero for missing.
    reads_float32: bool = False
    zero_is_missing: bool = False

    def __post_init__(self) -> None:
        forest = self.ensemble.trees
        assert isinstance(forest, Forest)
        _ = forest.max_depth  # refuses a cycle
        if self.ensemble.splits.feature.max(initial=-1) >= len(self.features):
            raise unreadable_model_error("a split has a column that does not exist")
        if not np.isfinite([*self.ensemble.base_score, forest.values.sum()]).all():
            raise unreadable_model_error("some of its leaves are infinite or NaN")

    @cached_property
    def _used(self) -> tuple[list[Feature], Array]:
        """The features that some split reads, and the position of each split's among them."""
        read = self.ensemble.splits.feature
        used = np.unique(read) if len(read) else [0]  # the graph needs one to count the rows
        return [self.features[i] for i in used], np.searchsorted(used, read)

    def bind(self, table: Table) -> Ensemble:
        coded, (features, positions) = self.columns.coded_columns(table), self._used
        columns = [self._as_feature(coded[each.column], each.level) for each in features]
        return replace(self.ensemble, columns=columns, splits=replace(self.ensemble.splits, feature=positions))

    def _as_feature(self, column: Column, level: float | None) -> Column:
        if level is not None:
            cold = np.nan if self.zero_is_missing else 0
            return column.then(Lookup({level: 1}, cold, cold) if level == level else Lookup({}, cold, 1), F64)
        column = column.cast(F32) if self.reads_float32 else column
        return column.then(Replace(0.0, np.nan)) if self.zero_is_missing else column

    def predict(self, X: pd.DataFrame) -> Array:
        coded, ensemble = self.columns.coded_matrix(X), self.ensemble
        parts = np.array_split(coded, 1 + len(X) * max(ensemble.trees.n_trees, len(self._used[0])) // _PATHS_AT_ONCE)
        return (np.vstack([*map(self._sum_of_leaves, parts)]) + ensemble.base_score) / ensemble.divisor

    def _sum_of_leaves(self, coded: Array) -> Array:
        """Takes all rows down all trees together, one depth at a time."""
        forest, splits, (features, positions) = self.ensemble.trees, self.ensemble.splits, self._used
        assert isinstance(forest, Forest)
        x, nodes = self._feature_matrix(coded, features), np.tile(forest.roots, len(coded))
        paths = np.flatnonzero(nodes < forest.n_inner)
        while len(paths):
            at = nodes[paths]
            values, start = x[paths // forest.n_trees, positions[at]], self._sets[0][at]
            goes_left, has_set = values <= splits.threshold[at], (start >= 0) & (values == values)
            goes_left[has_set] = self._sets[1][start[has_set] + values[has_set].astype(I64)]
            goes_left = np.where(np.isnan(values), splits.missing_left[at], goes_left)
            nodes[paths] = np.where(goes_left, forest.left[at], forest.right[at])
            paths = paths[nodes[paths] < forest.n_inner]
        leaves = forest.values[nodes - forest.n_inner, 0].reshape(len(coded), forest.n_trees)
        return np.column_stack([leaves[:, forest.output_index == i].sum(axis=1) for i in range(forest.n_outputs)])

    def _feature_matrix(self, coded: Array, features: Sequence[Feature]) -> Array:
        x = coded[:, [each.column for each in features]]
        levels, is_indicator = np.array([each.level for each in features], F64), [e.level is not None for e in features]
        x = np.where(is_indicator, (x == levels) | (np.isnan(x) & np.isnan(levels)), x)
        x = astype_quiet(x, F32) if self.reads_float32 else x
        return np.where((x == 0) & self.zero_is_missing, np.nan, x)

    @cached_property
    def _sets(self) -> tuple[Array, Array]:
        """Where each split's flags start, or -1, and a flag for each level of each set: whether it goes left."""
        splits, levels = self.ensemble.splits, list(self.columns.levels.values())
        starts, size = np.full(len(splits), -1), 0
        for split in splits.sets:
            starts[split], size = size, size + len(levels[self.features[splits.feature[split]].column] or ())
        flags = np.zeros(size, bool)
        for split, codes in splits.sets.items():
            flags[starts[split] + codes] = True
        return starts, flags


@dataclass(frozen=True, eq=False)
class Layer:
    #: Applied to the result of the layer before.
    activation: Function
    #: `[inputs, outputs]`
    weights: Array
    bias: Array


@dataclass(frozen=True, eq=False, repr=False)
class MojoNetwork:
    """A linear function of the columns, which is all that a GLM has, and further layers."""

    #: The categorical ones come first.
    columns: Columns
    #: For each of those, `[levels + 1, outputs]`: what each level adds, and last what a missing value does.
    level_weights: Sequence[Array]
    #: `[numbers]`: what stands in for a missing one, and what is subtracted from each before it is weighed.
    fill: Array
    center: Array
    #: `[numbers, outputs]`
    weights: Array
    bias: Array
    layers: Sequence[Layer] = ()

    def predict(self, X: pd.DataFrame) -> Array:
        codes, numbers = np.hsplit(self.columns.coded_matrix(X), [len(self.level_weights)])
        if np.isinf(numbers).any():
            raise ValueError("A number is infinite.")
        z = (np.where(np.isnan(numbers), self.fill, numbers) - self.center) @ self.weights + self.bias
        for code, table in zip(codes.T, self.level_weights, strict=True):
            z += table[np.nan_to_num(code, nan=-1).astype(I64)]
        for layer in self.layers:
            z = layer.activation.compute(z) @ layer.weights + layer.bias
        return np.asarray(z)
