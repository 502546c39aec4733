"""Copies of the arrays and tables that traced code holds. A proxy can index them, and changing them harms nothing."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..utils.arrays import BOOL, I64
from .broadcasting import elementwise
from .cells import Cell, literal
from .containers import Dict, List, Set, is_among, item_at, key_cells, value_at
from .lookups import contains, look_up
from .proxies import Array, Frame, Proxy, Rows, Scalar, Series, has_proxy
from .registry import call
from .session import python_raises_if


class NDArray(np.ndarray[Any, Any]):
    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, Proxy):
            return super().__getitem__(key)
        items = np.asarray(self)
        if isinstance(key, Scalar):
            return item_at(list(items), key)
        if key.rows_.is_single and key.cells_[0].number_dtype == BOOL:
            return call("numpy.array", [Scalar(literal(each)) for each in items])[key]
        if items.ndim > 1:
            return call("numpy.column_stack", [each[key] for each in self.T])

        def item(position: Cell) -> Cell:
            positions = range(-len(items), len(items))
            python_raises_if(~contains(positions, [position]), "an index is out of range")
            found = look_up(positions, np.tile(items, 2).tolist(), [position], default=items.tolist()[0])
            if found.is_text:
                return found.with_dtype(items.dtype)
            return Cell(found.expr.cast(items.dtype) if items.dtype.kind in "biuf" else found.expr, items.dtype)

        return elementwise(item, call("ndarray.astype", call("numpy.asarray", key), I64))

    def __contains__(self, key: Any) -> bool:
        return bool(super().__contains__(key) if (cells := key_cells(key)) is None else is_among(self.flat, cells))

    def take(self, indices: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(indices, Proxy) and self.ndim == 1:
            return self[indices]
        return super().take(indices, *arguments, **keywords)


class FittedIndex(pd.Index):
    def __contains__(self, key: Any) -> bool:
        return bool(super().__contains__(key) if (cells := key_cells(key)) is None else is_among(self, cells))

    def __getitem__(self, key: Any) -> Any:
        return item_at(list(self), key) if isinstance(key, Scalar) else super().__getitem__(key)

    def get_loc(self, key: Any) -> Any:
        return super().get_loc(key) if key_cells(key) is None else List(self).index(key)

    def get_indexer(self, target: Any, *arguments: Any, **keywords: Any) -> Any:
        if not isinstance(target, Proxy):
            return super().get_indexer(target, *arguments, **keywords)
        return elementwise(lambda cell: look_up(self, range(len(self)), [cell], -1), call("numpy.asarray", target))


class FittedSeries(pd.Series):
    def __contains__(self, key: Any) -> bool:
        return bool(super().__contains__(key) if (cells := key_cells(key)) is None else is_among(self.index, cells))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Series | Array):
            python_raises_if(~contains(self.index, key.cells_), "a key is not in the Series")
            return self.reindex(key)
        if (cells := key_cells(key)) is None:
            return super().__getitem__(key)
        if not is_among(self.index, cells):
            raise KeyError("a value of the data")
        return value_at(list(self.index), list(self.to_numpy()), cells)

    def get(self, key: Any, default: Any = None) -> Any:
        return super().get(key, default) if key_cells(key) is None else self[key] if self.__contains__(key) else default

    def reindex(self, index: Any = None, **keywords: Any) -> Any:
        """The result is labelled by the keys, so only its values line up with the rows."""
        if not isinstance(index, Proxy) or set(keywords) - {"fill_value"}:
            return super().reindex(index, **keywords)
        found = look_up(self.index, pd.Series(self), index.cells_, keywords.get("fill_value", np.nan))
        return Series(found, Rows("keys", index.rows_.mask), self.name)

    @property
    def loc(self) -> Any:
        return _Labels(self, super().loc)

    at = loc


class FittedFrame(pd.DataFrame):
    _constructor_sliced = FittedSeries

    def reindex(self, labels: Any = None, **keywords: Any) -> Any:
        if not isinstance(labels, Proxy):
            return super().reindex(labels, **keywords)
        columns = [FittedSeries(column).reindex(labels, **keywords) for _, column in self.items()]
        return Frame(self.columns, [each.cell_ for each in columns], columns[0].rows_)

    @property
    def loc(self) -> Any:
        return _Labels(self, super().loc)

    at = loc


class _Labels:
    """`.loc` of a fitted series or frame."""

    def __init__(self, table: FittedSeries | FittedFrame, real: Any) -> None:
        self._table, self._real = table, real

    def __getitem__(self, key: Any) -> Any:
        table = self._table
        if isinstance(table, FittedSeries):
            return table[key] if has_proxy(key) else self._real[key]
        is_pair = type(key) is tuple and len(key) == 2 and not has_proxy(key[1])
        rows, columns = key if is_pair else (key, slice(None))
        if not has_proxy(rows):
            return self._real[key]
        if isinstance(chosen := self._real[:, columns], pd.Series):
            return FittedSeries(chosen)[rows]
        found = {label: FittedSeries(column)[rows] for label, column in chosen.items()}
        is_column = isinstance(rows, Series | Array)
        return call("pandas.concat", found, axis=1) if is_column else call("pandas.Series", found)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._real[key] = value

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def indexable(value: Any) -> Any:
    """A copy of a container that a proxy can index. Anything else is returned as it is."""
    if isinstance(value, dict) and type(value).__module__ in ("builtins", "collections"):
        result = Dict(value)
        result.default_factory = int if type(value).__name__ == "Counter" else getattr(value, "default_factory", None)
        return result
    if type(value) in (set, frozenset):
        return Set(value)
    if type(value) is np.ndarray:
        return value.copy().view(NDArray)
    if type(value) is pd.Index:
        # pandas cannot search a subclass of Index that holds Arrow text. A shallow copy would share the user's cache.
        index = value.astype(object) if isinstance(value.dtype, pd.StringDtype) else value.copy(deep=True)
        index.__class__ = FittedIndex  # pandas chooses the class of a new index itself
        return index
    if type(value) in (pd.Series, pd.DataFrame):
        table = (FittedSeries if value.ndim == 1 else FittedFrame)(value.copy())
        table.index = indexable(value.index)
        return table
    return value
