"""The matrix that the trees test."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import numpy_helper

from ..arrays import I32, I64, U8, DType, grouped
from ..errors import OptionError
from ..passes.features import CounterBin, Feature, Masked, Member, Plain
from ..passes.steps import Steps
from .graph import Value
from .lookups import looked_up, within
from .matrix import Matrix, in_order, selected, side_by_side


def feature_matrix(matrices: Sequence[Matrix], features: Sequence[Feature], dtype: DType) -> Matrix:
    parts = []
    if plain := [f for f in features if isinstance(f, Plain)]:
        sources = selected(matrices, [f.source for f in plain], dtype)
        parts.append(Matrix(sources.value, {f: sources.position[f.source] for f in plain}))
    if masked := [f for f in features if isinstance(f, Masked)]:
        parts.append(Matrix.of(_masked(matrices, masked, dtype), masked))
    if steps := [f for f in features if isinstance(f, Steps)]:
        parts.append(looked_up(matrices, steps, dtype))
    if members := [f for f in features if isinstance(f, Member)]:
        parts.append(_memberships(matrices, members).cast(dtype))
    if bins := [f for f in features if isinstance(f, CounterBin)]:
        parts.append(Matrix.of(_counter_bins(matrices, bins).cast(dtype), bins))
    return side_by_side(parts)


def working_bytes(features: Sequence[Feature], dtype: DType) -> int:
    """About how much memory a row takes while its features are computed."""
    cost = {Plain: 0, Member: 2, Masked: 4 * dtype.itemsize, Steps: 32, CounterBin: 32}
    derived = sum(2 if isinstance(each, Steps) and each.is_interval else cost[type(each)] for each in features)
    return derived and derived + 2 * dtype.itemsize * len(features)


def _masked(matrices: Sequence[Matrix], features: Sequence[Masked], dtype: DType) -> Value:
    x = in_order(matrices, [f.source for f in features], dtype)
    low, high, fill = np.array([(f.low, f.high, f.fill) for f in features]).T
    filled = x if np.isnan(fill).all() else x.graph.where(x.apply("IsNaN"), fill, x)
    return x.graph.where(within(x, low, high), np.nan, filled)


def _memberships(matrices: Sequence[Matrix], members: Sequence[Member]) -> Matrix:
    by_code = grouped(members, lambda member: member.code)
    codes = looked_up(matrices, list(by_code), I32)
    graph, parts = codes.value.graph, []
    for code, sets in by_code.items():
        rows = np.concatenate([member.rows for member in sets])
        height = int(max(code.values.max(), code.missing, rows.max(initial=0))) + 1
        ones = rows * len(sets) + np.repeat(np.arange(len(sets)), [len(member.rows) for member in sets])
        if height * len(sets) <= 4 * len(ones) + 256:
            table = graph.constant(np.isin(np.arange(height * len(sets)), ones).reshape(height, -1), U8)
        else:  # the file lists only the ones, and the runtime fills the table once, when it loads
            zeros = _filled(graph.constant([height * len(sets)], I64), 0)
            values = _filled(graph.constant([len(ones)], I64), 1)
            table = graph.op("ScatterElements", zeros, graph.indices(ones), values).reshape(height, len(sets))
        parts.append(Matrix.of(graph.op("Gather", table, codes.take([code]).reshape(-1), width=len(sets)), sets))
    return side_by_side(parts)


def _filled(shape: Value, value: int) -> Value:
    return shape.apply("ConstantOfShape", dtype=U8, value=numpy_helper.from_array(np.array([value], U8)))


def _counter_bins(matrices: Sequence[Matrix], bins: Sequence[CounterBin]) -> Value:
    counters, steps = bins[0].counters, bins[0].elements
    elements = looked_up(matrices, steps, I64)
    graph = elements.value.graph
    if not graph.allows_ml("LabelEncoder", since=2):
        raise OptionError(
            "CatBoost's counters need the LabelEncoder operator of ai.onnx.ml 2, which the options rule out. "
            "Allow it, or refit with a one_hot_max_size above the number of levels."
        )
    weights = np.zeros((elements.value.width, counters.weights.shape[1]), I64)
    weights[[elements.position[each] for each in steps]] = counters.weights
    keys = elements.value @ weights + np.arange(weights.shape[1])
    graph.reserve(14 * len(counters.keys))
    known = {"keys_int64s": counters.keys.tolist() or [0], "values_int64s": counters.rows.tolist() or [0]}
    rows = graph.ml_op("LabelEncoder", keys, I64, default_int64=0, **known)
    index = [each.index for each in bins]
    place = rows.take(counters.combination[index]) + counters.offsets[index]
    return graph.constant(counters.bins).elements(place.reshape(-1), axis=0).reshape(-1, len(index))
