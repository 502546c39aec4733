"""The matrix that the trees test."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...errors import OptionError
from ...onnx_utils.builder import Value
from ...passes.folding.features import CtrBin, Feature, RangeAsMissing, RawFeature, SetMembership, code_count
from ...passes.folding.piecewise import PiecewiseConstant
from ...utils.arrays import I32, I64, U8, Array, DType, group_by, offsets
from .gather import KeyedTensor, emit_hstack, emit_selection, emit_source_columns
from .lookups import emit_in_range, emit_lookups

_MOST_SETS_A_STRIP = 64


def emit_feature_matrix(
    matrices: Sequence[KeyedTensor], features: Sequence[Feature], dtype: DType, by_trees: bool = False
) -> KeyedTensor:
    """`by_trees` allows tree operators for lookups."""
    parts = []
    if plain := [f for f in features if isinstance(f, RawFeature)]:
        sources = emit_selection(matrices, [f.source for f in plain], dtype)
        parts.append(KeyedTensor(sources.value, {f: sources.position[f.source] for f in plain}))
    if masked := [f for f in features if isinstance(f, RangeAsMissing)]:
        parts.append(KeyedTensor.of(_masked(matrices, masked, dtype), masked))
    if steps := [f for f in features if isinstance(f, PiecewiseConstant)]:
        parts.append(emit_lookups(matrices, steps, dtype, by_trees))
    if members := [f for f in features if isinstance(f, SetMembership)]:
        parts.append(_memberships(matrices, members, by_trees).cast(dtype))
    if bins := [f for f in features if isinstance(f, CtrBin)]:
        parts.append(KeyedTensor.of(_counter_bins(matrices, bins, by_trees).cast(dtype), bins))
    return emit_hstack(parts)


def working_bytes(features: Sequence[Feature], dtype: DType) -> int:
    """About how much memory a row takes while its features are computed."""
    cost = {RawFeature: 0, SetMembership: 2, RangeAsMissing: 4 * dtype.itemsize, PiecewiseConstant: 32, CtrBin: 80}
    derived = sum(
        2 if isinstance(each, PiecewiseConstant) and each.is_interval else cost[type(each)] for each in features
    )
    strips, width = _strips([each for each in features if isinstance(each, SetMembership)])
    padding = sum(width - len(strip) for strip in strips)
    return derived and derived + 2 * dtype.itemsize * (len(features) + padding)


def _masked(matrices: Sequence[KeyedTensor], features: Sequence[RangeAsMissing], dtype: DType) -> Value:
    x = emit_source_columns(matrices, [f.source for f in features], dtype)
    low, high, fill = np.array([(f.low, f.high, f.fill) for f in features]).T
    filled = x if np.isnan(fill).all() else x.graph.where(x.apply("IsNaN"), fill, x)
    return x.graph.where(emit_in_range(x, low, high), np.nan, filled)


def _strips(members: Sequence[SetMembership]) -> tuple[list[list[SetMembership]], int]:
    """Groups of sets of one column, and the width to which they are padded. That at most doubles their number."""
    by_code = group_by(members, lambda member: member.code)
    mean = -(-len(members) // max(len(by_code), 1))
    width = mean if len(by_code) == 1 else min(mean, _MOST_SETS_A_STRIP)
    return [sets[first : first + width] for sets in by_code.values() for first in range(0, len(sets), width)], width


def _memberships(matrices: Sequence[KeyedTensor], members: Sequence[SetMembership], by_trees: bool) -> KeyedTensor:
    """One Gather serves all columns: each strip of its table answers for a few sets."""
    strips, width = _strips(members)
    heights = [code_count(strip[0].code, [member.rows for member in strip]) for strip in strips]
    tops, size = offsets(heights), sum(heights) * width
    place = {member: (i, j) for i, strip in enumerate(strips) for j, member in enumerate(strip)}
    ones = np.sort(np.concatenate([(tops[i] + member.rows) * width + j for member, (i, j) in place.items()]))

    codes = [strip[0].code for strip in strips]
    rows = emit_lookups(matrices, codes, I32, by_trees).take(codes)
    graph = rows.graph
    if size <= 2 * len(ones) + 256:
        table = graph.constant(np.isin(np.arange(size), ones).reshape(-1, width), U8)
    else:
        table = graph.ones_at(graph.rising(ones), size, U8).reshape(-1, width)
    answers = graph.op("Gather", table, rows + tops if tops.any() else rows).reshape(-1, len(strips) * width)
    return KeyedTensor(answers, {member: i * width + j for member, (i, j) in place.items()})


def _counter_bins(matrices: Sequence[KeyedTensor], bins: Sequence[CtrBin], by_trees: bool) -> Value:
    counters, steps = bins[0].counters, bins[0].elements
    elements = emit_lookups(matrices, steps, I64, by_trees)
    graph = elements.value.graph
    if not graph.allows_ml("LabelEncoder", since=2):
        raise OptionError(
            "CatBoost's counters need the LabelEncoder operator of ai.onnx.ml 2, which the options rule out. "
            "Allow it, or refit with a one_hot_max_size above the number of levels."
        )
    keys = _weighted_sums(elements, steps, counters.weights) + np.arange(counters.weights.shape[1])
    graph.reserve(14 * len(counters.keys))
    known = {"keys_int64s": counters.keys.tolist() or [0], "values_int64s": counters.rows.tolist() or [0]}
    rows = graph.emit_ml("LabelEncoder", keys, I64, default_int64=0, **known)
    index = [each.index for each in bins]
    place = rows.take(counters.combination[index]) + counters.offsets[index]
    return graph.constant(counters.bins).elements(place.reshape(-1), axis=0).reshape(-1, len(index))


def _weighted_sums(elements: KeyedTensor, steps: Sequence[PiecewiseConstant], weights: Array) -> Value:
    """`elements @ weights` for mostly zero weights. The terms meet in a MatMul, because ReduceSum need not wrap."""
    terms = max(1, np.count_nonzero(weights, axis=0).max())
    used = np.argsort(weights.T == 0, axis=1, kind="stable")[:, :terms]
    products = (
        elements.take(steps[i] for i in used.ravel().tolist()) * np.take_along_axis(weights.T, used, axis=1).ravel()
    )
    return (products.reshape(-1, terms) @ np.ones((terms, 1), I64)).reshape(-1, len(used))
