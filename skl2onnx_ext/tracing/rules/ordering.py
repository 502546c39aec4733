"""Python's `max`, `min` and `sorted`, of single values. Left to Python, each comparison would double the paths."""

import builtins
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ...ir.expressions.expr import FALSE, Expr, constant, where
from ...utils.arrays import I64
from ..arithmetic import compare_cells
from ..broadcasting import cell_of
from ..cells import choose, truth
from ..paths import decide
from ..proxies import Scalar, Series
from ..registry import Unusable, call, rule
from ..row_statistics import position_at, ranks
from ..session import unreadable_if_used

#: With more items, the winner is a value of the row, and gets no path of its own.
_MAX_PATHS = 32


def _items_of(values: Any) -> list[Any]:
    is_column = (isinstance(values, Series) and not values.rows_.is_single) or getattr(values, "axis_", None) == 0
    if is_column:
        call("numpy.max", call("numpy.asarray", values)).refuse_()
    return list(values)


def _is_single(value: Any) -> bool:
    return isinstance(value, Scalar) or np.isscalar(value)


def _are_traced(keys: Sequence[Any]) -> bool:
    """Whether they depend on the row, and are single values or tuples of such."""
    parts = [part for each in keys for part in _parts_of(each)]
    is_regular = len({len(_parts_of(each)) for each in keys}) == 1 and all(map(_is_single, parts))
    return is_regular and any(isinstance(each, Scalar) for each in parts)


def _parts_of(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_less(a: Any, b: Any) -> Expr:
    """Tuples are compared at the first place where they differ."""
    result = FALSE
    for first, second in reversed(list(zip(_parts_of(a), _parts_of(b), strict=True))):
        result = truth(cell_of(first < second)) | (truth(cell_of(first == second)) & result)
    return result


def _extreme(name: str, *values: Any, key: Callable[[Any], Any] | None = None, **default: Any) -> Any:
    """Python keeps the earlier value unless the later one beats it."""
    if unusable := [each for each in values if isinstance(each, Unusable)]:
        return unusable[0]
    items = _items_of(values[0]) if len(values) == 1 else list(values)
    keys = items if key is None else list(map(key, items))
    if not _are_traced(keys):
        return items[getattr(builtins, name)(range(len(items)), key=keys.__getitem__)] if items else max((), **default)
    if isinstance(keys[0], tuple):
        position = position_at(_places(keys, reverse=name == "max"), 0)
    else:
        cells = list(map(cell_of, keys))
        best, position = cells[0], constant(0, I64)
        for i, each in enumerate(cells[1:], 1):
            wins = compare_cells("greater" if name == "max" else "less", each, best).expr
            best, position = choose(wins, each, best), where(wins, i, position)
        # Later arithmetic rounds a float32 unlike any other number, so no one dtype can stand for both.
        if key is None and len({each.number_dtype == np.float32 for each in cells}) == 1:
            return Scalar(best, all(each.is_python_ for each in items if isinstance(each, Scalar)))
    if len(items) > _MAX_PATHS and _are_alike(items):
        return _chosen([position.equals(i) for i in range(len(items))], items)
    return next((each for i, each in enumerate(items[:-1]) if decide(position.equals(i))), items[-1])


rule("max")(partial(_extreme, "max"))
rule("min")(partial(_extreme, "min"))


@rule("sorted")
def sorted_items(values: Any, /, *, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> Any:
    if isinstance(values, Unusable):  # such as the groups of the rows, whose order does not matter
        return values
    items = _items_of(values)
    keys = items if key is None else list(map(key, items))
    if not _are_traced(keys) or not _are_alike(items):
        return [items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]
    places = _places(keys, reverse)
    return [_chosen([each.equals(place) for each in places], items) for place in range(len(items))]


rule("heapq.nlargest")(lambda n, iterable, key=None: sorted_items(iterable, key=key, reverse=True)[:n])
rule("heapq.nsmallest")(lambda n, iterable, key=None: sorted_items(iterable, key=key)[:n])


def _places(keys: Sequence[Any], reverse: bool) -> list[Expr]:
    """With a NaN, Python's order depends on the steps of its algorithm."""
    has_nan = reduce(Expr.__or__, [cell_of(part).is_missing for each in keys for part in _parts_of(each)])
    places = ranks(keys, (lambda a, b: _is_less(b, a)) if reverse else _is_less)
    return [unreadable_if_used(each, has_nan, "values with a NaN are sorted") for each in places]


def _are_pythons(items: Sequence[Any]) -> bool:
    return all(getattr(each, "is_python_", not isinstance(each, np.generic)) for each in items)


def _are_alike(items: Sequence[Any]) -> bool:
    """Whether they are single values, or tuples, lists or dicts of one shape."""
    if (labels := _labels_of(items[0])) is None:
        return all(map(_is_single, items)) and len({cell_of(each).is_text for each in items}) == 1
    if any(type(each) is not type(items[0]) or _labels_of(each) != labels for each in items):
        return False
    return all(_are_alike([each[label] for each in items]) for label in labels)


def _labels_of(item: Any) -> list[Any] | None:
    if isinstance(item, dict):
        return list(item)
    return list(range(len(item))) if isinstance(item, list) or type(item) is tuple else None


def _chosen(conditions: Sequence[Expr], items: Sequence[Any]) -> Any:
    """The item whose condition holds. Exactly one does."""
    first = items[0]
    if (labels := _labels_of(first)) is not None:
        parts = {label: _chosen(conditions, [each[label] for each in items]) for label in labels}
        return type(first)(parts if isinstance(first, dict) else parts.values())
    cell = cell_of(first)
    for condition, each in zip(conditions[1:], items[1:], strict=True):
        cell = choose(condition, cell_of(each), cell)
    return Scalar(cell, _are_pythons(items))
