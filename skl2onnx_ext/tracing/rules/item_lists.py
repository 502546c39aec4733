"""A list of items for each row, as in `[each.strip() for each in text.split(",")]`.

All that can be asked of one is whether it holds a given item, which is what a `MultiLabelBinarizer` asks.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from ...ir.expressions.expr import FALSE, Expr, in_order
from ...ir.expressions.text import whitespace
from ...utils.arrays import I64, OBJECT
from ..arithmetic import compare_cells
from ..broadcasting import cell_of, is_row_list
from ..cells import Cell, literal, number
from ..comprehensions import is_at_filter
from ..proxies import ONE_ROW, Array, Proxy, Rows, Scalar, SparseMatrix
from ..registry import rule
from ..session import python_raises_if, refuse, refused_value, traced_frames
from .regexes import search_cell

_ANY_PART = "any part"
_FIX = "Only `strip` and changes of case can be traced for each part, before a `MultiLabelBinarizer`."


def any_part(parts: Cell) -> Scalar:
    """Stands for each part of a split in turn."""
    whole, separator = _split_of(parts)
    unusable = refused_value(OBJECT, "the code loops over the parts of a text", _FIX)
    return Scalar(Cell(whole.apply("method", unusable, parameter=(_ANY_PART, separator)), OBJECT))


def _split_of(parts: Cell) -> tuple[Expr, str | None]:
    assert parts.parts is not None
    whole, separator, limit = parts.parts
    if limit != -1 or not isinstance(separator, str | None):
        refuse("the items of a list are traced only for all parts of a `split`")
    return whole.expr, separator


def _is_any_part(expr: Expr) -> bool:
    return expr.op == "method" and expr.parameter[0] == _ANY_PART


def is_filter_of_parts(cell: Cell) -> bool:
    """As in `if each.strip()`, which drops only empty items."""
    return cell.is_text and any(map(_is_any_part, in_order([cell.expr]))) and is_at_filter(traced_frames()[0])


def has_item(cell: Cell, item: Any) -> Expr:
    if cell.has_item:
        return cell.has_item(item)
    if not cell.parts:
        refuse("a value is used as a list of items", "Split the text first.")
    return _has_part(*_split_of(cell), "", item)


def _has_part(whole: Expr, separator: str | None, stripped: str, item: Any) -> Expr:
    edge = r"\s" if separator is None else re.escape(separator)
    if not isinstance(item, str) or re.search(edge, item) or item != item.strip(stripped) or not (item or separator):
        return FALSE
    padding = "" if not stripped else r"\s*" if stripped == whitespace() else f"[{re.escape(stripped)}]*"
    return search_cell(Cell(whole, OBJECT), rf"(?:\A|{edge}){padding}{re.escape(item)}{padding}(?:{edge}|\Z)")


def _equals(cell: Cell, item: Any) -> Expr:
    """For a function of `any_part`: whether it does for some part. A change of case is made to the whole text."""
    if not any(map(_is_any_part, in_order([cell.expr]))):
        return compare_cells("equal", cell, literal(item)).expr
    if item == "":
        refuse("it cannot be traced whether a list holds empty text", "Drop the empty items, and refit.")
    expr, cases, strips = cell.expr, list[Any](), list[Any]()
    while expr.op == "case" or (expr.op == "strip" and all(expr.parameter[1:]) and not strips):
        (cases if expr.op == "case" else strips).append(expr.parameter)
        expr = expr.operands[0]
    stripped = strips[0][0] if strips else ""
    separator = expr.parameter[1] if _is_any_part(expr) else None
    is_caseless = (text := f"{separator or ''}{stripped}").lower() == text.upper()
    if not _is_any_part(expr) or (cases and not is_caseless):
        refuse("the code changes each part of a text", _FIX)
    whole = reduce(lambda text, case: text.apply("case", parameter=case), cases[::-1], expr.operands[0])
    return _has_part(whole, separator, stripped, item)


def _holds(cells: Iterable[Cell], item: Any) -> Expr:
    return reduce(Expr.__or__, [_equals(each, item) for each in cells], FALSE)


def as_one_value(value: Any) -> Any:
    """For the result of a function that is applied to a column, which may be a list."""
    if isinstance(value, Scalar) and value.cell_.parts:
        return Scalar(replace(value.cell_, has_item=partial(has_item, value.cell_)))
    if not isinstance(value, list | tuple):
        return value
    unusable = refused_value(OBJECT, "a list is used where each row needs one number, text or date")
    return Scalar(Cell(unusable, OBJECT, has_item=partial(_holds, list(map(cell_of, value)))))


@rule("estimator.binarize_lists")
def binarize_lists(binarizer: Any, y: Any) -> Array:
    """`MultiLabelBinarizer.transform`"""
    if not isinstance(y, Proxy) and len(y) != 1:
        refuse("a `MultiLabelBinarizer` gets several lists of one row", "Call it for each list.")
    (cell,) = y.cells_ if isinstance(y, Proxy) else as_one_value(y[0]).cells_
    rows = y.rows_ if isinstance(y, Proxy) else Rows() if is_row_list(y) else ONE_ROW
    python_raises_if(rows.mask & (cell.parts[0] if cell.parts else cell).missing, "a list of items is missing")
    cells = [number(has_item(cell, each).cast(I64)) for each in binarizer.classes_.tolist()]
    return (SparseMatrix if binarizer.sparse_output else Array).of(cells, (1, len(cells)), rows=rows)
