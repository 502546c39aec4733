"""Rewrites splits on what the library sees into splits on the graph's own tensors, with the same outcome for every row.

For example, behind a StandardScaler the split `(x - 3) / 2 <= 0.5` becomes `x <= 4`, and the scaler needs no node.

The sorted thresholds of a column give each of its values a rank: the number of thresholds below it. The split with
threshold number `k` sends the ranks up to `k` left, so ranks are all that the trees need. Bisection tabulates the rank
as a piecewise-constant function of the source, and the shape of that function decides what the graph computes:

- monotone: nothing. The thresholds move onto the source (`RawFeature`).
- monotone except for one range that becomes missing: that range is set to NaN (`RangeAsMissing`).
- anything else, as behind an encoder: the rank is looked up (`PiecewiseConstant`).

A category set becomes a 0/1 feature (`SetMembership`), so that every folded split is a plain `<=`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...ir.ctr import Ctr, CtrTables
from ...ir.forest import Splits, unreadable_model_error
from ...ir.table import Column
from ...utils.arrays import F32, F64, I64, Array, DType, ReadOnlyArrays, astype_quiet, equal_nan, group_positions
from .bisection import thresholds_around
from .features import CtrBin, Feature, RangeAsMissing, RawFeature, SetMembership, may_be_nan
from .piecewise import EncodedStrings, PiecewiseConstant, Tabulated, tabulate, to_piecewise

#: The codes of a column with category sets: for a category in no set, for NaN, and from there on for the others.
_OTHER_CODE, _MISSING_CODE, _FIRST_CATEGORY_CODE = 0, 1, 2


@dataclass(frozen=True, eq=False)
class FoldedSplits(ReadOnlyArrays):
    """Original split `s` sends a row left exactly when new split `split_map[s]` does, or does not if `flip[s]`."""

    features: Sequence[Feature]
    splits: Splits
    split_map: Array
    flip: Array
    #: The dtype in which features and thresholds are compared.
    dtype: DType


@dataclass(frozen=True, eq=False)
class _RankSplits(ReadOnlyArrays):
    """The threshold splits `ids` of one column. Each sends the ranks up to its `rank` left, or right if `flip`."""

    ids: Array
    rank: Array
    missing_left: Array
    flip: Array


@dataclass(frozen=True, eq=False)
class _Rewrite:
    """What replaces the original splits `ids`. The other fields broadcast against `ids`."""

    ids: Array
    feature: Feature
    threshold: Array | float
    missing_left: Array | bool
    flip: Array | bool


def fold(splits: Splits, columns: Sequence[Column | Ctr], preferred: DType, widest: DType) -> FoldedSplits:
    """Compares in the dtype `preferred`, or in `widest` if a cast to float32 would move a value across a threshold.

    A column that does not fit even `widest`, such as large int64 values, has its rank looked up.
    """
    if ((splits.feature < 0) | (splits.feature >= len(columns))).any():
        raise unreadable_model_error("a split reads a column that does not exist")
    tables: list[Tabulated] = []  # of all columns, because those of one text source must get their codes together
    on_thresholds: dict[Tabulated, _RankSplits] = {}
    on_sets: list[tuple[Tabulated, Array, Array]] = []
    on_ctrs: list[tuple[Ctr, Array]] = []
    ctr_elements: dict[CtrTables, list[Tabulated]] = {}
    for index, has_sets, ids in _group_by_column(splits):
        column = columns[index]
        if isinstance(column, Ctr):
            on_ctrs.append((column, ids))
            if column.tables not in ctr_elements:
                ctr_elements[column.tables] = [tabulate(element) for element in column.tables.elements]
                tables += ctr_elements[column.tables]
        elif has_sets:
            members = np.unique(np.concatenate([splits.sets[i] for i in ids]))
            tables.append(_tabulate_codes(column, members))
            on_sets.append((tables[-1], ids, members))
        else:
            table, rank_splits = _tabulate_ranks(column, splits, ids)
            tables.append(table)
            on_thresholds[table] = rank_splits

    functions = dict(zip(tables, to_piecewise(tables), strict=True))
    monotone = {table: _monotone_ranks(functions[table]) for table in on_thresholds}
    needs_float64 = any(monotone[table] is not None and not functions[table].is_exact_in(F32) for table in monotone)
    dtype = widest if needs_float64 else preferred

    rewrites = []
    for table, rank_splits in on_thresholds.items():
        if (bin_ranks := monotone[table]) is not None and functions[table].is_exact_in(dtype):
            rewrites.append(_move_thresholds(functions[table], bin_ranks, rank_splits, dtype))
        else:
            rewrites.append(_look_up_ranks(functions[table], rank_splits))
    for table, ids, members in on_sets:
        rewrites += _test_membership(functions[table], splits, ids, members)
    for ctr, ids in on_ctrs:
        feature = CtrBin(ctr.tables, [functions[table] for table in ctr_elements[ctr.tables]], ctr.index)
        rewrites.append(_Rewrite(ids, feature, splits.threshold[ids], False, False))
    return _merge(rewrites, len(splits), dtype)


def _group_by_column(splits: Splits) -> list[tuple[int, bool, Array]]:
    """The column, whether the splits have sets, and their ids, for each such group."""
    group = 2 * splits.feature.astype(I64)
    group[list(splits.sets)] += 1
    runs = group_positions(group, np.arange(len(group)))
    return [(int(group[ids[0]] // 2), bool(group[ids[0]] % 2), ids) for ids in runs]


def _tabulate_ranks(column: Column, splits: Splits, ids: Array) -> tuple[Tabulated, _RankSplits]:
    """The column's rank, or NaN, for each bin of its source, and the splits restated on ranks.

    A column with only two outcomes, such as a one-hot column in a sparse matrix, is renumbered 0 and 1 even if one
    outcome is NaN. Each split then either separates the two (rank 0) or sends both the same way (rank 1).
    """
    if np.isnan(splits.threshold[ids]).any():
        raise unreadable_model_error("a threshold is not a number")
    thresholds, split_rank = np.unique(splits.threshold[ids], return_inverse=True)
    table = tabulate(column, thresholds)
    ranks = np.where(np.isnan(table.values), np.nan, np.searchsorted(thresholds, table.values))
    missing_left, never = splits.missing_left[ids], np.zeros(len(ids), bool)
    if len(np.unique(ranks)) > 2:
        return replace(table, values=ranks), _RankSplits(ids, split_rank, missing_left, flip=never)
    is_one = ~equal_nan(ranks, ranks[-1:])
    zero_goes_left, one_goes_left = (
        missing_left if np.isnan(rank) else rank <= split_rank for rank in (ranks[-1], ranks[is_one.argmax()])
    )
    rank_splits = _RankSplits(ids, (zero_goes_left == one_goes_left).astype(int), never, flip=~zero_goes_left)
    return replace(table, values=is_one.astype(F64)), rank_splits


def _monotone_ranks(function: PiecewiseConstant) -> Array | None:
    """The rank of each bin if they ascend or descend, else None. A single NaN bin takes its neighbour's rank."""
    ranks = function.values.copy()
    nan_bins = np.flatnonzero(np.isnan(ranks))
    if len(nan_bins):
        can_fill_nan = np.isnan(function.missing) or function.missing in ranks
        if len(nan_bins) > 1 or len(ranks) == 1 or not can_fill_nan or isinstance(function.source, EncodedStrings):
            return None
        ranks[nan_bins[0]] = ranks[nan_bins[0] - 1 if nan_bins[0] else 1]
    change = np.diff(ranks)
    return ranks if (change >= 0).all() or (change <= 0).all() else None


