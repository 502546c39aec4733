"""What the graph computes for the trees to test, once the steps ahead of them are folded away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...ir.ctr import CtrTables
from ...ir.table import Source
from ...utils.arrays import Array
from .piecewise import EncodedStrings, PiecewiseConstant


@dataclass(frozen=True)
class RawFeature:
    """The source itself. Nearly every column ends as this, at no cost."""

    source: Source | EncodedStrings


@dataclass(frozen=True, eq=False)
class RangeAsMissing:
    """The source, with NaN where `low < x <= high`, and `fill` for NaN. A `low` of NaN means no lower limit."""

    source: Source | EncodedStrings
    low: float
    high: float
    fill: float


@dataclass(frozen=True, eq=False)
class SetMembership:
    """1 where `code` gives one of `rows`, else 0."""

    code: PiecewiseConstant
    rows: Array


@dataclass(frozen=True, eq=False)
class CtrBin:
    """One of CatBoost's counters, looked up by the values of `elements`."""

    counters: CtrTables
    elements: Sequence[PiecewiseConstant]
    index: int


Feature = RawFeature | RangeAsMissing | PiecewiseConstant | SetMembership | CtrBin


def code_count(code: PiecewiseConstant, sets: Sequence[Array]) -> int:
    """One more than the highest row that `code` gives or one of the sets holds."""
    return int(max(code.values.max(), code.missing, *(rows.max(initial=0) for rows in sets))) + 1


def may_be_nan(feature: Feature) -> bool:
    if isinstance(feature, PiecewiseConstant):
        return bool(np.isnan(feature.values).any() or np.isnan(feature.missing))
    return isinstance(feature, RangeAsMissing) or (isinstance(feature, RawFeature) and feature.source.dtype.kind == "f")


def sources_of(feature: Feature) -> list[Source | EncodedStrings]:
    if isinstance(feature, CtrBin):
        return [element.source for element in feature.elements]
    return [feature.code.source if isinstance(feature, SetMembership) else feature.source]
