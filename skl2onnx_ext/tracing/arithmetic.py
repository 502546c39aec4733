"""numpy's elementwise functions and Python's operators, for cells. The dtype of each result comes from numpy itself."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..ir.expressions.expr import FALSE, NAN, TRUE, Expr, constant, inputs_of, is_in, lookup, node, where
from ..ir.expressions.operations import WRAPPING_OPERATIONS
from ..utils.arrays import BOOL, F64, I64, OBJECT, DType
from ..utils.floats import product_error
from .cells import Cell, as_number, as_text, concat, literal, number, text, truth
from .cross_row import STORE_CATEGORIES
from .date_arithmetic import compare_dates, compute_on_dates
from .session import batch_changes_if, file_cannot_read_if, note_compared, python_raises_if, refuse

COMPARISONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "less": Expr.__lt__,
    "less_equal": Expr.__le__,
    "greater": Expr.__gt__,
    "greater_equal": Expr.__ge__,
    "equal": Expr.equals,
    "not_equal": lambda a, b: ~a.equals(b),
}
_LOGIC: dict[str, Callable[..., Expr]] = {
    "and": Expr.__and__,
    "or": Expr.__or__,
    "xor": lambda a, b: ~a.equals(b),
    "not": Expr.__invert__,
}
_DIRECT = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "negative", "absolute", "sign"),
    *("square", "sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "hypot"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh", "arcsinh", "arctanh"),
    *("expit", "logit", "boxcox", "boxcox1p", "bitwise_and", "bitwise_or", "bitwise_xor"),
)
_MAX_EXACT_POWER_OF_TEN = 22


def _rounding(op: str, x: Expr) -> Expr:
    return x.apply(op) if x.dtype.kind == "f" else x


def _extreme(is_better: Callable[[Expr, Expr], Expr], a: Expr, b: Expr, *, skips_nan: bool) -> Expr:
    a, b = (b, a) if a.is_constant else (a, b)
    return where(is_better(b, a) | (a if skips_nan else b).is_nan(), b, a)


def _power(x: Expr, exponent: Expr) -> Expr:
    if exponent.is_constant and exponent.parameter == 2:
        return x.apply("square")
    if x.dtype.kind != "f" and not exponent.is_constant:
        python_raises_if(exponent < 0, "an integer is raised to a negative power")
        return (x.cast(F64).apply("power", exponent.cast(F64))).apply("rint").cast(x.dtype)
    return x.apply("power", exponent)


#: Each takes and gives expressions of the dtype of numpy's result.
FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{name: lambda x, *others, op=name: x.apply(op, *others) for name in _DIRECT},
    **{name: partial(_rounding, name) for name in ("floor", "ceil", "trunc", "rint")},
    **dict.fromkeys(("radians", "deg2rad"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("degrees", "rad2deg"), lambda x: x * (180 / math.pi)),
    **dict.fromkeys(("power", "float_power"), _power),
    "maximum": partial(_extreme, Expr.__gt__, skips_nan=False),
    "minimum": partial(_extreme, Expr.__lt__, skips_nan=False),
    "fmax": partial(_extreme, Expr.__gt__, skips_nan=True),
    "fmin": partial(_extreme, Expr.__lt__, skips_nan=True),
    "fabs": lambda x: x.apply("absolute"),
    "positive": lambda x: x,
    "reciprocal": lambda x: constant(1, x.dtype) / x,
    "inv_boxcox": lambda y, power: where(power.equals(0), y, (y * power).apply("log1p") / power).apply("exp"),
    "inv_boxcox1p": lambda y, power: where(power.equals(0), y, (y * power).apply("log1p") / power).apply("expm1"),
}
_TESTS: dict[str, Callable[[Expr], Expr]] = {
    "isnan": Expr.is_nan,
    "isinf": lambda x: x.apply("absolute").equals(np.inf) if x.dtype.kind == "f" else FALSE,
    "isfinite": lambda x: x.apply("absolute") < np.inf if x.dtype.kind == "f" else ~FALSE,
}
UFUNCS = (*FUNCTIONS, *COMPARISONS, *_TESTS, *(f"logical_{name}" for name in _LOGIC), "invert")


def apply_ufunc(name: str, cells: Sequence[Cell], is_pandas: bool) -> Cell:
    if name in COMPARISONS:
        return compare_cells(name, *cells)
    if name.startswith("logical_"):
        return number(_LOGIC[name.removeprefix("logical_")](*map(truth, cells)))
    if name in _TESTS:
        return number(_TESTS[name](as_number(cells[0]).expr))
    if any(each.is_temporal for each in cells):
        return compute_on_dates(name, FUNCTIONS.get(name), cells)
    if name == "add" and all(each.is_text for each in cells):
        dtype = next(each.dtype for each in cells if each.literal is None)
        return text(concat(cells[0].expr, cells[1].expr), cells[0].missing | cells[1].missing, dtype)
    cells = [as_number(each) for each in cells]
    is_boolean = [each.number_dtype == BOOL for each in cells]
    if all(is_boolean) and (name == "invert" or name.startswith("bitwise_")):
        return _on_booleans(name.removeprefix("bitwise_").replace("invert", "not"), cells)
    if all(is_boolean) and name in ("add", "maximum", "multiply", "minimum") and OBJECT not in [c.dtype for c in cells]:
        return _on_booleans("or" if name in ("add", "maximum") else "and", cells)
    if name == "invert":
        return apply_ufunc("subtract", [literal(-1), cells[0]], is_pandas)
    result = _on_numbers(name, cells, is_pandas)
    return number(truth(result)) if is_pandas and name.startswith("bitwise_") and any(is_boolean) else result


def common_dtype(cells: Sequence[Cell]) -> DType:
    return np.result_type(*map(_operand_like, cells))


def _operand_like(cell: Cell) -> Any:
    """What numpy would see, as far as the dtype of its result goes."""
    if cell.literal is not None:
        return np.nan if cell.is_missing_literal else cell.literal
    return np.ones(1, I64 if cell.dtype == OBJECT and cell.number_dtype == BOOL else cell.number_dtype)


def _on_numbers(name: str, cells: Sequence[Cell], is_pandas: bool) -> Cell:
    ufunc = getattr(np, name, None) or getattr(special, name)
    with np.errstate(all="ignore"):
        shown = np.asarray(ufunc(*map(_operand_like, cells))).dtype
    divisor = cells[-1].expr
    # pandas gives infinity or NaN where an integer is divided by zero.
    may_divide_by_zero = name in ("floor_divide", "remainder") and not (divisor.is_constant and divisor.parameter)
    is_widened = shown.kind != "f" and (any(each.is_widened for each in cells) or (is_pandas and may_divide_by_zero))
    if name == "reciprocal" and shown.kind != "f":
        refuse("`reciprocal` truncates integers to 0", "Convert the column to floats first.")
    if name in ("fmod", "bitwise_and", "bitwise_or", "bitwise_xor") and shown.kind != "f":
        computed = F64 if name == "fmod" else shown
        return number(FUNCTIONS[name](*(each.expr.cast(computed) for each in cells)).cast(shown))
    result = FUNCTIONS[name](*(each.expr.cast(F64 if is_widened else shown) for each in cells))
    if any(each.dtype == OBJECT for each in cells):
        require_no_overflow(result)
    if any(each.is_nullable for each in cells):
        return Cell(result, pd.array(np.ones(1, shown)).dtype)
    return Cell(result, OBJECT if any(each.dtype == OBJECT for each in cells) and not is_widened else shown)


def require_no_overflow(result: Expr) -> None:
    """For Python's own integers, which grow where those of the file wrap around. Only an input can be that large."""
    if (
        result.dtype == I64
        and result.op in WRAPPING_OPERATIONS
        and any(each.dtype == I64 for each in inputs_of([result]))
    ):
        estimate = node(result.op, [each.cast(F64) for each in result.operands], F64)
        file_cannot_read_if(estimate.apply("absolute") >= 2.0**63, "an integer outgrows 64 bits")


