"""The values of the input columns that matter to some splits, and the way that each of them goes at each split.

A row is written as one integer per input column: the position of its value among that column's candidates.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..ir.column_ops import Op
from ..ir.ctr import Ctr, CtrTables
from ..ir.expressions.expr import in_order
from ..ir.expressions.formula import Formula
from ..ir.forest import Splits
from ..ir.table import Column, Source
from ..passes.folding.bisection import preimage_thresholds, thresholds_around
from ..utils.arrays import F64, I64, OBJECT, Array, astype_quiet, group_by, group_positions, next_after, offsets
from .generated_rows import unseen_category
from .usage import ColumnUsage, ModelUsage, categories_of

LEFT, RIGHT, MISSING = range(3)
#: Cuts further out only separate numbers from infinity, which most models refuse.
_MAX_MAGNITUDE = 1e30
#: Above any category code. `split * _CODE_SPAN + code` identifies a member of a set.
_CODE_SPAN = 2**32


@dataclass(frozen=True)
class Accepted:
    """The input columns, by position, in which the Python model has accepted such a value."""

    missing: Collection[int]
    unseen: Collection[int]


@dataclass(frozen=True, eq=False)
class Candidates:
    """The values tried for one input column."""

    position: int
    #: As Python takes them, and as the file does.
    python: Array
    onnx: Array
    #: Those of them that lie on or beside a threshold.
    near_thresholds: Array


@dataclass(frozen=True, eq=False)
class Ranking:
    """Each feature's candidates sorted by its value, with NaN last, so that a split cuts the list in two."""

    #: The lists of all features, concatenated.
    candidates: Array
    #: `[features]`
    start: Array
    n_numbers: Array
    n_nan: Array
    #: `[splits]`: how many candidates have a number that goes left.
    n_left: Array


