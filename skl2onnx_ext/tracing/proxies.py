"""What traced code gets in place of its frames, series, arrays and single values.

A proxy has a cell for each column, and no rows. Its methods, attributes and operators are looked up among the rules.
The fields of a proxy end in an underscore, so that they hide no column that the code reads as an attribute.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from ..ir.expressions.expr import TRUE, Expr
from ..utils.arrays import Array as RealArray
from .batch_conditions import decide_for_batch
from .cells import Cell, example_of
from .cross_row import statistic
from .paths import NoneError, decide
from .registry import RULES, Unusable, call, find_rule, unknown
from .session import current, refuse

Kind = TypeVar("Kind", bound="Array")


@dataclass(frozen=True)
class ColumnIndex:
    """An index that the code has made of a column."""

    expr: Expr
    cell: Cell = field(compare=False)
    name: Any = field(compare=False)


@dataclass(frozen=True)
class Rows:
    """Which rows a proxy holds, and how pandas labels them."""

    #: "input" for the index of the step's input, "default" for 0, 1, 2 and so on, and None for an array.
    index: str | ColumnIndex | None = None
    mask: Expr = TRUE
    #: Where the code applied that mask.
    place: str = field(default="", compare=False)
    #: The data belongs to one row: it is a value of that row, or the code has made it from such values.
    is_single: bool = False


ONE_ROW = Rows("default", is_single=True)


class Proxy:
    #: The first part of the names of its rules.
    kind_: ClassVar[str]
    rows_: Rows = Rows()
    #: pandas and numpy leave an operator to the operand with the higher priority.
    __pandas_priority__ = __array_priority__ = 10_000

    @property
    def cells_(self) -> list[Cell]:
        raise NotImplementedError

    def with_cells_(self, cells: Sequence[Cell], rows: Rows | None = None) -> Any:
        """A new proxy of the same shape."""
        raise NotImplementedError

    def example_(self) -> Any:
        """Real data of the same type, labels and dtypes."""
        raise NotImplementedError

    def rule_name_(self, name: str) -> str:
        return f"{self.kind_}.{name}"

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") or (name.startswith("_") and self.rule_name_(name) not in RULES):
            raise AttributeError(name)
        if (found := find_rule(own := self.rule_name_(name), [self])) is not None:
            return found.function(self) if found.is_attribute else partial(call, own, self)
        if hasattr(type(self.example_()), name):
            return unknown(own)
        raise AttributeError(f"{type(self.example_()).__name__!r} object has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return call(f"numpy.{ufunc.__name__}" + ("" if method == "__call__" else f".{method}"), *inputs, **keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return call(f"{function.__module__}.{function.__name__}", *arguments, **keywords)

    def __getitem__(self, key: Any) -> Any:
        return call(self.rule_name_("__getitem__"), self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        call(self.rule_name_("__setitem__"), self, key, value)

    def __delitem__(self, key: Any) -> None:
        call(self.rule_name_("__delitem__"), self, key)

    def __contains__(self, item: Any) -> bool:
        return bool(call(self.rule_name_("__contains__"), self, item))

    def __iter__(self) -> Iterator[Any]:
        return iter(call(self.rule_name_("__iter__"), self))

    def __round__(self, decimals: int | None = None) -> Any:
        return call("round", self, decimals)

    def __copy__(self) -> Any:
        return self.with_cells_(self.cells_)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __bool__(self) -> bool:
        if self.rows_.is_single and isinstance(self, Array):
            return bool(self.item())
        raise ValueError(f"The truth value of a {self.kind_} is ambiguous.")

    def __repr__(self) -> str:
        return f"<traced {self.kind_}>"

    def _refuse_real_value(self, *arguments: Any, **keywords: Any) -> NoReturn:
        refuse("the data is passed to a function that needs its real values")

    __array__ = __float__ = __int__ = __index__ = _refuse_real_value


_BINARY_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor", "divmod")
_OTHER_OPERATORS = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert")


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    return lambda *operands: call(f"operator.{name}", *(reversed(operands) if is_reflected else operands))


for _name in (*_BINARY_OPERATORS, *_OTHER_OPERATORS):
    setattr(Proxy, f"__{_name}__", _operator(_name))
for _name in _BINARY_OPERATORS:
    setattr(Proxy, f"__r{_name}__", _operator(_name, is_reflected=True))
    setattr(Proxy, f"__i{_name}__", _operator(f"i{_name}"))


class Series(Proxy):
    kind_ = "Series"

    def __init__(self, cell: Cell, rows: Rows, name: Any = None, owner: Frame | None = None) -> None:
        self.cell_, self.rows_, self.name = cell, rows, name
        #: Before pandas 3, a change in place also reaches the frame that the column was taken from.
        self.owner_ = owner

    @property
    def cells_(self) -> list[Cell]:
        return [self.cell_]

    def with_cells_(self, cells: Sequence[Cell], rows: Rows | None = None) -> Series:
        return Series(cells[0], rows or self.rows_, self.name)

    def example_(self) -> pd.Series:
        return example_of(self.cell_).rename(self.name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "index":
            call("Series.set_index_", self, value)
        else:
            super().__setattr__(name, value)


class Frame(Proxy):
    kind_ = "DataFrame"
    labels_: list[Any]
    columns_: list[Cell]

    def __init__(self, labels: Sequence[Any], cells: Sequence[Cell], rows: Rows) -> None:
        self.labels_, self.columns_, self.rows_ = list(labels), list(cells), rows

    @property
    def cells_(self) -> list[Cell]:
        return list(self.columns_)

    def with_cells_(self, cells: Sequence[Cell], rows: Rows | None = None) -> Frame:
        return Frame(self.labels_, cells, rows or self.rows_)

    def example_(self) -> pd.DataFrame:
        by_dtype = {str(each.dtype): each for each in self.columns_}
        examples = {name: example_of(each) for name, each in by_dtype.items()}
        columns = {i: examples[str(each.dtype)] for i, each in enumerate(self.columns_)}
        return pd.DataFrame(columns, index=range(2)).set_axis(self.labels_, axis=1)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(pd.DataFrame, name) and name in vars(self).get("labels_", ()):
            return self[name]
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("columns", "index"):
            call(f"DataFrame.set_{name}_", self, value)
        elif name in vars(self).get("labels_", ()):
            self[name] = value
        else:
            super().__setattr__(name, value)


class Array(Proxy):
    """`slots_` has the array's shape, with length 1 on the axis of the rows, and holds positions in `store_`.

    Views share their store, so writing to one changes the others. An array that belongs to one row has no such axis.
    """

    kind_ = "ndarray"

    def __init__(self, store: list[Cell], slots: RealArray, axis: int | None = 0, rows: Rows | None = None) -> None:
        self.store_, self.slots_, self.rows_ = store, slots, replace(rows or Rows(), index=None)
        self.axis_ = None if self.rows_.is_single else axis

    @classmethod
    def of(
        cls: type[Kind], cells: Sequence[Cell], shape: Sequence[int], axis: int | None = 0, rows: Rows | None = None
    ) -> Kind:
        return cls(list(cells), np.arange(len(cells)).reshape(shape), axis, rows)

    @property
    def cells_(self) -> list[Cell]:
        return [self.store_[slot] for slot in self.slots_.flat]

    def with_cells_(self, cells: Sequence[Cell], rows: Rows | None = None) -> Array:
        return self.of(cells, self.slots_.shape, self.axis_, rows or self.rows_)

    def example_(self) -> Any:
        dtype = self.cells_[0].dtype if self.slots_.size else float
        return np.ones(self.slots_.shape, dtype if isinstance(dtype, np.dtype) else object)

    def __format__(self, spec: str) -> str:
        return str(call("ndarray.__format__", self, spec))


class SparseMatrix(Array):
    kind_ = "sparse"

    def example_(self) -> Any:
        return sparse.csr_matrix(super().example_())


class Scalar(Proxy):
    """One value of a record, or of the row that `apply` or a loop is at."""

    kind_, rows_ = "value", ONE_ROW

    def __init__(self, cell: Cell, is_python: bool = True, may_be_none: bool = False) -> None:
        self.cell_ = cell
        #: Where it is missing, it is None.
        self.may_be_none_ = may_be_none
        #: Python's numbers raise where numpy's give infinity or NaN.
        self.is_python_ = is_python

    @property
    def cells_(self) -> list[Cell]:
        return [self.cell_]

    def with_cells_(self, cells: Sequence[Cell], rows: Rows | None = None) -> Scalar:
        return Scalar(cells[0], self.is_python_)

    def example_(self) -> Any:
        cell = self.cell_
        if cell.parts or cell.is_text:
            return [] if cell.parts else "a"
        if cell.is_temporal:
            return example_of(cell).iloc[0]
        return cell.number_dtype.type(1).item() if self.is_python_ else cell.number_dtype.type(1)

    def rule_name_(self, name: str) -> str:
        return f"{'str' if self.cell_.is_text else 'dt' if self.cell_.is_temporal else 'value'}.{name}"

    def is_none_(self) -> bool:
        return self.may_be_none_ and decide(self.cell_.is_missing)

    def __getattr__(self, name: str) -> Any:
        if f"str.{name}" in RULES and self.cell_.is_text and self.is_none_():
            raise NoneError(f"'NoneType' object has no attribute {name!r}")
        return super().__getattr__(name)

    def __bool__(self) -> bool:
        return not self.is_none_() and bool(call("value.__bool__", self))

    def __eq__(self, other: object) -> Any:
        if isinstance(other, pd.Series):
            return call("value.find_in_", self, other)
        return self.is_none_() if other is None else call("operator.eq", self, other)

    def __ne__(self, other: object) -> Any:
        if isinstance(other, pd.Series):
            return ~(self == other)
        return not self.is_none_() if other is None else call("operator.ne", self, other)

    def __hash__(self) -> int:
        return int(call("value.__hash__", self))

    def __index__(self) -> int:  # type: ignore[override]
        return int(call("value.__index__", self))

    def __format__(self, spec: str) -> str:
        return str(call("value.__format__", self, spec))

    def __str__(self) -> str:
        return self.__format__("")


class Member(Scalar):
    """Of an enumeration. Its cell holds the member's value."""

    def __init__(self, cell: Cell, enumeration: type[Enum], may_be_none: bool = False) -> None:
        super().__init__(cell, may_be_none=may_be_none)
        self.enumeration_ = enumeration

    @property
    def value(self) -> Scalar:
        return Scalar(self.cell_)

    @property
    def name(self) -> str:
        *others, last = self.enumeration_
        return next((each.name for each in others if self == each), last.name)


