"""Python's conversions and the `math` module, on a single value."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...ir.expressions.expr import Expr
from ...utils.arrays import F64, I64
from ..arithmetic import apply_ufunc, compare, rounded, rounded_in_decimal
from ..broadcasting import cell_of
from ..casts import astype
from ..cells import Cell, choose, is_number_text, number, placeholder_for, to_number, to_text, truth
from ..fitted_state import hash_of
from ..paths import decide
from ..proxies import Proxy, Row, RowCount, Scalar
from ..registry import call, rule
from ..row_values import value_of
from ..session import refuse, traced_frames
from .regexes import search_cell

_MATH = {
    **{name: name for name in ("sqrt", "exp", "expm1", "log1p", "log2", "log10", "sin", "cos", "tan", "tanh", "fabs")},
    **{name: name for name in ("radians", "degrees", "hypot", "isnan", "isinf", "isfinite")},
    **{"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "pow": "power"},
}
#: Outside these domains `math` raises, where numpy gives NaN or infinity.
_DOMAINS: dict[str, Callable[[Expr], Expr]] = {
    **dict.fromkeys(("log", "log2", "log10"), lambda x: ~(x <= 0)),
    "log1p": lambda x: ~(x <= -1),
    "sqrt": lambda x: ~(x < 0),
}


def _scalar(value: Any) -> Cell:
    if not isinstance(value, Scalar) and isinstance(value, Proxy | RowCount):
        refuse("a whole column is converted to one Python value", "Use `astype`, or `apply`.")
    return cell_of(value)


@rule("bool", "value.__bool__")
def to_bool(value: Any) -> bool:
    if isinstance(value, Scalar) and value.cell_.parts:
        return bool(call("len", value) > 0)
    return decide(truth(value.cell_)) if isinstance(value, Scalar) else bool(value)


@rule("float")
def to_float(value: Any) -> Scalar:
    cell = _scalar(value)
    if cell.is_text and not decide(is_number_text(cell)):
        raise ValueError("could not convert string to float")
    return Scalar(number(to_number(cell).expr.cast(F64)))


@rule("int", "math.trunc")
def to_int(value: Any) -> Scalar:
    cell = _scalar(value)
    is_valid = (
        search_cell(cell, re.compile(r"\s*[+-]?\d+\s*", re.ASCII), kind="fullmatch")
        if cell.is_text
        else ~cell.is_missing
    )
    if not decide(is_valid):
        raise ValueError("cannot convert the value to an integer")
    return Scalar(number(to_number(cell).expr.cast(I64)))


@rule("str")
def to_str(value: Any) -> Any:
    return Scalar(to_text(value.cell_).with_dtype(np.dtype(object))) if isinstance(value, Scalar) else format(value)


@rule("value.__format__")
def format_value(value: Scalar, spec: str) -> str:
    if padded := re.fullmatch(r"0(\d)d?", spec):
        return placeholder_for(to_str(value).zfill(int(padded[1])).cell_)
    if spec not in ("", "d", "s"):
        refuse(f"a value is formatted with {spec!r}", "Round it, and use `str`.")
    return placeholder_for(value.cell_)


@rule("value.__hash__")
def hash_value(value: Scalar) -> int:
    """The dict or set cannot be seen from here, so its keys are looked for among the function's constants and locals."""
    frames = traced_frames()
    if not frames or "to_dict" in frames[0].f_code.co_names:
        refuse("a value is looked up in a table that the tracer cannot see", "Store the dict in `fit`, or use `map`.")
    return hash_of(value, _keys_in([*frames[0].f_code.co_consts, *frames[0].f_locals.values()], depth=3))


def _keys_in(values: Iterable[Any], depth: int) -> Iterator[Any]:
    for each in values:
        if isinstance(each, str | int | float | np.number):
            yield each
        elif depth and isinstance(each, dict | set | frozenset | tuple | list):
            inner = (
                [value for value in each.values() if isinstance(value, dict | set)] if isinstance(each, dict) else []
            )
            yield from _keys_in(
                [*(sorted(each, key=repr) if isinstance(each, set | frozenset) else each), *inner], depth - 1
            )


@rule("round")
def round_value(value: Any, ndigits: int | None = None) -> Any:
    if not isinstance(value, Scalar):
        return call("numpy.round", value, ndigits or 0)
    if ndigits is None:
        return to_int(Scalar(rounded(value.cell_, 0)))
    return value.with_cells_([(rounded_in_decimal if value.is_python_ else rounded)(value.cell_, ndigits)])


def _extreme(comparison: str, *values: Any) -> Any:
    """Python keeps the earlier value unless the later one beats it."""
    items = list(values[0]) if len(values) == 1 and isinstance(values[0], list | tuple | Row) else list(values)
    if len(items) == 1 and not isinstance(values[0], Row):
        call("numpy.max" if comparison == "greater" else "numpy.min", call("numpy.asarray", items[0]))
    best, *others = map(_scalar, items)
    for each in others:
        best = choose(compare(comparison, each, best).expr, each, best)
    return Scalar(best, all(each.is_python_ for each in items if isinstance(each, Scalar)))


rule("max")(partial(_extreme, "greater"))
rule("min")(partial(_extreme, "less"))


def _math(name: str, *values: Any) -> Scalar:
    cells = [astype(_scalar(each), F64) for each in values]
    if any(_scalar(each).is_text for each in values):
        raise TypeError("must be real number, not str")
    if name in _DOMAINS and not decide(_DOMAINS[name](cells[0].expr)):
        raise ValueError("math domain error")
    return Scalar(apply_ufunc(name, cells, is_pandas=False))


for _name, _ufunc in _MATH.items():
    rule(f"math.{_name}")(partial(_math, _ufunc))
for _name in ("floor", "ceil"):
    rule(f"math.{_name}")(lambda value, name=_name: to_int(Scalar(apply_ufunc(name, [_scalar(value)], False))))


@rule("math.log")
def log(value: Any, base: float | None = None) -> Any:
    return _math("log", value) if base is None else _math("log", value) / math.log(base)


rule("value.is_integer")(lambda value: value % 1 == 0)
rule("value.item")(lambda value: value_of(value.cell_))
