"""Bins, categoricals and dummies."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...ir.expressions.expr import where
from ...utils.arrays import BOOL, F64, DType
from ..arithmetic import category_codes, compare_cells, fixed_categories
from ..broadcasting import as_array, elementwise
from ..casts import astype
from ..cells import Cell, as_number, literal, number
from ..cross_row import STORE_CATEGORIES, statistic
from ..lookups import contains, count_below, interpolate, look_up
from ..proxies import Accessor, Frame, Scalar, Series, has_proxy
from ..registry import attribute, rule
from ..session import current, note_likely_bug, refuse, refused_value
from .common import as_frame


def _fixed_edges(bins: Any, name: str) -> Any:
    if np.ndim(bins) == 0 or has_proxy(bins):
        refuse(f"the range of the bins of `{name}` {statistic('bin edges')[0]}", statistic("bin edges")[1])
    return bins


@rule("pandas.cut")
def cut(
    x: Any,
    bins: Any,
    right: bool = True,
    labels: Any = None,
    *,
    precision: int = 3,
    include_lowest: bool = False,
    duplicates: str = "raise",
    ordered: bool = True,
) -> Series:
    """pandas itself labels a value from each bin."""
    settings = {"precision": precision, "include_lowest": include_lowest, "duplicates": duplicates, "ordered": ordered}
    if isinstance(_fixed_edges(bins, "cut"), pd.IntervalIndex):
        edges, right = np.union1d(bins.left, bins.right), bins.closed == "right"
    else:
        edges = np.unique(np.asarray(bins, F64))
    series = x if isinstance(x, Series) else Series(as_array(x).cells_[0], as_array(x).rows_)
    value = as_number(series.cell_).expr
    position = count_below(value, edges.tolist(), includes_equal=not right)
    if include_lowest and right:
        position = where(value.cast(F64).equals(edges[0]), 1, position)
    found = pd.Series(pd.cut(edges[1:] if right else edges[:-1], bins, right, labels, **settings))
    values = found.astype(object) if labels is not False else found
    return series.with_cells_([look_up(range(1, len(edges)), values, [number(position)]).with_dtype(found.dtype)])


@rule("numpy.digitize")
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = np.asarray(_fixed_edges(bins, "digitize"))
    if (np.diff(edges) < 0).any():
        refuse("the bins of `digitize` descend", "List them in ascending order.")
    return searchsorted(edges, x, "left" if right else "right")


@rule("numpy.searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    edges = np.asarray(_fixed_edges(a, "searchsorted")).tolist()

    def position(cell: Cell) -> Cell:
        return number(where(cell.is_missing, len(edges), count_below(cell.expr, edges, side == "right")))

    return elementwise(position, v if isinstance(v, Scalar) else as_array(v))


@rule("numpy.interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    points = _fixed_edges(xp, "interp")
    values = x if isinstance(x, Scalar) else as_array(x)
    return elementwise(lambda cell: interpolate(cell, points, fp, left, right), values)


@rule("pandas.Categorical")
def categorical(values: Any, categories: Any = None, ordered: Any = None, dtype: Any = None) -> Series:
    values = values if isinstance(values, Series) else as_array(values)
    cell = astype(values.cells_[0], dtype or pd.CategoricalDtype(categories, bool(ordered)))
    return Series(cell, replace(values.rows_, index=None))


@attribute("Series.cat")
def cat(X: Series) -> Accessor:
    if not X.cell_.is_categorical:
        raise AttributeError("Can only use .cat accessor with a 'category' dtype")
    return Accessor("cat", X)


@attribute("cat.codes", "Series.codes")
def codes(X: Series) -> Series:
    dtype: DType = pd.Categorical([], X.cell_.dtype.categories).codes.dtype
    return X.with_cells_([number(category_codes(X.cell_, -1, dtype))])


@attribute("cat.categories")
def categories(X: Series) -> pd.Index:
    if X.cell_.dtype.categories is None:
        refuse(f"the list of categories {statistic('list')[0]}", STORE_CATEGORIES)
    return X.cell_.dtype.categories


@rule("cat.set_categories", "cat.reorder_categories")
def set_categories(X: Series, new_categories: Any, ordered: Any = None) -> Series:
    return X.with_cells_([astype(X.cell_, pd.CategoricalDtype(new_categories, ordered or X.cell_.dtype.ordered))])


@rule("cat.as_ordered")
def as_ordered(X: Series) -> Series:
    return X.with_cells_([X.cell_.with_dtype(pd.CategoricalDtype(X.cell_.dtype.categories, ordered=True))])


@rule("cat.rename_categories")
def rename_categories(X: Series, new_categories: Any) -> Series:
    old, dtype = categories(X), X.example_().cat.rename_categories(new_categories).dtype
    return X.with_cells_([look_up(old, list(dtype.categories), X.cells_).with_dtype(dtype)])


@rule("cat.add_categories")
def add_categories(X: Series, new_categories: Any) -> Series:
    if X.cell_.dtype.categories is None:
        return X.with_cells_(X.cells_)
    return X.with_cells_([X.cell_.with_dtype(X.example_().cat.add_categories(new_categories).dtype)])


@rule("pandas.get_dummies")
def get_dummies(
    data: Any,
    prefix: Any = None,
    prefix_sep: str = "_",
    dummy_na: bool = False,
    columns: Any = None,
    drop_first: bool = False,
    dtype: Any = None,
) -> Frame:
    frame = as_frame(data)
    if columns is None and isinstance(data, Frame):
        columns = [label for label, cell in zip(frame.labels_, frame.cells_, strict=True) if cell.dtype.kind == "O"]
    chosen = frame.labels_ if columns is None else list(columns)
    if prefix is None or isinstance(prefix, str | dict):
        names = chosen if prefix is None and isinstance(data, Frame) else [prefix] * len(chosen)
        prefix = [prefix[each] for each in chosen] if isinstance(prefix, dict) else names
    pairs = [pair for pair in zip(frame.labels_, frame.cells_, strict=True) if pair[0] not in chosen]
    for label, own in zip(chosen, prefix, strict=True):
        start = "" if own is None else f"{own}{prefix_sep}"
        cell = frame[label].cell_
        has_categories = cell.is_categorical and cell.dtype.categories is not None
        if has_categories or not (drop_first and frame.rows_.is_single):
            pairs += _dummies(cell, start, dummy_na, drop_first, np.dtype(dtype or BOOL))
        else:
            note_likely_bug("`drop_first` drops the only dummy of each column")
    return Frame([label for label, _ in pairs], [cell for _, cell in pairs], frame.rows_)


def _dummies(cell: Cell, start: str, dummy_na: bool, drop_first: bool, dtype: DType) -> Iterator[tuple[Any, Cell]]:
    """Without fixed categories, each batch has its own columns. The code must then choose among them by label.

    Such a frame gets a column for each label that the step holds, and an open one for all others.
    """

    def indicator(value: Any) -> Cell:
        return astype(number(contains([value], [cell])), dtype)

    def resolve(label: Any) -> Cell | None:
        if not start or not isinstance(label, str):
            return None if start else indicator(label)
        if not label.startswith(start):
            return None
        spelled = label.removeprefix(start)
        if spelled == "nan" and dummy_na:
            return indicator(np.nan)
        value = spelled if cell.is_text else {"True": 1, "False": 0}.get(spelled, pd.to_numeric(spelled, "coerce"))
        return None if pd.isna(value) else astype(compare_cells("equal", cell, literal(value)), dtype)

    if cell.is_categorical and cell.dtype.categories is not None:
        fixed_categories(cell)
        values = [*cell.dtype.categories[int(drop_first) :], *[np.nan] * dummy_na]
        yield from ((f"{start}{each}" if start else each, indicator(each)) for each in values)
        return
    if drop_first:
        refuse("`drop_first` drops the first category of the batch being served, and not of training", STORE_CATEGORIES)
    problem = "the columns of `get_dummies` depend on which categories the batch holds"
    fix = "Store the columns in `fit` and use `.reindex(columns=..., fill_value=0)`, or use a OneHotEncoder."
    for label in current().known_labels() if start else ():
        if (found := resolve(label)) is not None:
            yield label, found
    yield f"{start}<other categories>", Cell(refused_value(dtype, problem, fix), dtype, open_columns=resolve)
