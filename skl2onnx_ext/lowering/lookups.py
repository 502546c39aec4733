"""Step functions of the sources: by a range test, by a table over codes, or by a search among cuts."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..arrays import F32, F64, I32, I64, Array, DType, grouped, rounded, starts
from ..errors import UnsupportedModelError
from ..passes.steps import Coded, Steps
from .graph import Value
from .matrix import Matrix, in_order, joined_as

Way = Callable[[Value, Sequence[Steps], DType], Value]


def looked_up(matrices: Sequence[Matrix], steps: Sequence[Steps], dtype: DType) -> Matrix:
    parts = []
    for (way, compared_as, shared), alike in grouped(dict.fromkeys(steps), _group).items():
        x = in_order(matrices, [shared] if shared else [each.source for each in alike], compared_as)
        parts.append(Matrix.of(way(x, alike, dtype), alike))
    return joined_as(parts, dtype)


def within(x: Value, low: Array, high: Array) -> Value:
    """`low < x <= high`, where a `low` of NaN is no limit."""
    return ~(x <= low) & (x <= high)


def count_below(x: Value, cuts: Sequence[Array]) -> Value:
    """For each column of `x`, how many of its sorted cuts fail `x <= cut`. NaN fails all, padding included."""
    graph = x.graph
    span = 1 << max(len(each) for each in cuts).bit_length()
    top = np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max
    table = np.full((len(cuts), span), top, x.dtype)
    for row, own in zip(table, cuts, strict=True):
        row[: len(own)] = rounded(own, x.dtype)
    first = span * np.arange(len(cuts))
    step = max(span // 2, 1)
    count = graph.where(x <= table[:, step - 1], 0, step, I32)
    while step := step // 2:
        count = graph.where(x <= (count + (first + step - 1)).pick(table.ravel()), count, count + step)
    return count


def _group(steps: Steps) -> tuple[Way, DType, Coded | None]:
    """The range tests of one text broadcast its codes, which spares a copy for each test."""
    return *_way(steps), steps.source if isinstance(steps.source, Coded) and steps.is_interval else None


def _way(steps: Steps) -> tuple[Way, DType]:
    if isinstance(steps.source, Coded):
        return (_by_code_range if steps.is_interval else _by_code), I64
    source = steps.source
    for dtype in (F32, I64) if source.dtype.kind in "iu" else (F32, F64):
        if steps.fits(dtype) and (dtype != I64 or np.can_cast(source.dtype, I64)):
            return (_by_range if steps.is_interval else _by_search), dtype
    if steps.fits(F64):
        return _by_search, F64
    raise UnsupportedModelError(
        f"column {source.name!r} tells apart uint64 values that are too large for a double. Refit with it as text."
    )


def _either(inside: Value, steps: Sequence[Steps], dtype: DType) -> Value:
    outer, inner = np.array([each.values[:2] for each in steps]).T
    if (outer == 0).all() and (inner == 1).all():
        return inside
    return inside.graph.where(inside, inner, outer, dtype)


def _by_range(x: Value, steps: Sequence[Steps], dtype: DType) -> Value:
    low, high = np.array([rounded(each.cuts, x.dtype) for each in steps]).T
    return _either(within(x, low, high), steps, dtype)


def _by_code_range(codes: Value, steps: Sequence[Steps], dtype: DType) -> Value:
    low, high = np.array([each.cuts for each in steps]).T
    return _either(codes.equals(high), steps, dtype) if (high == low + 1).all() else _by_range(codes, steps, dtype)


def _by_code(codes: Value, steps: Sequence[Steps], dtype: DType) -> Value:
    counts = [len(each.source.levels) + 1 for each in steps if isinstance(each.source, Coded)]
    tables = [each.values[np.searchsorted(each.cuts, np.arange(n))] for each, n in zip(steps, counts, strict=True)]
    return _from_tables(codes, tables, dtype)


def _by_search(x: Value, steps: Sequence[Steps], dtype: DType) -> Value:
    if x.dtype.kind != "f":
        return _from_tables(count_below(x, [each.cuts for each in steps]), [each.values for each in steps], dtype)
    # One more cut at infinity leaves a last cell, which only NaN reaches.
    count = count_below(x, [np.append(rounded(each.cuts, x.dtype), np.inf) for each in steps])
    cell = x.graph.op("Min", count, [len(each.values) for each in steps])
    return _from_tables(cell, [np.append(each.values, each.missing) for each in steps], dtype)


def _from_tables(row: Value, tables: Sequence[Array], dtype: DType) -> Value:
    if len(tables) > 1:
        row = row + starts([len(table) for table in tables])
    return row.pick(np.concatenate(tables), dtype)
