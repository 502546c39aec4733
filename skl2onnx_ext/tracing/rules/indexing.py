"""Reading and writing parts of a frame or series: `[]`, `.loc` and `.iloc`.

A mask does not remove rows here. The selection keeps all of them, and carries the mask along, so that it can be written
back. Only a result that still has a mask is refused.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...ir.expressions.expr import FALSE, TRUE, Expr
from ...utils.arrays import F64, OBJECT
from ..broadcasting import as_array, as_column, cells_like, is_row_list, require_same_index
from ..cells import TEXT_DTYPE, Cell, as_mask, choose, literal, overwrite
from ..containers import List, may_equal, real_label
from ..cross_row import READS_OTHER_ROWS
from ..proxies import Accessor, Array, CurrentRow, Frame, Proxy, RowIndex, Rows, Scalar, Series
from ..registry import attribute, of_pandas, rule
from ..row_values import each_row, item_of
from ..session import current, current_place, refuse
from .common import change_in_place, column_at, find_open_column, leading_parts

_ALL = slice(None)


def mask_of(key: Any, rows: Rows) -> Expr:
    """The rows that `key` chooses."""
    if isinstance(key, CurrentRow) or (isinstance(key, slice) and key == _ALL):
        return TRUE
    if isinstance(key, RowIndex):
        require_same_index(key.rows_, rows)
        return key.rows_.mask
    if type(key) is int and key == 0 and (state := current().function):
        state.reads_first_row = True
    if not isinstance(key, Series | Array) or len(key.cells_) != 1:
        refuse(f"choosing rows by position or by label {READS_OTHER_ROWS[0]}", "Use a mask, or `apply(axis=1)`.")
    require_same_index(key.rows_, rows)
    return key.rows_.mask & as_mask(key.cells_[0])


def is_at_current_row(key: Any) -> bool:
    return isinstance(key[0] if isinstance(key, tuple) else key, CurrentRow)


def masked(rows: Rows, mask: Expr) -> Rows:
    return rows if mask is TRUE else replace(rows, mask=rows.mask & mask, place=current_place())


def _aligned(cell: Cell, value: Proxy, rows: Rows) -> Cell:
    """pandas gives NaN to the rows that `value` lacks."""
    if value.rows_.is_single and not rows.is_single:
        refuse(f"one row's value is given to a whole column, which {READS_OTHER_ROWS[0]}", READS_OTHER_ROWS[1])
    if isinstance(value, Scalar):
        return as_column(value)
    own = value.rows_
    require_same_index(own, rows)
    if own.mask is not rows.mask:
        if (own.index is None and own.mask is not TRUE) or own.index == "default" != rows.index:
            refuse("two different selections of rows are combined", "Use `np.where`, or the same mask on both sides.")
        if own.mask is not TRUE:
            cell = overwrite(~own.mask, literal(np.nan), cell)
    return cell.with_dtype(TEXT_DTYPE) if cell.dtype.kind == "U" else cell


def _as_data(value: Any, rows: Rows) -> Any:
    is_listed = rows.is_single and isinstance(value, list | tuple | np.ndarray)
    return as_array(value) if is_listed or is_row_list(value) else value


def column_cell(value: Any, rows: Rows) -> Cell:
    """For `X[label] = value`."""
    value = _as_data(value, rows)
    if not isinstance(value, Proxy):
        if np.ndim(value):
            refuse(f"a column is set to a fixed list of values, which {READS_OTHER_ROWS[0]}", "Use `map`.")
        return replace(literal(value), literal=None)
    if len(value.cells_) != 1:
        raise ValueError(f"Cannot set one column to {len(value.cells_)} columns")
    return _aligned(value.cells_[0], value, rows)


def set_column(X: Frame, label: Any, value: Any) -> None:
    if not X.columns_ and X.rows_.index is None and isinstance(value, Proxy):
        X.rows_ = replace(value.rows_, index=value.rows_.index or "default")
    _put(X, label, column_cell(value, X.rows_))


def _put(X: Frame, label: Any, cell: Cell) -> None:
    if isinstance(label, Scalar) and label in List(X.labels_):
        for i, (own, old) in enumerate(zip(X.labels_, X.cells_, strict=True)):
            if (condition := may_equal(label.cells_, own)) is not FALSE:
                X.columns_[i] = choose(condition, cell, old)
    elif (label := real_label(label, ()) if isinstance(label, Scalar) else label) in X.labels_:
        X.columns_[X.labels_.index(label)] = cell
    else:
        X.labels_.append(label)
        X.columns_.append(cell)


def _is_labels(key: Any) -> bool:
    return not isinstance(key, tuple | Scalar) and pd.api.types.is_list_like(key)


def _select(X: Frame, key: Any, by_position: bool = False) -> Frame | Series:
    """pandas itself finds the positions, in a frame that holds them."""
    key = real_label(key, X.labels_) if isinstance(key, Scalar) else key
    key = list(key) if _is_labels(key) and not isinstance(key, pd.Series) else key
    wanted = [] if by_position or isinstance(key, slice) else list(key) if _is_labels(key) else [key]
    extra = {label: cell for label in wanted if label not in X.labels_ and (cell := find_open_column(X, label))}
    if (state := current().function) and state.refusals:  # a line that was skipped may have made the column
        extra |= {label: literal(0.0) for label in wanted if label not in (*X.labels_, *extra)}
    if extra:
        X = Frame([*X.labels_, *extra], [*X.columns_, *extra.values()], X.rows_)
    positions = pd.Series(range(len(X.labels_)), pd.Index(X.labels_, tupleize_cols=False))
    found = positions.iloc[key] if by_position else positions.loc[key]
    if isinstance(found, pd.Series):
        return Frame([X.labels_[i] for i in found], [X.columns_[i] for i in found], X.rows_)
    return column_at(X, found)


@rule("DataFrame.__getitem__")
def get_item(X: Frame, key: Any) -> Any:
    key = key(X) if callable(key) else key
    if isinstance(key, Frame):
        return X.where(key)
    return _get(False, X, key) if isinstance(key, Proxy | slice) and not isinstance(key, Scalar) else _select(X, key)


@rule("DataFrame.__setitem__")
def set_item(X: Frame, key: Any, value: Any) -> None:
    if isinstance(key, Frame):
        X.mask(key.reindex(columns=X.labels_, fill_value=False), value, inplace=True)
    elif isinstance(key, Proxy | slice) and not isinstance(key, Scalar):
        _set(False, X, key, value)
    elif not _is_labels(key):
        set_column(X, key, value)
    else:
        labels = list(key)
        for label, cell in zip(labels, _cells_for(labels, value, X.rows_, by_label=False), strict=True):
            _put(X, label, replace(cell, literal=None))


def _cells_for(labels: list[Any], value: Any, rows: Rows, by_label: bool) -> list[Cell]:
    if isinstance(value, Frame) and (by_label or value.columns_[-1].open_columns):
        value = value.reindex(columns=labels) if by_label else leading_parts(value, len(labels))
    if isinstance(value, Mapping) and rows.is_single:
        value = [value.get(label, np.nan) for label in labels]
    if isinstance(value, list) and rows.is_single and len(value) == len(labels):
        return [column_cell(each, rows) for each in value]
    value = _as_data(value, rows)
    if isinstance(value, Scalar):
        return [_aligned(value.cell_, value, rows)] * len(labels)
    if not isinstance(value, Proxy):
        if np.ndim(value):
            return cells_like(Frame(labels, [literal(0)] * len(labels), rows), value, False)
        return [literal(value)] * len(labels)
    if len(value.cells_) != len(labels):
        raise ValueError("Columns must be same length as key")
    return [_aligned(cell, value, rows) for cell in value.cells_]


def _split_key(X: Any, key: Any) -> tuple[Any, Any]:
    rows, columns = [each(X) if callable(each) else each for each in (key if isinstance(key, tuple) else (key, _ALL))]
    if X.rows_.is_single and not isinstance(rows, Proxy | CurrentRow):
        rows = _ALL if np.ndim(rows) or isinstance(rows, slice) else CurrentRow()
    return rows, columns


def _get(by_position: bool, X: Any, key: Any) -> Any:
    rows, columns = _split_key(X, key)
    found = X if isinstance(X, Series) else _select(X, columns, by_position)
    if isinstance(rows, CurrentRow):
        return item_of(found.cell_) if isinstance(found, Series) and X.rows_.is_single else each_row(found)[0]
    return found.with_cells_(found.cells_, masked(X.rows_, mask_of(rows, X.rows_)))


def _set(by_position: bool, X: Any, key: Any, value: Any) -> None:
    chosen, columns = _split_key(X, key)
    mask = mask_of(chosen, X.rows_)
    rows = masked(X.rows_, mask)
    value = [value] if isinstance(chosen, CurrentRow) and not rows.is_single else value
    if isinstance(X, Series):
        (cell,) = _cells_for([None], value, rows, by_label=False)
        change_in_place(X, X.with_cells_([overwrite(mask, cell, X.cell_)]))
        return
    if by_position or isinstance(columns, slice):
        found = _select(X, columns, by_position)
        columns = found.labels_ if isinstance(found, Frame) else found.name
    labels = list(columns) if _is_labels(columns) else [columns]
    cells = _cells_for(labels, value, rows, by_label=not by_position and _is_labels(columns))
    for label, cell in zip(labels, cells, strict=True):
        is_old = not isinstance(label, Scalar) and label in X.labels_
        old = X.columns_[X.labels_.index(label)] if is_old else None
        _put(X, label, replace(_written(mask, cell, old), literal=None))


def _written(mask: Expr, new: Cell, old: Cell | None) -> Cell:
    """`.loc` keeps a column's dtype where it can, even if all rows are written. A new column is NaN in the others."""
    if old is None:
        return new if mask is TRUE else choose(mask, new, literal(np.nan), None if new.is_text else F64)
    if mask is not TRUE or (old.is_text == new.is_text and not old.is_categorical and not new.is_temporal):
        return overwrite(mask, new, old)
    return new.with_dtype(OBJECT) if old.dtype == OBJECT and not new.is_temporal else new


for _name, _by_position in (("loc", False), ("iloc", True), ("at", False), ("iat", True)):
    attribute(*of_pandas(_name))(lambda X, kind=_name: Accessor(kind, X))
    rule(f"{_name}.__getitem__")(lambda X, key, by_position=_by_position: _get(by_position, X, key))
    rule(f"{_name}.__setitem__")(lambda X, key, value, by_position=_by_position: _set(by_position, X, key, value))
rule("Series.__getitem__")(lambda X, key: _get(False, X, key))
rule("Series.__setitem__")(lambda X, key, value: _set(False, X, key, value))


@rule("Index.__getitem__")
def select_index(index: RowIndex, key: Any) -> Any:
    if index.rows_.is_single and isinstance(key, int):
        return CurrentRow()
    return RowIndex(masked(index.rows_, mask_of(key, index.rows_)))
