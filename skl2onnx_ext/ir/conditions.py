"""Columns as the inputs of expressions, and conditions on them."""

from collections.abc import Iterable
from typing import Any

from .expressions.expr import Expr, is_in, node
from .table import Column


def input_of(column: Column) -> Expr:
    return node("input", (), column.dtype, column)


def holds_no_value(column: Column) -> Expr:
    return input_of(column).equals("") if column.is_text else input_of(column).is_nan()


def is_unseen(column: Column, keys: Iterable[Any]) -> Expr:
    """Whether it holds a value that is not missing, and not among `keys`; see `category_keys`."""
    return ~is_in(input_of(column), [key for key in keys if key == key]) & ~holds_no_value(column)
