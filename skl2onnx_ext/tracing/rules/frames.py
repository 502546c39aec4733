"""Making, describing and rearranging frames and series."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...ir.date_use import DateUse
from ...ir.expressions.expr import NAN, TRUE
from ...utils.frames import FrameKind
from ..broadcasting import as_array, as_column, cell_of, common_rows, is_row_list, require_same_index
from ..casts import astype
from ..cells import literal
from ..cross_row import DROPS_ROWS, READS_OTHER_ROWS
from ..fitted_state import indexable
from ..proxies import (
    ONE_ROW,
    Array,
    ColumnIndex,
    Frame,
    Proxy,
    Row,
    RowIndex,
    Rows,
    Scalar,
    Series,
    Transposed,
    count_rows,
    has_proxy,
)
from ..rebinding import for_apply
from ..registry import Display, attribute, of_pandas, rule
from ..row_values import each_row, open_value_of, require_all_rows
from ..session import current, note_absent, refuse
from ..zones import note_use
from .common import as_frame, column_at, find_open_column, is_along_columns, leading_parts, require_columns, returned
from .dates import DateIndex
from .indexing import column_cell, set_column


def _rows_of(index: Any, data: Any = None) -> Rows:
    if isinstance(index, RowIndex):
        return index.rows_
    if isinstance(index, Series | Array) and len(index.cells_) == 1:
        (cell,), name = index.cells_, index.name if isinstance(index, Series) else None
        return replace(index.rows_, index=ColumnIndex(cell.expr, cell, name))
    own = data.rows_ if isinstance(data, Proxy) else Rows()
    if index is not None and len(index) == 1 and (own.is_single or current().is_at_one_row):
        return ONE_ROW
    if index is not None:
        refuse(f"a fixed index {READS_OTHER_ROWS[0]}", "Use `index=X.index`.")
    return replace(own, index=own.index or "default")


@rule("DataFrame.to_pandas")
def to_pandas(frame: Frame) -> Any:
    """For a polars frame. Its integers become floats in a batch with a null."""
    if current().frame_kind is not FrameKind.POLARS:  # the dtypes from an Arrow table depend on its metadata
        refuse("`to_pandas` is traced only for a polars frame", "Convert the table before the pipeline.")
    current().frame_kind = FrameKind.PANDAS
    cells = [each.with_dtype(each.number_dtype) if each.is_nullable else each for each in frame.cells_]
    return frame.with_cells_(cells)


@rule("DataFrame.to_dict")
def to_records(frame: Frame, orient: str = "dict") -> Any:
    if orient == "list":
        return {label: each_row(column) for label, column in items(frame)}
    if orient == "dict" and frame.rows_.is_single:
        return {label: {0: each_row(column)[0]} for label, column in items(frame)}
    if orient != "records":
        refuse("`to_dict` mixes the rows unless it gives records or lists", "Use `to_dict('records')`.")
    require_all_rows(frame.rows_)
    return [indexable(dict(zip(frame.labels_, map(open_value_of, frame.cells_), strict=True)))]


@rule("pandas.DataFrame")
def make_frame(data: Any = None, index: Any = None, columns: Any = None, dtype: Any = None, copy: Any = None) -> Any:
    """An empty frame is a proxy too, because the code will fill it with the data."""
    if data is None and (index is None or isinstance(index, RowIndex)):
        frame = _from_columns(dict.fromkeys(() if columns is None else columns, np.nan), index)
    elif not has_proxy([data, index], depth=4) and not is_row_list(data):
        return _as_one_row(pd.DataFrame(data, index, columns, dtype, copy))
    elif isinstance(data, Mapping):
        frame = _from_columns(data if columns is None else {label: data.get(label, np.nan) for label in columns}, index)
    elif isinstance(data, list | tuple) and len(data) == 1 and isinstance(data[0], Mapping | Row | list | tuple):
        frame = _from_record(data[0], _rows_of(index) if is_row_list(data) else ONE_ROW, columns)
    elif isinstance(index, RowIndex) and not isinstance(data, Proxy | list) and not np.ndim(data):
        frame = _from_columns(dict.fromkeys(columns, data), index)
    elif isinstance(data, Frame | Series) and data.rows_.index:
        require_same_index(data.rows_, _rows_of(index, data))
        frame = as_frame(data).copy()
        if columns is not None:
            is_named = isinstance(data, Frame) or data.name is not None
            frame = reindex(frame, columns=columns) if is_named else frame.set_axis(columns, axis=1)
    else:
        array = as_array(data)
        if array.axis_ is None and array.slots_.size == len(array.slots_) > 1:
            labels = range(len(array.slots_)) if index is None else index
            return Transposed(Frame(labels, array.cells_, ONE_ROW), next(iter(columns or [0])))
        frame = _from_array(array, index, columns)
    return frame if dtype is None else frame.astype(dtype)


def _as_one_row(frame: pd.DataFrame) -> Any:
    """Code for one row will write that row's values into it."""
    if len(frame) != 1 or not current().is_at_one_row or not all(map(pd.api.types.is_scalar, frame.iloc[0])):
        return frame
    cells = [astype(replace(literal(column.iloc[0]), literal=None), column.dtype) for _, column in frame.items()]
    return Frame(frame.columns, cells, ONE_ROW)


