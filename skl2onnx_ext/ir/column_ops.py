"""Column operations: what a fitted step does to one column, as a numpy function that accepts any value.

Text is an object array in which a missing value is the empty string.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn import config_context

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
class Scale(Op):
    factor: float

    def __call__(self, x: Array) -> Array:
        return x * self.factor


@dataclass(frozen=True)
class Affine(Op):
    """`(x - center) * factor + offset`, rounded after each operation."""

    center: float
    factor: float
    offset: float

    @property
    def breakpoints(self) -> Iterable[Any]:
        return () if self.factor else [self.center]  # both infinities then give NaN

    def __call__(self, x: Array) -> Array:
        return (x - self.center) * self.factor + self.offset


@dataclass(frozen=True)
class FunctionTraits:
    breakpoints: tuple[float, ...] = ()
    #: A correctly rounded function is exactly as monotone as its mathematical definition.
    is_correctly_rounded: bool = False


FUNCTIONS: dict[Callable[..., Array], FunctionTraits] = {
    **dict.fromkeys((np.log, np.log2, np.log10), FunctionTraits((0,))),
    **dict.fromkeys((np.sqrt, np.abs, np.fabs, np.square, np.reciprocal), FunctionTraits((0,), True)),
    **dict.fromkeys((np.exp, np.expm1, np.exp2, np.cbrt, special.expit), FunctionTraits()),
    **dict.fromkeys((np.tanh, np.sinh, np.arcsinh, np.arctan), FunctionTraits()),
    **dict.fromkeys((np.negative, np.sign, np.floor, np.ceil, np.trunc, np.rint, np.clip), FunctionTraits((), True)),
    np.log1p: FunctionTraits((-1,)),
    special.logit: FunctionTraits((0, 1)),
}


@dataclass(frozen=True, eq=False)
class Function(Op):
    """One of the elementwise `FUNCTIONS`, with its keyword arguments."""

    function: Callable[..., Array]
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @property
    def breakpoints(self) -> Iterable[Any]:
        return FUNCTIONS[self.function].breakpoints

    @property
    def monotone_up_to_rounding(self) -> bool:
        return not FUNCTIONS[self.function].is_correctly_rounded

    def __call__(self, x: Array) -> Array:
        return self.function(x, **self.arguments)


@dataclass(frozen=True)
class Replace(Op):
    """Replaces `marker`, which may be NaN, with `value`."""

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
class MissingTextIs(Op):
    """Changes nothing. It records that in Python, missing text in this column is `marker` and not NaN."""

    marker: str | None

    def __call__(self, x: Array) -> Array:
        return x


@dataclass(frozen=True)
class NullIsNone(MissingTextIs):
    """For text from polars or Arrow. Unlike its base class, it is certain, and not a guess from the categories."""

    marker: str | None = None


#: Stands for text that is really empty in a column of `TracedText`, where the empty string means missing.
#: Unicode reserves this character for such internal use.
EMPTY_TEXT = "\ufdd0"


@dataclass(frozen=True)
class TracedText(Op):
    """Changes nothing. It records what later steps must know about text that a user's code made."""

    may_be_empty: bool
    #: Patterns of categories which show that the code behaved otherwise in training, each with the cause and the fix.
    warning_signs: tuple[tuple[str, str], ...] = ()
    #: The intervals of `pd.cut` that the text spells. An encoder may hold equal ones that are spelled with floats.
    intervals: tuple[Any, ...] = ()

    def __call__(self, x: Array) -> Array:
        return x


@dataclass(frozen=True)
class NearZeroIsMissing(Op):
    """NaN where `abs(x) <= radius`."""

    radius: float

    @property
    def breakpoints(self) -> Iterable[Any]:
        return -self.radius, self.radius

    def __call__(self, x: Array) -> Array:
        return np.where(np.abs(x) <= self.radius, np.nan, x)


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
        return _with_same_entries(x, self.op(x))


