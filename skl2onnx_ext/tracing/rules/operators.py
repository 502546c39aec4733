"""Python's operators, numpy's elementwise functions, and the pandas methods that spell an operator."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ...ir.conditions import is_whole, overflows
from ...utils.arrays import BOOL, I64
from ..arithmetic import COMPARISONS, UFUNCS, apply_ufunc, require_no_overflow, rounded
from ..broadcasting import as_array, elementwise
from ..casts import astype
from ..cells import Cell, choose, literal, number, truth
from ..cross_row import statistic
from ..paths import decide
from ..proxies import Array, Frame, Row, Scalar, Series
from ..registry import call, of_pandas, rule
from ..session import file_cannot_read_if, refuse
from .common import by_column, change_in_place, is_along_columns

_ARITHMETIC = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "power"},
}
_BINARY = {**_ARITHMETIC, "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_COMPARISONS = dict(zip(("lt", "le", "gt", "ge", "eq", "ne"), COMPARISONS, strict=True))
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_SCIPY = ("expit", "logit", "boxcox", "boxcox1p", "inv_boxcox", "inv_boxcox1p")
#: numpy computes `x ** exponent` with these.
_POWERS = {0.5: "sqrt", -1: "reciprocal"}


def ufunc(
    name: str, *operands: Any, out: Any = None, where: Any = True, dtype: Any = None, along_rows: bool = False
) -> Any:
    def function(*cells: Cell) -> Cell:
        typed = [each if dtype is None else astype(each, dtype) for each in cells]
        return apply_ufunc(name, typed, is_pandas=any(isinstance(each, Series | Frame | Row) for each in operands))

    result = elementwise(function, *operands, along_rows=along_rows)
    if isinstance(result, Scalar):
        result.is_python_ = False
    if out is None:
        return result
    out = out[0] if isinstance(out, tuple) else out
    stored = elementwise(
        lambda old, new, mask: choose(truth(mask), astype(new, old.dtype, False), old, old.dtype), out, result, where
    )
    change_in_place(out, stored)
    return out


def _operator(name: str, *operands: Any) -> Any:
    if all(not isinstance(each, Series | Frame | Array | Row) for each in operands):
        return _on_scalars(name, *operands)
    exponent = operands[-1] if name == "power" and isinstance(operands[-1], int | float) else None
    if exponent in _POWERS and all(each.number_dtype.kind == "f" for each in operands[0].cells_):
        return ufunc(_POWERS[exponent], operands[0])
    return ufunc(name, *operands)


def _on_scalars(name: str, *operands: Any) -> Any:
    """Python's own numbers count True as 1, and raise on a zero divisor."""
    is_python = not any(isinstance(each, np.generic) or not getattr(each, "is_python_", True) for each in operands)
    if name in COMPARISONS and any(each is None for each in operands):
        return name == "not_equal"

    def function(*cells: Cell) -> Cell:
        if is_python and name in (*_ARITHMETIC.values(), *_UNARY.values()):
            cells = tuple(astype(each, I64) if each.number_dtype == BOOL else each for each in cells)
        if not is_python and len(cells) == 2 and any(each.number_dtype in (np.float16, np.float32) for each in cells):
            cells = _promoted(cells, operands)
        if is_python and name in ("divide", "floor_divide", "remainder") and decide(cells[1].expr.equals(0)):
            raise ZeroDivisionError("division by zero")
        if name == "power" and cells[1].number_dtype.kind == "i" and decide(cells[1].expr < 0):
            cells = (astype(cells[0], float), cells[1])
        if is_python and name == "power" and cells[1].number_dtype.kind == "f":
            file_cannot_read_if((cells[0].expr < 0) & ~is_whole(cells[1].expr), "a power is a complex number")
        found = apply_ufunc(name, cells, is_pandas=False)
        if (
            name == "power" and cells[1].expr.parameter == 0.5 and cells[0].number_dtype.kind == "f"
        ):  # C's `pow`, where an array takes the square root
            found = choose(cells[0].expr.equals(-np.inf), astype(literal(np.inf), found.dtype), found)
        if is_python:
            require_no_overflow(found.expr)
        if is_python and name == "power" and decide(overflows(found.expr, *(each.expr for each in cells))):
            raise (ZeroDivisionError if decide(cells[0].expr.equals(0)) else OverflowError)("the power is infinite")
        return found

    result = elementwise(function, *operands)
    result.is_python_ = is_python
    return result


