"""`join`, of a row, of single values, of the parts of a split, and of characters."""

from functools import reduce
from typing import Any

from ...ir.expressions.expr import FALSE, Expr
from ...ir.expressions.text import Pattern
from ...utils.arrays import OBJECT
from ..broadcasting import cell_of
from ..cells import Cell, as_text, concat
from ..paths import decide
from ..proxies import Row, Scalar, Series
from ..registry import call, rule
from ..session import refuse
from .characters import joined_characters
from .regexes import substitute_cell


@rule("str.join")
def join(separator: Any, items: Any) -> Any:
    """pandas' `.str.join` has its arguments the other way round."""
    if isinstance(separator, Series):
        return _rejoined(separator, items)
    if isinstance(items, Scalar):
        return _rejoined(items, separator)
    if (cell := joined_characters(items)) is not None:
        if separator != "":
            refuse("characters are joined by a separator")
        return Scalar(cell)
    if isinstance(items, Row):  # one condition for all columns, where a loop would have one for each
        cells = items.cells_
        if decide(reduce(Expr.__or__, [each.is_missing for each in cells], FALSE)):
            raise ValueError("a missing value is joined")
    else:
        items = list(items)
        if not any(isinstance(each, Scalar) for each in (separator, *items)):
            return separator.join(items)
        cells = list(map(cell_of, items))
    if not all(each.is_text for each in cells):
        raise TypeError("`join` takes only text")
    between = cell_of(separator).expr
    return Scalar(Cell(reduce(lambda a, b: concat(concat(a, between), b), [each.expr for each in cells]), OBJECT))


def _rejoined(X: Any, new: Any) -> Any:
    if not X.cell_.parts and new == "":
        return X
    whole, old, limit = X.cell_.parts or (X.cell_, None, 0)
    if limit != -1 or isinstance(old, Pattern) or not isinstance(new, str):
        refuse("`join` is traced only for all parts of a `split`", "Use `replace`.")
    text = X.with_cells_([as_text(whole)])
    if old is not None:
        return call("str.replace", text, old, new)
    return X.with_cells_([substitute_cell(call("str.strip", text).cell_, r"\s+", new)])