@dataclass(frozen=True, eq=False)
class SplitValues:
    columns: Sequence[Column | Ctr]
    splits: Splits
    #: The splits for which the other fields are filled in.
    ids: Array
    #: Slot `i` of a row indexes `candidates[i]`.
    candidates: Sequence[Candidates]
    #: By column, for those that are a function of one input column: that slot, and the value for each candidate.
    slot: Mapping[Column, int]
    values: Mapping[Column, Array]

    @cached_property
    def counts(self) -> Array:
        return np.array([len(each.onnx) for each in self.candidates], I64)

    @cached_property
    def slot_of_feature(self) -> Array:
        """-1 for a CTR, and for a feature that the graph computes from several columns."""
        return np.array([self.slot.get(each, -1) if isinstance(each, Column) else -1 for each in self.columns], I64)

    @cached_property
    def is_known(self) -> Array:
        """`[features]`: whether a row decides the feature's value."""
        return np.array([all(part in self.slot for part in _parts(each)) for each in self.columns], bool)

    @cached_property
    def _by_feature(self) -> list[Array]:
        return [
            self.values.get(each, np.zeros(0)) if isinstance(each, Column) else np.zeros(0) for each in self.columns
        ]

    @cached_property
    def _flat(self) -> tuple[Array, Array]:
        """The values of all features concatenated, and where each feature's start."""
        return np.concatenate([*self._by_feature, [np.nan]]), offsets([len(each) for each in self._by_feature])

    @cached_property
    def ranking(self) -> Ranking:
        """Equal values keep the order of the source, reversed for a descending feature.

        So the two candidates at a cut are neighbours in the source too.
        """
        orders, n_left = [np.zeros(0, I64)] * len(self.columns), np.zeros(len(self.splits), I64)
        for ids in group_positions(self.splits.feature, self.ids):
            table = self._by_feature[feature := self.splits.feature[ids[0]]]
            numbers = table[~np.isnan(table)]
            direction = -1 if len(numbers) and numbers[0] > numbers[-1] else 1
            orders[feature] = np.lexsort((direction * np.arange(len(table)), table))
            n_left[ids] = np.searchsorted(table[orders[feature]], self.splits.threshold[ids], "right")
        sizes = np.array([len(each) for each in orders])
        n_nan = np.array([np.isnan(each).sum() if len(each) else 0 for each in self._by_feature])
        return Ranking(np.concatenate(orders), offsets(sizes), sizes - n_nan, n_nan, n_left)

    @cached_property
    def members(self) -> tuple[Array, Array, Array]:
        """The candidates in each split's set, concatenated, and for each split their start and their number."""
        ids, counts = self.ids[self.has_set[self.ids]].tolist(), np.zeros(len(self.splits), I64)
        found = [np.flatnonzero(np.isin(self._by_feature[self.splits.feature[i]], self.splits.sets[i])) for i in ids]
        counts[ids] = [len(each) for each in found]
        return np.concatenate([np.zeros(0, I64), *found]), offsets(counts), counts

    @cached_property
    def has_set(self) -> Array:
        return np.isin(np.arange(len(self.splits)), list(self.splits.sets))

    @cached_property
    def _set_keys(self) -> Array:
        keys = [i * _CODE_SPAN + self.splits.sets[i].astype(I64) for i in self.ids[self.has_set[self.ids]].tolist()]
        return np.sort(np.concatenate([[-1], *keys]))

    def feature_values(self, feature: Array, rows: Array, row: Array) -> Array:
        """The value of `feature[i]` in `rows[row[i]]`, or NaN if it is not known."""
        (flat, start), slot = self._flat, self.slot_of_feature[feature]
        result = flat[np.where(slot >= 0, start[feature] + rows[row, slot], -1)]
        on_ctrs = np.flatnonzero((slot < 0) & self.is_known[feature])
        for at in group_positions(feature, on_ctrs):
            result[at] = self._ctr_values(self.columns[feature[at[0]]], rows, row[at])
        return result

    def goes_left(self, split: Array, values: Array) -> Array:
        left = values <= self.splits.threshold[split]
        if (at := self.has_set[split]).any():
            code = values[at]
            key = np.where((code >= 0) & (code < _CODE_SPAN), split[at] * _CODE_SPAN + astype_quiet(code, I64), -2)
            left[at] = self._set_keys[np.minimum(np.searchsorted(self._set_keys, key), len(self._set_keys) - 1)] == key
        return np.where(np.isnan(values), self.splits.missing_left[split], left)

    def ctr_slots(self, ctr: Any) -> list[int]:
        return [self.slot[element] for element in _parts(ctr)]

    @cached_property
    def _key_order(self) -> dict[CtrTables, Array]:
        tables = {column.tables for column in self.columns if isinstance(column, Ctr)}
        return {each: np.argsort(each.keys) for each in tables}

    def _ctr_values(self, ctr: Any, rows: Array, row: Array) -> Array:
        """The three steps that `CtrTables` lists."""
        tables, projection = ctr.tables, ctr.tables.projection[ctr.index]
        weights, key = tables.weights[:, projection], np.full(len(row), projection, I64)
        for element, weight in zip(_parts(ctr), weights[weights != 0], strict=True):
            key += self.values[element][rows[row, self.slot[element]]].astype(I64) * weight
        if not len(order := self._key_order[tables]):
            return np.full(len(row), tables.bins[tables.offsets[ctr.index]])
        found = order[np.minimum(np.searchsorted(tables.keys, key, sorter=order), len(order) - 1)]
        return tables.bins[tables.offsets[ctr.index] + np.where(tables.keys[found] == key, tables.rows[found], 0)]


