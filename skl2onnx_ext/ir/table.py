"""Columns and tables: the data between two steps, with the dtypes and the container that Python would have there.

A `Column` is symbolic. It names a column of a graph tensor and lists the operations applied to it so far. No ONNX node
exists for those operations yet, so the trees can absorb them into their thresholds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..errors import ColumnTypeError, InputError
from ..utils.arrays import BOOL, F32, F64, OBJECT, Array, DType
from ..utils.column_names import as_identifier, find_columns
from ..utils.frames import FrameKind
from .column_ops import Cast, Op, RoundInput, Sparsify
from .expressions.formula import Formula

#: How much of a large sample serves to learn what its values are like.
N_INSPECTED_ROWS = 1000


class Tensor(Protocol):
    """A matrix in the graph, as far as the IR needs to know it."""

    @property
    def dtype(self) -> DType: ...

    @property
    def width(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Source:
    """One column of a tensor in the graph."""

    tensor: Tensor
    index: int
    dtype: DType
    name: str
    #: Returns the distinct values in the sample and in the `categories` option. Lazy, because few models need them.
    observed_categories: Callable[[], list[Any]] = list
    has_missing: bool = False
    #: How the sample spells missing text: NaN or None.
    missing_text: Any = np.nan
    #: What the column holds if ONNX has no type for it, such as "dates". Only a user's own code can read it.
    unsupported_dtype: str | None = None
    #: Returns its values in that many first rows of the sample (None for all), if they are known.
    sample: Callable[[int | None], Array | None] = lambda n_rows: None
    #: The sources that it is computed from. None for an input, or if only the step that made it is known.
    derived_from: Sequence[Source] | None = None
    #: The dtype of its column in the sample, if there is one.
    sample_dtype: Any = None
    #: The source from which the graph computes it, if the two are equal for all but a few values.
    near_copy_of: Source | None = None

    @cached_property
    def sampled(self) -> frozenset[str]:
        """The texts in the first rows of the sample, for an input."""
        values = self.sample(N_INSPECTED_ROWS) if self.dtype == OBJECT and self.derived_from is None else None
        return frozenset(() if values is None else values.tolist())

    @property
    def has_empty_text(self) -> bool:
        """Whether the sample has empty text and no missing text, so that the empty string stands for itself."""
        return not self.has_missing and "" in self.sampled


@dataclass(frozen=True)
class TracedText:
    """What later steps must know about text that a user's code made."""

    #: Patterns of categories which show that the code behaved otherwise in training, each with the cause and the fix.
    warning_signs: tuple[tuple[str, str], ...] = ()
    #: The intervals of `pd.cut` that the text spells. An encoder may hold equal ones that are spelled with floats.
    intervals: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Notes:
    """What Python has that a column's values in the graph do not show. Every later operation passes them on."""

    traced_text: TracedText | None = None
    #: The name of a sparse column in which a zero may be stored as well as absent.
    may_store_zeros: str | None = None


_NO_NOTES = Notes()


