"""Piecewise-constant functions of the sources: by comparisons, by a table over codes, or by binary search."""

from collections.abc import Callable, Sequence

import numpy as np

from ...errors import UnsupportedModelError
from ...onnx_utils.builder import Value
from ...passes.folding.piecewise import EncodedStrings, PiecewiseConstant
from ...passes.lookup_trees import lookup_trees
from ...utils.arrays import F32, F64, I64, Array, DType, astype_quiet, equal_nan, group_by, offsets
from ..cost_model import MAX_BINS_IN_LOOKUP_TREES
from ..tree_operator import emit_tree_ensemble_regressor
from .binary_search import emit_bin_index, emit_count_below
from .gather import KeyedTensor, emit_hstack_as, emit_selection

Method = Callable[[Value, Sequence[PiecewiseConstant], DType], Value]


def emit_lookups(
    sources: Sequence[KeyedTensor],
    functions: Sequence[PiecewiseConstant],
    dtype: DType,
    with_trees: bool = False,
) -> KeyedTensor:
    """Functions that use the same method are computed together. `with_trees` says that trees may replace a search."""
    parts = []
    for (method, comparison_dtype, shared), group in group_by(dict.fromkeys(functions), _group_key).items():
        inputs = [shared] if shared else [each.source for each in group]
        selection = emit_selection(sources, inputs, comparison_dtype)
        x, columns = selection.value, [selection.position[each] for each in inputs]
        if with_trees and method is _emit_by_search and _fits_lookup_trees(x, group):
            parts.append(
                KeyedTensor.of(emit_tree_ensemble_regressor(x.take(columns), *lookup_trees(group, x.dtype)), group)
            )
        else:
            parts.append(KeyedTensor.of(method(x.take(columns), group, dtype), group))
    return emit_hstack_as(parts, dtype)


def emit_in_range(x: Value, low: Array, high: Array) -> Value:
    """`low < x <= high`, where a `low` of NaN is no limit."""
    return ~(x <= low) & (x <= high)


def _group_key(function: PiecewiseConstant) -> tuple[Method, DType, EncodedStrings | None]:
    """The intervals of one text source form their own group, so that its codes are broadcast and not copied."""
    shared = function.source if isinstance(function.source, EncodedStrings) and function.is_interval else None
    return *_method_of(function), shared


def _method_of(function: PiecewiseConstant) -> tuple[Method, DType]:
    """The cheapest method, and the narrowest dtype in which its comparisons are exact."""
    source = function.source
    if isinstance(source, EncodedStrings):
        return (_emit_by_code_range if function.is_interval else _emit_by_code), I64
    method = _emit_by_range if function.is_interval else _emit_by_cut if _is_single_cut(function) else _emit_by_search
    for dtype in (F32, I64) if source.dtype.kind in "iu" else (F32, F64):
        if function.is_exact_in(dtype) and (dtype != I64 or np.can_cast(source.dtype, I64)):
            return method, dtype
    if function.is_exact_in(F64):
        return _emit_by_search, F64
    raise UnsupportedModelError(
        f"the model distinguishes uint64 values of column {source.name!r} that are too large for a double. "
        "Refit with the column as text."
    )


def _is_single_cut(function: PiecewiseConstant) -> bool:
    """Whether `x > cut` decides it, which is false for NaN."""
    return len(function.cuts) == 1 and function.missing == function.values[0]


def _emit_two_valued(inside: Value, functions: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    """Each function's second value where `inside` holds, else its first. For 0 and 1 that is `inside` itself."""
    outer, inner = np.array([each.values[:2] for each in functions]).T
    if (outer == 0).all() and (inner == 1).all():
        return inside
    return inside.graph.where(inside, inner, outer, dtype)


def _emit_by_cut(x: Value, functions: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    cuts = np.concatenate([astype_quiet(each.cuts, x.dtype) for each in functions])
    return _emit_two_valued(x.exceeds(cuts), functions, dtype)


def _emit_by_range(x: Value, functions: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    low, high = np.array([astype_quiet(each.cuts, x.dtype) for each in functions]).T
    return _emit_two_valued(emit_in_range(x, low, high), functions, dtype)


def _emit_by_code_range(codes: Value, functions: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    low, high = np.array([each.cuts for each in functions]).T
    inside = codes.equal(high) if (high == low + 1).all() else emit_in_range(codes, low, high)
    return _emit_two_valued(inside, functions, dtype)


def _emit_by_code(codes: Value, functions: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    counts = [len(each.source.categories) + 1 for each in functions if isinstance(each.source, EncodedStrings)]
    tables = [each.values[np.searchsorted(each.cuts, np.arange(n))] for each, n in zip(functions, counts, strict=True)]
    return _emit_table_lookup(codes, tables, dtype)


def _emit_by_search(x: Value, functions: Sequence[PiecewiseConstant], dtype: DType) -> Value:
    cuts = [each.cuts for each in functions]
    if x.dtype.kind != "f":
        return _emit_table_lookup(emit_count_below(x, cuts), [each.values for each in functions], dtype)
    tables = [np.append(each.values, each.missing) for each in functions]
    return _emit_table_lookup(emit_bin_index(x, cuts), tables, dtype)


def _fits_lookup_trees(x: Value, functions: Sequence[PiecewiseConstant]) -> bool:
    values = np.concatenate([np.append(each.values, each.missing) for each in functions])
    can_compare = x.dtype == F32 or (x.dtype == F64 and x.graph.target.ml_opset >= 3)
    is_small = len(values) <= MAX_BINS_IN_LOOKUP_TREES
    return can_compare and is_small and bool(equal_nan(astype_quiet(values, F32), values).all())


def _emit_table_lookup(index: Value, tables: Sequence[Array], dtype: DType) -> Value:
    """Column `i` of `index` selects from `tables[i]`."""
    if len(tables) > 1:
        index = index + offsets([len(table) for table in tables])
    return index.gather_from(np.concatenate(tables), dtype)
