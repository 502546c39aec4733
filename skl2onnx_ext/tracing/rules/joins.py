"""Joins with a table that `fit` has stored."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ..casts import astype
from ..cells import Cell
from ..cross_row import DROPS_ROWS
from ..lookups import look_up
from ..proxies import Frame, Proxy, Series
from ..registry import call, rule
from ..session import refuse
from .common import returned


def _listed(keys: Any) -> list[Any]:
    return list(keys) if isinstance(keys, list | tuple) else [keys]


def _looked_up(X: Frame, labels: list[Any], keys: pd.Index, table: pd.DataFrame, how: str) -> list[Cell]:
    """A cell for each column of `table`, whose rows have the `keys`."""
    if how != "left":
        refuse(f"a join with how={how!r} {DROPS_ROWS[0]}", "Use how='left'.")
    if not keys.is_unique:
        refuse(f"a join with repeated keys {DROPS_ROWS[0]}", "Give the table one row for each key.")
    cells = [X[label].cell_ for label in labels]

    def found(column: pd.Series) -> Cell:
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        cell = look_up(keys, column.astype(object) if is_categorical else column, cells)
        return astype(cell, column.dtype) if is_categorical else cell

    return [found(column) for _, column in table.items()]


def _side_by_side(X: Frame, labels: list[Any], cells: list[Cell], suffixes: Any) -> Frame:
    shared = set(X.labels_) & set(labels)
    left, right = (
        [f"{label}{suffix or ''}" if label in shared else label for label in own]
        for own, suffix in zip((X.labels_, labels), suffixes, strict=True)
    )
    return Frame([*left, *right], [*X.cells_, *cells], X.rows_)


@rule("pandas.merge", "DataFrame.merge")
def merge(
    left: Any,
    right: Any,
    how: str = "inner",
    on: Any = None,
    left_on: Any = None,
    right_on: Any = None,
    left_index: bool = False,
    right_index: bool = False,
    suffixes: Any = ("_x", "_y"),
    validate: Any = None,
) -> Frame:
    if isinstance(right, Proxy) and left_index and right_index:
        return join(left, right, lsuffix=suffixes[0], rsuffix=suffixes[1])
    if isinstance(right, Proxy) or not isinstance(left, Frame) or left_index:
        refuse("the data is merged with itself, or by its index", "Merge it, on columns, with a table from `fit`.")
    table = pd.DataFrame(right)
    shared = on if on is not None else [label for label in left.labels_ if label in table.columns]
    left_keys = _listed(shared if left_on is None else left_on)
    right_keys = [] if right_index else _listed(shared if right_on is None else right_on)
    if right_index or all(each in table.index.names for each in right_keys):
        keys = table.index if len(right_keys) < 2 else table.index.reorder_levels(right_keys)
    else:
        keys = table.set_index(right_keys).index
        table = table.drop(columns=[a for a, b in zip(left_keys, right_keys, strict=True) if a == b])
    result = _side_by_side(left, list(table.columns), _looked_up(left, left_keys, keys, table, how), suffixes)
    result.rows_ = left.rows_ if right_index else replace(left.rows_, index="default")
    return result


@rule("DataFrame.join")
def join(X: Frame, other: Any, on: Any = None, how: str = "left", lsuffix: str = "", rsuffix: str = "") -> Frame:
    if on is None:
        joined = call("pandas.concat", [X, *_listed(other)], axis=1)
        width = len(X.labels_)
        return _side_by_side(X, joined.labels_[width:], joined.cells_[width:], (lsuffix, rsuffix))
    table = pd.DataFrame(other)
    cells = _looked_up(X, _listed(on), table.index, table, how)
    return _side_by_side(X, list(table.columns), cells, (lsuffix, rsuffix))


class _Keys(Frame):
    """An index made of columns, which serves only to be mapped."""

    kind_ = "MultiIndex"


class _KeyedFrame(Frame):
    kind_ = "DataFrame with an index of columns"

    @property
    def index(self) -> _Keys:
        return _Keys(self.labels_, self.cells_, self.rows_)


@rule("DataFrame.set_index")
def set_index(X: Frame, keys: Any, *, drop: bool = True, inplace: bool = False) -> Any:
    key, *others = _listed(keys)
    if others and not inplace:
        return _KeyedFrame(_listed(keys), X[_listed(keys)].cells_, X.rows_)
    if others:
        refuse("an index of several columns can only be mapped", "Keep them as columns.")
    result = X.drop(columns=key) if drop and not isinstance(key, Proxy) else X.copy()
    result.index = key if isinstance(key, Proxy) else X[key]
    return returned(X, result, inplace)


@rule("pandas.MultiIndex.from_frame")
def from_frame(X: Frame) -> Frame:
    return _Keys(X.labels_, X.cells_, X.rows_)


@rule("MultiIndex.map")
def map_keys(keys: Frame, mapper: Any) -> Any:
    table = pd.Series(mapper)
    return Series(look_up(table.index, table, keys.cells_), replace(keys.rows_, index=None))
