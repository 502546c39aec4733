"""Making, indexing and rearranging numpy arrays and sparse matrices."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...ir.expressions.expr import TRUE, Expr
from ...utils.arrays import OBJECT
from ...utils.arrays import Array as RealArray
from ..broadcasting import as_array, cell_of, common_rows, elementwise, with_common_dtype
from ..casts import astype
from ..cells import Cell, as_mask, choose
from ..cross_row import READS_OTHER_ROWS
from ..fitted_state import indexable
from ..proxies import ONE_ROW, Array, CurrentRow, Proxy, RowCount, RowIndex, Scalar, SparseMatrix, has_proxy
from ..registry import attribute, rule
from ..row_values import each_row, item_of
from ..session import refuse
from .common import change_in_place
from .indexing import is_at_current_row, mask_of, masked

#: The number of rows in the arrays of positions that numpy rearranges.
_ROWS = 7


def rearranged(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Runs a numpy function that only moves values, on arrays in which each value tells its cell and its row.

    The result is refused unless one of its axes still runs through the rows in order.
    """
    arrays: list[tuple[Array, RealArray]] = []
    cells: list[Cell] = []

    def encoded(value: Any) -> Any:
        if isinstance(value, RowCount):
            return _ROWS
        if not isinstance(value, Proxy):
            return type(value)(map(encoded, value)) if isinstance(value, list | tuple) else value
        array = as_array(value)
        sizes = [-1 if axis == array.axis_ else 1 for axis in range(array.slots_.ndim)]
        row = 0 if array.axis_ is None else np.arange(_ROWS).reshape(sizes)
        arrays.append((array, np.asarray((len(cells) + array.slots_) * _ROWS + row)))
        cells.extend(array.store_)
        return arrays[-1][1]

    def array_of(result: RealArray, slots: RealArray, axis: int | None) -> Array:
        rows = common_rows(array for array, _ in arrays)
        if len(arrays) == 1 and np.shares_memory(result, arrays[0][1]):
            return Array(arrays[0][0].store_, slots, axis, rows)
        return Array.of(with_common_dtype([cells[i] for i in slots.flat]), slots.shape, axis, rows)

    def decoded(result: RealArray) -> Any:
        slots, row = np.divmod(result, _ROWS)
        if all(array.axis_ is None for array, _ in arrays):
            return array_of(result, slots, None) if result.ndim else item_of(cells[slots])
        for axis in (each for each in range(result.ndim) if result.shape[each] == _ROWS):
            first = np.take(slots, [0], axis)
            if (np.moveaxis(row, axis, -1) == np.arange(_ROWS)).all() and (slots == first).all():
                return array_of(result, first, axis)
        refuse(f"the rearrangement of an array {READS_OTHER_ROWS[0]}", "Keep one row for each row of the data.")

    result = function(*encoded(arguments), **{name: encoded(value) for name, value in keywords.items()})
    return list(map(decoded, result)) if isinstance(result, list) else decoded(np.asarray(result))


def _stacked(function: Callable[..., Any], parts: Any, *arguments: Any, **keywords: Any) -> Any:
    arrays = [as_array(each) for each in parts]
    if len({each.rows_.is_single for each in arrays}) > 1:
        refuse(f"stacking the data with a fixed array {READS_OTHER_ROWS[0]}", "Use `np.full(len(X), value)`.")
    return rearranged(function, arrays, *arguments, **keywords)


def _of_array(function: Callable[..., Any], X: Any, *arguments: Any, **keywords: Any) -> Any:
    return rearranged(function, as_array(X), *arguments, **keywords)


for _name in ("hstack", "vstack", "column_stack", "concatenate", "stack"):
    rule(f"numpy.{_name}")(partial(_stacked, getattr(np, _name)))
for _name in (
    *(
        "reshape",
        "ravel",
        "transpose",
        "squeeze",
        "expand_dims",
        "atleast_1d",
        "atleast_2d",
        "delete",
        "hsplit",
        "split",
    ),
    *("tile", "repeat", "flip", "fliplr", "swapaxes"),
):
    rule(f"numpy.{_name}")(partial(_of_array, getattr(np, _name)))
for _name in ("reshape", "ravel", "flatten", "transpose", "squeeze"):
    rule(f"ndarray.{_name}")(partial(rearranged, getattr(np.ndarray, _name)))
attribute("ndarray.T")(partial(rearranged, np.transpose))
rule("numpy.c_")(lambda *parts: _stacked(lambda arrays: np.c_[tuple(arrays)], parts))
rule("numpy.append")(lambda arr, values, axis=None: _stacked(np.concatenate, [arr, values], axis))


@rule("numpy.take")
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    if has_proxy(indices) and not has_proxy(a):
        return indexable(np.asarray(a))[indices]
    return rearranged(np.take, a, indices, axis)


@rule("numpy.array")
def array(X: Any, dtype: Any = None, *, copy: Any = True, order: Any = None, ndmin: int = 0) -> Any:
    if isinstance(X, SparseMatrix):
        refuse("`np.array` of a sparse matrix gives one object", "Use `.toarray()`.")
    result = as_array(X)
    if result.slots_.ndim < ndmin:
        result = result[(None,) * (ndmin - result.slots_.ndim)]
    return result.astype(dtype) if dtype is not None and dtype != result.dtype else result.copy() if copy else result


@rule("numpy.asarray", "numpy.ascontiguousarray", "numpy.asanyarray")
def asarray(X: Any, dtype: Any = None, order: Any = None) -> Any:
    return array(X, dtype, copy=False)


rule("numpy.copy")(lambda X: array(X))


