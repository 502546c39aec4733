"""`astype` for one cell."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..ir.conditions import is_infinite
from ..ir.expressions.expr import NAN, Expr, is_in, where
from ..utils.arrays import BOOL, F64, I64, OBJECT, DType
from ..utils.dates import MILLISECONDS_PER_DAY, unit_of, zone_of
from .calendar import quotient
from .cells import Cell, as_text, text, to_number, to_text, truth
from .date_arithmetic import microseconds
from .number_parsing import require_plain_number
from .session import file_cannot_read_if, python_raises_if, refuse
from .zones import clock_of, utc_of

#: Of the units to which a cast rounds down.
_MILLISECONDS = {"s": 1000, "m": 60_000, "h": 3_600_000, "D": MILLISECONDS_PER_DAY}


def astype(cell: Cell, wanted: Any, is_pandas: bool = True) -> Cell:
    dtype = pd.api.types.pandas_dtype(wanted) if is_pandas else np.dtype(wanted)
    if cell.parts or cell.open_columns:
        return cell
    if dtype == OBJECT:
        if cell.is_temporal:
            refuse("dates are turned into objects", "Take their fields with `.dt` first.")
        if cell.is_widened:  # it keeps its integers
            return cell
        expr = cell.expr.cast(F64) if cell.expr.dtype.kind == "f" else cell.expr  # a float32 becomes a Python float
        return replace(cell, expr=expr).with_dtype(OBJECT)
    if isinstance(dtype, pd.CategoricalDtype):
        return _to_categorical(cell, dtype)
    if dtype.kind == "U" or isinstance(dtype, pd.StringDtype):
        return _to_text(cell, dtype, is_pandas)
    if dtype.kind in "mM" and dtype.kind == cell.dtype.kind and isinstance(dtype, np.dtype):
        if unit_of(dtype) in _MILLISECONDS and not zone_of(cell.dtype):
            step = _MILLISECONDS[unit_of(dtype)]
            return Cell(quotient(clock_of(cell), step) * step, dtype)
        if unit_of(dtype) in ("ms", "us", "ns"):
            return cell.with_dtype(dtype)
    if dtype.kind not in "biuf" or isinstance(dtype, pd.SparseDtype):
        refuse(f"a cast from {cell.dtype} to {dtype} cannot be traced")
    if cell.is_temporal:
        return _to_ticks(cell, dtype)
    return _to_numbers(cell, dtype, is_pandas)


def _to_numbers(cell: Cell, dtype: Any, is_pandas: bool) -> Cell:
    plain: DType = getattr(dtype, "numpy_dtype", dtype)
    if dtype == BOOL:
        return Cell(truth(cell), BOOL)
    value = to_number(cell).expr
    if cell.is_text or cell.alternative:
        require_plain_number(as_text(cell), plain if plain.kind in "iu" and not cell.alternative else F64)
    if plain.kind == "f" or value.dtype.kind != "f":
        return Cell(value.cast(plain), dtype)
    if plain is not dtype:  # a nullable integer
        is_fraction = ~value.apply("trunc").equals(value) & ~value.is_nan()
        python_raises_if(is_fraction, "a fraction cannot become a nullable integer")
        is_beyond = (value < np.iinfo(plain).min) | (value > np.iinfo(plain).max)
        python_raises_if(is_beyond, f"a number is too large for {dtype}")
        return Cell(value.cast(F64), dtype)
    if not cell.is_text and not np.can_cast(cell.number_dtype, plain):
        _require_in_range(value, plain)
    if is_pandas or cell.dtype == OBJECT or cell.is_text:
        python_raises_if(value.is_nan() | is_infinite(value), "a missing or infinite value cannot become an integer")
        return Cell(value.cast(plain), dtype)
    with np.errstate(invalid="ignore"):
        from_nan = np.full(4, np.nan).astype(plain)[0]
    return Cell(where(value.apply("absolute") < np.inf, value.cast(plain), from_nan), dtype)


def _require_in_range(value: Expr, dtype: DType) -> None:
    """Beyond it, numpy's result depends on the processor. A narrow type is reached through int32, and wraps."""
    limits = np.iinfo(dtype if dtype.itemsize >= 4 else np.int32)
    is_beyond = (value < limits.min) | (value >= limits.max)
    file_cannot_read_if(is_beyond & (value.apply("absolute") < np.inf), f"a number is too large for {dtype}")


def _to_text(cell: Cell, dtype: Any, is_pandas: bool) -> Cell:
    """Before pandas 3, and in numpy, a missing value becomes "nan"."""
    if isinstance(dtype, pd.StringDtype):
        if cell.is_text and not cell.is_categorical:
            return Cell(cell.expr, dtype, cell.missing)
        return text(to_text(cell).expr, cell.is_missing, dtype)
    return to_text(cell).with_dtype(OBJECT if is_pandas else np.dtype("U64"))


def _to_categorical(cell: Cell, dtype: pd.CategoricalDtype) -> Cell:
    if cell.is_temporal:
        refuse("dates are used as categories", "Take their fields with `.dt` first.")
    if dtype.categories is None:
        return cell if cell.is_categorical else cell.with_dtype(dtype)
    if cell.is_text:
        return text(cell.expr, ~is_in(cell.expr, map(str, dtype.categories)) | cell.missing, dtype)
    numbers = [each for each in dtype.categories.tolist() if not isinstance(each, str)]
    return Cell(where(is_in(cell.expr, numbers), cell.expr.cast(F64), NAN), dtype)


def _to_ticks(cell: Cell, dtype: Any) -> Cell:
    if dtype not in (I64, F64):
        refuse(f"a cast from {cell.dtype} to {dtype} cannot be traced")
    unit, milliseconds = unit_of(cell.dtype), utc_of(cell)
    if unit not in ("us", "ns"):
        ticks = quotient(milliseconds, _MILLISECONDS.get(unit, 1)).cast(I64)
    else:
        whole = milliseconds.apply("floor")
        ticks = whole.cast(I64) * 1000 + microseconds(milliseconds - whole).cast(I64)
    return Cell(where(cell.is_missing, np.iinfo(I64).min, ticks * 1000 if unit == "ns" else ticks).cast(dtype), dtype)
