"""Between cells and real data: builds the frame or array that cells stand for, and reads one back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..ir.expressions.expr import Expr
from ..utils.arrays import BOOL, F64, OBJECT, Array
from ..utils.dates import from_milliseconds, to_milliseconds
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
    if cell.is_temporal:
        return from_milliseconds(values, cell.dtype)
    if cell.is_categorical:
        return _to_categorical(cell, values)
    if cell.is_text:
        texts = pd.Series([missing_text if each is None else each for each in values], dtype=OBJECT)
        return texts.astype(cell.dtype) if isinstance(cell.dtype, pd.StringDtype) else texts
    series = pd.Series(np.array(values))
    return series if cell.is_widened and not cell.is_nullable and series.isna().any() else series.astype(cell.dtype)


def _to_categorical(cell: Cell, values: Array) -> pd.Series:
    """A value that the dtype lacks becomes a new category."""
    series = pd.Series(values, dtype=OBJECT if cell.is_text else None)
    if (known := cell.dtype.categories) is None:
        return series.astype("category")
    keys = pd.Index(known.map(str) if cell.is_text else known, dtype=OBJECT)
    new = [each for each in series.dropna().unique().tolist() if each not in keys]
    codes = keys.append(pd.Index(new, dtype=OBJECT)).get_indexer(series.astype(OBJECT))
    categories = (
        known.append(pd.Index(new).astype(known.dtype if known.dtype.kind in "iuf" else OBJECT)) if new else known
    )
    return pd.Series(pd.Categorical.from_codes(codes, categories, cell.dtype.ordered))


def columns_of(data: Any) -> list[pd.Series]:
    if isinstance(data, pd.DataFrame):
        return [column for _, column in data.items()]
    if isinstance(data, pd.Series | pd.Categorical):
        return [pd.Series(data)]
    array = data.toarray() if sparse.issparse(data) else np.asarray(data)
    return [
        pd.Series(each, dtype=OBJECT if each.dtype.kind in "OU" else None) for each in array.reshape(len(array), -1).T
    ]


def from_real(column: pd.Series, is_text: bool) -> Array:
    """As an expression would hold it, but with None for missing text. Text among numbers becomes NaN."""
    if column.dtype.kind in "mM":
        return to_milliseconds(column)
    if is_text:
        if isinstance(column.dtype, pd.CategoricalDtype):  # iterating would give integer intervals float bounds
            column = column.cat.rename_categories(str)
        return np.array(
            [None if absent else str(each) for each, absent in zip(column, column.isna(), strict=True)], OBJECT
        )
    if isinstance(column.dtype, np.dtype) and column.dtype != OBJECT:
        return column.to_numpy()
    objects = column.astype(OBJECT)
    is_number = objects.map(lambda each: isinstance(each, int | float | np.number | np.bool_)).to_numpy(BOOL)
    return objects.where(is_number, np.nan).to_numpy(F64)
