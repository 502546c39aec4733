"""Column operations: what a fitted step does to one column, as a numpy function that accepts any value.

Text is an object array of strings; `missing_text.py` says which of those stand for missing values.
"""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..utils.arrays import F32, F64, OBJECT, Array, DType, astype_quiet, next_after


class Op:
    """An elementwise function. Folding relies on its being monotone between neighbouring `breakpoints`."""

    @property
    def breakpoints(self) -> Iterable[Any]:
        """The inputs at which the function may change direction, jump or become NaN."""
        return ()

    @property
    def is_discrete(self) -> bool:
        """Whether the function has finitely many values, so that it can be tabulated."""
        return False

    @property
    def monotone_up_to_rounding(self) -> bool:
        """Whether rounding can make the function non-monotonic in the last bits."""
        return False

    def __call__(self, x: Array) -> Array:
        raise NotImplementedError


@dataclass(frozen=True)
class Cast(Op):
    dtype: DType

    def __call__(self, x: Array) -> Array:
        if x.dtype.kind == "f" and self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            low, high = astype_quiet([limits.min, limits.max], x.dtype)
            x = np.clip(np.nan_to_num(x), low, next_after(np.asarray(high), -1))
        return astype_quiet(x, self.dtype)


@dataclass(frozen=True)
class RoundInput(Cast):
    """The cast to float32 that `precision="float"` inserts, as opposed to a cast that the model itself makes."""

    dtype: DType = F32


@dataclass(frozen=True)
class Replace(Op):
    """Replaces the number `marker`, which may be NaN, with `value`."""

    marker: Any
    value: Any

    @property
    def breakpoints(self) -> Iterable[Any]:
        return [self.marker] if self.marker == self.marker else []

    def __call__(self, x: Array) -> Array:
        hit = x == self.marker if self.marker == self.marker else x != x
        result = x.copy()
        if hit.any():
            result[hit] = self.value
        return result


@dataclass(frozen=True)
class Sparsify(Op):
    """Conversion to a sparse matrix. Downstream of it, +0.0 stands for an absent entry and -0.0 for a stored zero."""

    def __call__(self, x: Array) -> Array:
        return np.where(x == 0, np.zeros_like(x), x)


@dataclass(frozen=True)
class OnStoredEntries(Op):
    """`op` on a sparse matrix: an absent entry stays absent, and one that becomes zero is still stored."""

    op: Op

    @property
    def breakpoints(self) -> Iterable[Any]:
        return [0, *self.op.breakpoints]

    @property
    def monotone_up_to_rounding(self) -> bool:
        return self.op.monotone_up_to_rounding

    def __call__(self, x: Array) -> Array:
        return with_same_entries(x, self.op(x))


def with_same_entries(x: Array, y: Array) -> Array:
    return np.where(x == 0, x.astype(y.dtype), np.where(y == 0, y.dtype.type(-0.0), y))


@dataclass(frozen=True)
class AbsentIsMissing(Op):
    """NaN for the absent entries of a sparse matrix; see `Sparsify`."""

    @property
    def breakpoints(self) -> Iterable[Any]:
        return [0]

    def __call__(self, x: Array) -> Array:
        return np.where((x == 0) & ~np.signbit(x), np.nan, x)


@dataclass(frozen=True, eq=False)
class Lookup(Op):
    """Maps each category to its value, NaN to `missing`, and everything else to `default`."""

    values: Mapping[Any, float]
    default: float
    missing: float
    dtype: DType = F64

    @property
    def breakpoints(self) -> Iterable[Any]:
        return self.values

    @property
    def is_discrete(self) -> bool:
        return True

    def __call__(self, x: Array) -> Array:
        found = np.array([self.values.get(category, self.default) for category in x.tolist()], F64)
        if x.dtype != OBJECT:
            found[x != x] = self.missing
        return astype_quiet(found, self.dtype)


@dataclass(frozen=True, eq=False)
class Opaque(Op):
    """A function that is known only by calling it. Trees can fold it, but no graph can compute it."""

    function: Callable[[Array], Array]
    points: Sequence[float]
    class_name: str

    @property
    def breakpoints(self) -> Iterable[Any]:
        return self.points

    @property
    def monotone_up_to_rounding(self) -> bool:
        return True

    def __call__(self, x: Array) -> Array:
        return self.function(x)


def plain_copy(step: Any) -> Any:
    """A shallow copy of a fitted step that takes and returns arrays, whatever it was fitted on."""
    clone = copy.copy(step)
    vars(clone).pop("feature_names_in_", None)
    clone._sklearn_output_config = {"transform": "default"}
    return clone