def _move_thresholds(function: PiecewiseConstant, bin_ranks: Array, splits: _RankSplits, dtype: DType) -> _Rewrite:
    """Restates each split on the source, given the monotone ranks of the source's bins.

    A split separates some lowest bins from the rest, so its new threshold is the upper bound of the last of them.
    Those bins went left if the ranks ascend, and right if they descend, which flips the split. If there are no such
    bins, every number goes the same way as the rest: the threshold is infinity, and the split flips once more.
    """
    upper_bounds = np.append(astype_quiet(function.cuts, dtype).astype(F64), np.inf)
    descends = bin_ranks[0] > bin_ranks[-1]
    if descends:
        n_lowest = np.searchsorted(-bin_ranks, -splits.rank, "left")
    else:
        n_lowest = np.searchsorted(bin_ranks, splits.rank, "right")
    threshold = np.where(n_lowest == 0, np.inf, upper_bounds[n_lowest - 1])
    flip = (n_lowest == 0) ^ descends

    feature: Feature = RawFeature(function.source)
    if len(nan_bins := np.flatnonzero(np.isnan(function.values))):
        low, high = upper_bounds[nan_bins[0] - 1] if nan_bins[0] else np.nan, upper_bounds[nan_bins[0]]
        fill = np.nan if np.isnan(function.missing) else upper_bounds[np.argmax(bin_ranks == function.missing)]
        feature, missing_left = RangeAsMissing(function.source, low, high, fill), splits.missing_left ^ flip
    elif function.source.dtype.kind != "f":  # no NaN can arrive, so choose the side that lets `prune` remove the split
        missing_left = threshold == np.inf
    elif np.isnan(function.missing):
        missing_left = splits.missing_left ^ flip
    else:  # an imputer: NaN goes where the imputed value went
        missing_left = (function.missing <= splits.rank) ^ flip
    return _Rewrite(splits.ids, feature, threshold, missing_left, flip ^ splits.flip)


