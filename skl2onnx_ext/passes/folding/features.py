"""Features: what the graph must compute for the trees to split on, after the steps ahead of them are folded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...ir.ctr import CtrTables
from ...ir.table import Source
from ...utils.arrays import Array, ReadOnlyArrays
from .piecewise import EncodedStrings, PiecewiseConstant


@dataclass(frozen=True)
class RawFeature:
    """The source itself, which costs nothing. Nearly every numeric column folds to this."""

    source: Source | EncodedStrings


@dataclass(frozen=True, eq=False)
class RangeAsMissing:
    """The source, with NaN where `low < x <= high`, and `fill` for NaN. A `low` of NaN means no lower limit."""

    source: Source | EncodedStrings
    low: float
    high: float
    fill: float


@dataclass(frozen=True, eq=False)
class SetMembership(ReadOnlyArrays):
    """1 where `code` has one of the values in `codes`, else 0."""

    code: PiecewiseConstant
    codes: Array


@dataclass(frozen=True, eq=False)
class CtrBin:
    """The bin of CTR `index`, looked up in `tables` by the values of `elements`."""

    tables: CtrTables
    elements: Sequence[PiecewiseConstant]
    index: int


Feature = RawFeature | RangeAsMissing | PiecewiseConstant | SetMembership | CtrBin


def code_count(code: PiecewiseConstant, sets: Sequence[Array]) -> int:
    """One more than the highest code that `code` returns or that one of the sets holds."""
    return int(max(code.values.max(), code.missing, *(codes.max(initial=0) for codes in sets))) + 1


def may_be_nan(feature: Feature) -> bool:
    if isinstance(feature, PiecewiseConstant):
        return bool(np.isnan(feature.values).any() or np.isnan(feature.missing))
    return isinstance(feature, RangeAsMissing) or (isinstance(feature, RawFeature) and feature.source.dtype.kind == "f")


def sources_of(feature: Feature) -> list[Source | EncodedStrings]:
    if isinstance(feature, CtrBin):
        return [element.source for element in feature.elements]
    return [feature.code.source if isinstance(feature, SetMembership) else feature.source]
