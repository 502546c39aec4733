"""A network's tensor is an array of `Column`s, in the tensor's shape without the axis of rows.

So numpy reshapes, slices and concatenates it, and that adds no node. A layer that computes gets it as a flat matrix.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...errors import ColumnTypeError
from ...frontend.context import Context
from ...frontend.rejected_values import is_finite
from ...ir import table
from ...ir.conditions import input_of, is_not_finite
from ...ir.expressions.expr import constant, where
from ...ir.table import Column, Table
from ...onnx_utils.builder import Value
from ...passes.folding.formulas import with_formula
from ...utils.arrays import BOOL, F64, OBJECT, Array, DType
from .network import Shape, as_numpy

Tensor = Array
#: A layer with more values for one row is no layer for tables.
_MAX_COLUMNS = 2**17


class UnreadError(Exception):
    """A layer or a setting has no converter here. The message completes "its layer ..."."""


def tensor_of(columns: Sequence[Column], shape: Shape) -> Tensor:
    return np.array(columns, OBJECT).reshape(shape)


def is_tensor(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype == OBJECT


def columns_in(x: Tensor) -> list[Column]:
    return list(x.flat)


@dataclass(eq=False)
class Emitter:
    """What the layers of one network share."""

    context: Context
    #: The results of its layers, which need no guard.
    computed: set[table.Tensor] = field(default_factory=set)
    #: For each column that holds an index: the number of values that it can have.
    depths: dict[Column, int] = field(default_factory=dict)
    _guarded: set[Column] = field(default_factory=set)

    def result(self, value: Value, shape: Shape) -> Tensor:
        self.computed.add(value)
        return tensor_of(Table.from_tensor(value, "network").columns, shape)

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        return tensor_of([self._cast(each, dtype) for each in x.flat], x.shape)

    def _cast(self, column: Column, dtype: DType) -> Column:
        if column.dtype == dtype and not column.unsupported_dtype:
            return column
        if dtype == OBJECT:
            raise ColumnTypeError(
                f"column {column.name!r} holds numbers, but the network takes text there. Give it as text.",
                column.name,
                needs_text=True,
            )
        if dtype == BOOL:
            return with_formula(column.cast(F64), lambda x: where(x.equals(0), constant(0, F64), 1))
        cast = column.cast(dtype)
        if column in self.depths and (dtype.kind == "f" or self.depths[column] <= np.iinfo(dtype).max):
            self.depths[cast] = self.depths[column]
        elif dtype.kind in "iu" and not np.can_cast(column.dtype, dtype):
            x, limits = input_of(column.cast(F64)), np.iinfo(dtype)
            fits = (x >= limits.min) & (x < limits.max + 1)
            self.context.cannot_read(column, ~fits, f"is missing or too large for an {dtype}")
        return cast

    def finite_columns(self, x: Tensor, dtype: DType) -> list[Column]:
        """Rejects NaN and infinity. What they become in a network depends on the back end and on the processor."""
        columns = columns_in(x)
        for column in columns:
            if column.source.tensor in self.computed or column in self._guarded:
                continue
            self._guarded.add(column)
            value = input_of(column.cast(dtype))
            if not is_finite(column, self.context.parts.finite):
                self.context.cannot_read(column, is_not_finite(value), "is missing or infinite")
        return columns


@dataclass(frozen=True, eq=False)
class Call:
    """One use of a layer or of an operation."""

    emitter: Emitter
    op: Any
    #: Both are those of its result.
    shape: Shape
    dtype: DType

    def __post_init__(self) -> None:
        if math.prod(self.shape) > _MAX_COLUMNS:
            raise UnreadError(f"has more than {_MAX_COLUMNS} values for a row")

    @property
    def context(self) -> Context:
        return self.emitter.context

    @property
    def working_dtype(self) -> DType:
        if self.dtype.kind != "f":
            raise UnreadError("computes with integers")
        return self.context.precision.working_dtype(self.dtype)

    def matrix(self, x: Tensor) -> Value:
        dtype = self.working_dtype
        return self.context.emit_columns(self.emitter.finite_columns(x, self.dtype), dtype)

    def operand(self, x: Any) -> Any:
        """A tensor or a constant, broadcast to the shape of the result."""
        if is_tensor(x):
            return self.matrix(np.broadcast_to(x, self.shape))
        values = as_numpy(x)
        if values.ndim > len(self.shape) and values.shape[0] != 1:
            raise UnreadError("has a constant with a value for each row")
        flat = values.ravel() if values.size == 1 else np.broadcast_to(values, (1, *self.shape)).ravel()
        return self.context.graph.constant(flat, self.working_dtype)

    def result(self, value: Value) -> Tensor:
        return self.emitter.result(value, self.shape)

    def axes(self, x: Tensor, axis: int | Sequence[int] | None) -> list[int]:
        """Keras's axes, as those of `x`."""
        axes = [0] if axis is None else sorted(int(each) % (x.ndim + 1) for each in np.ravel(axis))
        if 0 in axes:
            raise UnreadError("mixes the rows")
        return [each - 1 for each in axes]

    def along(self, x: Tensor, axis: int | Sequence[int] | None, function: Callable[[Value], Value]) -> Tensor:
        """Applies a function of a matrix to each slice of `x` along the axes. It may change their length."""
        axes = self.axes(x, axis)
        last = list(range(x.ndim - len(axes), x.ndim))
        moved = np.moveaxis(x, axes, last)
        outer, matrix = moved.shape[: last[0]], self.matrix(moved)
        n_slices = math.prod(outer)
        y = function(matrix if n_slices == 1 else matrix.reshape(-1, x.size // n_slices))
        inner = moved.shape[last[0] :] if y.width * n_slices == x.size else (*[1] * (len(axes) - 1), y.width)
        flat = y if n_slices == 1 else y.reshape(-1, n_slices * y.width)
        return np.moveaxis(self.emitter.result(flat, (*outer, *inner)), last, axes).reshape(self.shape)
