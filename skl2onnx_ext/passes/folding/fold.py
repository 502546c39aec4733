"""Rewrites tests on what a library sees into tests on the graph's own tensors, with the same answers.

For each column, the tests part its values into classes. What the graph must compute depends on how those
classes lie along the source:

- in order: nothing, the thresholds move;
- in order but for one stretch that counts as missing: that stretch is masked;
- any other way, or when the tests are sets: the class is looked up.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...ir.ctr import Ctr, CtrTables
from ...ir.forest import Splits, corrupt_model_error
from ...ir.table import Column
from ...utils.arrays import F32, F64, Array, DType, astype_quiet
from .bisection import thresholds_around
from .features import CtrBin, Feature, RangeAsMissing, RawFeature, SetMembership, may_be_nan
from .piecewise import EncodedStrings, PiecewiseConstant, Tabulated, equal_nan, tabulate, to_piecewise

_OTHER_ROW, _MISSING_ROW, _FIRST_CODE_ROW = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Folded:
    """Old test `t` has become test `new_test[t]`, with its answers swapped where `flip[t]`."""

    features: Sequence[Feature]
    tests: Splits
    split_map: Array
    flip: Array
    #: The type in which the features are compared.
    dtype: DType


@dataclass(frozen=True, eq=False)
class _Asked:
    """The threshold tests of one column: each sends left the classes up to its `rank`, unless flipped."""

    tests: Array
    rank: Array
    missing_left: Array
    flip: Array


def fold(tests: Splits, columns: Sequence[Column | Ctr], narrowest: DType, widest: DType) -> Folded:
    if ((tests.feature < 0) | (tests.feature >= len(columns))).any():
        raise corrupt_model_error("a split reads a column that does not exist")
    out = _Rewritten(len(tests.feature))
    profiles: list[Tabulated] = []
    ranked: list[tuple[int, _Asked]] = []
    with_sets: list[tuple[int, Array, Array]] = []
    counted: list[tuple[Ctr, Array]] = []
    elements: dict[CtrTables, slice] = {}
    for index, is_set, ids in _by_column(tests):
        column = columns[index]
        if isinstance(column, Ctr):
            counted.append((column, ids))
            if column.counters not in elements:
                first = len(profiles)
                profiles += map(tabulate, column.counters.elements)
                elements[column.counters] = slice(first, len(profiles))
        elif is_set:
            codes = np.unique(np.concatenate([tests.sets[i] for i in ids]))
            with_sets.append((len(profiles), ids, codes))
            profiles.append(_rows_of_codes(column, codes))
        else:
            classes, asked = _classes(column, tests, ids)
            ranked.append((len(profiles), asked))
            profiles.append(classes)

    steps = to_piecewise(profiles)
    ordered = {i: _in_order(steps[i]) for i, _ in ranked}
    needs_double = any(order is not None and not steps[i].fits(F32) for i, order in ordered.items())
    dtype = widest if needs_double else narrowest
    for i, asked in ranked:
        _rewrite_thresholds(out, steps[i], ordered[i] if steps[i].fits(dtype) else None, asked, dtype)
    for i, ids, codes in with_sets:
        _rewrite_sets(out, steps[i], tests, ids, codes)
    for counter, ids in counted:
        feature = CtrBin(counter.counters, steps[elements[counter.counters]], counter.index)
        out.set(ids, feature, tests.threshold[ids], False, False)
    return out.finished(dtype)


def _by_column(tests: Splits) -> list[tuple[int, bool, Array]]:
    group = 2 * tests.feature.astype(np.int64)
    group[list(tests.sets)] += 1
    order = np.argsort(group, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(group[order])) + 1)
    return [(int(group[ids[0]] // 2), bool(group[ids[0]] % 2), ids) for ids in runs if len(ids)]


def _classes(column: Column, tests: Splits, ids: Array) -> tuple[Tabulated, _Asked]:
    """The column as the number of thresholds below it, or NaN."""
    if np.isnan(tests.threshold[ids]).any():
        raise corrupt_model_error("a threshold is not a number")
    edges, rank = np.unique(tests.threshold[ids], return_inverse=True)
    found = tabulate(column, edges)
    classes = np.where(np.isnan(found.values), np.nan, np.searchsorted(edges, found.values))
    missing_left = tests.missing_left[ids]
    distinct = np.unique(classes)
    if len(distinct) > 2:
        return replace(found, values=classes), _Asked(ids, rank, missing_left, np.zeros(len(ids), bool))
    # With two classes it does not matter that one counts as missing: every test parts them, or neither.
    second = ~equal_nan(classes, classes[-1:])
    first_left, second_left = (
        missing_left if np.isnan(value) else value <= rank for value in (classes[-1], classes[second.argmax()])
    )
    asked = _Asked(ids, (first_left == second_left).astype(int), np.zeros(len(ids), bool), ~first_left)
    return replace(found, values=second.astype(F64)), asked


def _in_order(steps: PiecewiseConstant) -> Array | None:
    """The classes of the cells if they rise or fall, with a missing stretch given its neighbour's class."""
    classes = steps.values.copy()
    holes = np.flatnonzero(np.isnan(classes))
    if len(holes):
        can_fill = np.isnan(steps.missing) or steps.missing in classes
        if len(holes) > 1 or len(classes) == 1 or not can_fill or isinstance(steps.source, EncodedStrings):
            return None
        classes[holes[0]] = classes[holes[0] - 1 if holes[0] else 1]
    change = np.diff(classes)
    return classes if (change >= 0).all() or (change <= 0).all() else None