def _look_up_ranks(function: PiecewiseConstant, splits: _RankSplits) -> _Rewrite:
    takes_all = splits.rank >= np.nanmax(np.append(function.values, [function.missing, -1]))
    threshold = np.where(takes_all, np.inf, splits.rank + 0.5)
    missing_left = splits.missing_left if may_be_nan(function) else takes_all
    return _Rewrite(splits.ids, function, threshold, missing_left, splits.flip)


def _tabulate_codes(column: Column, members: Array) -> Tabulated:
    """The column's code for each bin of its source. `members` is the sorted union of its sets."""
    table = tabulate(column, thresholds_around(members.tolist(), F64))
    member_codes = _FIRST_CATEGORY_CODE + np.searchsorted(members, table.values)
    codes = np.where(np.isin(table.values, members), member_codes, _OTHER_CODE)
    return replace(table, values=np.where(np.isnan(table.values), _MISSING_CODE, codes).astype(F64))


def _test_membership(code: PiecewiseConstant, splits: Splits, ids: Array, members: Array) -> list[_Rewrite]:
    """One feature for each distinct set. Members have the value 1 and went left, so `feature <= 0.5` is flipped."""
    features: dict[bytes, SetMembership] = {}
    rewrites = []
    for i in ids:
        codes = _FIRST_CATEGORY_CODE + np.searchsorted(members, np.unique(splits.sets[i]))
        codes = np.append(_MISSING_CODE, codes) if splits.missing_left[i] else codes
        rewrites.append(_Rewrite(i, features.setdefault(codes.tobytes(), SetMembership(code, codes)), 0.5, False, True))
    return rewrites


def _merge(rewrites: Sequence[_Rewrite], n_splits: int, dtype: DType) -> FoldedSplits:
    """Numbers the features, and keeps each distinct split once."""
    features: dict[Feature, int] = {}
    feature, threshold = np.zeros(n_splits, I64), np.zeros(n_splits)
    missing_left, flip = np.zeros(n_splits, bool), np.zeros(n_splits, bool)
    for each in rewrites:
        feature[each.ids] = features.setdefault(each.feature, len(features))
        threshold[each.ids], missing_left[each.ids], flip[each.ids] = each.threshold, each.missing_left, each.flip

    order = np.lexsort((missing_left, threshold, feature))
    is_first = np.ones(n_splits, bool)
    is_first[1:] = np.any([key[order][1:] != key[order][:-1] for key in (feature, threshold, missing_left)], axis=0)
    split_map = np.empty(n_splits, I64)
    split_map[order] = np.cumsum(is_first) - 1
    can_be_nan = np.array([may_be_nan(each) for each in features], bool)[feature]
    distinct = Splits(feature, threshold, missing_left, can_be_nan=can_be_nan).take(order[is_first])
    return FoldedSplits(list(features), distinct, split_map, flip, dtype)