def _from_record(record: Any, rows: Rows, columns: Any) -> Frame:
    """Each column gets the dtype of its own value."""
    if isinstance(record, list | tuple):
        return _from_record(dict(enumerate(record)), rows, None).set_axis(
            range(len(record)) if columns is None else columns, axis=1
        )
    if isinstance(record, Row):
        frame = Frame(record.frame_.labels_, record.cells_, rows)
    else:
        frame = Frame(list(record), [as_column(each) for each in record.values()], rows)
    return frame if columns is None else reindex(frame, columns=columns)


def _from_columns(data: Mapping[Any, Any], index: Any) -> Frame:
    """The first series gives the index."""
    is_single = current().is_at_one_row and not current().has_iterated
    frame = Frame([], [], (ONE_ROW if is_single else Rows()) if index is None else _rows_of(index))
    for label, value in sorted(data.items(), key=lambda item: not isinstance(item[1], Series)):
        set_column(frame, label, value)
    return Frame(list(data), frame[list(data)].cells_, _rows_of(None, frame) if data else frame.rows_)


def _from_array(array: Array, index: Any, columns: Any) -> Frame:
    if array.axis_ is None and len(array.slots_) > 1:
        refuse("one row's values become a frame of several rows", "Keep them in a list, an array or a dict.")
    if array.axis_ or array.slots_.ndim > 2:
        refuse("the rows become the columns of a frame", "Use `np.column_stack`, or a dict of columns.")
    labels = pd.DataFrame(np.zeros((1, array.slots_.size)), columns=columns).columns
    return Frame(labels, array.cells_, _rows_of(index, array))


@rule("pandas.DataFrame.from_dict")
def from_dict(data: Any, orient: str = "columns") -> Any:
    return make_frame(data) if orient == "columns" else make_frame(Display(data.values()), index=list(data))


rule("pandas.DataFrame.from_records")(lambda data, columns=None: make_frame(data, columns=columns))
rule("pandas.json_normalize")(lambda data: make_frame([data] if isinstance(data, Mapping) else data))


