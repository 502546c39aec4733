"""Which texts are numbers. The file reads fewer spellings than Python does, and any of the others fails the run."""

from __future__ import annotations

import re

import numpy as np

from ..ir.conditions import is_full_match
from ..ir.expressions.expr import Expr
from ..ir.expressions.text import NUMBER
from ..utils.arrays import DType
from .cells import Cell, to_number
from .session import file_cannot_read_if, python_raises_if

_SPACE = r"[ \t\n\r]*"
#: A double holds every integer of 15 digits.
_PLAIN_INTEGER = rf"{_SPACE}[+-]?0*[0-9]{{1,15}}{_SPACE}"
_DIGITS = r"\d(?:_?\d)*"
_PYTHON_INTEGER = rf"\s*[+-]?{_DIGITS}\s*"
_PYTHON_FLOAT = rf"\s*[+-]?(?:(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e[+-]?{_DIGITS})?|inf|infinity|nan)\s*"
#: Among the texts that the file reads as no finite number, those on which `to_numeric` may differ.
_DOUBTFUL_IN_PANDAS = r"\s*[+-]?(?:\d+\.?\d*|\.\d+)(?:e\s*[+-]?\d+)?\s*|\s+[+-]?inf.*|\s*[+-]?inf(?:inity)?\s+"
_CAUSE = "text is not a plain number such as -1234.5"


def _is_plain(cell: Cell, is_integer: bool) -> Expr:
    return is_full_match(cell.expr, _PLAIN_INTEGER if is_integer else f"{NUMBER}|[nN][aA][nN]")


def require_plain_number(cell: Cell, dtype: DType) -> None:
    """For a cast of text, which raises for the whole batch. One test serves for what Python rejects and accepts."""
    is_integer = dtype.kind in "iu"
    cause = "text is not a whole number of at most 15 digits" if is_integer else _CAUSE
    file_cannot_read_if(~_is_plain(cell, is_integer) & ~cell.missing, cause)
    if is_integer and dtype != np.int64:
        value, limits = to_number(cell).expr, np.iinfo(dtype)
        file_cannot_read_if((value < limits.min) | (value > limits.max), f"text is a number beyond {dtype}")


def is_python_number(cell: Cell, is_integer: bool) -> Expr:
    """Whether `float` or `int` accepts the text."""
    is_plain = _is_plain(cell, is_integer)
    file_cannot_read_if(
        ~is_plain & is_full_match(cell.expr, _PYTHON_INTEGER if is_integer else _PYTHON_FLOAT, re.I), _CAUSE
    )
    return is_plain


def check_to_numeric(cell: Cell, value: Expr, coerces: bool) -> None:
    """`value` is what the file reads in the text."""
    is_doubtful = ~(value.apply("absolute") < np.inf) & is_full_match(cell.expr, _DOUBTFUL_IN_PANDAS, re.ASCII | re.I)
    file_cannot_read_if(is_doubtful, _CAUSE)
    if not coerces:
        python_raises_if(value.is_nan() & ~is_doubtful & ~cell.expr.equals(""), _CAUSE)