def _with_same_entries(x: Array, y: Array) -> Array:
    return np.where(x == 0, x.astype(y.dtype), np.where(y == 0, y.dtype.type(-0.0), y))


@dataclass(frozen=True)
class MayStoreZeros(Op):
    """Changes nothing. It records that in Python, a zero of this sparse column may be stored as well as absent."""

    #: The name of the column.
    name: str

    def __call__(self, x: Array) -> Array:
        return x


@dataclass(frozen=True)
class AbsentIsMissing(Op):
    """NaN for the absent entries of a sparse matrix; see `Sparsify`."""

    @property
    def breakpoints(self) -> Iterable[Any]:
        return [0]

    def __call__(self, x: Array) -> Array:
        return np.where((x == 0) & ~np.signbit(x), np.nan, x)


@dataclass(frozen=True)
class Binarize(Op):
    """1 above `threshold`, 0 up to it, and `missing` for NaN."""

    threshold: float
    missing: bool

    @property
    def is_discrete(self) -> bool:
        return True

    def __call__(self, x: Array) -> Array:
        return np.where(np.isnan(x), self.missing, x > self.threshold).astype(F64)


@dataclass(frozen=True)
class Bucketize(Op):
    """The number of the sorted `edges` that are at most `x`, and `missing` for NaN."""

    edges: tuple[float, ...]
    missing: float

    @property
    def is_discrete(self) -> bool:
        return True

    def __call__(self, x: Array) -> Array:
        return np.where(np.isnan(x), self.missing, np.searchsorted(self.edges, x, "right")).astype(F64)


@dataclass(frozen=True)
class CategoryName(Op):
    """The entry of `names` at the whole part of `x`, and missing text if there is none."""

    names: tuple[str, ...]

    @property
    def breakpoints(self) -> Iterable[Any]:
        return range(-1, len(self.names) + 1)

    @property
    def is_discrete(self) -> bool:
        return True

    def __call__(self, x: Array) -> Array:
        index = np.where((x > -1) & (x < len(self.names)), x, -1).astype(int)
        return np.array([*self.names, ""], OBJECT)[index]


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


@dataclass(frozen=True, eq=False)
class SklearnStep(Op):
    """One column of a monotone scikit-learn step, computed by the step's own `transform`."""

    step: Any
    index: int
    is_sparse: bool
    class_name: str

    @property
    def breakpoints(self) -> Iterable[Any]:
        return [0] if self.is_sparse else []

    @property
    def is_discrete(self) -> bool:
        return self.class_name in ("KBinsDiscretizer", "Binarizer")

    @property
    def monotone_up_to_rounding(self) -> bool:
        return self.class_name in ("QuantileTransformer", "PowerTransformer")

    @cached_property
    def _column_step(self) -> Any:
        return _single_column_copy(self.step, self.index)

    def __call__(self, x: Array) -> Array:
        if not len(x):  # `transform` rejects an empty array
            return self(np.ones(1, x.dtype))[:0]
        missing = x != x
        valid = x
        if x.dtype.kind == "f":  # Python raises beyond these limits, so any result there will do
            limits = np.finfo(x.dtype)
            lowest = limits.smallest_subnormal if getattr(self.step, "method", None) == "box-cox" else limits.min
            valid = np.clip(np.where(missing, x.dtype.type(1), x), lowest, limits.max)
        block = valid.reshape(-1, 1).copy()
        with config_context(assume_finite=True, transform_output="default"):
            result = self._column_step.transform(sparse.csr_matrix(block) if self.is_sparse else block)
        y = (result.toarray() if self.is_sparse else result).ravel()
        if self.is_sparse and not self.is_discrete:
            y = _with_same_entries(x, y)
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
    """A shallow copy of a fitted step that takes and returns arrays, whatever it was fitted on."""
    clone = copy.copy(step)
    vars(clone).pop("feature_names_in_", None)
    clone._sklearn_output_config = {"transform": "default"}
    return clone


def _single_column_copy(step: Any, index: int) -> Any:
    """A copy of the step that behaves as if it had been fitted on column `index` alone."""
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