def _on_booleans(name: str, cells: Sequence[Cell]) -> Cell:
    """With `pd.NA`, the result is missing unless the other operand decides it."""
    true = [each.expr.equals(1) if each.is_widened else each.expr for each in cells]
    result = _LOGIC[name](*true)
    if not any(each.is_nullable for each in cells):
        if name == "not":
            python_raises_if(cells[0].is_missing, "a missing value is negated")
        return number(result)
    if_missing_is_true = _LOGIC[name](*(each | cell.is_missing for each, cell in zip(true, cells, strict=True)))
    is_open = cells[0].is_missing | cells[-1].is_missing if name == "xor" else ~result.equals(if_missing_is_true)
    return Cell(where(is_open, NAN, result.cast(F64)), pd.BooleanDtype())


def compare_cells(name: str, a: Cell, b: Cell) -> Cell:
    result = _compare(name, a, b)
    if a.is_nullable or b.is_nullable:
        return Cell(where(a.is_missing | b.is_missing, NAN, result.cast(F64)), pd.BooleanDtype())
    return number(result)


def _compare(name: str, a: Cell, b: Cell) -> Expr:
    is_equality = name in ("equal", "not_equal")
    if a.is_temporal or b.is_temporal:
        return compare_dates(COMPARISONS[name], a, b)
    if (a.is_categorical or b.is_categorical) and not is_equality:
        dtype = a.dtype if a.is_categorical else b.dtype
        return COMPARISONS[name](*(category_codes(replace(each, dtype=dtype), np.nan, F64) for each in (a, b)))
    plain = next((each for each in (b, a) if not each.alternative), a)
    a, b = (each.alternative if each.alternative and each.is_text != plain.is_text else each for each in (a, b))
    if a.is_text or b.is_text:
        if not is_equality and a.is_text != b.is_text:
            raise TypeError("text and a number have no order")
        if not is_equality:
            refuse("text is compared by its order", "Map it to numbers first, or use `isin`.")
        if a.is_text != b.is_text:
            note_compared((b if a.is_text else a).expr, [(a if a.is_text else b).literal])
        is_same = _same_text(a, b) if a.is_text and b.is_text else FALSE
        return is_same if name == "equal" else ~is_same
    dtype = common_dtype([a, b]) if "f" in (a.number_dtype.kind, b.number_dtype.kind) else I64
    dtype = F64 if a.is_widened or b.is_widened else dtype
    return COMPARISONS[name](a.expr.cast(dtype), b.expr.cast(dtype))