def split_values(
    columns: Sequence[Column | Ctr],
    splits: Splits,
    ids: Array,
    usage: ModelUsage,
    accepted: Accepted,
    further: Mapping[Source, Array],
) -> SplitValues:
    """For the splits `ids`. The inputs in `further` get those candidates too, also if no split tests them."""
    thresholds: dict[Column, Array | None] = {}
    for group in group_positions(splits.feature, ids := np.unique(ids)):
        column = columns[splits.feature[group[0]]]
        if isinstance(column, Ctr):
            thresholds.update(dict.fromkeys(_parts(column)))
        else:
            codes = {code for i in group.tolist() if i in splits.sets for code in splits.sets[i].tolist()}
            found = [splits.threshold[group], thresholds_around(codes, F64)]
            thresholds[column] = np.unique(np.concatenate(found))
    by_source = group_by((each for each in thresholds if each.source in usage.position), lambda each: each.source)
    candidates, slot, values = list[Candidates](), {}, {}
    for source, of_source in {**{each: [] for each in further}, **by_source}.items():
        position = usage.position[source]
        own = {column: thresholds[column] for column in of_source}
        more = further.get(source, np.zeros(0, source.dtype))
        candidates.append(_candidates(source, position, own, usage.columns[position], accepted, more))
        for column in of_source:
            slot[column], values[column] = len(candidates) - 1, column(candidates[-1].onnx).astype(F64)
    return SplitValues(columns, splits, ids, candidates, slot, values)


def _becomes_missing_text(column: Column, values: Array) -> Array:
    """As outside the bins of `pd.cut`. A model that takes no missing value rejects such a row."""
    for count, op in enumerate(column.ops, 1):
        if isinstance(op, Formula) and op.expr.is_text:
            return np.asarray(replace(column, ops=column.ops[:count])(values) == "")
    return np.zeros(len(values), bool)


def _has_domain(op: Op) -> bool:
    return isinstance(op, Formula) and (
        op.monotone_up_to_rounding or any(each.op == "sqrt" for each in in_order([op.expr]))
    )


def _parts(column: Column | Ctr) -> list[Column]:
    if isinstance(column, Column):
        return [column]
    tables = column.tables
    return [tables.elements[int(i)] for i in np.flatnonzero(tables.weights[:, tables.projection[column.index]])]


def _candidates(
    source: Source,
    position: int,
    thresholds: Mapping[Column, Array | None],
    usage: ColumnUsage,
    accepted: Accepted,
    further: Array,
) -> Candidates:
    """The categories, both neighbours of each threshold, and the special values that Python accepts."""
    takes_unseen = position in accepted.unseen
    listed = [*usage.categories, *([unseen_category(usage)] if takes_unseen else []), *further.tolist()]
    if source.dtype == OBJECT:
        has_missing = position in accepted.missing or not listed
        python = np.array(listed + [np.nan] * has_missing, OBJECT)
        return Candidates(position, python, usage.as_sent(python), python[:0])
    compared = [each for each in thresholds if not categories_of(each) and (takes_unseen or not usage.categories)]
    cuts = np.concatenate([np.zeros(0, source.dtype), *(preimage_thresholds(c, thresholds[c])[0] for c in compared)])
    near = np.unique(np.concatenate([cuts, next_after(cuts, 1)]))
    near = near[np.abs(near.astype(F64)) < _MAX_MAGNITUDE]
    for column in compared:  # outside a function's domain, Python mostly raises
        result = column(near).astype(F64)
        near = near[~np.isinf(result) & ~(np.isnan(result) & any(map(_has_domain, column.ops)))]
        if position not in accepted.missing:
            near = near[~_becomes_missing_text(column, near)]
    values = np.union1d(near, astype_quiet(listed or [1], source.dtype)) if listed or not len(near) else near
    if position in accepted.missing and source.dtype.kind == "f":
        values = np.append(values, source.dtype.type(np.nan))
    return Candidates(position, values, values, near)


@dataclass(frozen=True, eq=False)
class Conditions:
    """Row `row[i]` must have the outcome `outcome[i]` at the split `split[i]`. Later conditions are repaired last."""

    row: Array
    split: Array
    outcome: Array
    is_target: Array

    def take(self, which: Array) -> Conditions:
        return Conditions(self.row[which], self.split[which], self.outcome[which], self.is_target[which])

    def fail(self, values: SplitValues, found: Array) -> Array:
        """`found[i]` is the value that `split[i]` tests."""
        went = np.where(values.goes_left(self.split, found), LEFT, RIGHT)
        return np.where(self.outcome == MISSING, ~np.isnan(found), went != self.outcome)