class Row(Proxy):
    """The row that `apply(axis=1)` or `iterrows` is at."""

    kind_, rows_ = "row", ONE_ROW

    def __init__(self, frame: Frame, is_python: bool = True) -> None:
        self.frame_, self.is_python_ = frame, is_python

    @property
    def cells_(self) -> list[Cell]:
        return self.frame_.cells_

    def with_cells_(self, cells: Sequence[Cell], rows: Rows | None = None) -> Row:
        return Row(self.frame_.with_cells_(cells), self.is_python_)

    def example_(self) -> pd.Series:
        return self.frame_.example_().iloc[0]

    def __getattr__(self, name: str) -> Any:
        if not hasattr(pd.Series, name) and name in self.frame_.labels_:
            return self[name]
        return super().__getattr__(name)


class Transposed(Proxy):
    """A frame with one row's values in its only column. Code makes one in order to transpose or print it."""

    kind_, rows_ = "transposed", ONE_ROW

    def __init__(self, frame: Frame, label: Any = 0) -> None:
        self.frame_, self.label_ = frame, label

    @property
    def cells_(self) -> list[Cell]:
        refuse("one row's values become a frame of several rows", "Keep them in a list, an array or a dict.")

    def example_(self) -> pd.DataFrame:
        return self.frame_.example_()[:1].T