@dataclass(frozen=True, eq=False)
class Column:
    """A source with a chain of operations applied to it. Calling it applies the chain to source values."""

    source: Source
    dtype: DType
    ops: tuple[Op, ...] = ()
    #: From its pandas `category` dtype or from the `categories` option, in order.
    categories: Sequence[Any] | None = None
    #: Whether it has a pandas extension dtype, which scikit-learn reads as float64.
    is_extension_dtype: bool = False
    #: That dtype, if the sample shows it.
    pandas_dtype: Any = None
    notes: Notes = _NO_NOTES

    @property
    def is_text(self) -> bool:
        return self.dtype == OBJECT

    @property
    def is_unchanged(self) -> bool:
        """Whether it is its source, in Python too."""
        return not self.ops and self.notes is _NO_NOTES

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def unsupported_dtype(self) -> str | None:
        """The source's, until a formula has made a number or text of it."""
        is_converted = any(isinstance(op, Formula) for op in self.ops)
        return None if is_converted else self.source.unsupported_dtype

    def __call__(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            for op in self.ops:
                x = op(x)
        return x

    def then(self, op: Op, dtype: DType | None = None) -> Column:
        """The column with `op` applied last. `dtype` is the result's, if it changes."""
        return Column(self.source, self.dtype if dtype is None else dtype, (*self.ops, op), notes=self.notes)

    def noting(self, **notes: Any) -> Column:
        return Column(self.source, self.dtype, self.ops, notes=replace(self.notes, **notes))

    def cast(self, dtype: DType) -> Column:
        if self.is_text or self.unsupported_dtype:
            held = self.unsupported_dtype or "text"
            raise ColumnTypeError(
                f"column {self.name!r} holds {held} where a number is needed. "
                "Give the sample the dtypes of the training data, or encode the column in the pipeline.",
                self.name,
            )
        if dtype == self.dtype:
            return Column(self.source, dtype, self.ops, notes=self.notes)
        return self.then(Cast(dtype), dtype)


class Container(Enum):
    ARRAY = "array"
    FRAME = "frame"
    SPARSE = "sparse"


@dataclass(frozen=True, eq=False)
class Table:
    """What one step passes to the next."""

    columns: Sequence[Column]
    container: Container = Container.ARRAY
    #: The names from the sample or from `initial_types`, until a step discards them.
    names: Sequence[str] | None = None
    #: The names come from `initial_types`, and need not be those of the training data.
    names_are_arbitrary: bool = False
    #: In an array of Python objects, each column keeps its own dtype.
    is_object_array: bool = False
    #: The column labels of the frame that Python has, where `names` does not give them. They need not be text.
    labels: Sequence[Any] | None = None
    #: It is one column without a second axis: a Series, or a vector.
    is_vector: bool = False
    #: For a frame: which kind Python has. The columns have the dtypes that `as_pandas` would give them.
    frame_kind: FrameKind = FrameKind.PANDAS

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str, container: Container = Container.ARRAY) -> Table:
        sources = (Source(tensor, i, tensor.dtype, f"{name}[{i}]") for i in range(tensor.width))
        columns = [Column(source, source.dtype) for source in sources]
        return cls(columns).sparse() if container is Container.SPARSE else cls(columns, container)

    @classmethod
    def derived(cls, tensor: Tensor, name: str, origins: Iterable[Iterable[Column]]) -> Table:
        """As `from_tensor`, where `origins` gives the columns that go into each column of the tensor."""
        sources = (
            Source(tensor, i, tensor.dtype, f"{name}[{i}]", derived_from=[column.source for column in columns])
            for i, columns in enumerate(origins)
        )
        return cls([Column(source, source.dtype) for source in sources])

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def is_frame(self) -> bool:
        return self.container is Container.FRAME

    @property
    def is_sparse(self) -> bool:
        return self.container is Container.SPARSE

    @property
    def is_polars_or_arrow(self) -> bool:
        return self.is_frame and self.frame_kind in (FrameKind.POLARS, FrameKind.ARROW)

    @cached_property
    def _is_sparse_frame(self) -> bool:
        """scikit-learn turns such a frame into a sparse matrix."""
        dtypes = (column.pandas_dtype for column in self.columns)
        return self.is_frame and all(isinstance(each, pd.SparseDtype) and each.fill_value == 0 for each in dtypes)

    @cached_property
    def dtype(self) -> DType:
        """The common dtype that scikit-learn's input validation finds for the columns."""
        if self._is_sparse_frame:
            return np.result_type(BOOL, *{column.pandas_dtype.subtype for column in self.columns})
        if self.is_polars_or_arrow and not any(column.is_text for column in self.columns):
            common = np.result_type(*{getattr(each.pandas_dtype, "numpy_dtype", each.dtype) for each in self.columns})
            return common if common.kind == "f" else F64  # a null makes integers floats
        if self.is_object_array or any(column.is_text or column.is_extension_dtype for column in self.columns):
            return OBJECT
        return np.result_type(BOOL, *{column.dtype for column in self.columns})

    @property
    def float_dtype(self) -> DType:
        """That of `floats`. scikit-learn keeps float32 only in an array or a dense pandas frame."""
        is_other_frame = self._is_sparse_frame or self.is_polars_or_arrow
        return self.dtype if self.dtype.kind == "f" and not is_other_frame else F64

    def take(self, positions: Iterable[int]) -> Table:
        positions = list(positions)
        names = None if self.names is None else [self.names[i] for i in positions]
        labels = None if self.labels is None else [self.labels[i] for i in positions]
        return replace(self, columns=[self.columns[i] for i in positions], names=names, labels=labels)

    def map(self, change: Callable[[Column], Column]) -> Table:
        return replace(self, columns=[change(column) for column in self.columns])

    def cast(self, dtype: DType) -> Table:
        columns = [column.cast(dtype) for column in self.columns]
        if self._is_sparse_frame:
            return Table(columns).sparse()
        return Table(columns, Container.SPARSE if self.is_sparse else Container.ARRAY)

    def validated(self) -> Table:
        """As `check_array(dtype=None)` returns it."""
        return Table(self.columns, is_object_array=True) if self.dtype == OBJECT else self.cast(self.dtype)

    def numbers(self) -> Table:
        """As `check_array(dtype="numeric")` returns it."""
        return self.cast(F64 if self.dtype == OBJECT else self.dtype)

    def floats(self) -> Table:
        """As `check_array(dtype=FLOAT_DTYPES)` returns it."""
        return self.cast(self.float_dtype)

    def sparse(self) -> Table:
        if self.is_sparse:
            return self
        return Table([column.then(Sparsify()) for column in self.numbers().columns], Container.SPARSE)

    def rounded_to_float(self) -> Table:
        def rounded(column: Column) -> Column:
            if column.dtype != F64 or column.unsupported_dtype:
                return column
            return replace(column.then(RoundInput(), F32), categories=column.categories)

        return self.map(rounded)

    def aligned_with(self, estimator: Any) -> Table:
        """`aligned` for a fitted scikit-learn estimator."""
        names = getattr(estimator, "feature_names_in_", None)
        return self.aligned(getattr(estimator, "n_features_in_", None), None if names is None else list(names))

    def aligned(self, width: int | None, names: Sequence[str] | None) -> Table:
        """The columns in training order: by name if both the table and the model have names, else by position."""
        if names is not None and self.names is not None:
            positions = self.positions_of(names)
            if positions is not None:
                return self.take(positions)
        if width is not None and width != len(self):
            raise column_count_error(width, len(self))
        return self

    def positions_of(self, names: Sequence[str]) -> list[int] | None:
        """The positions of the named columns, or None if the table's names say nothing about its order."""
        own = list(self.names or ())
        if (positions := find_columns(names, own)) is not None:
            return positions
        identifiers = {as_identifier(name) for name in own}
        absent = [name for name in names if as_identifier(name) not in identifiers] or list(names)
        numbered = own == [str(i) for i in range(len(own))]
        if numbered or (self.names_are_arbitrary and len(absent) == len(names)):
            return None
        listed = ", ".join(map(repr, own[:8])) + (", ..." if len(own) > 8 else "")
        raise InputError(
            f"it was fitted with column {absent[0]!r}, which is not among {listed}. "
            "Give a sample with the column names of the training data."
        )