def _same_text(a: Cell, b: Cell) -> Expr:
    is_same = as_text(a).expr.equals(as_text(b).expr)
    is_known_to_be_present = any(each.expr.is_constant and each.expr.parameter for each in (a, b))
    is_known_to_be_present |= is_same is TRUE and FALSE in (a.missing, b.missing) and not a.expr.is_constant
    return is_same if is_known_to_be_present else is_same & ~a.missing & ~b.missing


def fixed_categories(cell: Cell) -> list[Any]:
    """For code that relies on the dtype's categories. A row with another value would change that dtype."""
    keys = [str(each) if cell.is_text else each for each in cell.dtype.categories.tolist()]
    batch_changes_if(~is_in(cell.expr, keys) & ~cell.is_missing)
    return keys


def category_codes(cell: Cell, if_missing: float, dtype: DType) -> Expr:
    if cell.dtype.categories is None:
        refuse("the codes of `astype('category')` depend on which values the batch holds", STORE_CATEGORIES)
    keys = fixed_categories(cell)
    return lookup(cell.expr, {key: code for code, key in enumerate(keys)}, if_missing, dtype)


def rounded(cell: Cell, decimals: int) -> Cell:
    """As numpy rounds: it scales, rounds to a whole number, and scales back."""
    is_rounded = cell.number_dtype == BOOL or (cell.number_dtype.kind != "f" and decimals >= 0)
    if cell.is_text or cell.is_temporal or is_rounded:
        return cell
    x, scale = cell.expr if cell.expr.dtype.kind == "f" else cell.expr.cast(F64), 10.0 ** abs(decimals)
    if not decimals:
        return Cell(x.apply("rint"), cell.dtype)
    result = (x * scale).apply("rint") / scale if decimals > 0 else (x / scale).apply("rint") * scale
    return Cell(result.cast(cell.expr.dtype), cell.dtype)


def rounded_in_decimal(cell: Cell, decimals: int) -> Cell:
    """As Python rounds a float: by its exact value, so that 2.675, which is stored as a little less, gives 2.67.

    That differs from `rounded` only where the scaled value is a tie, and its rounding error then decides.
    """
    if not 0 < abs(decimals) <= _MAX_EXACT_POWER_OF_TEN or cell.number_dtype.kind != "f":
        return rounded(cell, decimals)
    x, scale = cell.expr, 10.0 ** abs(decimals)
    scaled = x * scale if decimals > 0 else x / scale
    error = product_error(x, scale) if decimals > 0 else (x - scaled * scale) - product_error(scaled, scale)
    is_tie = (scaled - scaled.apply("rint")).apply("absolute").equals(0.5)
    nudged = scaled + error.apply("sign") * 0.499  # -0.5 must stay negative
    whole = where(is_tie, nudged, scaled).apply("rint")
    result = whole / scale if decimals > 0 else whole * scale
    return Cell(where(scaled.apply("absolute") >= 2.0**53, x, result), cell.dtype)