@rule("pandas.Series")
def make_series(data: Any = None, index: Any = None, dtype: Any = None, name: Any = None, copy: Any = None) -> Any:
    items = list(data.values()) if isinstance(data, Mapping) else data
    is_record = isinstance(items, list | tuple) and not (is_row_list(data) and not current().apply_depth)
    if is_record and (any(isinstance(each, Scalar) for each in items) or (items and current().apply_depth)):
        labels = list(data) if isinstance(data, Mapping) else range(len(items)) if index is None else index
        if list(labels) == [0] and not current().apply_depth:
            return Series(as_column(items[0]), ONE_ROW, name)
        return Row(Frame(labels, list(map(cell_of, items)), Rows()))
    if (
        isinstance(data, Array)
        and data.axis_ is None
        and (len(data.cells_) > 1 or isinstance(index, list | np.ndarray))
    ):
        return Row(Frame(range(len(data.cells_)) if index is None else index, data.cells_, Rows()), is_python=False)
    if not (has_proxy([data, index]) or is_row_list(data)):
        return pd.Series(data, index, dtype, name)
    rows = _rows_of(index, data)
    cell = column_cell(np.nan if data is None else data, rows)
    name = data.name if isinstance(data, Series) and name is None else name
    return Series(cell if dtype is None else astype(cell, dtype), rows, name)


@rule(*of_pandas("copy"), "ndarray.copy", "sparse.copy", "row.copy")
def copy(X: Any, deep: Any = True) -> Any:
    return X.with_cells_(X.cells_)


@rule("DataFrame.__iter__", "DataFrame.keys")
@attribute("DataFrame.columns", "row.index")
def columns(X: Any) -> pd.Index:
    return pd.Index((X.frame_ if isinstance(X, Row) else X).labels_, tupleize_cols=False)


@attribute(*of_pandas("shape"))
def shape(X: Any) -> tuple[Any, ...]:
    return (count_rows(X.rows_), *([len(X.cells_)] if isinstance(X, Frame) else []))


attribute(*of_pandas("ndim"))(lambda X: len(shape(X)))
attribute(*of_pandas("empty"))(lambda X: not X.cells_ or not count_rows(X.rows_))
attribute("Series.dtype", "Series.dtypes")(lambda X: X.cell_.dtype)
attribute("DataFrame.dtypes")(lambda X: pd.Series([each.dtype for each in X.cells_], columns(X), object))


@attribute(*of_pandas("index"))
def index_of(X: Any) -> Any:
    if not isinstance(index := X.rows_.index, ColumnIndex):
        return RowIndex(X.rows_)
    return (DateIndex if index.cell.is_temporal else Series)(index.cell, replace(X.rows_, index=None), index.name)


@attribute(*of_pandas("values"))
def values(X: Any) -> Any:
    if isinstance(X, Series) and isinstance(X.cell_.dtype, pd.DatetimeTZDtype):  # numpy gets them in UTC
        note_use(X.cell_, DateUse(reads_instant=True))
    is_categorical = isinstance(X, Series) and X.cell_.is_categorical
    return X.with_cells_(X.cells_, replace(X.rows_, index=None)) if is_categorical else as_array(X)


@rule(*of_pandas("to_numpy"))
def to_numpy(X: Any, dtype: Any = None, copy: bool = False, na_value: Any = None) -> Array:
    X = X if na_value is None else X.fillna(na_value)
    return as_array(X if dtype is None else X.with_cells_([astype(each, dtype, False) for each in X.cells_]))


@rule("Series.to_frame")
def to_frame(X: Series, name: Any = None) -> Frame:
    return as_frame(X) if name is None else Frame([name], X.cells_, X.rows_)


@rule(*of_pandas("squeeze"))
def squeeze(X: Any, axis: Any = None) -> Any:
    return column_at(X, 0) if isinstance(X, Frame) and len(X.cells_) == 1 else X


@rule("DataFrame.set_columns_")
def set_columns(X: Frame, labels: Any) -> None:
    labels = list(labels)
    if X.columns_ and X.columns_[-1].open_columns and X.labels_[0] == 0:  # from `split(expand=True)`
        X.columns_ = leading_parts(X, len(labels)).cells_
    if len(labels) != len(X.columns_):
        raise ValueError(f"Length mismatch: {len(X.columns_)} columns, and {len(labels)} labels")
    X.labels_ = labels


