"""Finds the exact inputs at which a column crosses given values, by bisection over bit patterns."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ...ir.table import Column
from ...utils.arrays import F32, F64, Array, DType, astype_quiet, next_after

#: A call of a fitted step costs as much as some thousand values, so few gaps are each cut in many places.
_VALUES_A_CALL = 4096
_WOBBLE_REACH = 64
_WOBBLE_BUDGET = 4_000_000


class _OrderedBits:
    """Numbers all values of a type in their order, with unsigned 64-bit keys."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.bits = np.dtype(f"u{dtype.itemsize}")
        self.sign = self.bits.type(1 << (8 * dtype.itemsize - 1))
        if dtype.kind in "fb":
            self.limits: tuple[Any, Any] = (-np.inf, np.inf) if dtype.kind == "f" else (0, 1)
        else:
            self.limits = np.iinfo(dtype).min, np.iinfo(dtype).max
        self.ends = self.keys(np.array(self.limits, dtype))

    def keys(self, values: Array) -> Array:
        bits = values.view(self.bits)
        if self.dtype.kind == "f":
            bits = np.where(bits >= self.sign, ~bits, bits | self.sign)
        elif self.dtype.kind == "i":
            bits = bits ^ self.sign
        return bits.astype(np.uint64)

    def values(self, keys: Array) -> Array:
        bits = keys.astype(self.bits)
        if self.dtype.kind == "f":  # adding zero turns -0.0 into 0.0: no comparison can tell them apart
            return np.where(bits >= self.sign, bits ^ self.sign, ~bits).view(self.dtype) + self.dtype.type(0)
        return (bits ^ self.sign if self.dtype.kind == "i" else bits).view(self.dtype)

    def around(self, keys: Array, reach: int) -> Array:
        near = (keys[:, None] + np.arange(-reach, reach + 1).astype(np.uint64)).ravel()
        return near[(near >= self.ends[0]) & (near <= self.ends[1])]

    def guesses(self, edges: Array) -> Array:
        """Where `edges` are crossed if the column is only cast, which spares most columns any search."""
        if self.dtype == F64:
            single = astype_quiet(edges, F32)
            with np.errstate(invalid="ignore"):
                halfway = (single.astype(F64) + next_after(single, 1)) / 2
            edges = np.concatenate([edges, halfway[~np.isnan(halfway)]])
        return self.around(self.keys(astype_quiet(edges, self.dtype)), 1)


def preimage_thresholds(column: Column, edges: Array | None) -> tuple[Array, Array]:
    """Cuts that part the source's values into cells `cut[i - 1] < x <= cut[i]`, and one value from each cell.

    Within a cell the column stays on one side of every edge, or NaN. With no edges it stays constant.
    """
    line = _OrderedBits(column.source.dtype)
    turns = line.ends
    for position, op in enumerate(column.ops):
        if breakpoints := list(op.breakpoints):
            before = replace(column, ops=column.ops[:position])
            around = thresholds_around(breakpoints, before(line.values(line.ends)).dtype)
            cuts = _search(line, before, around, turns)
            turns = np.concatenate([turns, cuts, cuts + np.uint64(1)])
    cuts = line.values(_search(line, column, edges, turns))
    return cuts, np.concatenate([cuts, line.values(line.ends[1:])])


def thresholds_around(breakpoints: Iterable[Any], dtype: DType) -> Array:
    """Edges that give each point a cell of its own."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        whole = [int(point) for point in breakpoints if limits.min <= point <= limits.max and point == int(point)]
        return np.unique(np.array([*whole, *(max(point - 1, limits.min) for point in whole)], dtype))
    exact = np.array(list(breakpoints), F64)
    return np.unique(np.concatenate([exact, next_after(exact, -1)]))


def _search(line: _OrderedBits, column: Column, edges: Array | None, turns: Array) -> Array:
    def classify(keys: Array) -> Array:
        values = column(line.values(keys))
        if edges is None:
            return np.where(values != values, np.nan, values.astype(F64) + 0.0).view(np.int64)
        return np.where(values != values, -1, np.searchsorted(edges, values))

    cuts = _refine(classify, turns if edges is None else np.concatenate([turns, line.guesses(edges)]))
    if len(cuts) and any(op.monotone_up_to_rounding for op in column.ops):
        reach = int(np.clip(_WOBBLE_BUDGET // len(cuts), 4, _WOBBLE_REACH))
        cuts = _refine(classify, np.concatenate([turns, line.around(cuts, reach)]))
    return cuts


def _refine(classify: Callable[[Array], Array], seeds: Array) -> Array:
    """Every key whose class differs from the next key's, given that equal classes at two seeds hold between."""
    keys = np.sort(seeds)[None, :]
    classes = classify(keys[0])[None, :]
    found = []
    while True:
        differ = classes[:, :-1] != classes[:, 1:]
        low, high = keys[:, :-1][differ], keys[:, 1:][differ]
        wide = high - low > 1
        found.append(low[~wide])
        if not wide.any():
            return np.sort(np.concatenate(found))
        low, high = low[wide, None], high[wide, None]
        parts = np.uint64(max(2, min(_VALUES_A_CALL // len(low), 256)))
        stride = np.maximum((high - low) // parts, np.uint64(1))
        inner = low + np.minimum(stride * np.arange(1, parts, dtype=np.uint64), high - low)
        keys = np.hstack([low, inner, high])
        outer = classes[:, :-1][differ][wide, None], classes[:, 1:][differ][wide, None]
        classes = np.hstack([outer[0], classify(inner.ravel()).reshape(inner.shape), outer[1]])
