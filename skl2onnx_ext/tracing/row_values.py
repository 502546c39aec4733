"""The single values and rows that code gets inside `apply` or a loop over the rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..ir.expressions.expr import FALSE, TRUE
from ..utils.arrays import F64, I64, OBJECT
from .broadcasting import with_common_dtype
from .cells import Cell
from .cross_row import DROPS_ROWS
from .paths import decide
from .proxies import Array, Frame, Row, Rows, Scalar, Series
from .session import current, refuse


def value_of(cell: Cell, is_python: bool = True) -> Any:
    """Missing text gets a path of its own, with a real NaN or None, so that `is` and `isinstance` see the truth."""
    session = current()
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


def row_of(X: Frame | Array) -> Row:
    """pandas gives a row the common dtype of the columns, or objects."""
    cells = with_common_dtype(X.cells_, is_pandas=True)
    labels = X.labels_ if isinstance(X, Frame) else range(len(cells))
    is_python = any(each.dtype == OBJECT or each.is_temporal for each in cells)
    return Row(Frame(labels, X.cells_ if is_python else cells, Rows()), is_python)


def require_all_rows(rows: Rows) -> None:
    """Call it where a loop over the rows starts."""
    if rows.mask is not TRUE:
        refuse(f"a loop over some of the rows {DROPS_ROWS[0]}", "Loop over all rows, or use `apply`.")
    current().has_iterated = True


def each_row(X: Any) -> list[Any]:
    """A loop over the rows makes one turn."""
    require_all_rows(X.rows_)
    if isinstance(X, Frame) or (isinstance(X, Array) and X.slots_.ndim > 1):
        return [row_of(X)]
    return [value_of(X.cells_[0], isinstance(X, Series) or X.cells_[0].dtype == OBJECT)]
