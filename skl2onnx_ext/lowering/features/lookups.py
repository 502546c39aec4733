"""Step functions of the sources: by a comparison or two, by a table over codes, or by a search among cuts."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...errors import UnsupportedModelError
from ...onnx_utils.builder import Value
from ...passes.folding.piecewise import Coded, Steps, same
from ...passes.lookup_trees import search_trees
from ...utils.arrays import F32, F64, I64, Array, DType, grouped, rounded, starts
from ..tree_operator import tree_ensemble_regressor
from .binary_search import cell_among, count_below
from .gather import Matrix, in_order, joined_as

Way = Callable[[Value, Sequence[Steps], DType], Value]


#: A cell takes several times more of the file in a tree than in a table.
_MOST_CELLS_IN_TREES = 2000


def looked_up(matrices: Sequence[Matrix], steps: Sequence[Steps], dtype: DType, by_trees: bool = False) -> Matrix:
    """`by_trees` allows one tree operator in place of the dozens of nodes of a search."""
    parts = []
    for (way, compared_as, shared), alike in grouped(dict.fromkeys(steps), _group).items():
        x = in_order(matrices, [shared] if shared else [each.source for each in alike], compared_as)
        if by_trees and way is _by_search and _suits_trees(x, alike):
            parts.append(Matrix.of(tree_ensemble_regressor(x, *search_trees(alike, x.dtype)), alike))
        else:
            parts.append(Matrix.of(way(x, alike, dtype), alike))
    return joined_as(parts, dtype)


def within(x: Value, low: Array, high: Array) -> Value:
    """`low < x <= high`, where a `low` of NaN is no limit."""
    return ~(x <= low) & (x <= high)


def _group(steps: Steps) -> tuple[Way, DType, Coded | None]:
    """The range tests of one text broadcast its codes, which spares a copy for each test."""
    return *_way(steps), steps.source if isinstance(steps.source, Coded) and steps.is_interval else None


def _way(steps: Steps) -> tuple[Way, DType]:
    if isinstance(steps.source, Coded):
        return (_by_code_range if steps.is_interval else _by_code), I64
    source = steps.source
    for dtype in (F32, I64) if source.dtype.kind in "iu" else (F32, F64):
        if steps.fits(dtype) and (dtype != I64 or np.can_cast(source.dtype, I64)):
            return (_by_range if steps.is_interval else _by_cut if _is_cut(steps) else _by_search), dtype
    if steps.fits(F64):
        return _by_search, F64
    raise UnsupportedModelError(
        f"column {source.name!r} tells apart uint64 values that are too large for a double. Refit with it as text."
    )


def _is_cut(steps: Steps) -> bool:
    return len(steps.cuts) == 1 and steps.missing == steps.values[0]


def _either(inside: Value, steps: Sequence[Steps], dtype: DType) -> Value:
    outer, inner = np.array([each.values[:2] for each in steps]).T
    if (outer == 0).all() and (inner == 1).all():
        return inside
    return inside.graph.where(inside, inner, outer, dtype)


def _by_cut(x: Value, steps: Sequence[Steps], dtype: DType) -> Value:
    return _either(x > np.concatenate([rounded(each.cuts, x.dtype) for each in steps]), steps, dtype)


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
    cell = cell_among(x, [each.cuts for each in steps])
    return _from_tables(cell, [np.append(each.values, each.missing) for each in steps], dtype)


def _suits_trees(x: Value, steps: Sequence[Steps]) -> bool:
    values = np.concatenate([np.append(each.values, each.missing) for each in steps])
    can_compare = x.dtype == F32 or (x.dtype == F64 and x.graph.target.ml_opset >= 3)
    return can_compare and len(values) <= _MOST_CELLS_IN_TREES and bool(same(rounded(values, F32), values).all())


def _from_tables(row: Value, tables: Sequence[Array], dtype: DType) -> Value:
    if len(tables) > 1:
        row = row + starts([len(table) for table in tables])
    return row.pick(np.concatenate(tables), dtype)
