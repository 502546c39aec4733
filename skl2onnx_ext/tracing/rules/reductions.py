"""Sums, means, extremes and the like across the columns of each row. Across the rows they are refused."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...ir.expressions.expr import NAN, TRUE, Expr
from ...utils.arrays import BOOL, F64, I64
from ..batch_conditions import decide_for_batch
from ..broadcasting import as_array, with_common_dtype
from ..cells import Cell, as_number, number, truth
from ..cross_row import READS_OTHER_ROWS, statistic
from ..lookups import look_up
from ..proxies import Array, Frame, Proxy, Row, RowCount, Rows, Scalar, Series, has_proxy
from ..registry import Unusable, of_pandas, rule
from ..row_statistics import OTHER_REDUCTIONS, REDUCTIONS, filled, sorted_values
from ..row_values import item_of
from ..session import current, refuse
from .common import is_along_columns

#: numpy calls the method of a frame for these, and that skips NaN.
_LEFT_TO_PANDAS = ("sum", "mean", "prod", "min", "max", "var", "std", "any", "all")
_DEFAULTS: dict[str, dict[str, Any]] = {"var": {"ddof": 1}, "std": {"ddof": 1}}


def _reduced(name: str, cells: Sequence[Cell], skipna: bool, **settings: Any) -> Cell:
    exprs = [as_number(each).expr for each in cells]
    dtype = np.result_type(*(each.dtype for each in exprs))
    result = {**REDUCTIONS, **OTHER_REDUCTIONS}[name]([each.cast(dtype) for each in exprs], skipna, **settings)
    return Cell(result, cells[0].dtype) if cells[0].is_temporal and name in ("min", "max") else number(result)


class AnyRow(Proxy):
    """`any`, `all` or `sum` of a mask over the rows, which may only guard code, as in `if X.isna().any():`.

    See `batch_conditions.py`.
    """

    kind_ = "any"

    def __init__(self, values: dict[Any, Expr], needs_all_rows: bool) -> None:
        #: By the label of the column.
        self.values_, self.needs_all_rows_ = values, needs_all_rows

    @property
    def cells_(self) -> list[Cell]:
        fix = "Use it along `axis=1`, or only as the condition of an `if`."
        refuse(f"`any`, `all` or `sum` {statistic('result')[0]}", fix)

    def example_(self) -> Any:
        return pd.Series(True, list(self.values_))

    def __bool__(self) -> bool:
        condition = self.any().values_[None]
        return not decide_for_batch(~condition) if self.needs_all_rows_ else decide_for_batch(condition)

    def __getitem__(self, label: Any) -> AnyRow:
        return AnyRow(
            {None: self.cells_[0].expr if isinstance(label, Proxy) else self.values_[label]}, self.needs_all_rows_
        )

    def items(self) -> list[tuple[Any, AnyRow]]:
        return [(label, self[label]) for label in self.values_]

    def any(self) -> AnyRow:
        return AnyRow({None: reduce(Expr.__or__, self.values_.values())}, self.needs_all_rows_)

    def all(self) -> AnyRow:
        return AnyRow({None: reduce(Expr.__and__, self.values_.values())}, self.needs_all_rows_)

    def sum(self) -> RowCount:
        return RowCount(Rows(None, self.any().values_[None]))


def _over_rows(name: str, X: Proxy, is_whole: bool) -> Any:
    if X.rows_.is_single and X.rows_.mask is TRUE and name in REDUCTIONS:
        if is_whole:
            return item_of(_reduced(name, X.cells_, skipna=True, **_DEFAULTS.get(name, {})))
        cells = [_reduced(name, [each], skipna=True, **_DEFAULTS.get(name, {})) for each in X.cells_]
        return Row(Frame(X.labels_, cells, Rows()), is_python=False)
    is_count = name == "sum" and all(each.number_dtype == BOOL for each in X.cells_)
    if name not in ("any", "all") and not is_count:
        return Unusable(f"`{name}` {statistic(name)[0]}", statistic(name)[1])
    mask, labels = X.rows_.mask, X.labels_ if isinstance(X, Frame) else range(len(X.cells_))
    values = [truth(each) | ~mask if name == "all" else truth(each) & mask for each in X.cells_]
    result = AnyRow(dict(zip(labels, values, strict=True)), name == "all")
    return getattr(result, name)() if is_whole else result


def _reduce_pandas(
    name: str, /, X: Any, axis: Any = 0, skipna: bool = True, numeric_only: bool = False, **settings: Any
) -> Any:
    if isinstance(X, Row):
        return Scalar(_reduce_pandas(name, X.frame_, 1, skipna, **settings).cell_, is_python=False)
    if not is_along_columns(axis):
        X = X._get_numeric_data() if numeric_only and isinstance(X, Frame) else X
        return _over_rows(name, X, is_whole=axis is None or isinstance(X, Series))
    cells = [each for each in X.cells_ if not numeric_only or each.dtype.kind in "biuf"]
    if name == "sum" and all(each.is_text for each in cells):
        return reduce(lambda a, b: a + b, [Series(each, X.rows_).fillna("") for each in cells])
    return Series(_reduced(name, cells, skipna, **settings), X.rows_)


def reduce_array(name: str, skipna: bool, X: Any, axis: Any = None, keepdims: bool = False, **settings: Any) -> Any:
    settings = {"ddof": 0, **settings} if name in ("var", "std") else settings
    if isinstance(X, Frame | Series) and not skipna and name in _LEFT_TO_PANDAS:
        return getattr(X, name)(axis=axis, **settings)
    array = as_array(X)
    if array.axis_ is None and (axis is None or array.slots_.ndim == 1) and not keepdims:
        return item_of(_reduced(name, array.cells_, skipna or isinstance(X, Row), **settings))
    if axis is None or (axis := axis % array.slots_.ndim) == array.axis_:
        return _over_rows(name, array, is_whole=axis is None)
    groups = np.moveaxis(array.slots_, axis, -1)
    by_result = groups.reshape(-1, groups.shape[-1])
    cells = [_reduced(name, [array.store_[i] for i in slots], skipna, **settings) for slots in by_result]
    shape = [*groups.shape[:axis], *[1] * keepdims, *groups.shape[axis:-1]]
    return Array.of(cells, shape, array.axis_ and array.axis_ - (axis < array.axis_ and not keepdims), array.rows_)


for _name in REDUCTIONS:
    rule(f"numpy.{_name}")(partial(reduce_array, _name, False))
    if hasattr(np, f"nan{_name}"):
        rule(f"numpy.nan{_name}")(partial(reduce_array, _name, True))
    if hasattr(np.ndarray, _name) and _name != "ptp":  # NumPy 2 removed that method
        rule(f"ndarray.{_name}")(partial(reduce_array, _name, False))
    if hasattr(pd.DataFrame, _name):
        rule(*of_pandas(_name), f"row.{_name}")(partial(_reduce_pandas, _name, **_DEFAULTS.get(_name, {})))
for _ufunc, _name in {"logical_or": "any", "logical_and": "all", "maximum": "max", "minimum": "min"}.items():
    rule(f"numpy.{_ufunc}.reduce")(lambda X, axis=0, *, name=_name: reduce_array(name, False, X, axis))


for _name in ("mean", "median"):
    rule(f"statistics.{_name}")(lambda data, *, name=_name: reduce_array(name, False, list(data)))
rule(*of_pandas("skew"))(partial(_reduce_pandas, "skew"))
rule(*of_pandas("kurt", "kurtosis"))(partial(_reduce_pandas, "kurt"))
rule(*of_pandas("quantile"))(lambda X, q=0.5, axis=0: _reduce_pandas("quantile", X, axis, q=q))


def _numpy_quantile(scale: int, skipna: bool, a: Any, q: Any, axis: Any = None) -> Any:
    if np.ndim(q):
        return as_array([_numpy_quantile(scale, skipna, a, each, axis) for each in q])
    return reduce_array("quantile", skipna, a, axis, q=np.divide(q, scale))


for _name, _scale in (("quantile", 1), ("percentile", 100)):
    rule(f"numpy.{_name}")(partial(_numpy_quantile, _scale, False))
    rule(f"numpy.nan{_name}")(partial(_numpy_quantile, _scale, True))


def _along_each_row(name: str, function: Callable[[list[Expr]], Iterable[Expr]], X: Any, axis: Any = -1) -> Any:
    """For a function from the values of a row to new ones."""
    array = as_array(X)
    is_vector = array.axis_ is None and array.slots_.ndim == 1
    if not is_vector and (axis not in (1, -1, "columns") or array.slots_.shape[:-1] != (1,)):
        return Unusable(f"`{name}` {READS_OTHER_ROWS[0]}", READS_OTHER_ROWS[1])
    cells = [number(each) for each in function([each.expr for each in array.cells_])]
    return Array.of(cells, (*array.slots_.shape[:-1], len(cells)), rows=array.rows_)


rule("numpy.sort")(partial(_along_each_row, "sort", sorted_values))
rule("numpy.diff")(partial(_along_each_row, "diff", lambda values: (b - a for a, b in pairwise(values))))
rule("numpy.cumsum", "ndarray.cumsum")(
    lambda X, axis=None: _along_each_row("cumsum", lambda values: accumulate(filled(values, False, 0)), X, axis)
)


@rule("DataFrame.cumsum")
def cumsum(X: Frame, axis: Any = 0) -> Any:
    found = _along_each_row("cumsum", lambda values: accumulate(filled(values, True, 0)), X, axis)
    return X.with_cells_(found.cells_).where(X.notna()) if isinstance(found, Array) else found


@rule("DataFrame.diff")
def diff(X: Frame, *, axis: Any = 0) -> Any:
    found = _along_each_row("diff", lambda values: [NAN, *(b - a for a, b in pairwise(values))], X, axis)
    return X.with_cells_(found.cells_) if isinstance(found, Array) else found


@rule("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    powers = np.exp(as_array(x) - as_array(x).max(axis, keepdims=axis is not None))
    return powers / powers.sum(axis, keepdims=axis is not None)


@rule(*of_pandas("count"))
def count(X: Any, axis: Any = 0) -> Any:
    return X.notna().sum(axis=axis) if is_along_columns(axis) else _over_rows("count", X, True)


def _label_of(name: str, X: Any, axis: Any = 0) -> Any:
    if not is_along_columns(axis):
        return _over_rows(name, X, True)
    found = look_up(range(len(X.labels_)), X.labels_, [_reduced(name, X.cells_, skipna=True)], X.labels_[0])
    return Series(found, X.rows_).where(X.notna().any(axis=1))


rule(*of_pandas("idxmax"))(partial(_label_of, "argmax"))
rule(*of_pandas("idxmin"))(partial(_label_of, "argmin"))


@rule("numpy.average")
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    array = as_array(a)
    axis = 0 if array.axis_ is None and array.slots_.ndim == 1 else axis
    if weights is None or axis is None:
        return reduce_array("mean", False, array, axis)
    factors = np.asarray(weights, F64).reshape([-1 if i == axis % array.ndim else 1 for i in range(array.ndim)])
    return (array * factors).sum(axis=axis) / factors.sum()


@rule("numpy.linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    size = abs(as_array(x))
    if ord not in (None, 1, 2):
        refuse(f"the norm of order {ord} cannot be traced")
    return size.sum(axis, keepdims) if ord == 1 else np.sqrt((size * size).sum(axis, keepdims))


@rule("operator.matmul", "numpy.matmul", "numpy.dot", "ndarray.dot", "DataFrame.dot")
def dot(a: Any, b: Any) -> Any:
    if all(not has_proxy(each) or as_array(each).axis_ is None for each in (a, b)) and not isinstance(a, Frame):
        current().has_inexact_sum = True
        a, b = as_array(a), as_array(b)
        return (a * b).sum(axis=-1) if b.ndim == 1 else (a[..., None] * b).sum(axis=-2)
    if isinstance(b, Proxy):
        fix = "Multiply columns, and use `sum(axis=1)`."
        refuse(f"a product of the data with itself {statistic('matrix')[0]}", fix)
    current().has_inexact_sum = True
    matrix = np.asarray(b.loc[a.labels_] if isinstance(a, Frame) and hasattr(b, "loc") else b)
    array = Array.of(with_common_dtype(as_array(a).cells_), (1, -1), rows=a.rows_)
    result = (array * matrix).sum(axis=1) if matrix.ndim == 1 else (array[:, :, None] * matrix).sum(axis=1)
    if not isinstance(a, Frame):
        return result
    labels = getattr(b, "columns", range(len(result.cells_)))
    return Series(result.cells_[0], a.rows_) if matrix.ndim == 1 else Frame(labels, result.cells_, a.rows_)


@rule("DataFrame.nunique")
def nunique(X: Frame, axis: Any = 0) -> Any:
    if not is_along_columns(axis):
        return _over_rows("number of values", X, True)
    columns = [column for _, column in X.items()]
    is_new = [
        reduce(lambda new, other: new & (each != other), columns[:i], each.notna()) for i, each in enumerate(columns)
    ]
    return sum(each.astype(I64) for each in is_new)