def _promoted(cells: Sequence[Cell], operands: Sequence[Any]) -> tuple[Cell, ...]:
    """Beside a Python float, a float32 becomes a double in numpy 1, and stays in numpy 2."""
    if any(each.is_text or each.is_temporal or each.is_missing_literal for each in cells):
        return tuple(cells)
    first, second = (each.example_() if isinstance(each, Scalar) else each for each in operands)
    return tuple(number(each.expr.cast(np.asarray(first + second).dtype)) for each in cells)


def _in_place(name: str, target: Any, other: Any) -> Any:
    result = call(f"operator.{name}", target, other)
    if isinstance(target, Scalar):
        return result
    change_in_place(target, call("ndarray.astype", result, target.dtype) if isinstance(target, Array) else result)
    return target


def _method(name: str, is_reflected: bool, X: Any, other: Any, axis: Any = "columns", fill_value: Any = None) -> Any:
    def function(a: Cell, b: Cell) -> Cell:
        if fill_value is not None:
            a, b = (choose(p.is_missing & ~q.is_missing, literal(fill_value), p) for p, q in ((a, b), (b, a)))
        return apply_ufunc(name, [b, a] if is_reflected else [a, b], is_pandas=True)

    return elementwise(function, X, other, along_rows=not is_along_columns(axis))


for _name in UFUNCS:
    rule(f"numpy.{_name}" if _name not in _SCIPY else f"scipy.special.{_name}")(partial(ufunc, _name))
for _short, _name in {**_BINARY, **_COMPARISONS, **_UNARY}.items():
    rule(f"operator.{_short}")(partial(_operator, _name))
for _short in (*_BINARY, "matmul"):
    rule(f"operator.i{_short}")(partial(_in_place, _short))
for _short, _name in {**_ARITHMETIC, "div": "divide"}.items():
    rule(*of_pandas(_short))(partial(_method, _name, False))
    rule(*of_pandas(f"r{_short}"))(partial(_method, _name, True))
for _short, _name in {**_COMPARISONS, **{each: each for each in ("subtract", "multiply", "divide")}}.items():
    rule(*of_pandas(_short))(partial(_method, _name, False))
rule(*of_pandas("abs"))(partial(_operator, "absolute"))


@rule("numpy.round", "numpy.around", "ndarray.round", *of_pandas("round"))
def round_values(X: Any, decimals: Any = 0) -> Any:
    if isinstance(decimals, dict):
        return by_column(X, decimals, round_values)
    return elementwise(lambda cell: rounded(cell, decimals), X)


rule("operator.divmod", "numpy.divmod")(lambda a, b: (a // b, a % b))
rule("numpy.heaviside")(lambda x, at_zero: np.where(x == 0, at_zero, np.sign(x) * 0.5 + 0.5))
rule("numpy.polyval")(lambda p, x: reduce(lambda y, each: y * x + each, np.asarray(p), np.zeros_like(x, float)))


@rule("scipy.stats.boxcox")
def boxcox(x: Any, lmbda: float | None = None) -> Any:
    if lmbda is None:
        refuse(f"the exponent of `boxcox` {statistic('exponent')[0]}", statistic("exponent")[1])
    return ufunc("boxcox", as_array(x), lmbda)


@rule("scipy.stats.yeojohnson")
def yeojohnson(x: Any, lmbda: float | None = None) -> Any:
    if lmbda is None:
        refuse(f"the exponent of `yeojohnson` {statistic('exponent')[0]}", statistic("exponent")[1])
    values: Any = as_array(x)
    values = values.astype(float) if values.dtype.kind in "iu" else values
    return np.where(values >= 0, ufunc("boxcox1p", values, lmbda), -ufunc("boxcox1p", -values, 2 - lmbda))


@rule("numpy.isclose")
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = (each.to_numpy() if isinstance(each, Series | Frame) else each for each in (a, b))
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
