"""Finds the exact inputs at which a column crosses given thresholds, by bisection over bit patterns.

Inverting a step algebraically (`t * scale + mean`) can be off by a few ULPs, which sends a row that lies on the
threshold to the wrong leaf. Instead we number all values of the source dtype in order, and search that integer range
by calling the fitted step itself. At most 64 halvings reach two adjacent values on opposite sides of a threshold.

The search needs the column to be monotone between its starting points, so it starts from both ends of the range and
from both sides of every breakpoint of every operation.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...ir.table import Column
from ...utils.arrays import F32, F64, Array, DType, astype_quiet, next_after

#: `transform` has a fixed cost of some thousand values per call, so few intervals are searched k-ary, not by halves.
_VALUES_PER_CALL, _MAX_ARITY = 4096, 256
#: For a function that is monotone only up to rounding: the ULPs scanned on each side of a cut, and in all.
_MIN_SCAN_ULPS, _MAX_SCAN_ULPS, _SCAN_BUDGET = 4, 64, 4_000_000


@dataclass(frozen=True)
class _OrderedBits:
    """Numbers all values of a dtype in ascending order, with uint64 keys. Adjacent values have adjacent keys."""

    dtype: DType

    @property
    def _unsigned(self) -> DType:
        return np.dtype(f"u{self.dtype.itemsize}")

    @property
    def _sign_bit(self) -> Any:
        return self._unsigned.type(1 << (8 * self.dtype.itemsize - 1))

    @cached_property
    def ends(self) -> Array:
        """The keys of the lowest and the highest value."""
        limits: tuple[Any, Any]
        if self.dtype.kind in "fb":
            limits = (-np.inf, np.inf) if self.dtype.kind == "f" else (0, 1)
        else:
            limits = np.iinfo(self.dtype).min, np.iinfo(self.dtype).max
        return self.keys(np.array(limits, self.dtype))

    def keys(self, values: Array) -> Array:
        bits, sign = values.view(self._unsigned), self._sign_bit
        if self.dtype.kind == "f":
            bits = np.where(bits >= sign, ~bits, bits | sign)
        elif self.dtype.kind == "i":
            bits = bits ^ sign
        return bits.astype(np.uint64)

    def values(self, keys: Array) -> Array:
        bits, sign = keys.astype(self._unsigned), self._sign_bit
        if self.dtype.kind == "f":  # adding zero turns -0.0 into 0.0: no comparison can tell them apart
            return np.where(bits >= sign, bits ^ sign, ~bits).view(self.dtype) + self.dtype.type(0)
        return (bits ^ sign if self.dtype.kind == "i" else bits).view(self.dtype)

    def around(self, keys: Array, distance: int) -> Array:
        near = (keys[:, None] + np.arange(-distance, distance + 1).astype(np.uint64)).ravel()
        return near[(near >= self.ends[0]) & (near <= self.ends[1])]

    def likely_cuts(self, thresholds: Array) -> Array:
        """The keys at which `thresholds` are crossed if the column is only cast. Most columns then need no search."""
        if self.dtype == F64:
            single = astype_quiet(thresholds, F32)
            with np.errstate(invalid="ignore"):
                halfway = (single.astype(F64) + next_after(single, 1)) / 2
            thresholds = np.concatenate([thresholds, halfway[~np.isnan(halfway)]])
        return self.around(self.keys(astype_quiet(thresholds, self.dtype)), 1)


def preimage_thresholds(column: Column, thresholds: Array | None) -> tuple[Array, Array]:
    """Maps sorted thresholds on a column's output back to cuts on its source.

    Returns the sorted cuts, which define the bins `cuts[i - 1] < x <= cuts[i]`, and one source value from each of the
    `len(cuts) + 1` bins. Within a bin the column stays on one side of every threshold, or stays NaN. With `thresholds`
    None, which suits a discrete column, it is constant within a bin.

    For example, `0.1 * x <= 0.3` fails at `x = 3`, because `0.1 * 3` rounds up:

    >>> from skl2onnx_ext.ir.table import Source
    >>> from skl2onnx_ext.passes.folding.formulas import with_formula
    >>> x = Column(Source(None, 0, F64, "x"), F64)
    >>> preimage_thresholds(with_formula(x, lambda x: x * 0.1), np.array([0.3]))[0].tolist()
    [2.9999999999999996]
    """
    order = _OrderedBits(column.source.dtype)
    seeds = order.ends
    for position, op in enumerate(column.ops):
        # Text that is made from a number changes only at earlier breakpoints.
        if breakpoints := [point for point in op.breakpoints if not isinstance(point, str)]:
            before = replace(column, ops=column.ops[:position])
            around = thresholds_around(breakpoints, before(order.values(order.ends)).dtype)
            cuts = _search(order, before, around, seeds)
            seeds = np.concatenate([seeds, cuts, cuts + np.uint64(1)])
    cuts = order.values(_search(order, column, thresholds, seeds))
    return cuts, np.concatenate([cuts, order.values(order.ends[1:])])


def thresholds_around(breakpoints: Iterable[Any], dtype: DType) -> Array:
    """Thresholds that put each breakpoint in a bin of its own."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        whole = [int(point) for point in breakpoints if limits.min <= point <= limits.max and point == int(point)]
        return np.unique(np.array([*whole, *(max(point - 1, limits.min) for point in whole)], dtype))
    exact = np.array(list(breakpoints), F64)
    return np.unique(np.concatenate([exact, next_after(exact, -1)]))


