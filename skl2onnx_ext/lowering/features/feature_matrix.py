"""The matrix that the trees test."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...errors import OptionError
from ...onnx_utils.builder import Value
from ...passes.folding.features import CounterBin, Feature, Masked, Member, Plain, code_count
from ...passes.folding.piecewise import Steps
from ...utils.arrays import I32, I64, U8, Array, DType, grouped, starts
from .gather import Matrix, in_order, selected, side_by_side
from .lookups import looked_up, within

_MOST_SETS_A_STRIP = 64


def feature_matrix(
    matrices: Sequence[Matrix], features: Sequence[Feature], dtype: DType, by_trees: bool = False
) -> Matrix:
    """`by_trees` allows tree operators for lookups."""
    parts = []
    if plain := [f for f in features if isinstance(f, Plain)]:
        sources = selected(matrices, [f.source for f in plain], dtype)
        parts.append(Matrix(sources.value, {f: sources.position[f.source] for f in plain}))
    if masked := [f for f in features if isinstance(f, Masked)]:
        parts.append(Matrix.of(_masked(matrices, masked, dtype), masked))
    if steps := [f for f in features if isinstance(f, Steps)]:
        parts.append(looked_up(matrices, steps, dtype, by_trees))
    if members := [f for f in features if isinstance(f, Member)]:
        parts.append(_memberships(matrices, members, by_trees).cast(dtype))
    if bins := [f for f in features if isinstance(f, CounterBin)]:
        parts.append(Matrix.of(_counter_bins(matrices, bins, by_trees).cast(dtype), bins))
    return side_by_side(parts)


def working_bytes(features: Sequence[Feature], dtype: DType) -> int:
    """About how much memory a row takes while its features are computed."""
    cost = {Plain: 0, Member: 2, Masked: 4 * dtype.itemsize, Steps: 32, CounterBin: 80}
    derived = sum(2 if isinstance(each, Steps) and each.is_interval else cost[type(each)] for each in features)
    strips, width = _strips([each for each in features if isinstance(each, Member)])
    padding = sum(width - len(strip) for strip in strips)
    return derived and derived + 2 * dtype.itemsize * (len(features) + padding)


def _masked(matrices: Sequence[Matrix], features: Sequence[Masked], dtype: DType) -> Value:
    x = in_order(matrices, [f.source for f in features], dtype)
    low, high, fill = np.array([(f.low, f.high, f.fill) for f in features]).T
    filled = x if np.isnan(fill).all() else x.graph.where(x.apply("IsNaN"), fill, x)
    return x.graph.where(within(x, low, high), np.nan, filled)


def _strips(members: Sequence[Member]) -> tuple[list[list[Member]], int]:
    """Groups of sets of one column, and the width to which they are padded. That at most doubles their number."""
    by_code = grouped(members, lambda member: member.code)
    mean = -(-len(members) // max(len(by_code), 1))
    width = mean if len(by_code) == 1 else min(mean, _MOST_SETS_A_STRIP)
    return [sets[first : first + width] for sets in by_code.values() for first in range(0, len(sets), width)], width


def _memberships(matrices: Sequence[Matrix], members: Sequence[Member], by_trees: bool) -> Matrix:
    """One Gather serves all columns: each strip of its table answers for a few sets."""
    strips, width = _strips(members)
    heights = [code_count(strip[0].code, [member.rows for member in strip]) for strip in strips]
    tops, size = starts(heights), sum(heights) * width
    place = {member: (i, j) for i, strip in enumerate(strips) for j, member in enumerate(strip)}
    ones = np.sort(np.concatenate([(tops[i] + member.rows) * width + j for member, (i, j) in place.items()]))

    codes = [strip[0].code for strip in strips]
    rows = looked_up(matrices, codes, I32, by_trees).take(codes)
    graph = rows.graph
    if size <= 2 * len(ones) + 256:
        table = graph.constant(np.isin(np.arange(size), ones).reshape(-1, width), U8)
    else:
        table = graph.ones_at(graph.rising(ones), size, U8).reshape(-1, width)
    answers = graph.op("Gather", table, rows + tops if tops.any() else rows).reshape(-1, len(strips) * width)
    return Matrix(answers, {member: i * width + j for member, (i, j) in place.items()})


def _counter_bins(matrices: Sequence[Matrix], bins: Sequence[CounterBin], by_trees: bool) -> Value:
    counters, steps = bins[0].counters, bins[0].elements
    elements = looked_up(matrices, steps, I64, by_trees)
    graph = elements.value.graph
    if not graph.allows_ml("LabelEncoder", since=2):
        raise OptionError(
            "CatBoost's counters need the LabelEncoder operator of ai.onnx.ml 2, which the options rule out. "
            "Allow it, or refit with a one_hot_max_size above the number of levels."
        )
    keys = _weighted_sums(elements, steps, counters.weights) + np.arange(counters.weights.shape[1])
    graph.reserve(14 * len(counters.keys))
    known = {"keys_int64s": counters.keys.tolist() or [0], "values_int64s": counters.rows.tolist() or [0]}
    rows = graph.ml_op("LabelEncoder", keys, I64, default_int64=0, **known)
    index = [each.index for each in bins]
    place = rows.take(counters.combination[index]) + counters.offsets[index]
    return graph.constant(counters.bins).elements(place.reshape(-1), axis=0).reshape(-1, len(index))


def _weighted_sums(elements: Matrix, steps: Sequence[Steps], weights: Array) -> Value:
    """`elements @ weights` for mostly zero weights. The terms meet in a MatMul, because ReduceSum need not wrap."""
    terms = max(1, np.count_nonzero(weights, axis=0).max())
    used = np.argsort(weights.T == 0, axis=1, kind="stable")[:, :terms]
    products = (
        elements.take(steps[i] for i in used.ravel().tolist()) * np.take_along_axis(weights.T, used, axis=1).ravel()
    )
    return (products.reshape(-1, terms) @ np.ones((terms, 1), I64)).reshape(-1, len(used))
