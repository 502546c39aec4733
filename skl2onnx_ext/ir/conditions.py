"""Columns as the inputs of expressions, and conditions on them."""

import re
from collections.abc import Container, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from ..utils.arrays import BOOL, F32
from .expressions.expr import FALSE, TRUE, Expr, in_order, is_in, node
from .expressions.text import Pattern
from .missing_text import MISSING, resolved
from .table import Column


def input_of(column: Column) -> Expr:
    return node("input", (), column.dtype, column)


def holds_no_value(column: Column) -> Expr:
    return is_in(input_of(resolved(column)), MISSING) if column.is_text else input_of(column).is_nan()


def is_unseen(column: Column, keys: Iterable[Any]) -> Expr:
    """Whether it holds a value that is not missing, and not among `keys`; see `read_categories`."""
    return ~is_in(input_of(column), [key for key in keys if key == key]) & ~holds_no_value(column)


def is_infinite(x: Expr) -> Expr:
    if x.dtype.kind != "f":
        return FALSE
    largest = float(np.finfo(x.dtype).max)
    return (x < -largest) | (x > largest)


def is_not_finite(x: Expr) -> Expr:
    return x.is_nan() | is_infinite(x)


def is_beyond_float32(x: Expr) -> Expr:
    return is_infinite(x.cast(F32)) if x.dtype.kind == "f" else FALSE


def assuming(condition: Expr, are_false: Container[Expr]) -> Expr:
    """The condition, simplified for rows that meet none of `are_false`."""
    new: dict[Expr, Expr] = {}
    for each in in_order([condition]):
        operands = [new[operand] for operand in each.operands]
        if each.op == "logical_not":
            new[each] = ~operands[0]
        elif each.op == "logical_and":
            new[each] = operands[0] & operands[1]
        elif each.op == "logical_or":
            new[each] = TRUE if operands[0] is ~operands[1] else operands[0] | operands[1]
        else:
            new[each] = each
        if each.dtype == BOOL and (new[each] in are_false or ~new[each] in are_false):
            new[each] = FALSE if new[each] in are_false else TRUE
    return new[condition]


def possible_values(expr: Expr, facts: Mapping[Expr, bool] | None = None) -> list[Any] | None:
    """Those of a choice among constants, given the outcomes of some conditions. None for any other expression."""
    found, choices = list[Any](), {expr}
    for each in reversed(in_order([expr])):
        if each not in choices:
            continue
        if each.op == "where":
            condition, yes, no = each.operands
            choices.update({True: [yes], False: [no], None: [yes, no]}[(facts or {}).get(condition)])
        elif each.op == "lookup":
            found += [*each.parameter[1], each.parameter[2]]
        elif each.is_constant:
            found.append(each.parameter)
        else:
            return None
    return list(dict.fromkeys(found))


def overflows(result: Expr, *operands: Expr) -> Expr:
    """Whether finite operands give an infinite result."""
    return reduce(Expr.__and__, [~is_infinite(each) for each in operands], is_infinite(result))


def is_whole(x: Expr) -> Expr:
    return x.apply("floor").equals(x)


def is_full_match(text: Expr, pattern: str, flags: int = re.ASCII) -> Expr:
    return text.apply("matches", dtype=BOOL, parameter=Pattern(rf"\A(?:{pattern})\Z", flags))
