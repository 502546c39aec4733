"""Between cells and real data: builds the frame or array that cells stand for, and reads one back."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..ir.expressions.expr import Expr
from ..probing.data import as_series
from ..utils.arrays import BOOL, F64, OBJECT, Array
from ..utils.dates import to_milliseconds
from .cells import Cell
from .proxies import Frame, Proxy, Series, SparseMatrix


def exprs_of(cells: Sequence[Cell]) -> list[Expr]:
    """The expressions whose values `to_real` takes: for each cell its own, and for text also its mask."""
    return [expr for cell in cells for expr in ((cell.expr, cell.missing) if cell.is_text else (cell.expr,))]


def values_by_cell(cells: Sequence[Cell], arrays: Sequence[Array]) -> Iterator[Array]:
    """From the values of `exprs_of(cells)`, with None for missing text."""
    remaining = iter(arrays)
    for cell in cells:
        values = next(remaining)
        yield np.where(next(remaining), np.array(None), values) if cell.is_text else values


def to_real(like: Proxy, arrays: Sequence[Array], missing_text: Any, index: Any = None) -> Any:
    cells = like.cells_
    values = list(values_by_cell(cells, arrays))
    if not isinstance(like, Frame | Series) and all(getattr(each.dtype, "kind", "O") in "biuf" for each in cells):
        matrix = np.column_stack(values)
        matrix = matrix.astype(cells[0].dtype) if cells[0].dtype.kind == "f" or (matrix == matrix).all() else matrix
        return (
            sparse.csr_matrix(matrix) if isinstance(like, SparseMatrix) else matrix.reshape(-1, *like.slots_.shape[1:])
        )
    columns = [_to_series(cell, each, missing_text) for cell, each in zip(cells, values, strict=True)]
    if isinstance(like, Series):
        return columns[0].rename(like.name).set_axis(columns[0].index if index is None else index)
    frame = pd.DataFrame(dict(enumerate(columns)))
    if isinstance(like, Frame):
        return frame.set_axis(like.labels_, axis=1).set_axis(frame.index if index is None else index)
    return frame.to_numpy(OBJECT if cells[0].dtype == OBJECT else None).reshape(-1, *like.slots_.shape[1:])


def _to_series(cell: Cell, values: Array, missing_text: Any) -> pd.Series:
    if cell.is_text and not cell.is_categorical:
        texts = [missing_text if each is None else each for each in values]
        return as_series(texts, cell.dtype if isinstance(cell.dtype, pd.StringDtype) else OBJECT)
    return as_series(values, cell.dtype)


def from_real(column: pd.Series, is_text: bool) -> Array:
    """As an expression would hold it, but with None for missing text. Text among numbers becomes NaN."""
    if column.dtype.kind in "mM":
        return to_milliseconds(column)
    if is_text:
        if isinstance(column.dtype, pd.CategoricalDtype):  # iterating would give integer intervals float bounds
            column = column.cat.rename_categories(str)
        texts = [None if absent else str(each) for each, absent in zip(column, column.isna(), strict=True)]
        return np.array(texts, OBJECT)
    if isinstance(column.dtype, np.dtype) and column.dtype != OBJECT:
        return column.to_numpy()
    objects = column.astype(OBJECT)
    is_number = objects.map(lambda each: isinstance(each, int | float | np.number | np.bool_)).to_numpy(BOOL)
    return objects.where(is_number, np.nan).to_numpy(F64)
