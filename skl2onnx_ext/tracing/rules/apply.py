"""Functions that the code applies to each value or row, and loops over the rows. Each is traced for one row."""

import dis
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...registry.own_code import code_objects
from ...utils.arrays import I64
from ..broadcasting import as_array, as_column, cell_of, elementwise, is_row_list, join_results
from ..casts import astype
from ..cells import Cell, choose, example_of, literal
from ..fitted_state import indexable
from ..lookups import look_up
from ..paths import decide, explore
from ..proxies import Array, CurrentRow, Frame, Proxy, Row, RowCount, RowIndex, Rows, Scalar, Series, has_proxy
from ..rebinding import for_apply
from ..registry import attribute, call, real, rule
from ..row_values import each_row, open_value_of, require_all_rows, row_of, value_of
from ..session import current, refuse, refused_value
from .common import column_at, is_along_columns
from .indexing import set_column
from .item_lists import as_one_value


def for_each_row(run: Callable[[], Any], function: Any = None) -> Any:
    """What `run` gives, over all its paths. A `function` that tests for None also gets None for missing text."""
    session = current()
    marker, known_failures = session.missing_text, len(session.raises)
    session.apply_depth += 1
    handlers, session.handlers = session.handlers, []  # an exception would end the function for every row
    try:
        result = explore(run, join_results)
        if session.is_missing_text_known or not _tests_for_none(function):
            return result
        fails_on_nan, session.missing_text = len(session.raises) > known_failures, None
        session.raises = dict(list(session.raises.items())[:known_failures])
        other = explore(run, join_results)
        if fails_on_nan or _exprs_in(other) == _exprs_in(result):
            return other
        refuse("the function treats None and NaN differently", "Use `pd.isna`, or give a sample with a missing value.")
    finally:
        session.missing_text, session.apply_depth, session.handlers = marker, session.apply_depth - 1, handlers


def _tests_for_none(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    instructions = [each for own in (code_objects(code) if code else ()) for each in dis.get_instructions(own)]
    return any(
        "NONE" in each.opname or (each.opname == "IS_OP" and before.argval is None)
        for before, each in pairwise(instructions)
    )


def _exprs_in(result: Any) -> Any:
    return [each.expr for each in result.cells_] if isinstance(result, Proxy) else repr(result)


def _as_result(result: Any, rows: Rows, name: Any = None, expands: bool = False) -> Series | Frame:
    if expands and isinstance(result, list | tuple | dict):
        items = dict(result) if isinstance(result, dict) else dict(enumerate(result))
        return Frame(list(items), list(map(as_column, items.values())), rows)
    if isinstance(result, Array) and expands:
        return Frame(range(len(result.cells_)), result.cells_, rows)
    if isinstance(result, Row):
        return Frame(result.frame_.labels_, [as_column(Scalar(each)) for each in result.cells_], rows)
    return Series(as_column(result), rows, name)


@rule("Series.apply", "Series.transform")
def apply_to_values(
    X: Series, func: Any, *, args: tuple[Any, ...] = (), skips_missing: bool = False, **keywords: Any
) -> Any:
    func = getattr(np, func) if isinstance(func, str) else func
    if isinstance(func, np.ufunc) or func in (np.round, np.around, np.clip):
        return func(X, *args, **keywords)
    function, cell = for_apply(func), X.cell_
    args, keywords = tuple(map(for_apply, args)), {name: for_apply(each) for name, each in keywords.items()}

    def run() -> Any:
        if (skips_missing or cell.is_categorical) and decide(cell.is_missing):
            return np.nan
        return as_one_value(function(value_of(cell), *args, **keywords))

    return _as_result(for_each_row(run, function), X.rows_, X.name)


@rule("Series.map")
def map_values(X: Series, arg: Any, na_action: str | None = None) -> Any:
    if isinstance(arg, Proxy):
        refuse("the data is mapped through a table that is made from the batch", "Compute the table in `fit`.")
    owner = getattr(arg, "__self__", None)
    if isinstance(owner, Mapping) and arg.__name__ == "get":
        arg = dict(owner)
    if not isinstance(arg, Mapping | pd.Series):
        return apply_to_values(X, arg, skips_missing=na_action == "ignore")
    factory = getattr(arg, "default_factory", None)
    keys, values = (arg.index, pd.Series(arg)) if isinstance(arg, pd.Series) else (list(arg), list(arg.values()))
    cell = look_up(keys, values, X.cells_, np.nan if factory is None else factory())
    if na_action == "ignore":
        cell = choose(X.cell_.is_missing, literal(np.nan), cell)
    if X.cell_.is_categorical and X.cell_.dtype.categories is not None:  # a one-to-one map keeps it categorical
        dtype = example_of(X.cell_).map(arg, na_action=None).dtype
        cell = cell.with_dtype(dtype) if isinstance(dtype, pd.CategoricalDtype) else cell
    return X.with_cells_([cell])


@rule("DataFrame.map", "DataFrame.applymap")
def map_cells(X: Frame, func: Any, na_action: str | None = None) -> Frame:
    return X.with_cells_([map_values(column, func, na_action).cell_ for _, column in X.items()])


@rule("DataFrame.apply", "DataFrame.transform", "DataFrame.agg")
def apply_to_frame(
    X: Frame,
    func: Any,
    axis: Any = 0,
    *,
    raw: bool = False,
    result_type: Any = None,
    args: tuple[Any, ...] = (),
    **keywords: Any,
) -> Any:
    if isinstance(func, str):
        return getattr(X, func)(axis=axis)
    if isinstance(func, list):
        results = {getattr(each, "__name__", each): apply_to_frame(X, each, axis) for each in func}
        return call("pandas.concat", results, axis=axis)
    separator = getattr(func, "__self__", None)
    if isinstance(separator, str) and func.__name__ == "join" and is_along_columns(axis):
        return reduce(lambda a, b: a + separator + b, [column for _, column in X.items()])
    function = for_apply(func)
    if is_along_columns(axis):
        X = X.set_axis(range(len(X.labels_)), axis=1) if raw else X
        result = for_each_row(lambda: function(row_of(X), *args, **keywords), function)
        return _as_result(result, X.rows_, expands=result_type == "expand")
    frame = Frame([], [], X.rows_)
    for position, label in enumerate(X.labels_):
        if not isinstance(column := real(function(column_at(X, position).copy(), *args, **keywords)), Series | Array):
            refuse("the function gives one value for a whole column", "Compute such values in `fit`.")
        set_column(frame, label, column)
    return frame


@rule("numpy.apply_along_axis")
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any) -> Any:
    array = as_array(arr)
    if axis == 0:
        return np.column_stack([for_apply(func1d)(array[:, i], *args) for i in range(array.shape[1])])
    frame = Frame(range(len(array.cells_)), array.cells_, array.rows_)
    return as_array(apply_to_frame(frame, func1d, 1, result_type="expand", args=args))


