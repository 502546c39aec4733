"""Functions that test, choose or convert each value."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from ...ir.categories import is_missing
from ...ir.expressions.expr import FALSE
from ...utils.arrays import F64, OBJECT
from ..arithmetic import common_dtype, compare_cells
from ..broadcasting import as_array, elementwise
from ..casts import astype
from ..cells import Cell, as_mask, as_text, choose, literal, number, overwrite, to_number, to_text, truth
from ..cross_row import READS_OTHER_ROWS, statistic
from ..lookups import contains
from ..number_parsing import check_to_numeric
from ..proxies import Array, Frame, Proxy, Scalar, Series, has_proxy
from ..registry import call, of_pandas, rule, unknown
from ..session import refuse
from .common import by_column, change_in_place, is_along_columns, returned


def _unlabelled(value: Any) -> Any:
    return as_array(value) if isinstance(value, Series | Frame) else value


@rule("pandas.isna", *of_pandas("isna", "isnull"), "row.isna", "row.isnull")
def isna(X: Any) -> Any:
    return elementwise(lambda cell: number(cell.parts[0].missing if cell.parts else cell.is_missing), X)


@rule("pandas.notna", *of_pandas("notna", "notnull"), "row.notna", "row.notnull")
def notna(X: Any) -> Any:
    return elementwise(lambda cell: number(~cell.expr), isna(X))


@rule(*of_pandas("fillna"), "row.fillna")
def fillna(X: Any, value: Any = None, *, method: Any = None, axis: Any = None, inplace: bool = False) -> Any:
    if method is not None:
        refuse(f"`fillna(method={method!r})` {READS_OTHER_ROWS[0]}", "Fill in a value that `fit` has computed.")
    if isinstance(X, Frame) and isinstance(value, Mapping | pd.Series):
        return returned(X, by_column(X, value, fillna), inplace)

    def filled(old: Cell, new: Cell) -> Cell:
        if old.is_missing is FALSE:
            return old
        result = overwrite(old.is_missing, new, old)
        if result.is_text and (new.is_text or new.is_missing is FALSE):
            result = replace(result, missing=old.missing & new.missing)
        if old.is_text and not result.is_text:  # a column of text that got a few numbers is still mostly text
            return replace(as_text(result), alternative=replace(result, alternative=None))
        return result

    return returned(X, elementwise(filled, X, value, within=True), inplace)


def _fill_along_row(step: int, X: Any, *, axis: Any = 0, inplace: bool = False) -> Any:
    if not is_along_columns(axis):
        return unknown("ffill" if step > 0 else "bfill")(inplace=inplace)
    filled = accumulate([column for _, column in X.items()][::step], lambda before, column: fillna(column, before))
    return returned(X, X.with_cells_([each.cell_ for each in filled][::step]), inplace)


rule("DataFrame.ffill")(partial(_fill_along_row, 1))
rule("DataFrame.bfill")(partial(_fill_along_row, -1))
rule("Series.combine_first")(lambda X, other: fillna(X, other))


@rule(*of_pandas("mask"))
def mask(
    X: Any, cond: Any, other: Any = np.nan, *, inplace: bool = False, axis: Any = None, keeps: bool = False
) -> Any:
    cond, other = (each(X) if callable(each) else each for each in (cond, other))

    def function(old: Cell, chosen: Cell, new: Cell) -> Cell:
        return overwrite(~as_mask(chosen, may_be_missing=True) if keeps else as_mask(chosen), new, old)

    result = elementwise(function, X, cond, other, along_rows=not is_along_columns(axis), within=True)
    return returned(X, result, inplace)


rule(*of_pandas("where"))(partial(mask, keeps=True))


def _numpy_choice(condition: Cell, yes: Cell, no: Cell) -> Cell:
    """An array of fixed-width text spells the numbers that it is given."""
    if not (yes.is_text or no.is_text):
        is_plain = not any(each.is_temporal or each.dtype == OBJECT for each in (yes, no))
        return choose(truth(condition), yes, no, common_dtype([yes, no]) if is_plain else None)
    if any(each.literal is None and each.is_text and each.dtype.kind != "U" for each in (yes, no)):
        return choose(truth(condition), yes, no, OBJECT)
    return choose(truth(condition), to_text(yes), to_text(no), np.dtype("U64"))


@rule("numpy.where")
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return call("numpy.nonzero", condition)
    x, y = choices
    if x is None or y is None:  # an array of objects
        return elementwise(lambda c, a, b: choose(truth(c), a, b, OBJECT), *map(_unlabelled, (condition, x, y)))
    return elementwise(_numpy_choice, *map(_unlabelled, (condition, x, y)))


@rule("numpy.select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


@rule("Series.case_when")
def case_when(X: Series, caselist: Any) -> Any:
    result = X
    for condition, choice in reversed(caselist):
        result = mask(result, *(each(X) if callable(each) else each for each in (condition, choice)))
    return result


@rule(*of_pandas("clip"))
def clip(X: Any, lower: Any = None, upper: Any = None, *, axis: Any = None, inplace: bool = False) -> Any:
    def limited(name: str) -> Callable[[Cell, Cell], Cell]:
        return lambda old, limit: overwrite(as_mask(compare_cells(name, old, limit)), limit, old)

    result = X.with_cells_(X.cells_)
    for name, limit in (("less", lower), ("greater", upper)):
        if limit is not None:
            result = elementwise(limited(name), result, limit, along_rows=not is_along_columns(axis))
    return returned(X, result, inplace)


@rule("numpy.clip", "ndarray.clip")
def clip_array(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    low, high = (old if new is None else new for old, new in ((a_min, min), (a_max, max)))
    if isinstance(a, Series | Frame):
        return clip(a, low, high, axis=int(isinstance(a, Frame)))
    result = a if low is None else np.maximum(a, low)
    if high is None and out is None:
        return result
    return np.minimum(result, np.inf if high is None else high, out=out)


@rule("Series.between")
def between(X: Series, left: Any, right: Any, inclusive: str = "both") -> Any:
    above = left <= X if inclusive in ("both", "left") else left < X
    return above & (right >= X if inclusive in ("both", "right") else right > X)


@rule("numpy.nan_to_num")
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    def function(cell: Cell) -> Cell:
        if cell.expr.dtype.kind != "f":
            return cell
        largest, expr = float(np.finfo(cell.expr.dtype).max), cell.expr
        new = {np.inf: largest if posinf is None else posinf, -np.inf: -largest if neginf is None else neginf}
        for condition, value in ((expr.is_nan(), nan), *((expr.equals(old), each) for old, each in new.items())):
            cell = choose(condition, literal(value), cell, expr.dtype)
        return cell

    x = _unlabelled(x)
    result = elementwise(function, x)
    if not copy and isinstance(x, Array):
        change_in_place(x, result)
    return result


@rule(*of_pandas("isin"), "row.isin")
def isin(X: Any, values: Any) -> Any:
    if isinstance(values, Proxy) or has_proxy(values):
        refuse(f"the list for `isin` {statistic('list')[0]}", statistic("list")[1])
    keys = list(values)
    return elementwise(lambda cell: number(contains(keys, [cell])), X)


@rule("numpy.isin")
def isin_array(element: Any, test_elements: Any, invert: bool = False) -> Any:
    found = isin(_unlabelled(element), [each for each in np.ravel(test_elements).tolist() if not is_missing(each)])
    return ~found if invert else found


@rule(*of_pandas("astype"), "row.astype")
def astype_values(X: Any, dtype: Any, copy: Any = None, errors: str = "raise") -> Any:
    if errors != "raise":
        refuse("with errors='ignore', one bad value changes the type of the whole batch", "Use `pd.to_numeric`.")
    if isinstance(dtype, Mapping | pd.Series):
        if absent := [label for label in dtype.keys() if label not in X.labels_]:  # noqa: SIM118
            raise KeyError(absent[0])
        return by_column(X, dtype, astype_values)
    if pd.api.types.is_datetime64_dtype(dtype):
        X = X.with_cells_([call("pandas.to_datetime", Series(cell, X.rows_)).cell_ for cell in X.cells_])
    return elementwise(lambda cell: astype(cell, dtype), X)


@rule("ndarray.astype", "sparse.astype")
def astype_array(X: Array, dtype: Any, copy: bool = True) -> Any:
    return X.with_cells_([astype(cell, dtype, is_pandas=False) for cell in X.cells_])


def _to_numpy_type(dtype: type, X: Any) -> Any:
    return Scalar(astype(X.cell_, dtype, False), False) if isinstance(X, Scalar) else astype_array(as_array(X), dtype)


for _dtype in (np.float32, np.float64, np.int8, np.int16, np.int32, np.int64, np.uint8):
    rule(f"numpy.{_dtype.__name__}")(partial(_to_numpy_type, _dtype))


@rule("pandas.to_numeric")
def to_numeric(arg: Any, errors: str = "raise", downcast: str | None = None) -> Any:
    if errors == "ignore" or downcast is not None:
        refuse("these settings of `to_numeric` let the batch decide the dtype", "Use errors='coerce', then `astype`.")

    def function(cell: Cell) -> Cell:
        result = to_number(cell)
        if cell.is_text or cell.alternative:
            check_to_numeric(as_text(cell), result.expr.cast(F64), coerces=errors == "coerce")
        return number(result.expr) if result.dtype == OBJECT or result.is_categorical else result

    return elementwise(function, arg)


@rule(*of_pandas("infer_objects"))
def infer_objects(X: Any, copy: Any = None) -> Any:
    return X.with_cells_([each if each.is_text or each.dtype != OBJECT else number(each.expr) for each in X.cells_])