@rule(*of_pandas("set_index_"))
def set_index(X: Any, new: Any) -> None:
    X.rows_ = replace(X.rows_, index=_rows_of(new).index)


@rule(*of_pandas("reset_index"))
def reset_index(X: Any, *, drop: bool = False, inplace: bool = False) -> Any:
    if not drop and isinstance(index := X.rows_.index, ColumnIndex):
        frame = reset_index(as_frame(X), drop=True)
        insert(frame, 0, "index" if index.name is None else index.name, Series(index.cell, frame.rows_))
        return returned(X, frame, inplace)
    if not drop or X.rows_.mask is not TRUE:
        refuse("the index is read, and the file has none", "Use `drop=True`, on all rows.")
    result = X if inplace else copy(X)
    result.rows_ = replace(X.rows_, index="default")
    return None if inplace else result


def _relabelled(method: str, X: Frame, *arguments: Any, inplace: bool = False, **keywords: Any) -> Any:
    """pandas itself rearranges a frame that holds the position of each column."""
    positions = pd.DataFrame([range(len(X.columns_))], ["the rows"], columns(X))
    if "index" in keywords or any(isinstance(each, RowIndex) for each in arguments):
        refuse(f"`{method}` of rows {DROPS_ROWS[0]}", DROPS_ROWS[1])
    result = getattr(positions, method)(*arguments, **keywords)
    if list(result.index) != ["the rows"]:
        refuse(f"`{method}` changes the index", "Pass `axis=1` or `columns=`.")
    return returned(X, Frame(result.columns, [X.columns_[i] for i in result.iloc[0]], X.rows_), inplace)


for _method in ("drop", "rename", "filter", "add_prefix", "add_suffix", "set_axis"):
    rule(f"DataFrame.{_method}")(partial(_relabelled, _method))


@rule(*of_pandas("sort_index"))
def sort_index(X: Any, *, axis: Any = 0, ascending: bool = True) -> Any:
    if current().group_keys and not is_along_columns(axis):
        return X.copy()
    require_columns(axis, "sort_index")
    return _relabelled("sort_index", X, axis=1, ascending=ascending)


@rule("Series.rename")
def rename_series(X: Series, name: Any) -> Series:
    if callable(name) or isinstance(name, Mapping):
        refuse("`rename` changes the index", "Give it a name.")
    return Series(X.cell_, X.rows_, name)


@rule(*of_pandas("reindex"))
def reindex(X: Any, labels: Any = None, *, columns: Any = None, axis: Any = None, fill_value: Any = np.nan) -> Any:
    if isinstance(labels, RowIndex) and labels.rows_ == X.rows_ and columns is None:
        return X.copy()
    if columns is None:
        require_columns(axis, "reindex")
    wanted, own = list(labels if columns is None else columns), dict(zip(X.labels_, X.columns_, strict=True))
    note_absent(label for label in wanted if label not in own)
    cells = [
        own.get(label) or find_open_column(X, label) or replace(literal(fill_value), literal=None) for label in wanted
    ]
    return Frame(wanted, cells, X.rows_)


@rule("DataFrame.align")
def align(X: Frame, other: Any, join: str, axis: Any, fill_value: Any = np.nan) -> tuple[Frame, Any]:
    require_columns(axis, "align")
    if join != "right":
        refuse("`align` is traced only with `join='right'`", "Use `reindex(columns=...)`.")
    return reindex(X, columns=other.columns, fill_value=fill_value), other


@rule("DataFrame.select_dtypes")
def select_dtypes(X: Frame, include: Any = None, exclude: Any = None) -> Frame:
    kept = X.example_().set_axis(range(len(X.columns_)), axis=1).select_dtypes(include, exclude).columns
    return X.iloc[:, list(kept)]


rule("DataFrame._get_numeric_data")(lambda X: select_dtypes(X, ["number", "bool"]))


@rule("DataFrame.assign")
def assign(X: Frame, /, **new: Any) -> Frame:
    result = copy(X)
    for label, value in new.items():
        set_column(result, label, value(result) if callable(value) else value)
    return result


