"""Sums, extremes, quantiles and moments of the values in one row, computed as numpy and pandas do."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from ..ir.expressions.expr import FALSE, NAN, TRUE, Expr, constant, node, where
from ..utils.arrays import BOOL, F64, I64
from .arithmetic import FUNCTIONS
from .session import current, refuse

#: From this length on, numpy may add floats in another order than from left to right.
_MIN_PAIRWISE_SUM = 8
_MAX_EXCHANGED, _MAX_RANKED = 32, 64
#: pandas takes a smaller sum of squares for a rounding error.
_PANDAS_ZERO = 1e-14
Item = TypeVar("Item")
Reduction = Callable[..., Expr]


def _total(terms: Sequence[Expr]) -> Expr:
    if len(terms) >= _MIN_PAIRWISE_SUM and terms[0].dtype.kind == "f":
        current().has_inexact_sum = True
    return reduce(Expr.__add__, terms)


def filled(values: Sequence[Expr], skipna: bool, fill: Any) -> list[Expr]:
    wide = [each if each.dtype.kind == "f" else each.cast(I64) for each in values]
    return [where(each.is_nan(), fill, each) if skipna and each.dtype.kind == "f" else each for each in wide]


def _floats(values: Sequence[Expr]) -> list[Expr]:
    return [each if each.dtype.kind == "f" else each.cast(F64) for each in values]


def _count(values: Sequence[Expr], skipna: bool) -> Expr:
    return _total([(~each.is_nan() if skipna else TRUE).cast(I64) for each in values])


def _sum(values: Sequence[Expr], skipna: bool, min_count: int = 0) -> Expr:
    total = _total(filled(values, skipna, 0))
    return where(_count(values, skipna) < min_count, NAN, total.cast(F64)) if min_count else total


def _mean(values: Sequence[Expr], skipna: bool) -> Expr:
    total = _sum(_floats(values), skipna)
    return total / _count(values, skipna).cast(total.dtype)


def _variance(values: Sequence[Expr], skipna: bool, ddof: int) -> Expr:
    values, count = _floats(values), _count(values, skipna)
    mean = _mean(values, skipna)
    squares = [where(each.is_nan() if skipna else FALSE, 0, (each - mean).apply("square")) for each in values]
    return where(count <= ddof, np.nan, _total(squares) / (count - ddof).cast(mean.dtype))


def _position_of(is_better: Callable[[Expr, Expr], Expr], values: Sequence[Expr], skipna: bool) -> Expr:
    best, found = values[0], constant(0, I64)
    for i, each in enumerate(values[1:], 1):
        wins_by_nan = best.is_nan() & ~each.is_nan() if skipna else each.is_nan() & ~best.is_nan()
        wins = is_better(each, best) | wins_by_nan
        best, found = where(wins, each, best), where(wins, i, found)
    return found


def sorted_values(values: Sequence[Expr]) -> list[Expr]:
    """With NaN last. A few are sorted by exchanging neighbours."""
    if len(values) > _MAX_EXCHANGED:
        found = [node("nth_smallest", values, values[0].dtype, i) for i in range(len(values))]
        count = _count(values, True)
        return [where(count <= i, np.nan, each) if each.dtype.kind == "f" else each for i, each in enumerate(found)]
    ordered = list(values)
    for turn in range(len(ordered)):
        for i in range(turn % 2, len(ordered) - 1, 2):
            a, b = ordered[i : i + 2]
            swaps = (b < a) | a.is_nan()
            ordered[i : i + 2] = where(swaps, b, a), where(swaps, a, b)
    return ordered


def ranks(values: Sequence[Item], precedes: Callable[[Item, Item], Expr]) -> list[Expr]:
    """The place of each value after a stable sort: the number of others that come before it."""
    if len(values) > _MAX_RANKED:
        refuse(f"ordering over {_MAX_RANKED} values would make a very large file")
    places = [constant(i, I64) for i in range(len(values))]
    for i, j in combinations(range(len(values)), 2):
        overtakes = precedes(values[j], values[i]).cast(I64)
        places[i], places[j] = places[i] + overtakes, places[j] - overtakes
    return places


def position_at(places: Sequence[Expr], place: int) -> Expr:
    """Of the value to which `ranks` has given that place."""
    return reduce(Expr.__add__, [each.equals(place).cast(I64) * i for i, each in enumerate(places)])


def _quantile(values: Sequence[Expr], skipna: bool, q: float | None = None) -> Expr:
    """For each number of values that can be present, it lies at other positions. Without `q` it is the median."""
    ordered, count = sorted_values(_floats(values)), _count(values, True)
    result = constant(np.nan, ordered[0].dtype)
    for n in range(1, len(values) + 1) if skipna else [len(values)]:
        position = (n - 1) * (0.5 if q is None else q)
        low, high, share = ordered[math.floor(position)], ordered[math.ceil(position)], position % 1
        between = low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)
        result = where(count.equals(n), (low + high) / 2 if q is None else between, result)
    return result


def _moments(values: Sequence[Expr], skipna: bool, power: int) -> tuple[Expr, Expr, Expr]:
    """The count, and the sums of the squares and of that power of the distances from the mean."""
    current().has_inexact_sum = True
    values = [each.cast(F64) for each in values]
    distances = [where(each.is_nan() if skipna else FALSE, 0, each - _mean(values, skipna)) for each in values]
    higher = [each * each * (each if power == 3 else each * each) for each in distances]
    return _count(values, skipna).cast(F64), _total([each * each for each in distances]), _total(higher)


def _skew(values: Sequence[Expr], skipna: bool) -> Expr:
    n, m2, m3 = _moments(values, skipna, 3)
    skew = n * (n - 1).apply("sqrt") / (n - 2) * (m3 / m2.apply("power", 1.5))
    return where(n < 3, NAN, where(m2 < _PANDAS_ZERO, 0, skew))


def _kurtosis(values: Sequence[Expr], skipna: bool) -> Expr:
    n, m2, m4 = _moments(values, skipna, 4)
    kurtosis = (n * (n + 1) * (n - 1) * m4 / (m2 * m2) - (n - 1) * (n - 1) * 3) / ((n - 2) * (n - 3))
    return where(n < 4, NAN, where(m2 < _PANDAS_ZERO, 0, kurtosis))


REDUCTIONS: dict[str, Reduction] = {
    "sum": _sum,
    "mean": _mean,
    "prod": lambda values, skipna: reduce(Expr.__mul__, filled(values, skipna, 1)),
    "min": lambda values, skipna: reduce(FUNCTIONS["fmin" if skipna else "minimum"], values),
    "max": lambda values, skipna: reduce(FUNCTIONS["fmax" if skipna else "maximum"], values),
    "median": _quantile,
    "ptp": lambda values, skipna: reduce(FUNCTIONS["maximum"], values) - reduce(FUNCTIONS["minimum"], values),
    "var": _variance,
    "std": lambda values, skipna, ddof: _variance(values, skipna, ddof).apply("sqrt"),
    "any": lambda values, skipna: reduce(Expr.__or__, [each.cast(BOOL) for each in filled(values, skipna, 0)]),
    "all": lambda values, skipna: reduce(Expr.__and__, [each.cast(BOOL) for each in values]),
    "argmax": partial(_position_of, Expr.__gt__),
    "argmin": partial(_position_of, Expr.__lt__),
    "count_nonzero": lambda values, skipna: _total([each.cast(BOOL).cast(I64) for each in values]),
}


#: numpy and pandas do not both have these in the same form.
OTHER_REDUCTIONS: dict[str, Reduction] = {"quantile": _quantile, "skew": _skew, "kurt": _kurtosis}