def column_count_error(fitted: int, given: int) -> InputError:
    return InputError(
        f"it was fitted on {fitted} columns, but gets {given}. "
        "Give a sample or `initial_types` with the columns that `predict` takes."
        + " One row needs two axes, as in `X[:1]`."
        * (given == 1)
    )


def hstack(tables: Sequence[Table], container: Container) -> Table:
    """The tables side by side, with the type promotion of `np.hstack`, `sparse.hstack` or `pd.concat`."""
    if container is Container.FRAME:
        return Table([column for table in tables for column in table.columns], container)
    if container is Container.SPARSE:
        columns = [column for table in tables for column in table.sparse().columns]
        return Table(columns, container).numbers()
    arrays = [_as_array(table) for table in tables]
    columns = [column for table in arrays for column in table.columns]
    if np.result_type(BOOL, *map(_array_dtype, tables, arrays)) == F32:
        return Table(columns).cast(F32)
    return Table(columns, is_object_array=any(table.is_object_array for table in arrays)).validated()


def _array_dtype(table: Table, array: Table) -> DType:
    """numpy gets a `category` column in the dtype of its categories, and a lone nullable one in the dtype it holds."""
    if (
        not table.is_frame
        or table.is_polars_or_arrow
        or array.dtype != OBJECT
        or "b" in {c.dtype.kind for c in table.columns}
    ):
        return array.dtype

    def held(column: Column) -> DType:
        dtype = column.pandas_dtype
        if isinstance(dtype, pd.CategoricalDtype):
            dtype = getattr(dtype.categories, "dtype", None)
        elif len(table) == 1:
            dtype = getattr(dtype, "numpy_dtype", None)
        is_number = isinstance(dtype, np.dtype) and dtype.kind in "iuf" and not column.is_text
        return dtype if is_number else OBJECT if column.is_extension_dtype else column.dtype

    return np.result_type(*map(held, table.columns))


def _as_array(table: Table) -> Table:
    kinds = {column.dtype.kind for column in table.columns}
    if table.is_frame and "b" in kinds and len(kinds) > 1:  # pandas does not promote booleans to numbers
        return Table(table.columns, is_object_array=True)
    return (Table(table.columns) if table.is_frame else table).validated()
