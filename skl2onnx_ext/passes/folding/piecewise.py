"""Columns as step functions of their sources."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...ir.table import Column, Source
from ...utils.arrays import F64, I64, TEXT, Array, DType, neighbour, rounded
from .bisection import crossings

_UNSEEN = "\0 a level that no model has seen"


@dataclass(frozen=True, eq=False)
class Coded:
    """A text source as integers: 1 for the first of `levels` and so on, 0 for any other text."""

    source: Source
    levels: Sequence[str]
    dtype: DType = I64


@dataclass(frozen=True, eq=False)
class Steps:
    """Gives `values[i]` where `cuts[i - 1] < x <= cuts[i]`, and `missing` for NaN."""

    source: Source | Coded
    cuts: Array
    values: Array
    missing: float

    def merged(self) -> Steps:
        changes = ~same(self.values[:-1], self.values[1:])
        return replace(self, cuts=self.cuts[changes], values=self.values[np.append(changes, True)])

    def fits(self, dtype: DType) -> bool:
        """Whether each value stays in its cell when the source is cast to `dtype`."""
        return bool((rounded(self.cuts, dtype) < rounded(neighbour(self.cuts, 1), dtype)).all())

    @property
    def is_interval(self) -> bool:
        """Whether it has one value inside a range, and one for all else."""
        return len(self.cuts) == 2 and bool(same(np.array([self.values[2], self.missing]), self.values[:1]).all())


@dataclass(frozen=True, eq=False)
class Profile:
    """A column's value in each cell of its source. The last is for NaN, or for text that is not listed."""

    source: Source
    #: The cuts between the cells of a number, or the levels of a text.
    cells: Array
    values: Array


def profile(column: Column, edges: Array | None = None) -> Profile:
    """In cells fine enough for comparisons with `edges`, or exactly for a column with few values."""
    source = column.source
    if source.dtype == TEXT:
        levels = dict.fromkeys(point for op in column.ops for point in op.points if isinstance(point, str))
        probes = np.array([*levels, _UNSEEN], TEXT)
        return Profile(source, probes[:-1], column(probes).astype(F64))
    cuts, probes = crossings(column, edges)
    last = np.array([np.nan], source.dtype) if source.dtype.kind == "f" else probes[:1]
    return Profile(source, cuts, column(np.concatenate([probes, last])).astype(F64))


def as_steps(profiles: Sequence[Profile]) -> list[Steps]:
    """Profiles of one text source share its codes, which cover only the levels that matter to some profile."""
    codes: dict[Source, dict[str, int]] = {}
    for text in (p for p in profiles if p.source.dtype == TEXT):
        known = codes.setdefault(text.source, {})
        for level in text.cells[_matters(text)]:
            known.setdefault(level, len(known) + 1)
    coded = {source: Coded(source, list(known)) for source, known in codes.items()}
    return [
        _over_codes(p, coded[p.source], codes[p.source])
        if p.source in coded
        else Steps(p.source, p.cells, p.values[:-1], p.values[-1]).merged()
        for p in profiles
    ]


def same(a: Array, b: Array) -> Array:
    return (a == b) | (np.isnan(a) & np.isnan(b))


def _matters(text: Profile) -> Array:
    return ~same(text.values[:-1], text.values[-1:])


def _over_codes(text: Profile, source: Coded, codes: dict[str, int]) -> Steps:
    matters = _matters(text)
    own = np.array([codes[level] for level in text.cells[matters]], I64)
    highest = len(codes) + (len(own) == 1)  # one code to spare makes every test of a single level a range
    tops = np.unique(np.concatenate([own - 1, own, [highest]]))
    values = np.full(len(tops), text.values[-1])
    values[np.searchsorted(tops, own)] = text.values[:-1][matters]
    return Steps(source, tops[:-1], values, text.values[-1]).merged()
