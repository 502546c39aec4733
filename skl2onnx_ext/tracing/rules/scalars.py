"""Python's conversions and the `math` module, on a single value."""

import dis
import math
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from ...ir.conditions import is_infinite, is_whole, overflows
from ...ir.expressions.expr import Expr
from ...registry.own_code import code_objects
from ...utils.arrays import F64, I64, OBJECT
from ..arithmetic import apply_ufunc, rounded, rounded_in_decimal
from ..broadcasting import cell_of
from ..casts import astype
from ..cells import Cell, has_placeholder, number, placeholder_for, to_number, to_text, truth
from ..containers import hash_of
from ..formatting import formatted
from ..number_parsing import is_python_number
from ..paths import decide
from ..proxies import Array, Proxy, RowCount, Scalar
from ..rebinding import Instance
from ..registry import call, rule
from ..row_values import value_of
from ..session import current, file_cannot_read_if, refuse, refused_value, traced_frames
from .item_lists import is_filter_of_parts

_MATH = {
    **{name: name for name in ("sqrt", "exp", "expm1", "log1p", "log2", "log10", "sin", "cos", "tan", "tanh", "fabs")},
    **{name: name for name in ("radians", "degrees", "hypot", "isnan", "isinf", "isfinite")},
    **{"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "pow": "power"},
}
_PACKAGE = "skl2onnx_ext."
_MIN_POSITIONS = 32
#: Outside these domains `math` raises, where numpy gives NaN or infinity.
_DOMAINS: dict[str, Callable[[Expr], Expr]] = {
    **dict.fromkeys(("log", "log2", "log10"), lambda x: ~(x <= 0)),
    "log1p": lambda x: ~(x <= -1),
    "sqrt": lambda x: ~(x < 0),
    **dict.fromkeys(("arcsin", "arccos"), lambda x: ~((x < -1) | (x > 1))),
    **dict.fromkeys(("sin", "cos", "tan"), lambda x: ~is_infinite(x)),
}


def _scalar(value: Any) -> Cell:
    if not isinstance(value, Scalar) and isinstance(value, Proxy | RowCount):
        refuse("a whole column is converted to one Python value", "Use `astype`, or `apply`.")
    return cell_of(value)


@rule("bool", "value.__bool__")
def to_bool(value: Any) -> bool:
    if isinstance(value, Scalar) and value.cell_.parts:
        return bool(call("len", value) > 0)
    if isinstance(value, Scalar) and is_filter_of_parts(value.cell_):
        return True
    return decide(truth(value.cell_)) if isinstance(value, Scalar) else bool(value)


@rule("float")
def to_float(value: Any) -> Scalar:
    cell = _scalar(value)
    if cell.is_text and not decide(is_python_number(cell, is_integer=False)):
        raise ValueError("could not convert string to float")
    return Scalar(number(to_number(cell).expr.cast(F64)))


@rule("int", "math.trunc")
def to_int(value: Any) -> Scalar:
    """The file's cast stops at 64 bits. That is right for a split on it, but not for a function's result."""
    cell = _scalar(value)
    is_valid = is_python_number(cell, is_integer=True) if cell.is_text else ~cell.is_missing & ~is_infinite(cell.expr)
    if not decide(is_valid):
        raise ValueError("cannot convert the value to an integer")
    if current().function and not cell.is_text and cell.number_dtype.kind == "f":
        file_cannot_read_if(cell.expr.apply("absolute") >= 2.0**63, "an integer outgrows 64 bits")
    return Scalar(number(to_number(cell).expr.cast(I64)))


@rule("str")
def to_str(value: Any) -> Any:
    if isinstance(value, Scalar) or has_placeholder(value):
        cell = cell_of(value)
        return Scalar(Cell(formatted(cell, ""), OBJECT) if cell.types else to_text(cell).with_dtype(OBJECT))
    return to_str(format(value)) if isinstance(value, Array) else format(value)


@rule("value.__format__")
def format_value(value: Scalar, spec: str) -> str:
    if not value.cell_.is_temporal:
        return placeholder_for(formatted(value.cell_, spec))
    if spec and value.cell_.dtype.kind == "M":
        return placeholder_for(cell_of(value.strftime(spec)).expr)
    problem = "a date or a duration is turned into text without a format"
    return placeholder_for(refused_value(OBJECT, problem, "Use `strftime`."))


@rule("ndarray.__format__")
def format_array(X: Array, spec: str) -> str:
    """Of one integer, as in `str(model.predict(row))`. numpy pads several values, and shortens floats."""
    unusable = refused_value(OBJECT, "an array is turned into text", "Take its value first, as with `[0]`.")
    if X.axis_ is not None or len(X.cells_) != 1 or spec:
        return placeholder_for(unusable)
    (cell,), depth = X.cells_, X.slots_.ndim
    item = to_text(cell).expr if cell.expr.dtype.kind in "iu" else unusable
    return "[" * depth + placeholder_for(item) + "]" * depth


@rule("value.__hash__")
def hash_value(value: Scalar) -> int:
    """For a dict or set that the code made itself, and that cannot be seen from here.

    Its keys must be among what the function can reach: its constants, locals and globals, the attributes that it names,
    and the constants of the functions that it names. Keys that it computes would be missed, so that is refused.
    """
    stack = (each for each, _ in traceback.walk_stack(sys._getframe()))
    callers = (each for each in stack if not each.f_globals.get("__name__", "").startswith(_PACKAGE))
    if (frame := next(callers)) not in traced_frames():
        refuse("a value is looked up inside a library", "Look it up in a dict, a set or a Series.")
    names, reached = frame.f_code.co_names, [*frame.f_locals.values()]
    reached += [frame.f_globals[name] for name in names if name in frame.f_globals]
    for each in reached:  # it grows with the attributes of attributes
        found = [getattr(each, name, None) for name in names] if isinstance(each, Instance) else []
        reached += [own for own in found if not any(own is known for known in reached)]
    functions = [each.__code__ for each in reached if hasattr(type(each), "__get__") and hasattr(each, "__code__")]
    codes = [code for each in (frame.f_code, *functions) for code in code_objects(each)]
    if any(map(_computes_keys, codes)):
        refuse("a value is looked up in a table that the function computes", "Make the table outside it, or in `fit`.")
    return hash_of(value, _keys_in([*(code.co_consts for code in codes), *reached], depth=4))


def _computes_keys(code: CodeType) -> bool:
    operations = {each.opname for each in dis.get_instructions(code)}
    is_comprehension = "FOR_ITER" in operations and bool(operations & {"MAP_ADD", "SET_ADD"})
    return is_comprehension or bool({"to_dict", "frozenset"} & set(code.co_names))


@rule("value.__index__")
def as_position(value: Scalar) -> int:
    """In a tuple or list that the code made itself. Each position gets a path, up to the longest sequence in reach."""
    frame = traced_frames()[0]
    is_subscript = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("BINARY_")
    if not is_subscript or value.cell_.is_text or value.cell_.number_dtype.kind == "f":
        refuse("a value is passed to a function that needs a real integer")
    visible = [*frame.f_code.co_consts, *frame.f_locals.values()]
    limit = 1 + max([_MIN_POSITIONS, *(len(each) for each in visible if isinstance(each, tuple | list))])
    position = value.cell_.expr.cast(I64)
    found = next((each for each in range(-limit + 1, limit) if decide(position.equals(each))), None)
    return found if found is not None else limit if decide(position > 0) else -limit


def _keys_in(values: Iterable[Any], depth: int) -> Iterator[Any]:
    for each in values:
        if isinstance(each, str | int | float | np.number):
            yield each
        elif depth and isinstance(each, dict):
            yield from _keys_in([*each, *(own for own in each.values() if not np.isscalar(own))], depth - 1)
        elif depth and isinstance(each, set | frozenset | tuple | list):
            yield from _keys_in(sorted(each, key=repr) if isinstance(each, set | frozenset) else each, depth - 1)


@rule("round")
def round_value(value: Any, ndigits: int | None = None) -> Any:
    if not isinstance(value, Scalar):
        return call("numpy.round", value, ndigits or 0)
    if ndigits is None:
        return to_int(Scalar(rounded(value.cell_, 0)))
    cell = (rounded_in_decimal if value.is_python_ else rounded)(value.cell_, ndigits)
    return value.with_cells_([replace(cell, types=value.cell_.types)])


def _math(name: str, *values: Any) -> Any:
    cells = [astype(_scalar(each), F64) for each in values]
    if any(_scalar(each).is_text for each in values):
        raise TypeError("must be real number, not str")
    if name in _DOMAINS and not decide(_DOMAINS[name](cells[0].expr)):
        raise ValueError("math domain error")
    result, given = apply_ufunc(name, cells, is_pandas=False), [each.expr for each in cells]
    if name == "power" and decide((given[0] < 0) & ~is_infinite(given[0]) & ~is_whole(given[1])):
        raise ValueError("math domain error")
    if name in ("exp", "expm1", "power") and decide(overflows(result.expr, *given)):
        raise OverflowError("math range error")
    return Scalar(result)


for _name, _ufunc in _MATH.items():
    rule(f"math.{_name}")(partial(_math, _ufunc))
for _name in ("floor", "ceil"):
    rule(f"math.{_name}")(lambda value, name=_name: to_int(Scalar(apply_ufunc(name, [_scalar(value)], False))))


@rule("math.log")
def log(value: Any, base: float | None = None) -> Any:
    return _math("log", value) if base is None else _math("log", value) / math.log(base)


@rule("math.isclose")
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Scalar:
    x, y = (_scalar(each).expr.cast(F64) for each in (a, b))
    distance, *sizes = (each.apply("absolute") for each in (x - y, x * rel_tol, y * rel_tol))
    is_near = (distance <= sizes[0]) | (distance <= sizes[1]) | (distance <= abs_tol)
    return Scalar(number(x.equals(y) | (is_near & ~is_infinite(x) & ~is_infinite(y))))


rule("value.is_integer")(lambda value: value % 1 == 0)
rule("value.item", "value.tolist")(lambda value: value_of(value.cell_))
rule("value.round")(lambda value, decimals=0: value.with_cells_([rounded(value.cell_, decimals)]))
rule("value.astype")(lambda value, dtype: value.with_cells_([astype(value.cell_, dtype, is_pandas=False)]))
rule("value.clip")(lambda value, min=None, max=None: call("numpy.clip", value, min, max))
