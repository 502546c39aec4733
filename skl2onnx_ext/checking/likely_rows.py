"""Synthetic rows that could be real: their numbers are of the size of the sample's, and have as few decimals.

Such values repeat, and give results that are equal but for their last bits, as `log(2) - log(1)` and `log(6) - log(3)`
are. Trees split between those, so rounding can matter on many real rows, and on none of the other synthetic ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..probing.data import as_floats, columns_of
from ..probing.probes import Probe, ProbeKind
from ..probing.values import representable
from ..utils.arrays import Array, astype_quiet
from .generated_rows import random_rows
from .usage import ModelUsage

_MAX_DECIMALS, _MISSING_SHARE = 4, 0.15
#: How many steps of its last decimal a value may grow at least, so that a sample of 0 or 1 gives more than those.
_MIN_STEPS = 12


def likely_rows(X: Any, usage: ModelUsage, count: int, rng: np.random.Generator) -> Iterator[Probe]:
    """Complete rows, and the same with missing numbers for an imputer to fill in."""
    probe = random_rows(X, usage, count, rng, with_examples=False)
    changes = dict(probe.changes)
    for i, column in enumerate(columns_of(X)):
        if i in changes and column.dtype.kind in "iuf" and not usage.columns[i].categories:
            given = as_floats(column)
            if (decimals := _decimals_of(given)) is not None:
                steps = np.nan_to_num(given, posinf=0, neginf=0)[probe.base] * 10**decimals
                drawn = np.ceil(rng.random(count) * np.maximum(2 * np.abs(steps), _MIN_STEPS))
                changes[i] = changes[i][0], representable(np.copysign(drawn, steps) / 10**decimals, column.dtype)
    yield replace(probe, kind=ProbeKind.LIKELY, changes=changes)
    holed = {
        i: (changes[i][0], np.where(rng.random(count) < _MISSING_SHARE, np.nan, changes[i][1]))
        for i, column in enumerate(columns_of(X))
        if i in changes and column.dtype.kind == "f" and not usage.columns[i].categories
    }
    if holed:
        yield replace(probe, kind=ProbeKind.LIKELY, changes=changes | holed)


def has_repeating_values(X: Any) -> bool:
    """Whether all its floats have few decimals, so that whole rows may come again."""
    floats = [as_floats(column) for column in columns_of(X) if column.dtype.kind == "f"]
    return all(_decimals_of(each) is not None for each in floats)


def _decimals_of(values: Array) -> int | None:
    """The fewest with which all are written, as doubles or as floats."""
    values = values[np.isfinite(values)]
    for decimals in range(_MAX_DECIMALS + 1):
        rounded = np.round(np.clip(values, -1e15, 1e15), decimals)
        if ((rounded == values) | (astype_quiet(rounded, np.dtype(np.float32)) == values)).all():
            return decimals
    return None
