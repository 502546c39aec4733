"""The matrix of features that the trees split on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...errors import OptionError
from ...onnx_utils.builder import Value
from ...passes.folding.features import CtrBin, Feature, RangeAsMissing, RawFeature, SetMembership, code_count
from ...passes.folding.piecewise import PiecewiseConstant
from ...utils.arrays import I32, I64, U8, Array, DType, group_by, offsets
from .. import cost_model
from .gather import KeyedTensor, emit_hstack, emit_selection, emit_source_columns
from .lookups import emit_in_range, emit_lookups


@dataclass(frozen=True, eq=False)
class SetTable:
    """Category sets as one `[height, width]` table of zeros and ones.

    The sets on one column form groups of at most `width`. Each group has a row for each code, and the groups are
    stacked. Gathering the row for each group's code gives `[rows, groups, width]`.
    """

    #: `[groups]`: the function that gives its code, and the row of its code 0.
    codes: Sequence[PiecewiseConstant]
    first_rows: Array
    height: int
    width: int
    #: In the flattened table, ascending.
    ones: Array
    #: Of each set, in the gathered `[rows, groups * width]`.
    position: Mapping[SetMembership, int]

    @classmethod
    def of(cls, sets: Sequence[SetMembership]) -> SetTable:
        groups, width = _set_groups(sets)
        heights = [code_count(group[0].code, [each.codes for each in group]) for group in groups]
        first_rows = offsets(heights)
        place = {each: (i, j) for i, group in enumerate(groups) for j, each in enumerate(group)}
        ones = np.sort(np.concatenate([(first_rows[i] + each.codes) * width + j for each, (i, j) in place.items()]))
        position = {each: i * width + j for each, (i, j) in place.items()}
        return cls([group[0].code for group in groups], first_rows, sum(heights), width, ones, position)


def emit_feature_matrix(
    sources: Sequence[KeyedTensor], features: Sequence[Feature], dtype: DType, with_trees: bool = False
) -> KeyedTensor:
    """For `with_trees`, see `emit_lookups`."""
    return emit_hstack([each.cast(dtype) for each in emit_feature_parts(sources, features, dtype, with_trees)])


def emit_feature_parts(
    sources: Sequence[KeyedTensor], features: Sequence[Feature], dtype: DType, with_trees: bool = False
) -> list[KeyedTensor]:
    """A matrix for each class of features. Those of sets and CTRs are of uint8, and the others of `dtype`."""
    parts = []
    if raw := [f for f in features if isinstance(f, RawFeature)]:
        selection = emit_selection(sources, [f.source for f in raw], dtype)
        parts.append(KeyedTensor(selection.value, {f: selection.position[f.source] for f in raw}))
    if ranges := [f for f in features if isinstance(f, RangeAsMissing)]:
        parts.append(KeyedTensor.of(_emit_ranges_as_missing(sources, ranges, dtype), ranges))
    if functions := [f for f in features if isinstance(f, PiecewiseConstant)]:
        parts.append(emit_lookups(sources, functions, dtype, with_trees))
    if sets := [f for f in features if isinstance(f, SetMembership)]:
        parts.append(_emit_memberships(sources, sets, with_trees))
    if ctrs := [f for f in features if isinstance(f, CtrBin)]:
        parts.append(KeyedTensor.of(_emit_ctr_bins(sources, ctrs, with_trees), ctrs))
    return parts


def working_bytes(features: Sequence[Feature], dtype: DType) -> int:
    """An estimate of the memory per row that `emit_feature_matrix` needs. Zero if all features are raw."""
    bytes_by_class = {
        RawFeature: 0,
        RangeAsMissing: cost_model.COPIES_PER_RANGE_AS_MISSING * dtype.itemsize,
        PiecewiseConstant: cost_model.BYTES_PER_LOOKUP,
        SetMembership: cost_model.BYTES_PER_INDICATOR,
        CtrBin: cost_model.BYTES_PER_CTR,
    }
    temporary = sum(
        cost_model.BYTES_PER_INDICATOR
        if isinstance(f, PiecewiseConstant) and f.is_interval
        else bytes_by_class[type(f)]
        for f in features
    )
    if not temporary:
        return 0
    groups, width = _set_groups([f for f in features if isinstance(f, SetMembership)])
    n_columns = len(features) + sum(width - len(group) for group in groups)
    return temporary + 2 * dtype.itemsize * n_columns  # the parts, and their concatenation


def _emit_ranges_as_missing(sources: Sequence[KeyedTensor], features: Sequence[RangeAsMissing], dtype: DType) -> Value:
    x = emit_source_columns(sources, [f.source for f in features], dtype)
    low, high, fill = np.array([(f.low, f.high, f.fill) for f in features]).T
    filled = x if np.isnan(fill).all() else x.graph.where(x.emit("IsNaN"), fill, x)
    return x.graph.where(emit_in_range(x, low, high), np.nan, filled)


def _set_groups(sets: Sequence[SetMembership]) -> tuple[list[list[SetMembership]], int]:
    """Groups of sets on the same column, and the width to which all are padded. Padding at most doubles the sets."""
    by_code = group_by(sets, lambda each: each.code)
    mean = -(-len(sets) // max(len(by_code), 1))
    width = mean if len(by_code) == 1 else min(mean, cost_model.MAX_SETS_PER_GROUP)
    return [alike[first : first + width] for alike in by_code.values() for first in range(0, len(alike), width)], width


def _emit_memberships(sources: Sequence[KeyedTensor], sets: Sequence[SetMembership], with_trees: bool) -> KeyedTensor:
    """Evaluates all category sets with one Gather."""
    table = SetTable.of(sets)
    codes = emit_lookups(sources, table.codes, I32, with_trees).take(table.codes)
    graph, size = codes.graph, table.height * table.width
    if size <= cost_model.SPARSE_TABLE_BYTES_PER_ONE * len(table.ones) + cost_model.SPARSE_TABLE_BYTES:
        stored = graph.constant(np.isin(np.arange(size), table.ones).reshape(-1, table.width), U8)
    else:
        stored = graph.emit_indicator(graph.emit_delta_encoded(table.ones), size, U8).reshape(-1, table.width)
    is_member = graph.emit("Gather", stored, codes + table.first_rows if table.first_rows.any() else codes)
    return KeyedTensor(is_member.reshape(-1, len(table.codes) * table.width), dict(table.position.items()))


def _emit_ctr_bins(sources: Sequence[KeyedTensor], ctrs: Sequence[CtrBin], with_trees: bool) -> Value:
    """The three steps that `CtrTables` lists, for all CTRs of a model at once."""
    tables, functions = ctrs[0].tables, ctrs[0].elements
    elements = emit_lookups(sources, functions, I64, with_trees)
    graph = elements.value.graph
    if not graph.target.allows_ml("LabelEncoder", since=2):
        raise OptionError(
            "its CTR features need the LabelEncoder operator of ai.onnx.ml 2, which the options rule out. "
            "Allow it, or refit with a one_hot_max_size above the number of categories."
        )
    keys = _emit_sparse_product(elements, functions, tables.weights) + np.arange(tables.weights.shape[1])
    graph.reserve(cost_model.BYTES_PER_CTR_KEY * len(tables.keys))
    mapping = {"keys_int64s": tables.keys.tolist() or [0], "values_int64s": tables.rows.tolist() or [0]}
    table_rows = graph.emit_ml("LabelEncoder", keys, I64, default_int64=0, **mapping)
    index = [ctr.index for ctr in ctrs]
    position = table_rows.take(tables.projection[index]) + tables.offsets[index]
    return graph.constant(tables.bins).gather_elements(position.reshape(-1), axis=0).reshape(-1, len(index))


def _emit_sparse_product(elements: KeyedTensor, functions: Sequence[PiecewiseConstant], weights: Array) -> Value:
    """`elements @ weights` for mostly zero weights. A MatMul adds the terms, because ReduceSum need not wrap around."""
    n_terms = max(1, np.count_nonzero(weights, axis=0).max())
    used = np.argsort(weights.T == 0, axis=1, kind="stable")[:, :n_terms]
    factors = elements.take(functions[i] for i in used.ravel().tolist())
    products = factors * np.take_along_axis(weights.T, used, axis=1).ravel()
    return (products.reshape(-1, n_terms) @ np.ones((n_terms, 1), I64)).reshape(-1, len(used))
