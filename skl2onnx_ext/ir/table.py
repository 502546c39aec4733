"""Columns and tables, with the element types and the container that Python would have at that point."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from ..errors import ColumnTypeError, InputError
from ..utils.arrays import BOOL, F32, F64, OBJECT, Array, DType, group_by
from .column_ops import Cast, Op, Sparsify


@dataclass(frozen=True, eq=False)
class Source:
    """One column of a tensor in the graph."""

    tensor: Any
    index: int
    dtype: DType
    name: str
    #: Gives the values that the sample and the `categories` option show.
    shown: Callable[[], list[Any]] = list
    has_missing: bool = False
    #: The pandas dtype, where the tensor cannot stand for it: such a column may only be dropped.
    unsupported_dtype: str | None = None


@dataclass(frozen=True, eq=False)
class Column:
    source: Source
    dtype: DType
    ops: tuple[Op, ...] = ()
    #: The levels of its `category` dtype, or those given by the `categories` option, in order.
    categories: Sequence[Any] | None = None
    #: A pandas extension dtype, which scikit-learn reads as double.
    is_extension_dtype: bool = False

    @property
    def is_text(self) -> bool:
        return self.dtype == OBJECT

    @property
    def name(self) -> str:
        return self.source.name

    def __call__(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            for op in self.ops:
                x = op(x)
        return x

    def then(self, op: Op, dtype: DType | None = None) -> Column:
        return Column(self.source, self.dtype if dtype is None else dtype, (*self.ops, op))

    def cast(self, dtype: DType) -> Column:
        if self.is_text:
            held = self.source.unsupported_dtype or "text"
            raise ColumnTypeError(
                f"column {self.name!r} holds {held} where a number is needed. "
                "Give the sample the dtypes of the training data, or encode the column in the pipeline.",
                self.name,
            )
        return Column(self.source, dtype, self.ops) if dtype == self.dtype else self.then(Cast(dtype), dtype)


class Container(Enum):
    ARRAY = "array"
    FRAME = "frame"
    SPARSE = "sparse"


@dataclass(frozen=True, eq=False)
class Table:
    """What one step hands to the next."""

    columns: Sequence[Column]
    container: Container = Container.ARRAY
    #: Known while the columns still stand under the names of the sample or of `initial_types`.
    names: Sequence[str] | None = None
    #: The names come from `initial_types`, where the user is free to make them up.
    names_are_arbitrary: bool = False
    #: An array of Python objects, whose columns keep their own types.
    is_object_array: bool = False

    @classmethod
    def over(cls, tensor: Any, name: str, container: Container = Container.ARRAY) -> Table:
        sources = (Source(tensor, i, tensor.dtype, f"{name}[{i}]") for i in range(tensor.width))
        columns = [Column(source, source.dtype) for source in sources]
        return cls(columns).sparse() if container is Container.SPARSE else cls(columns, container)

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def is_frame(self) -> bool:
        return self.container is Container.FRAME

    @property
    def is_sparse(self) -> bool:
        return self.container is Container.SPARSE

    @property
    def dtype(self) -> DType:
        """The one type that scikit-learn's validation finds for all columns."""
        if self.is_object_array or any(column.is_text or column.is_extension_dtype for column in self.columns):
            return OBJECT
        return np.result_type(BOOL, *{column.dtype for column in self.columns})

    def take(self, positions: Iterable[int]) -> Table:
        positions = list(positions)
        names = None if self.names is None else [self.names[i] for i in positions]
        return replace(self, columns=[self.columns[i] for i in positions], names=names)

    def map(self, change: Callable[[Column], Column]) -> Table:
        return replace(self, columns=[change(column) for column in self.columns])

    def cast(self, dtype: DType) -> Table:
        container = Container.SPARSE if self.is_sparse else Container.ARRAY
        return Table([column.cast(dtype) for column in self.columns], container)

    def validated(self) -> Table:
        """As `check_array(dtype=None)` gives it."""
        return Table(self.columns, is_object_array=True) if self.dtype == OBJECT else self.cast(self.dtype)

    def numbers(self) -> Table:
        """As `check_array(dtype="numeric")` gives it."""
        return self.cast(F64 if self.dtype == OBJECT else self.dtype)

    def floats(self) -> Table:
        """As `check_array(dtype=FLOAT_DTYPES)` gives it."""
        return self.cast(self.dtype if self.dtype.kind == "f" else F64)

    def sparse(self) -> Table:
        if self.is_sparse:
            return self
        return Table([column.then(Sparsify()) for column in self.numbers().columns], Container.SPARSE)

    def rounded_to_float(self) -> Table:
        def rounded(column: Column) -> Column:
            if column.dtype != F64:
                return column
            return replace(column.then(ROUND_TO_FLOAT, F32), categories=column.categories)

        return self.map(rounded)

    def matched(self, width: int | None, names: Sequence[str] | None) -> Table:
        """The columns in the order of training, found by name where both sides have names."""
        if names is not None and self.names is not None:
            positions = self.positions_of(names)
            if positions is not None:
                return self.take(positions)
        if width is not None and width != len(self):
            raise InputError(
                f"it was fitted on {width} columns, but gets {len(self)}. "
                "Give a sample or `initial_types` with the columns that `predict` takes."
            )
        return self

    def positions_of(self, names: Sequence[str]) -> list[int] | None:
        """Where these columns stand, or None if the names say nothing about their order."""
        own = list(self.names or ())
        if (positions := find_columns(names, own)) is not None:
            return positions
        spellings = {_as_identifier(name) for name in own}
        absent = [name for name in names if _as_identifier(name) not in spellings] or list(names)
        numbered = own == [str(i) for i in range(len(own))]
        if numbered or (self.names_are_arbitrary and len(absent) == len(names)):
            return None
        raise InputError(
            f"it was fitted with column {absent[0]!r}, which is not among {_format_names(own)}. "
            "Give a sample with the column names of the training data."
        )


