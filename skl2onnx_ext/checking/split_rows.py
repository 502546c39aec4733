"""Rows that reach a given split, and lie just on one side of it.

A *target* is a node and an outcome: left, right, or missing. Its row must pass every split on the path from the root
in the right direction. Rows start random and are repaired: wherever a row fails a condition, that column gets a value
that passes it, until none fails. The target's own column gets the value nearest to its threshold.

A wrong split shows only if its two sides lead the row to different leaf values. Where they do not, the target is tried
again with the further conditions of a random leaf below it. `feature_search.py` then meets the conditions on features
that the graph computes from several columns.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..ir.ensemble import Ensemble
from ..ir.forest import Forest, SymmetricForest
from ..probing.probes import Probe, ProbeKind
from ..utils.arrays import I32, I64, Array, offsets
from .feature_search import FeatureSearch, SearchSpace, computed_features
from .split_values import LEFT, MISSING, RIGHT, Accepted, Conditions, SplitValues, split_values
from .usage import ModelUsage

_MAX_REPAIRS = 24
#: After this many repairs, any value on the right side of a split will do, and not only the nearest.
_REPAIRS_WITH_NEAREST = 6
_SHARE_OF_NAN = 0.2
#: A row is good enough if its two leaves differ by this share of the median difference.
_MIN_LEAF_DIFFERENCE = 0.1


@dataclass(frozen=True, eq=False)
class SplitRows:
    probe: Probe
    #: `[rows]`: the node that each row tests, numbered within this object, and whether it is known to get there.
    node: Array
    is_reached: Array


def count_splits(trees: Forest | SymmetricForest) -> int:
    """A symmetric tree counts as if its nodes were stored one by one, as a file may do."""
    if isinstance(trees, SymmetricForest):
        return len(trees.values) - trees.n_trees
    return int((trees.tree_of_node[: trees.n_inner] >= 0).sum())


def sample_nodes(ensemble: Ensemble, count: int, rng: np.random.Generator) -> tuple[Forest, Array]:
    """Up to `count` inner nodes, from as few random trees as hold them, and a forest with at least those trees."""
    trees = ensemble.trees
    sizes = 2**trees.depths - 1 if isinstance(trees, SymmetricForest) else trees.leaf_counts - 1
    order = rng.permutation(trees.n_trees)
    chosen = np.sort(order[offsets(sizes[order]) < count])
    if isinstance(trees, SymmetricForest):
        trees, chosen = trees.take_trees(chosen).to_forest(), np.arange(len(chosen))
    nodes = np.flatnonzero(np.isin(trees.tree_of_node[: trees.n_inner], chosen))
    return replace(trees, roots=trees.roots[chosen], output_index=trees.output_index[chosen]), np.sort(
        rng.permutation(nodes)[:count]
    )


@dataclass(frozen=True, eq=False)
class RowBuilder:
    forest: Forest
    values: SplitValues
    rng: np.random.Generator
    #: For the features that the graph computes.
    search: FeatureSearch | None

    @classmethod
    def of(
        cls,
        ensemble: Ensemble,
        forest: Forest,
        usage: ModelUsage,
        accepted: Accepted,
        rng: np.random.Generator,
        space: SearchSpace | None,
    ) -> RowBuilder:
        """`forest` holds some of the ensemble's trees. Without a `space`, computed features are left to chance."""
        ids = forest.split_id[forest.tree_of_node[: forest.n_inner] >= 0]
        computed = computed_features(ensemble, ids, usage)
        further = space.candidates if space and computed else {}
        values = split_values(ensemble.columns, ensemble.splits, ids, usage, accepted, further)
        return cls(
            forest, values, rng, FeatureSearch.of(space.program, values, computed, rng) if space and computed else None
        )

    def rows_for(self, nodes: Array, n_given: int, attempts: int, max_rows: int) -> Iterator[SplitRows]:
        """In batches of at most `max_rows` rows."""
        feature = self.values.splits.feature[self.forest.split_id]
        can_aim = self.values.is_known | (self.search.is_computed if self.search else False)
        nodes, step = nodes[can_aim[feature[nodes]]], max(max_rows // 3, 1)
        for start in range(0, len(nodes), step):
            number, outcome = np.divmod(np.arange(3 * len(nodes[start : start + step])), 3)
            is_possible = (outcome != MISSING) | (self.values.ranking.n_nan[feature[nodes[start + number]]] > 0)
            number, outcome = number[is_possible], outcome[is_possible]
            node = nodes[start + number]
            rows, is_solved, is_certain = self._best_rows(node, outcome, attempts)
            if self.search and len(at := np.flatnonzero(is_solved & ~is_certain)):
                conditions = self._conditions(node[at], outcome[at], to_a_leaf=False)
                rows[at], is_certain[at] = self.search.improved(rows[at], conditions)
                is_solved &= is_certain | self.values.is_known[feature[node]]
            if is_solved.any():
                probe = self._as_probe(rows[is_solved], feature[node[is_solved]], n_given)
                yield SplitRows(probe, number[is_solved], is_certain[is_solved])

    def _as_probe(self, rows: Array, feature: Array, n_given: int) -> Probe:
        candidates, every_row = self.values.candidates, np.arange(len(rows))
        changes = {each.position: (every_row, each.python[rows[:, i]]) for i, each in enumerate(candidates)}
        column = np.array([*(each.position for each in candidates), -1])[self.values.slot_of_feature[feature]]
        return Probe(ProbeKind.SPLIT, self.rng.integers(n_given, size=len(rows)), changes, column)

    def _best_rows(self, node: Array, outcome: Array, attempts: int) -> tuple[Array, Array, Array]:
        """The rows, whether each passes its known conditions, and whether all its conditions are known."""
        best, difference = np.zeros((len(node), len(self.values.candidates)), I32), np.full(len(node), -1.0)
        pending, is_certain = np.arange(len(node)), np.ones(len(node), bool)
        for attempt in range(attempts):
            conditions = self._conditions(node[pending], outcome[pending], to_a_leaf=attempt % 2 == 1)
            is_known = self.values.is_known[self.values.splits.feature[conditions.split]]
            if not attempt:
                is_certain[conditions.row[~is_known]] = False
            rows, is_solved = self._solve(conditions.take(is_known), len(pending))
            found = np.where(is_solved, self._leaf_difference(node[pending], rows), -1)
            is_better = found > difference[pending]
            best[pending[is_better]], difference[pending[is_better]] = rows[is_better], found[is_better]
            typical = np.median(difference[difference > 0]) if (difference > 0).any() else np.inf
            if not len(pending := np.flatnonzero(difference < _MIN_LEAF_DIFFERENCE * typical)):
                break
        return best, difference >= 0, is_certain

    @cached_property
    def _parent(self) -> Array:
        forest, parent = self.forest, np.full(self.forest.n_nodes, -1)
        inner = np.flatnonzero(forest.tree_of_node[: forest.n_inner] >= 0)
        parent[forest.left[inner]] = parent[forest.right[inner]] = inner
        return parent

    def _conditions(self, node: Array, outcome: Array, to_a_leaf: bool) -> Conditions:
        """Those of the path to each node, its own, and perhaps those of a random path below it on other columns."""
        forest, every_row = self.forest, np.arange(len(node))
        slot = self.values.slot_of_feature[self.values.splits.feature[forest.split_id]]
        parts = []
        row, child = every_row, node
        while len(row := row[has_parent := self._parent[child] >= 0]):
            child, below = self._parent[child[has_parent]], child[has_parent]
            parts.append((row, child, np.where(forest.left[child] == below, LEFT, RIGHT)))
        row, current = every_row, node
        while to_a_leaf and len(row := row[is_inner := current < forest.n_inner]):
            current, side = current[is_inner], self.rng.integers(2, size=len(row))
            is_other = slot[current] != slot[node[row]]
            parts.append((row[is_other], current[is_other], side[is_other]))
            current = np.where(side == LEFT, forest.left[current], forest.right[current])
        row, at, side = (np.concatenate(each) for each in zip(*parts, (every_row, node, outcome), strict=True))
        return Conditions(row, forest.split_id[at], side, np.arange(len(row)) >= len(row) - len(node))

    def _solve(self, conditions: Conditions, count: int) -> tuple[Array, Array]:
        values = self.values
        rows = (self.rng.random((count, len(values.counts))) * values.counts).astype(I32)
        is_possible = ~self._is_contradictory(conditions, count)
        conditions = conditions.take(is_possible[conditions.row])
        failed = conditions.take(conditions.is_target)
        for repair in range(_MAX_REPAIRS):
            self._repair(rows, failed, nearest=repair < _REPAIRS_WITH_NEAREST)
            found = values.feature_values(values.splits.feature[conditions.split], rows, conditions.row)
            failed, is_solved = conditions.take(conditions.fail(values, found)), is_possible.copy()
            is_solved[failed.row] = False
            if not len((conditions := conditions.take(~is_solved[conditions.row])).row):
                break
        return rows, is_solved

    def _is_contradictory(self, conditions: Conditions, count: int) -> Array:
        """`[rows]`: whether no value of some feature meets all its thresholds. That is common in symmetric trees."""
        values, ranking = self.values, self.values.ranking
        has_column = values.slot_of_feature[values.splits.feature[conditions.split]] >= 0
        known = conditions.take(has_column & ~values.has_set[conditions.split])
        key = known.row * len(values.columns) + values.splits.feature[known.split]
        keys, group = np.unique(key, return_inverse=True)
        row, feature = np.divmod(keys, len(values.columns))
        first, end = np.zeros(len(keys), I64), ranking.n_numbers[feature].astype(I64)
        n_left = ranking.n_left[known.split]
        np.maximum.at(first, group, np.where(known.outcome == RIGHT, n_left, 0))
        np.minimum.at(end, group, np.select([known.outcome == LEFT, known.outcome == MISSING], [n_left, 0], end[group]))
        rejects_nan = known.outcome == np.where(values.splits.missing_left[known.split], RIGHT, LEFT)
        allows_nan = (ranking.n_nan[feature] > 0) & (np.bincount(group, rejects_nan, len(keys)) == 0)
        return np.bincount(row, (first >= end) & ~allows_nan, count) > 0

    def _repair(self, rows: Array, failed: Conditions, nearest: bool) -> None:
        """Gives the column of each failed condition a value that passes it, or else a random one."""
        values, rng, split = self.values, self.rng, failed.split
        feature, is_left = values.splits.feature[split], failed.outcome == LEFT
        ranking = values.ranking
        n_numbers, n_nan, n_left = ranking.n_numbers, ranking.n_nan, ranking.n_left
        first = np.where(is_left, 0, n_left[split])
        size = np.where(is_left, n_left[split], n_numbers[feature] - n_left[split])
        first, size = np.where(values.has_set[split], [0 * first, n_numbers[feature]], [first, size])
        anywhere = first + (rng.random(len(split)) * size).astype(I64)
        rank = np.where(nearest & ~values.has_set[split], n_left[split] - is_left, anywhere)

        nan_passes = (n_nan[feature] > 0) & (values.splits.missing_left[split] == is_left)
        prefers_nan = (size <= 0) | (~failed.is_target & (rng.random(len(split)) < _SHARE_OF_NAN))
        takes_nan = (failed.outcome == MISSING) | (nan_passes & prefers_nan)
        rank = np.where(takes_nan, n_numbers[feature] + (rng.random(len(split)) * n_nan[feature]).astype(I64), rank)

        slot = values.slot_of_feature[feature]
        can = (slot >= 0) & (takes_nan | (size > 0))
        rows[failed.row[can], slot[can]] = ranking.candidates[ranking.start[feature[can]] + rank[can]]
        members, first_member, n_members = values.members
        if (can := is_left & ~takes_nan & (n_members[split] > 0)).any():
            member = first_member[split[can]] + (rng.random(can.sum()) * n_members[split[can]]).astype(I64)
            rows[failed.row[can], slot[can]] = members[member]
        for ctr in np.unique(feature[slot < 0]):
            at, slots = failed.row[feature == ctr], values.ctr_slots(values.columns[ctr])
            chosen = rng.choice(slots, len(at))
            rows[at, chosen] = rng.random(len(at)) * values.counts[chosen]

    def _leaf_difference(self, node: Array, rows: Array) -> Array:
        """How much the tree's value would change if each row took the other side of its node."""
        forest, values = self.forest, self.values
        row = np.tile(np.arange(len(node)), 2)
        current = np.concatenate([forest.left[node], forest.right[node]])
        while len(at := np.flatnonzero(current < forest.n_inner)):
            split = forest.split_id[current[at]]
            left = values.goes_left(split, values.feature_values(values.splits.feature[split], rows, row[at]))
            current[at] = np.where(left, forest.left[current[at]], forest.right[current[at]])
        first, second = np.split(forest.values[current - forest.n_inner], 2)
        return np.abs(first - second).max(axis=1)