def _search(order: _OrderedBits, column: Column, thresholds: Array | None, seeds: Array) -> Array:
    """The keys of the cuts. A value's label is its bin among `thresholds`, or else its own bit pattern."""

    def label_of(keys: Array) -> Array:
        values = column(order.values(keys))
        if thresholds is None:
            return np.where(values != values, np.nan, values.astype(F64) + 0.0).view(np.int64)
        return np.where(values != values, -1, np.searchsorted(thresholds, values))

    cuts = _refine(label_of, seeds if thresholds is None else np.concatenate([seeds, order.likely_cuts(thresholds)]))
    if len(cuts) and any(op.monotone_up_to_rounding for op in column.ops):
        distance = int(np.clip(_SCAN_BUDGET // len(cuts), _MIN_SCAN_ULPS, _MAX_SCAN_ULPS))
        cuts = _refine(label_of, np.concatenate([seeds, order.around(cuts, distance)]))
    return cuts


def _refine(label_of: Callable[[Array], Array], seeds: Array) -> Array:
    """Every key whose label differs from the next key's, given that the label is constant between equal seeds.

    `keys` and `labels` are `[intervals, points]`. Each round keeps the gaps whose two ends differ, reports those that
    have shrunk to adjacent keys, and subdivides the others, all in one call of `label_of`.
    """
    keys = np.sort(seeds)[None, :]
    labels = label_of(keys[0])[None, :]
    found = []
    while True:
        differ = labels[:, :-1] != labels[:, 1:]
        low, high = keys[:, :-1][differ], keys[:, 1:][differ]
        wide = high - low > 1
        found.append(low[~wide])
        if not wide.any():
            return np.sort(np.concatenate(found))
        low, high = low[wide, None], high[wide, None]
        arity = np.uint64(max(2, min(_VALUES_PER_CALL // len(low), _MAX_ARITY)))
        stride = np.maximum((high - low) // arity, np.uint64(1))
        inner = low + np.minimum(stride * np.arange(1, arity, dtype=np.uint64), high - low)
        keys = np.hstack([low, inner, high])
        outer = labels[:, :-1][differ][wide, None], labels[:, 1:][differ][wide, None]
        labels = np.hstack([outer[0], label_of(inner.ravel()).reshape(inner.shape), outer[1]])