@rule("DataFrame.insert")
def insert(X: Frame, loc: int, column: Any, value: Any) -> None:
    if column in X.labels_:
        raise ValueError(f"cannot insert {column}, already exists")
    X.columns_.insert(loc, column_cell(value, X.rows_))
    X.labels_.insert(loc, column)


@rule("DataFrame.pop", "DataFrame.__delitem__")
def pop(X: Frame, item: Any) -> Series:
    found = X[item]
    X.drop(columns=item, inplace=True)
    return found


@rule("DataFrame.get")
def get(X: Frame, key: Any, default: Any = None) -> Any:
    return X[key] if all(each in X for each in (key if isinstance(key, list) else [key])) else default


@rule("DataFrame.__contains__")
def has_column(X: Frame, label: Any) -> bool:
    note_absent([label] * (label not in X.labels_))
    return label in X.labels_ or find_open_column(X, label) is not None


@rule("DataFrame.items")
def items(X: Frame) -> Any:
    return [(label, column_at(X, i)) for i, label in enumerate(X.labels_)]


@rule("DataFrame.update")
def update(X: Frame, other: Any) -> None:
    for label, column in items(as_frame(other)):
        if label in X.labels_:
            X.loc[column.notna(), label] = column


@rule(*of_pandas("pipe"))
def pipe(X: Any, func: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    return for_apply(func)(X, *arguments, **keywords)


@rule("DataFrame.eval")
def evaluate_text(X: Frame, expr: str, inplace: bool = False) -> Any:
    """Its `&` and `|` bind more weakly than Python's, so only arithmetic and single comparisons are accepted."""
    target, _, formula = expr.partition(" = ") if " = " in expr else ("", "", expr)
    if not set(formula) <= set("_.+-*/%()<>=! ") | {each for each in formula if each.isalnum()} or "__" in formula:
        refuse("`eval` is traced only for arithmetic on columns", "Write the expression in Python.")
    functions = {name: getattr(np, name) for name in ("abs", "sqrt", "log", "log1p", "exp", "sin", "cos")}
    result = eval(formula.strip(), {"__builtins__": {}, **functions}, dict(items(X)))
    return returned(X, assign(X, **{target.strip(): result}), inplace) if target else result


@rule("pandas.concat")
def concat(
    objs: Any, *, axis: Any = 0, ignore_index: bool = False, join: str = "outer", sort: bool = False, copy: Any = None
) -> Any:
    parts = [each for each in (objs.values() if isinstance(objs, Mapping) else objs) if each is not None]
    if current().group_keys and len(parts) == 1 and not (is_along_columns(axis) or ignore_index):
        return parts[0].copy()  # the check shows whether the code puts the groups' rows back in order
    filled = [each for each in parts if not isinstance(each, Frame) or any(c.expr is not NAN for c in each.cells_)]
    if not is_along_columns(axis) and len(filled) == 1 and isinstance(filled[0], Frame) and filled[0].rows_.is_single:
        return reindex(filled[0], columns=list(dict.fromkeys(label for each in parts for label in each.labels_)))
    if not is_along_columns(axis) or not all(isinstance(each, Frame | Series) for each in parts):
        refuse(f"`concat` with other rows {DROPS_ROWS[0]}", "Use `axis=1` to put columns side by side.")
    unnamed = iter(range(len(parts)))
    own_names = [each.name if isinstance(each, Series) else None for each in parts]
    names = list(objs) if isinstance(objs, Mapping) else own_names
    frames = [
        each if isinstance(each, Frame) else to_frame(each, next(unnamed) if name is None else name)
        for each, name in zip(parts, names, strict=True)
    ]
    cells = [cell for each in frames for cell in each.cells_]
    labels = range(len(cells)) if ignore_index else [label for each in frames for label in each.labels_]
    return Frame(labels, cells, common_rows(each for each in frames if each.cells_))
