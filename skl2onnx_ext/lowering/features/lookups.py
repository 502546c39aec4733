"""Step functions of the sources: by a comparison or two, by a table over codes, or by a search among cuts."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...errors import UnsupportedModelError
from ...onnx_utils.builder import Value
from ...passes.folding.piecewise import EncodedStrings, PiecewiseConstant, equal_nan
from ...passes.lookup_trees import lookup_trees
from ...utils.arrays import F32, F64, I64, Array, DType, astype_quiet, group_by, offsets
from ..tree_operator import emit_tree_ensemble_regressor
from .binary_search import emit_bin_index, emit_count_below
from .gather import KeyedTensor, emit_hstack_as, emit_source_columns

Way = Callable[[Value, Sequence[PiecewiseConstant], DType], Value]


#: A cell takes several times more of the file in a tree than in a table.
_MOST_CELLS_IN_TREES = 2000


def emit_lookups(
    matrices: Sequence[KeyedTensor], steps: Sequence[PiecewiseConstant], dtype: DType, by_trees: bool = False
) -> KeyedTensor:
    """`by_trees` allows one tree operator in place of the dozens of nodes of a search."""
    parts = []
    for (way, compared_as, shared), alike in group_by(dict.fromkeys(steps), _group).items():
        x = emit_source_columns(matrices, [shared] if shared else [each.source for each in alike], compared_as)
        if by_trees and way is _by_search and _suits_trees(x, alike):
            parts.append(KeyedTensor.of(emit_tree_ensemble_regressor(x, *lookup_trees(alike, x.dtype)), alike))
        else:
            parts.append(KeyedTensor.of(way(x, alike, dtype), alike))
    return emit_hstack_as(parts, dtype)


def emit_in_range(x: Value, low: Array, high: Array) -> Value:
    """`low < x <= high`, where a `low` of NaN is no limit."""
    return ~(x <= low) & (x <= high)


def _group(steps: PiecewiseConstant) -> tuple[Way, DType, EncodedStrings | None]:
    """The range tests of one text broadcast its codes, which spares a copy for each test."""
    return *_way(steps), steps.source if isinstance(steps.source, EncodedStrings) and steps.is_interval else None


def _way(steps: PiecewiseConstant) -> tuple[Way, DType]:
    if isinstance(steps.source, EncodedStrings):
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


def _is_cut(steps: PiecewiseConstant) -> bool:
    return len(steps.cuts) == 1 and steps.missing == steps.values[0]


def _either(inside: Value, steps: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    outer, inner = np.array([each.values[:2] for each in steps]).T
    if (outer == 0).all() and (inner == 1).all():
        return inside
    return inside.graph.where(inside, inner, outer, dtype)


def _by_cut(x: Value, steps: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    return _either(x > np.concatenate([astype_quiet(each.cuts, x.dtype) for each in steps]), steps, dtype)


def _by_range(x: Value, steps: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    low, high = np.array([astype_quiet(each.cuts, x.dtype) for each in steps]).T
    return _either(emit_in_range(x, low, high), steps, dtype)


def _by_code_range(codes: Value, steps: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    low, high = np.array([each.cuts for each in steps]).T
    return _either(codes.equal(high), steps, dtype) if (high == low + 1).all() else _by_range(codes, steps, dtype)


def _by_code(codes: Value, steps: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    counts = [len(each.source.levels) + 1 for each in steps if isinstance(each.source, EncodedStrings)]
    tables = [each.values[np.searchsorted(each.cuts, np.arange(n))] for each, n in zip(steps, counts, strict=True)]
    return _from_tables(codes, tables, dtype)


def _by_search(x: Value, steps: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    if x.dtype.kind != "f":
        return _from_tables(emit_count_below(x, [each.cuts for each in steps]), [each.values for each in steps], dtype)
    cell = emit_bin_index(x, [each.cuts for each in steps])
    return _from_tables(cell, [np.append(each.values, each.missing) for each in steps], dtype)


def _suits_trees(x: Value, steps: Sequence[PiecewiseConstant]) -> bool:
    values = np.concatenate([np.append(each.values, each.missing) for each in steps])
    can_compare = x.dtype == F32 or (x.dtype == F64 and x.graph.target.ml_opset >= 3)
    return (
        can_compare and len(values) <= _MOST_CELLS_IN_TREES and bool(equal_nan(astype_quiet(values, F32), values).all())
    )


def _from_tables(row: Value, tables: Sequence[Array], dtype: DType) -> Value:
    if len(tables) > 1:
        row = row + offsets([len(table) for table in tables])
    return row.gather_from(np.concatenate(tables), dtype)