@rule("numpy.full")
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    sizes = list(shape) if isinstance(shape, list | tuple) else [shape]
    counts = [(axis, each) for axis, each in enumerate(sizes) if isinstance(each, RowCount)]
    if len(counts) > 1 or (counts and isinstance(fill_value, Proxy)):
        refuse(f"an array of this shape {READS_OTHER_ROWS[0]}", "Give it one row for each row of the data.")
    axis, rows = (counts[0][0], counts[0][1].rows) if counts else (None, ONE_ROW)
    sizes = [1 if isinstance(each, RowCount) else each for each in sizes]
    own = fill_value.cell_.dtype if isinstance(fill_value, Scalar) else np.asarray(fill_value).dtype
    cell = astype(cell_of(fill_value), dtype or own, is_pandas=False)
    return Array.of([replace(cell, literal=None)] * int(np.prod(sizes)), sizes, axis, rows)


@rule("numpy.full_like")
def full_like(X: Any, fill_value: Any, dtype: Any = None) -> Any:
    like = as_array(X)
    return full(like.shape, fill_value, dtype or like.dtype)


for _name, _value in (("zeros", 0.0), ("empty", 0.0), ("ones", 1.0)):
    rule(f"numpy.{_name}")(lambda shape, dtype=None, *, value=_value: full(shape, value, dtype))
    rule(f"numpy.{_name}_like")(lambda X, dtype=None, *, value=_value: full_like(X, value, dtype))


@attribute("ndarray.shape", "sparse.shape")
def shape_of(X: Array) -> tuple[Any, ...]:
    return tuple(RowCount(X.rows_) if axis == X.axis_ else size for axis, size in enumerate(X.slots_.shape))


attribute("ndarray.ndim", "sparse.ndim")(lambda X: X.slots_.ndim)
attribute("ndarray.dtype", "sparse.dtype")(lambda X: X.example_().dtype)
rule("numpy.shape")(lambda X: X.shape)
rule("numpy.ndim")(lambda X: X.ndim)


def _view(X: Array, key: Any) -> tuple[Array, Expr]:
    """What `key` chooses of all rows, and the mask that it gives the rows."""
    parts, mask = list(key) if isinstance(key, tuple) else [key], TRUE
    if X.axis_ == 0 and parts[0] is not Ellipsis and parts[0] is not None:
        mask, parts[0] = mask_of(parts[0], X.rows_), slice(None)
    if has_proxy(parts):
        refuse("an array is indexed by the data", "Use `np.where`.")
    return rearranged(lambda positions: positions[tuple(parts)], X), mask


def _is_elementwise_mask(X: Array, key: Any) -> bool:
    return isinstance(key, Array) and key.slots_.shape == X.slots_.shape and key.slots_.ndim > 1


@rule("ndarray.__getitem__")
def get_item(X: Array, key: Any) -> Array:
    if _is_elementwise_mask(X, key):
        refuse(f"a mask of two axes flattens the array, which {READS_OTHER_ROWS[0]}", "Use `np.where`.")
    if isinstance(key, tuple) and len(key) == 2 and isinstance(key[0], RowIndex) and isinstance(key[1], Proxy):
        positions: Any = as_array(key[1])
        found: Any = np.take_along_axis(X[key[0]], positions if positions.ndim > 1 else positions[:, None], 1)
        return found if positions.ndim > 1 else found[:, 0]
    view, mask = _view(X, key)
    if is_at_current_row(key):
        return each_row(view)[0]
    return view if mask is TRUE else view.with_cells_(view.cells_, masked(X.rows_, mask))


@rule("ndarray.__setitem__")
def set_item(X: Array, key: Any, value: Any) -> None:
    def stored(condition: Expr, new: Cell, old: Cell) -> Cell:
        new = new if old.dtype == OBJECT else astype(new, old.dtype, is_pandas=False)
        return new.with_dtype(old.dtype) if condition is TRUE else choose(condition, new, old, old.dtype)

    if _is_elementwise_mask(X, key):
        change_in_place(X, elementwise(lambda old, hit, new: stored(as_mask(hit), new, old), X, key, value))
        return
    target, mask = _target(X, key)
    value = [value] if is_at_current_row(key) else value
    chosen = target.with_cells_(target.cells_, masked(X.rows_, mask))
    value = as_array(value) if isinstance(value, Proxy) else value
    change_in_place(target, elementwise(lambda old, new: stored(mask, new, old), chosen, value))


def _target(X: Array, key: Any) -> tuple[Array, Expr]:
    """Unlike `_view`, it shares the store of `X` even where numpy would copy."""
    view, mask = _view(X, key)
    parts = list(key) if isinstance(key, tuple) else [key]
    parts[0] = slice(None) if isinstance(parts[0], Proxy | CurrentRow) else parts[0]
    return Array(X.store_, X.slots_[tuple(parts)], view.axis_, X.rows_), mask


@rule("ndarray.__iter__")
def iterate(X: Array) -> Any:
    if X.axis_:
        return [X[i] for i in range(len(X.slots_))]
    return each_row(X)


@rule("sparse.toarray", "sparse.todense")
def toarray(X: SparseMatrix) -> Array:
    return Array.of(X.cells_, X.slots_.shape, rows=X.rows_)


@rule("scipy.sparse.csr_matrix", "scipy.sparse.csc_matrix", "sparse.tocsr", "sparse.tocsc")
def to_sparse(X: Any) -> SparseMatrix:
    dense = as_array(X)
    return SparseMatrix.of(dense.cells_, (1, dense.slots_.size), rows=dense.rows_)


@rule("scipy.sparse.hstack")
def sparse_hstack(blocks: Any, format: Any = None) -> SparseMatrix:
    return to_sparse(_stacked(np.hstack, blocks))
