"""What the graph computes for the trees to test, once the steps ahead of them are folded away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...ir.ctr import Counters
from ...ir.table import Source
from ...utils.arrays import Array
from .piecewise import Coded, Steps


@dataclass(frozen=True)
class Plain:
    """The source itself. Nearly every column ends as this, at no cost."""

    source: Source | Coded


@dataclass(frozen=True, eq=False)
class Masked:
    """The source, with NaN where `low < x <= high`, and `fill` for NaN. A `low` of NaN means no lower limit."""

    source: Source | Coded
    low: float
    high: float
    fill: float


@dataclass(frozen=True, eq=False)
class Member:
    """1 where `code` gives one of `rows`, else 0."""

    code: Steps
    rows: Array


@dataclass(frozen=True, eq=False)
class CounterBin:
    """One of CatBoost's counters, looked up by the values of `elements`."""

    counters: Counters
    elements: Sequence[Steps]
    index: int


Feature = Plain | Masked | Steps | Member | CounterBin


def code_count(code: Steps, sets: Sequence[Array]) -> int:
    """One more than the highest row that `code` gives or one of the sets holds."""
    return int(max(code.values.max(), code.missing, *(rows.max(initial=0) for rows in sets))) + 1


def may_be_nan(feature: Feature) -> bool:
    if isinstance(feature, Steps):
        return bool(np.isnan(feature.values).any() or np.isnan(feature.missing))
    return isinstance(feature, Masked) or (isinstance(feature, Plain) and feature.source.dtype.kind == "f")


def sources_of(feature: Feature) -> list[Source | Coded]:
    if isinstance(feature, CounterBin):
        return [element.source for element in feature.elements]
    return [feature.code.source if isinstance(feature, Member) else feature.source]