def _rewrite_thresholds(
    out: _Rewritten, steps: PiecewiseConstant, classes: Array | None, asked: _Asked, dtype: DType
) -> None:
    rank = asked.rank
    if classes is None:
        highest = np.nanmax(np.append(steps.values, [steps.missing, -1]))
        threshold = np.where(rank >= highest, np.inf, rank + 0.5)
        out.set(asked.tests, steps, threshold, asked.missing_left if may_be_nan(steps) else rank >= highest, asked.flip)
        return

    tops = np.append(astype_quiet(steps.cuts, dtype).astype(F64), np.inf)
    falling = classes[0] > classes[-1]
    leading = np.searchsorted(-classes, -rank, "left") if falling else np.searchsorted(classes, rank, "right")
    threshold = tops[leading - 1]  # no leading cell wraps round to infinity: all numbers go the other way
    flip = (leading == 0) ^ falling
    holes = np.flatnonzero(np.isnan(steps.values))
    feature: Feature = RawFeature(steps.source)
    if len(holes):
        fill = np.nan if np.isnan(steps.missing) else tops[np.argmax(classes == steps.missing)]
        feature = RangeAsMissing(steps.source, tops[holes[0] - 1] if holes[0] else np.nan, tops[holes[0]], fill)
        missing_left = asked.missing_left ^ flip
    elif steps.source.dtype.kind != "f":
        missing_left = threshold == np.inf
    else:
        missing_left = (asked.missing_left if np.isnan(steps.missing) else steps.missing <= rank) ^ flip
    out.set(asked.tests, feature, threshold, missing_left, flip ^ asked.flip)


def _rows_of_codes(column: Column, codes: Array) -> Tabulated:
    found = tabulate(column, thresholds_around(codes.tolist(), F64))
    rows = np.where(np.isin(found.values, codes), _FIRST_CODE_ROW + np.searchsorted(codes, found.values), _OTHER_ROW)
    return replace(found, values=np.where(np.isnan(found.values), _MISSING_ROW, rows).astype(F64))


def _rewrite_sets(out: _Rewritten, code: PiecewiseConstant, tests: Splits, ids: Array, codes: Array) -> None:
    members: dict[bytes, SetMembership] = {}
    for i in ids:
        rows = _FIRST_CODE_ROW + np.searchsorted(codes, np.unique(tests.sets[i]))
        rows = np.append(_MISSING_ROW, rows) if tests.missing_left[i] else rows
        out.set(i, members.setdefault(rows.tobytes(), SetMembership(code, rows)), 0.5, False, True)


class _Rewritten:
    def __init__(self, count: int) -> None:
        self.features: dict[Feature, int] = {}
        self.feature = np.zeros(count, np.int64)
        self.threshold = np.zeros(count)
        self.missing_left = np.zeros(count, bool)
        self.flip = np.zeros(count, bool)

    def set(
        self, ids: Array, feature: Feature, threshold: Array | float, missing_left: Array | bool, flip: Array | bool
    ) -> None:
        self.feature[ids] = self.features.setdefault(feature, len(self.features))
        self.threshold[ids], self.missing_left[ids], self.flip[ids] = threshold, missing_left, flip

    def finished(self, dtype: DType) -> Folded:
        """Keeps each distinct test once."""
        order = np.lexsort((self.missing_left, self.threshold, self.feature))
        fields = self.feature[order], self.threshold[order], self.missing_left[order]
        is_new = np.ones(len(order), bool)
        is_new[1:] = np.any([field[1:] != field[:-1] for field in fields], axis=0)
        split_map = np.empty(len(order), np.int64)
        split_map[order] = np.cumsum(is_new) - 1
        can_be_nan = np.array([may_be_nan(feature) for feature in self.features], bool)[self.feature]
        tests = Splits(self.feature, self.threshold, self.missing_left, can_be_nan=can_be_nan).take(order[is_new])
        return Folded(list(self.features), tests, split_map, self.flip, dtype)
