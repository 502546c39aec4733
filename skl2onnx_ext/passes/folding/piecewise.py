"""Columns as piecewise-constant functions of their sources."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...ir.missing_text import RESERVED
from ...ir.table import Column, Source
from ...utils.arrays import (
    F64,
    I64,
    OBJECT,
    Array,
    DType,
    ReadOnlyArrays,
    astype_quiet,
    equal_nan,
    group_by,
    next_after,
)
from .bisection import preimage_thresholds

_SPELLINGS = frozenset({"", "nan", *RESERVED})
_UNSEEN = "\0 a category that no model has seen"


@dataclass(frozen=True, eq=False)
class EncodedStrings:
    """A text source as integer codes: 1 for the first of `categories` and so on, and 0 for any other text."""

    source: Source
    categories: Sequence[str]
    dtype: DType = I64
    #: Further texts, each with the code of one of the categories.
    aliases: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class PiecewiseConstant(ReadOnlyArrays):
    """Has the value `values[i]` in the bin `cuts[i - 1] < x <= cuts[i]`, and `missing` for NaN."""

    source: Source | EncodedStrings
    cuts: Array
    values: Array
    missing: float

    def merged(self) -> PiecewiseConstant:
        """The same function without the cuts between equal values."""
        changes = ~equal_nan(self.values[:-1], self.values[1:])
        return replace(self, cuts=self.cuts[changes], values=self.values[np.append(changes, True)])

    def is_exact_in(self, dtype: DType) -> bool:
        """Whether every source value stays in its bin when the source and the cuts are cast to `dtype`."""
        return bool((astype_quiet(self.cuts, dtype) < astype_quiet(next_after(self.cuts, 1), dtype)).all())

    @property
    def is_interval(self) -> bool:
        """Whether it has one value inside a range, and one other value for everything else, NaN included."""
        return len(self.cuts) == 2 and bool(equal_nan(np.array([self.values[2], self.missing]), self.values[:1]).all())


@dataclass(frozen=True, eq=False)
class Tabulated(ReadOnlyArrays):
    """A column's value for each bin or category of its source. One more, the last, is for NaN or for unlisted text."""

    source: Source
    #: The cuts between the bins of a numeric source, or the categories of a text source.
    keys: Array
    values: Array


def tabulate(column: Column, thresholds: Array | None = None) -> Tabulated:
    """Evaluates the column once per bin. The bins are fine enough for `thresholds`, or exact for a discrete column."""
    source = column.source
    if source.dtype == OBJECT:
        categories = dict.fromkeys(point for op in column.ops for point in op.breakpoints if isinstance(point, str))
        probes = np.array([*categories, _UNSEEN], OBJECT)
        return Tabulated(source, probes[:-1], column(probes).astype(F64))
    cuts, probes = preimage_thresholds(column, thresholds)
    last = np.array([np.nan], source.dtype) if source.dtype.kind == "f" else probes[:1]
    return Tabulated(source, cuts, column(np.concatenate([probes, last])).astype(F64))


def to_piecewise(tables: Sequence[Tabulated]) -> list[PiecewiseConstant]:
    """Puts text sources on integer codes, so that every table becomes a function of a number.

    All tables of one text source share its codes. A category gets one only if some table treats it differently from
    unseen text.
    """
    by_source = group_by((table for table in tables if table.source.dtype == OBJECT), lambda table: table.source)
    encoded = {source: _encode(source, texts) for source, texts in by_source.items()}
    codes = {source: {text: i for i, text in enumerate(each.categories, 1)} for source, each in encoded.items()}
    return [
        _over_codes(table, encoded[table.source], codes[table.source])
        if table.source in encoded
        else PiecewiseConstant(table.source, table.keys, table.values[:-1], table.values[-1]).merged()
        for table in tables
    ]


def _encode(source: Source, tables: Sequence[Tabulated]) -> EncodedStrings:
    """The spellings of a missing value share a code if the tables treat them alike, so that one test finds them all."""
    results: dict[str, list[Any]] = {}
    for number, table in enumerate(tables):
        differs = _differs_from_unseen(table)
        for text, value in zip(table.keys[differs], table.values[:-1][differs].tolist(), strict=True):
            results.setdefault(text, []).append((number, repr(value)))
    categories, aliases, code_of = list[str](), dict[str, int](), dict[Any, int]()
    for text, found in results.items():
        may_share, code = text in _SPELLINGS and source.derived_from is None, len(categories) + 1
        if may_share and code_of.setdefault(tuple(found), code) < code:
            aliases[text] = code_of[tuple(found)]
        else:
            categories.append(text)
    return EncodedStrings(source, categories, aliases=aliases)


def _differs_from_unseen(text: Tabulated) -> Array:
    return ~equal_nan(text.values[:-1], text.values[-1:])


def _over_codes(text: Tabulated, source: EncodedStrings, codes: dict[str, int]) -> PiecewiseConstant:
    differs = _differs_from_unseen(text) & np.array([key in codes for key in text.keys], bool)
    own_codes = np.array([codes[category] for category in text.keys[differs]], I64)
    highest = len(codes) + (len(own_codes) == 1)  # a spare code makes a single category an interval, even the last
    upper_bounds = np.unique(np.concatenate([own_codes - 1, own_codes, [highest]]))
    values = np.full(len(upper_bounds), text.values[-1])
    values[np.searchsorted(upper_bounds, own_codes)] = text.values[:-1][differs]
    return PiecewiseConstant(source, upper_bounds[:-1], values, text.values[-1]).merged()