class Accessor(Proxy):
    """`.str`, `.dt`, `.cat`, `.loc` or `.iloc`. Its rules get the series or frame itself."""

    def __init__(self, kind: str, owner: Proxy) -> None:
        self.prefix_, self.owner_ = kind, owner

    def __getattr__(self, name: str) -> Any:
        own = f"{self.prefix_}.{name}"
        if name.startswith("_"):
            raise AttributeError(name)
        if (found := find_rule(own, [self.owner_])) is None:
            return unknown(own)
        return found.function(self.owner_) if found.is_attribute else partial(call, own, self.owner_)

    def __getitem__(self, key: Any) -> Any:
        return call(f"{self.prefix_}.__getitem__", self.owner_, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        call(f"{self.prefix_}.__setitem__", self.owner_, key, value)


class RowIndex(Proxy):
    """`X.index`. It can label a new frame or choose rows, but has no values."""

    kind_ = "Index"

    def __init__(self, rows: Rows) -> None:
        self.rows_ = rows

    @property
    def cells_(self) -> list[Cell]:
        refuse("the index is read, and the file has none", "Pass its values in as a column.")

    def example_(self) -> pd.Index:
        return pd.RangeIndex(2)


class CurrentRow:
    """The label or position of the row that a loop is at, as in `for i in range(len(X))`."""


class RowCount:
    """`len(X)`, or the number of rows in a mask. It can size a new column, and be tested for zero."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def _compare(self, other: Any, test: Callable[[int, int], bool]) -> bool:
        if isinstance(other, RowCount) and other.rows.mask is self.rows.mask:
            return test(1, 1)
        if isinstance(other, RowCount) or test(1, other) != test(2**62, other) or other not in (0, 1):
            self._refuse()
        return test(1, other) if self.rows.mask is TRUE else test(int(decide_for_batch(self.rows.mask)), other)

    def __eq__(self, other: object) -> bool:
        return self._compare(other, lambda a, b: a == b)

    def __gt__(self, other: Any) -> bool:
        return self._compare(other, lambda a, b: a > b)

    def __lt__(self, other: Any) -> bool:
        return self._compare(other, lambda a, b: a < b)

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __bool__(self) -> bool:
        return self > 0

    def __rmul__(self, other: Any) -> Any:
        """`[value] * len(X)`"""
        if not isinstance(other, list) or len(other) != 1:
            return self._unusable()
        current().has_iterated = True
        return other

    def __format__(self, spec: str) -> str:
        return "<the number of rows>"

    def _unusable(self, *arguments: Any) -> Unusable:
        fix = "Compute it in `fit`, work on whole columns, or use `apply`."
        return Unusable(f"a count of rows {statistic('count')[0]}", fix)

    def _refuse(self) -> NoReturn:
        self._unusable().refuse_()

    __index__ = __int__ = __float__ = __hash__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __truediv__ = __rtruediv__ = __floordiv__ = _unusable


def count_rows(rows: Rows) -> Any:
    return int(decide(rows.mask)) if rows.is_single else RowCount(rows)


def has_proxy(value: Any, depth: int = 3) -> bool:
    if isinstance(value, Proxy | RowCount | Unusable):
        return True
    items: Any = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
    if isinstance(value, list):
        items = [*list.copy(value), *([Proxy()] if getattr(value, "length_", None) else [])]
    return depth > 0 and any(has_proxy(each, depth - 1) for each in items)
