"""The single values and rows that code gets inside `apply` or a loop over the rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..ir.expressions.expr import FALSE, TRUE, Expr
from ..utils.arrays import F64, I64, OBJECT
from .broadcasting import with_common_dtype
from .cells import Cell, as_number, as_text, number
from .cross_row import DROPS_ROWS
from .paths import decide
from .proxies import ONE_ROW, Array, Frame, Row, Rows, Scalar, Series
from .session import current, refuse


def value_of(cell: Cell, is_python: bool = True) -> Any:
    """Missing text gets a path of its own, with a real NaN or None, so that `is` and `isinstance` see the truth."""
    session = current()
    if cell.alternative and cell.types:
        cell = _of_own_type(cell, *cell.types)
    if (cell.is_text or cell.is_nullable) and decide((cell.parts[0] if cell.parts else cell).is_missing):
        session.paths[-1].has_missing_value = True
        return pd.NA if cell.is_nullable else session.missing_text if cell.dtype == OBJECT else np.nan
    if cell.is_text:
        return Scalar(replace(cell, dtype=OBJECT, missing=FALSE, alternative=None))
    if cell.is_temporal:
        return Scalar(cell)
    dtype = {"f": F64, "i": I64, "u": I64}.get(cell.number_dtype.kind) if is_python else None
    computed = F64 if cell.is_widened else dtype or cell.expr.dtype
    return Scalar(Cell(cell.expr.cast(computed), dtype or cell.number_dtype), is_python)


def _of_own_type(cell: Cell, is_text: Expr, is_integer: Expr) -> Cell:
    """In a column of text and numbers, each type gets a path. Code that expects one of them raises for the other."""
    holds_text = decide(is_text)
    current().paths[-1].has_missing_value = True
    if holds_text:
        return as_text(cell)
    return number(as_number(cell).expr.cast(I64 if decide(is_integer) else F64))


def open_value_of(cell: Cell, may_be_none: bool = True) -> Any:
    """A value of a record. It has no path of its own for being missing, or each column would double their number."""
    if cell.is_text:
        return Scalar(replace(cell, dtype=OBJECT), may_be_none=True)
    value = value_of(cell.with_dtype(cell.number_dtype) if cell.is_nullable else cell)
    value.may_be_none_ = may_be_none
    return value


def item_of(cell: Cell, is_python: bool = False) -> Any:
    """An item of an array. A constant is given as it is."""
    is_python = is_python or cell.dtype == OBJECT
    if not cell.expr.is_constant or not cell.is_missing.is_constant or cell.is_temporal or cell.is_missing is TRUE:
        return value_of(cell, is_python)
    if cell.is_text:
        return cell.expr.parameter
    value = cell.number_dtype.type(cell.expr.parameter)
    return value.item() if is_python else value


def row_of(X: Frame) -> Row:
    """pandas gives a row the common dtype of the columns, or objects."""
    cells = with_common_dtype(X.cells_, is_pandas=True)
    is_python = any(each.dtype == OBJECT or each.is_temporal for each in cells)
    return Row(Frame(X.labels_, X.cells_ if is_python else cells, Rows()), is_python)


def require_all_rows(rows: Rows) -> None:
    """Call it where a loop over the rows starts."""
    if rows.mask is not TRUE:
        refuse(f"a loop over some of the rows {DROPS_ROWS[0]}", "Loop over all rows, or use `apply`.")
    current().has_iterated |= not rows.is_single


def each_row(X: Any) -> list[Any]:
    """A loop over the rows makes one turn."""
    if X.rows_.is_single and not decide(X.rows_.mask):
        return []
    require_all_rows(replace(X.rows_, mask=TRUE) if X.rows_.is_single else X.rows_)
    if isinstance(X, Frame):
        return [row_of(X)]
    if isinstance(X, Array) and X.slots_.ndim > 1:
        return [Array(X.store_, X.slots_[0], rows=ONE_ROW)]
    return [value_of(X.cells_[0], isinstance(X, Series) or X.cells_[0].dtype == OBJECT)]
