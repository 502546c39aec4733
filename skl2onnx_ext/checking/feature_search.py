"""Changes rows until they also pass the splits on features that the graph computes, such as a ratio or a component.

Such a feature cannot be solved for its inputs, so this is a local search. Each round changes every row that still
fails, in the columns on which one of its failing features depends. They get the values of a random row that passes
that split, or one of them gets a neighbouring value. The graph then computes the features, and a change is kept unless
the row is further from passing. Distance is measured in ranks among the random rows, so that all features count alike.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from ..frontend.sample import as_source_values
from ..ir.ensemble import Ensemble
from ..ir.table import Column, Source, Table
from ..probing.data import columns_of, take_rows
from ..probing.probes import ProbeKind
from ..probing.values import random_texts, representable
from ..program.program import Program
from ..utils.arrays import F64, I32, I64, OBJECT, Array, astype_quiet, group_positions
from .evaluation import evaluator_of, input_specs_of, table_values, values_in
from .split_values import LEFT, Conditions, SplitValues
from .usage import ModelUsage

_N_CANDIDATES, _N_RANDOM_ROWS, _MAX_TERMS = 256, 2048, 1500
#: The search also ends after `_PATIENCE` rounds that solve fewer than this share of the rows.
_MAX_ROUNDS, _PATIENCE, _MIN_PROGRESS = 100, 10, 0.005
#: Rows times the values that the graph takes and gives for each: in one call, and in one search.
_VALUES_AT_ONCE, _MAX_VALUES = 4_000_000, 100_000_000
#: With more input columns, a feature is taken to depend on all.
_MAX_TRACKED_COLUMNS, _TRIES_PER_COLUMN = 200, 16


@dataclass(frozen=True, eq=False)
class SearchSpace:
    program: Program
    #: The values to try in each input column, besides its categories and thresholds.
    candidates: Mapping[Source, Array]

    @classmethod
    def of(
        cls,
        program: Program,
        usage: ModelUsage,
        X: Any,
        accepted: Mapping[ProbeKind, set[int]],
        rng: np.random.Generator,
    ) -> SearchSpace:
        """The given values, and multiples of them. `accepted` has the columns in which Python took each kind."""
        given, candidates = take_rows(X, rng.integers(X.shape[0], size=_N_CANDIDATES)), {}
        for i, (column, values) in enumerate(zip(program.inputs.table.columns, columns_of(given), strict=True)):
            dtype, own = column.source.dtype, usage.columns[i]
            if dtype == OBJECT:
                texts = [each for each in values if isinstance(each, str)] + list(own.ordinary_examples)
                if own.vocabulary:
                    texts += [*own.vocabulary[:_MAX_TERMS], *random_texts(own.vocabulary, _N_CANDIDATES, rng)]
                found = np.array([] if own.categories else list(dict.fromkeys(texts)), OBJECT)
            else:
                numbers = astype_quiet(as_source_values(values, dtype), F64)
                factors = np.exp(
                    rng.normal(0, 1.5 if i in accepted.get(ProbeKind.MAGNITUDE, ()) else 0.2, len(numbers))
                )
                factors *= rng.choice(
                    [1, -1 if i in accepted.get(ProbeKind.NEGATED, ()) else 1], len(numbers), p=[0.7, 0.3]
                )
                moved = representable(np.where(numbers == 0, 1, numbers) * factors, values.dtype)
                found = np.concatenate([numbers, moved])
                found = astype_quiet(found[np.isfinite(found) & (not own.categories)], dtype)
            candidates[column.source] = found
        return cls(program, candidates)


def computed_features(ensemble: Ensemble, ids: Array, usage: ModelUsage) -> list[int]:
    """Those that the splits `ids` test, and that are no function of one input column."""
    tested = ((i, ensemble.columns[i]) for i in np.unique(ensemble.splits.feature[ids]).tolist())
    return [i for i, each in tested if isinstance(each, Column) and each.source not in usage.position]


@dataclass(frozen=True, eq=False)
class FeatureSearch:
    """Rows are written as in `split_values.py`."""

    values: SplitValues
    #: `[features]`: the column of each in the result of `compute`, or -1.
    place: Array
    compute: Callable[[Array], Array]
    #: The values that the graph takes and gives for a row.
    width: int
    rng: np.random.Generator

    @classmethod
    def of(cls, program: Program, values: SplitValues, features: list[int], rng: np.random.Generator) -> FeatureSearch:
        table = Table([each for i in features if isinstance(each := values.columns[i], Column)])
        tensors = {each.name: each for each in values_in(table)}.values()
        evaluate, specs = evaluator_of(program, list(tensors)), input_specs_of(program)
        slots = {each.position: slot for slot, each in enumerate(values.candidates)}
        width = len(slots) + sum(each.width for each in tensors)

        def compute_part(rows: Array) -> Array:
            columns = (values.candidates[slot].onnx[rows[:, slot]] for _, slot in sorted(slots.items()))
            fed = {
                spec.name: np.column_stack([*islice(columns, len(spec.contract))]).astype(spec.dtype) for spec in specs
            }
            fed |= {spec.name: fed[spec.name].ravel() for spec in specs if len(spec.shape) == 1}
            try:
                return table_values(table, evaluate(fed))
            except Exception:  # onnxruntime's errors share no base class
                return np.full((len(rows), len(table)), np.inf)

        def compute(rows: Array) -> Array:
            count = min(len(rows) * width // _VALUES_AT_ONCE + 1, len(rows))
            return np.vstack([compute_part(each) for each in np.array_split(rows, count)])

        place = np.full(len(values.columns), -1)
        place[features] = np.arange(len(features))
        return cls(values, place, compute, width, rng)

    @property
    def is_computed(self) -> Array:
        return self.place >= 0

    def improved(self, rows: Array, conditions: Conditions) -> tuple[Array, Array]:
        """The rows, and whether each meets all its conditions. Those on input columns must already hold."""
        feature = self.values.splits.feature[conditions.split]
        is_hopeless = np.bincount(conditions.row, ~(self.values.is_known | self.is_computed)[feature], len(rows)) > 0
        plain, computed = (conditions.take(each[feature]) for each in (self.values.is_known, self.is_computed))
        rows, n_values, history = rows.copy(), 0, list[int]()
        distances = self._distances(computed, self.compute(rows), computed.row)
        for _ in range(_MAX_ROUNDS):
            total = np.bincount(computed.row, distances, len(rows))
            history.append(len(pending := np.flatnonzero(total)))
            is_stuck = len(history) > _PATIENCE and history[-1 - _PATIENCE] - history[-1] < _MIN_PROGRESS * len(rows)
            if not len(pending) or is_stuck or (n_values := n_values + len(pending) * self.width) > _MAX_VALUES:
                break
            plain, is_open = plain.take(total[plain.row] > 0), total[computed.row] > 0
            computed, distances = computed.take(is_open), distances[is_open]
            changed = self._keeping(plain, rows, self._changed(rows, computed.take(distances > 0)))
            new = self._distances(computed, self.compute(changed[pending]), np.searchsorted(pending, computed.row))
            is_kept = np.bincount(computed.row, new, len(rows)) <= total
            rows[is_kept], distances = changed[is_kept], np.where(is_kept[computed.row], new, distances)
        return rows, (np.bincount(computed.row, distances, len(rows)) == 0) & ~is_hopeless

    @cached_property
    def _random_rows(self) -> Array:
        """Each candidate is in some row, if the rows suffice."""
        size = int(np.clip(_MAX_VALUES // (4 * self.width), 2, _N_RANDOM_ROWS))
        columns = [self.rng.permutation(np.resize(self.rng.permutation(count), size)) for count in self.values.counts]
        return np.column_stack(columns).astype(I32)

    @cached_property
    def _ranked(self) -> tuple[Array, Array]:
        """`[random rows, computed features]`: the rows in the order of each feature, and its values in that order."""
        found = self.compute(self._random_rows)
        order = np.argsort(found, axis=0)
        return order, np.take_along_axis(found, order, axis=0)

    @cached_property
    def _depends(self) -> Array:
        """`[computed features, slots]`: whether a change of that column was seen to change the feature."""
        n_features, n_slots = self._ranked[0].shape[1], len(self.values.counts)
        if n_slots > _MAX_TRACKED_COLUMNS:
            return np.ones((n_features, n_slots), bool)
        base, others = self._random_rows[:_TRIES_PER_COLUMN], self._random_rows[-_TRIES_PER_COLUMN:]
        changed = np.where(np.eye(n_slots, dtype=bool)[:, None], others, base)
        after = self.compute(changed.reshape(-1, n_slots)).reshape(n_slots, len(base), n_features)
        found = np.transpose(~np.isclose(after, self.compute(base), rtol=0, atol=0, equal_nan=True).all(axis=1))
        return np.asarray(found | ~found.any(axis=1, keepdims=True))

    def _ranks(self, place: Array, numbers: Array) -> Array:
        """How many of the random rows have at most `numbers[i]` for the feature at `place[i]`."""
        ranks = np.zeros(len(place), I64)
        for at in group_positions(place, np.arange(len(place))):
            ranks[at] = np.searchsorted(self._ranked[1][:, place[at[0]]], numbers[at], "right")
        return ranks

    def _distances(self, conditions: Conditions, features: Array, row: Array) -> Array:
        """0 for a condition that `features[row]` meets. An infinite feature meets none, as most models reject it."""
        splits = self.values.splits
        found = features[row, place := self.place[splits.feature[conditions.split]]]
        at, distances = np.flatnonzero(conditions.fail(self.values, found) | np.isinf(found)), np.zeros(len(row))
        cut = self._ranks(place[at], splits.threshold[conditions.split[at]])
        distances[at] = 1 + np.abs(self._ranks(place[at], found[at]) - cut)
        return distances

    def _changed(self, rows: Array, failed: Conditions) -> Array:
        """Each row with a change that aims at one of its `failed` conditions."""
        rng, splits, counts, size = self.rng, self.values.splits, self.values.counts, len(self._random_rows)
        shuffled = rng.permutation(len(failed.row))
        failed = failed.take(shuffled[np.unique(failed.row[shuffled], return_index=True)[1]])
        place, count = self.place[splits.feature[failed.split]], len(failed.row)

        cut, is_left = self._ranks(place, splits.threshold[failed.split]), failed.outcome == LEFT
        offset = (np.maximum(np.where(is_left, cut, size - cut), 1) ** rng.random(count)).astype(I64) - 1
        rank = np.where(is_left, cut - 1 - offset, cut + offset)
        rank = np.where(self.values.has_set[failed.split], rng.integers(size, size=count), rank)
        donors = self._random_rows[self._ranked[0][rank.clip(0, size - 1), place]]

        own, depends = rows[failed.row], self._depends[place]
        slot = (rng.random(depends.shape) * depends).argmax(axis=1)
        step = rng.choice([-1, 1], count) * (counts[slot] ** rng.random(count)).astype(I64)
        moved = own.copy()
        moved[np.arange(count), slot] = (own[np.arange(count), slot] + step).clip(0, counts[slot] - 1)
        changed = rows.copy()
        changed[failed.row] = np.where(rng.random((count, 1)) < 0.5, moved, np.where(depends, donors, own))
        return changed

    def _keeping(self, plain: Conditions, rows: Array, changed: Array) -> Array:
        """Undoes the changes that fail a condition on an input column, or that move a target off its threshold."""
        values, feature = self.values, self.values.splits.feature[plain.split]
        is_undone = plain.fail(values, values.feature_values(feature, changed, plain.row)) | plain.is_target
        row, slot = plain.row[is_undone], values.slot_of_feature[feature[is_undone]]
        changed[row[slot >= 0], slot[slot >= 0]] = rows[row[slot >= 0], slot[slot >= 0]]
        broken = plain.row[plain.fail(values, values.feature_values(feature, changed, plain.row))]
        changed[broken] = rows[broken]
        return changed
