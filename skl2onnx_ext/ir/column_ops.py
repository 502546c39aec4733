"""What a fitted step does to one column, as a function that can be called on any value.

Text is an object array in which a missing value is the empty string.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from ..utils.arrays import F64, OBJECT, Array, DType, astype_quiet, next_after


class Op:
    """Must be monotone between neighbouring `points`."""

    @property
    def breakpoints(self) -> Iterable[Any]:
        """The inputs at which the function may turn, jump or become NaN."""
        return ()

    @property
    def is_discrete(self) -> bool:
        """Whether the function takes only a few values."""
        return False

    @property
    def monotone_up_to_rounding(self) -> bool:
        """Whether rounding may make the function step back in the last bit."""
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
class Scale(Op):
    factor: float

    def __call__(self, x: Array) -> Array:
        return x * self.factor


@dataclass(frozen=True, eq=False)
class Function(Op):
    """An elementwise numpy function."""

    function: Callable[..., Array]
    turns: tuple[float, ...] = ()
    exact: bool = True
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @property
    def breakpoints(self) -> Iterable[Any]:
        return self.turns

    @property
    def monotone_up_to_rounding(self) -> bool:
        return not self.exact

    def __call__(self, x: Array) -> Array:
        return self.function(x, **self.arguments)


@dataclass(frozen=True)
class Replace(Op):
    """Puts `value` in the place of `marker`, which may be NaN."""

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
class NearZeroIsMissing(Op):
    radius: float

    @property
    def breakpoints(self) -> Iterable[Any]:
        return -self.radius, self.radius

    def __call__(self, x: Array) -> Array:
        return np.where(np.abs(x) <= self.radius, np.nan, x)


@dataclass(frozen=True)
class Sparsify(Op):
    """Entry into a sparse matrix. From here on +0.0 is an absent entry, and -0.0 a zero that is stored."""

    def __call__(self, x: Array) -> Array:
        return np.where(x == 0, np.zeros_like(x), x)


@dataclass(frozen=True)
class AbsentIsMissing(Op):
    @property
    def breakpoints(self) -> Iterable[Any]:
        return [0]

    def __call__(self, x: Array) -> Array:
        return np.where((x == 0) & ~np.signbit(x), np.nan, x)


@dataclass(frozen=True)
class Binarize(Op):
    border: float
    missing: bool

    @property
    def is_discrete(self) -> bool:
        return True

    def __call__(self, x: Array) -> Array:
        return np.where(np.isnan(x), self.missing, x > self.border).astype(F64)


@dataclass(frozen=True, eq=False)
class Lookup(Op):
    """Gives each level its value, `missing` to NaN, and `default` to everything else."""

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
        found = np.array([self.values.get(level, self.default) for level in x.tolist()], F64)
        if x.dtype != OBJECT:
            found[x != x] = self.missing
        return astype_quiet(found, self.dtype)


@dataclass(frozen=True, eq=False)
class SklearnStep(Op):
    """One column of a monotone scikit-learn step, computed by the step's own `transform`."""

    step: Any
    index: int
    is_sparse: bool
    kind: str

    @property
    def breakpoints(self) -> Iterable[Any]:
        return [0] if self.is_sparse else []

    @property
    def is_discrete(self) -> bool:
        return self.kind in ("KBinsDiscretizer", "Binarizer")

    @property
    def monotone_up_to_rounding(self) -> bool:
        return self.kind in ("QuantileTransformer", "PowerTransformer")

    @cached_property
    def _narrowed(self) -> Any:
        return _single_column_copy(self.step, self.index)

    def __call__(self, x: Array) -> Array:
        missing = x != x
        valid = x
        if x.dtype.kind == "f":  # Python raises beyond these limits, so any answer there will do
            limits = np.finfo(x.dtype)
            lowest = limits.smallest_subnormal if getattr(self.step, "method", None) == "box-cox" else limits.min
            valid = np.clip(np.where(missing, x.dtype.type(1), x), lowest, limits.max)
        block = valid.reshape(-1, 1).copy()
        with config_context(assume_finite=True, transform_output="default"):
            result = self._narrowed.transform(sparse.csr_matrix(block) if self.is_sparse else block)
        y = (result.toarray() if self.is_sparse else result).ravel()
        if self.is_sparse and not self.is_discrete:  # an entry that becomes zero is still stored
            y = np.where(x == 0, x, np.where(y == 0, y.dtype.type(-0.0), y))
        if missing.any():
            y[missing] = np.nan
        return y


_PER_COLUMN_ATTRIBUTES = (
    "mean_",
    "center_",
    "scale_",
    "min_",
    "max_abs_",
    "quantiles_",
    "lambdas_",
    "bin_edges_",
    "n_bins_",
)


def plain_copy(step: Any) -> Any:
    """A shallow copy of a fitted step that takes and gives arrays."""
    clone = copy.copy(step)
    vars(clone).pop("feature_names_in_", None)
    clone._sklearn_output_config = {"transform": "default"}
    return clone


def _single_column_copy(step: Any, index: int) -> Any:
    clone = plain_copy(step)
    clone.n_features_in_ = 1
    for name in _PER_COLUMN_ATTRIBUTES:
        if getattr(step, name, None) is not None:
            setattr(clone, name, np.asarray(getattr(step, name))[..., index : index + 1])
    if hasattr(step, "_scaler"):
        clone._scaler = _single_column_copy(step._scaler, index)
    if hasattr(step, "encode"):
        clone.encode = "ordinal"
    return clone