@rule("numpy.vectorize")
def vectorized(function: np.vectorize, *arguments: Any) -> Array:
    traced = for_apply(function.pyfunc)

    def run(cells: Sequence[Cell]) -> Any:
        return traced(*(value_of(each) if each.literal is None else each.literal for each in cells))

    def applied(*cells: Cell) -> Cell:
        cell = as_column(for_each_row(lambda: run(cells), traced))
        return astype(cell, function.otypes[0], False) if function.otypes else cell

    return elementwise(applied, *(as_array(each) if isinstance(each, Proxy) else each for each in arguments))


rule("Series.__iter__", "Series.tolist", "Series.to_list")(each_row)
rule("ndarray.tolist")(lambda X: [each.tolist() if isinstance(each, Array) else each for each in X])


@rule("Index.__iter__")
def each_label(X: Any) -> list[CurrentRow]:
    require_all_rows(X.rows_)
    return [CurrentRow()]


@rule("range")
def each_position(*bounds: Any) -> Any:
    if not isinstance(bounds[-1], RowCount) or any(bounds[:-1]):
        return range(*bounds)
    return each_label(RowIndex(bounds[-1].rows))


@rule("enumerate")
def numbered(iterable: Any, start: int = 0) -> Any:
    """In a loop over the rows, the number stands for the current one."""
    if not current().has_iterated and not isinstance(iterable, Series | Array):
        return enumerate(iterable, start)
    items = list(iterable)
    has_rows = not iterable.rows_.is_single if isinstance(iterable, Proxy) else has_proxy(items)
    return [(CurrentRow(), items[0])] if has_rows and is_row_list(items) and not start else enumerate(items, start)


@rule("DataFrame.iterrows")
def iterrows(X: Frame) -> Any:
    return [(CurrentRow(), each_row(X)[0])]


@rule("DataFrame.itertuples")
def itertuples(X: Frame, index: bool = True) -> Any:
    require_all_rows(X.rows_)
    label = Cell(refused_value(I64, "the index is read, and the file has none"), I64)
    return [Row(Frame([*["Index"] * index, *X.labels_], [*[label] * index, *X.cells_], Rows()))]


@rule("row.__getitem__")
def row_item(row: Row, key: Any) -> Any:
    by_position = isinstance(key, slice) or (isinstance(key, int) and key not in row.frame_.labels_)
    found = row.frame_.iloc[:, key] if by_position else row.frame_[key]
    return value_of(found.cell_, row.is_python_) if isinstance(found, Series) else Row(found, row.is_python_)


@rule("row.__setitem__")
def set_row_item(row: Row, label: Any, value: Any) -> None:
    row.frame_ = row.frame_.copy()
    set_column(row.frame_, label, Series(replace(cell_of(value), literal=None), Rows()))


attribute("row.iloc")(lambda row: Row(row.frame_.set_axis(range(len(row.cells_)), axis=1), row.is_python_))
attribute("row.loc", "row.at")(lambda row: row)
attribute("row.values")(as_array)
rule("row.to_numpy")(lambda row, dtype=None: call("numpy.array", row, dtype))
rule("row.keys")(lambda row: row.index)
rule("row.items")(lambda row: list(row.to_dict().items()))
rule("row.to_dict")(lambda row: indexable(dict(zip(row.frame_.labels_, map(open_value_of, row.cells_), strict=True))))
rule("row.idxmax")(lambda row: value_of(row.frame_.idxmax(axis=1).cell_))
rule("row.idxmin")(lambda row: value_of(row.frame_.idxmin(axis=1).cell_))
rule("row.get")(lambda row, key, default=None: row[key] if key in row.frame_ else default)
rule("row.__contains__")(lambda row, label: label in row.frame_.labels_)
rule("row.__iter__", "row.tolist")(lambda row: [value_of(each, row.is_python_) for each in row.cells_])
