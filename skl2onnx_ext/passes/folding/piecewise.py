"""Columns as step functions of their sources."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...ir.table import Column, Source
from ...utils.arrays import F64, I64, OBJECT, Array, DType, astype_quiet, next_after
from .bisection import preimage_thresholds

_UNSEEN = "\0 a level that no model has seen"


@dataclass(frozen=True, eq=False)
class EncodedStrings:
    """A text source as integers: 1 for the first of `levels` and so on, 0 for any other text."""

    source: Source
    levels: Sequence[str]
    dtype: DType = I64


@dataclass(frozen=True, eq=False)
class PiecewiseConstant:
    """Gives `values[i]` where `cuts[i - 1] < x <= cuts[i]`, and `missing` for NaN."""

    source: Source | EncodedStrings
    cuts: Array
    values: Array
    missing: float

    def merged(self) -> PiecewiseConstant:
        changes = ~equal_nan(self.values[:-1], self.values[1:])
        return replace(self, cuts=self.cuts[changes], values=self.values[np.append(changes, True)])

    def fits(self, dtype: DType) -> bool:
        """Whether each value stays in its cell when the source is cast to `dtype`."""
        return bool((astype_quiet(self.cuts, dtype) < astype_quiet(next_after(self.cuts, 1), dtype)).all())

    @property
    def is_interval(self) -> bool:
        """Whether it has one value inside a range, and one for all else."""
        return len(self.cuts) == 2 and bool(equal_nan(np.array([self.values[2], self.missing]), self.values[:1]).all())


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A column's value in each cell of its source. The last is for NaN, or for text that is not listed."""

    source: Source
    #: The cuts between the cells of a number, or the levels of a text.
    cells: Array
    values: Array


def tabulate(column: Column, edges: Array | None = None) -> Tabulated:
    """In cells fine enough for comparisons with `edges`, or exactly for a column with few values."""
    source = column.source
    if source.dtype == OBJECT:
        levels = dict.fromkeys(point for op in column.ops for point in op.breakpoints if isinstance(point, str))
        probes = np.array([*levels, _UNSEEN], OBJECT)
        return Tabulated(source, probes[:-1], column(probes).astype(F64))
    cuts, probes = preimage_thresholds(column, edges)
    last = np.array([np.nan], source.dtype) if source.dtype.kind == "f" else probes[:1]
    return Tabulated(source, cuts, column(np.concatenate([probes, last])).astype(F64))


def to_piecewise(profiles: Sequence[Tabulated]) -> list[PiecewiseConstant]:
    """Profiles of one text source share its codes, which cover only the levels that matter to some profile."""
    codes: dict[Source, dict[str, int]] = {}
    for text in (p for p in profiles if p.source.dtype == OBJECT):
        known = codes.setdefault(text.source, {})
        for level in text.cells[_matters(text)]:
            known.setdefault(level, len(known) + 1)
    coded = {source: EncodedStrings(source, list(known)) for source, known in codes.items()}
    return [
        _over_codes(p, coded[p.source], codes[p.source])
        if p.source in coded
        else PiecewiseConstant(p.source, p.cells, p.values[:-1], p.values[-1]).merged()
        for p in profiles
    ]


def equal_nan(a: Array, b: Array) -> Array:
    return (a == b) | (np.isnan(a) & np.isnan(b))


def _matters(text: Tabulated) -> Array:
    return ~equal_nan(text.values[:-1], text.values[-1:])


def _over_codes(text: Tabulated, source: EncodedStrings, codes: dict[str, int]) -> PiecewiseConstant:
    matters = _matters(text)
    own = np.array([codes[level] for level in text.cells[matters]], I64)
    highest = len(codes) + (len(own) == 1)  # one code to spare makes every test of a single level a range
    tops = np.unique(np.concatenate([own - 1, own, [highest]]))
    values = np.full(len(tops), text.values[-1])
    values[np.searchsorted(tops, own)] = text.values[:-1][matters]
    return PiecewiseConstant(source, tops[:-1], values, text.values[-1]).merged()
