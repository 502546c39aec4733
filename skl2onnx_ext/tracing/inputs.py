"""The proxy that stands for a step's input, and the columns that the proxies of its result stand for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..ir.conditions import input_of
from ..ir.expressions.expr import Expr, inputs_of, is_in, where
from ..ir.missing_text import EMPTY_TEXT, ESCAPED_NAN, MISSING, is_resolved, reads_nan_as_missing
from ..ir.table import N_INSPECTED_ROWS, Column, Table
from ..utils.arrays import OBJECT, Array
from .broadcasting import with_common_dtype
from .cells import Cell
from .proxies import Array as ArrayProxy
from .proxies import Frame, Proxy, Rows, Series, SparseMatrix
from .session import refused_value


def cell_of_column(column: Column) -> Cell:
    expr = input_of(column)
    dtype = column.pandas_dtype or (OBJECT if column.is_extension_dtype else column.dtype)
    if column.is_text and column.unsupported_dtype:
        problem = f"column {column.name!r} holds {column.unsupported_dtype}, but is declared as text"
        return Cell(refused_value(np.dtype(float), problem, "Declare dates as DoubleTensorType."), dtype)
    if not column.is_text:
        return Cell(expr, dtype)
    missing = [*MISSING, *([] if column.source.has_empty_text and not is_resolved(column) else [""])]
    missing += ["nan"] * (not is_resolved(column) and reads_nan_as_missing(column))
    cell = text_cell(expr, dtype, missing)
    may_be_escaped = not is_resolved(column) and column.notes.traced_text is None
    return replace(cell, expr=where(expr.equals(ESCAPED_NAN), "nan", cell.expr)) if may_be_escaped else cell


def text_cell(carried: Expr, dtype: Any, missing: Sequence[str]) -> Cell:
    """From text as a column carries it, in which these texts are `missing`."""
    return Cell(where(is_in(carried, [*missing, EMPTY_TEXT]), "", carried), dtype, is_in(carried, missing))


def input_behind(text: Expr) -> Expr | None:
    """The input expression, if `text` is that of its cell."""
    leaves = inputs_of([text])
    return leaves[0] if len(leaves) == 1 and cell_of_column(leaves[0].parameter).expr is text else None


def proxy_of(table: Table, cells: list[Cell]) -> Proxy:
    """A new one on each call, because the code may write into it."""
    if table.is_frame:
        labels = table.labels or table.names or range(len(cells))
        return Series(cells[0], Rows("input"), labels[0]) if table.is_vector else Frame(labels, cells, Rows("input"))
    cells = [replace(each, dtype=OBJECT) for each in cells] if table.is_object_array else with_common_dtype(cells)
    return (SparseMatrix if table.is_sparse else ArrayProxy).of(cells, (1,) if table.is_vector else (1, len(cells)))


def sample_of(column: Column, n_rows: int | None = N_INSPECTED_ROWS) -> Array:
    """The column's values in the first rows of the sample, or one made-up value."""
    values = column.source.sample(n_rows)
    if values is None or not len(values):
        known = column.source.observed_categories()
        values = np.array(known[:1] or ["a" if column.source.dtype == OBJECT else 1], column.source.dtype)
    return column(values)