#: Told from a cast of the user's own by identity: only this one comes from `precision="float"`.
ROUND_TO_FLOAT = Cast(F32)


def find_columns(wanted: Sequence[str], among: Sequence[str]) -> list[int] | None:
    """The position of each name, also as a library respells it. None if one is absent or ambiguous."""
    for spell in (str, _with_underscores, _as_identifier):
        places = group_by(range(len(among)), [spell(name) for name in among].__getitem__)
        found = [places.get(spell(name), []) for name in wanted]
        if all(len(each) == 1 for each in found) and len({each[0] for each in found}) == len(wanted):
            return [each[0] for each in found]
    return None


def hstack(tables: Sequence[Table], container: Container) -> Table:
    """Side by side, with the type promotion of `np.hstack`, `sparse.hstack` or `pd.concat`."""
    if container is Container.FRAME:
        return Table([column for table in tables for column in table.columns], container)
    if container is Container.SPARSE:
        columns = [column for table in tables for column in table.sparse().columns]
        return Table(columns, container).numbers()
    arrays = [_as_array(table) for table in tables]
    columns = [column for table in arrays for column in table.columns]
    return Table(columns, is_object_array=any(table.is_object_array for table in arrays)).validated()


def _as_array(table: Table) -> Table:
    kinds = {column.dtype.kind for column in table.columns}
    if table.is_frame and "b" in kinds and len(kinds) > 1:  # pandas does not promote flags to numbers
        return Table(table.columns, is_object_array=True)
    return table.validated()


def _with_underscores(name: str) -> str:
    """LightGBM stores names this way."""
    return name.replace(" ", "_")


def _as_identifier(name: str) -> str:
    """skl2onnx names inputs this way."""
    return re.sub(r"^(?=\d)|[^\w+]", "_", name)


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")
