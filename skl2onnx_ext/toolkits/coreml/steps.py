"""What Core ML's preprocessing does to columns. Each step says it twice: in numpy, and for the graph."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...frontend.context import Context
from ...ir.categories import map_categories, read_categories
from ...ir.column_ops import Cast, Replace
from ...ir.conditions import holds_no_value, input_of, is_not_finite, is_unseen, is_whole
from ...ir.table import Column, Table
from ...passes.folding.formulas import with_formula
from ...utils.arrays import F32, F64, Array, astype_quiet


class Step(ABC):
    """Numbers are doubles."""

    @abstractmethod
    def apply(self, columns: Sequence[Array]) -> list[Array]:
        """Raises a ValueError for a value that it does not take."""

    @abstractmethod
    def emit(self, context: Context, columns: Sequence[Column]) -> list[Column]: ...


@dataclass(frozen=True)
class Impute(Step):
    marker: float
    value: float

    def apply(self, columns: Sequence[Array]) -> list[Array]:
        return [np.where(np.isnan(x) if np.isnan(self.marker) else x == self.marker, self.value, x) for x in columns]

    def emit(self, context: Context, columns: Sequence[Column]) -> list[Column]:
        return [each.then(Replace(self.marker, self.value)) for each in columns]


@dataclass(frozen=True)
class Scale(Step):
    shift: float
    factor: float

    def apply(self, columns: Sequence[Array]) -> list[Array]:
        return [(x + self.shift) * self.factor for x in columns]

    def emit(self, context: Context, columns: Sequence[Column]) -> list[Column]:
        return [with_formula(each, lambda x: (x + self.shift) * self.factor) for each in columns]


class RoundToFloat(Step):
    def apply(self, columns: Sequence[Array]) -> list[Array]:
        return [astype_quiet(x, F32).astype(F64) for x in columns]

    def emit(self, context: Context, columns: Sequence[Column]) -> list[Column]:
        return [each.cast(F32).cast(F64) for each in columns]


class RequireIntegers(Step):
    """NaN passes, as a missing value."""

    def apply(self, columns: Sequence[Array]) -> list[Array]:
        if any((np.floor(x) < x).any() for x in columns):
            raise ValueError("a fraction is given where the model declares an integer")
        return list(columns)

    def emit(self, context: Context, columns: Sequence[Column]) -> list[Column]:
        for each in columns:
            if each.source.dtype.kind in "biu" and all(isinstance(op, Cast) for op in each.ops):
                continue
            has_fraction = ~is_whole(input_of(each)) & ~input_of(each).is_nan()
            context.reject(has_fraction, f"column {each.name!r} has a fraction, and the model declares an integer")
        return list(columns)


@dataclass(frozen=True, eq=False)
class LookUp(Step):
    """Gives a column for each table, from one column of numbers or of text."""

    tables: Sequence[Mapping[Any, float]]
    #: For any other value. With None, a value that no table has is an error.
    default: float | None

    @property
    def _keys(self) -> list[Any]:
        return list(dict.fromkeys(key for table in self.tables for key in table))

    def apply(self, columns: Sequence[Array]) -> list[Array]:
        codes, distinct = pd.factorize(columns[0], use_na_sentinel=False)
        if self.default is None and not {*distinct.tolist()} <= {*self._keys}:
            raise ValueError("a value is not among the categories")
        position = {each: i for i, each in enumerate(distinct.tolist())}
        results = np.full((len(self.tables), len(position)), self.default or 0, F64)
        for result, table in zip(results, self.tables, strict=True):
            for key in table.keys() & position.keys():
                result[position[key]] = table[key]
        return list(results[:, codes])

    def emit(self, context: Context, columns: Sequence[Column]) -> list[Column]:
        column, keys = read_categories(columns[0], self._keys)
        if column.is_text or self.default is None:
            context.reject(holds_no_value(column), f"column {column.name!r} is missing")
        if self.default is None:
            context.reject(is_unseen(column, keys), f"column {column.name!r} holds a category that the model lacks")
        key_of = dict(zip(self._keys, keys, strict=True))
        return [map_categories(column, map(key_of.get, each), each.values(), self.default or 0) for each in self.tables]


@dataclass(frozen=True)
class Normalize(Step):
    """A row of zeros stays as it is.

    For the largest value, the specification takes `max(x)`, and scikit-learn, from which such models come,
    `max(abs(x))`. A row on which they differ is rejected.
    """

    #: 1, 2 or infinity.
    order: float

    def apply(self, columns: Sequence[Array]) -> list[Array]:
        X = np.asarray_chkfinite(np.column_stack(columns))
        norms = np.linalg.norm(X, self.order, axis=1)
        if self.order == np.inf and (norms > X.max(axis=1)).any():
            raise ValueError("the value of the largest magnitude is negative")
        return list(X.T / np.where(norms == 0, 1, norms))

    def emit(self, context: Context, columns: Sequence[Column]) -> list[Column]:
        for each in columns:
            context.reject(is_not_finite(input_of(each)), f"column {each.name!r} is missing or infinite")
        x = context.emit_columns(columns, context.precision.working_dtype(F64))
        sizes = x.emit("Abs")
        norm = sizes.sum() if self.order == 1 else (x * x).sum().emit("Sqrt") if self.order == 2 else sizes.max()
        if self.order == np.inf:
            (excess,) = Table.derived(norm - x.max(), "normalizer", [columns]).columns
            context.reject(input_of(excess) > 0, "the normalizer's value of the largest magnitude is negative")
        return list(Table.from_tensor(x / x.graph.where(norm.equal(0), 1, norm), "normalizer").cast(F64).columns)
