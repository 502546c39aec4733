"""Saves and restores all that a piece of traced code could change, so that it can run again for another path."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import is_
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd

from ..ir.expressions.expr import Expr
from .containers import List, Set
from .proxies import Array, Frame, Proxy, Row, Scalar, Series
from .registry import StandIn
from .session import TRACED_MARK, current

#: Anything larger holds fitted data, which no branch changes.
_MAX_ITEMS, _MAX_ARRAY_SIZE = 2000, 10_000
#: The state of a variable that has no value.
UNBOUND = object()


@dataclass(frozen=True, eq=False)
class Choice:
    """One of two values that are not joined, as in a variable."""

    condition: Expr
    yes: Any
    no: Any


@dataclass(frozen=True, eq=False)
class Global:
    namespace: dict[str, Any]
    name: str


def share(value: Any) -> None:
    """Notes an object that any function may reach, as through a global or an attribute, with its first state."""
    value = vars(value) if isinstance(value, StandIn) and not isinstance(value, str) else value
    is_large = isinstance(value, dict | list | set) and len(value) > _MAX_ITEMS
    if current().function and _is_changeable(value) and not is_large:
        current().shared.append((value, state_of(value)))


def _is_changeable(value: Any) -> bool:
    if isinstance(value, np.ndarray | pd.DataFrame | pd.Series):
        return bool(value.size <= _MAX_ARRAY_SIZE and (isinstance(value, np.ndarray) or len(value) < 2))
    return isinstance(value, CellType | Global | dict | list | set | Frame | Series | Array | Row)


class Snapshot:
    """Of the variables of a piece, of the objects in them, and of the shared ones."""

    def __init__(self, piece: Any) -> None:
        reached = _reached([piece, *(each for each, _ in current().shared)])
        #: An iterator cannot be read again.
        self.is_complete = not any(isinstance(each, Iterator) for each in reached)
        self.objects = list(filter(_is_changeable, reached))
        self.before = list(map(state_of, self.objects))
        self._n_shared = len(current().shared)

    def states(self) -> list[Any]:
        self._add_shared()
        return list(map(state_of, self.objects))

    def padded(self, states: Sequence[Any]) -> list[Any]:
        """A later path may have been the first to reach some shared objects."""
        return [*states, *self.before[len(states) :]]

    def restore(self, states: Sequence[Any] = ()) -> None:
        self._add_shared()
        for pair in zip(self.objects, self.padded(states), strict=True):
            _restore(*pair)

    def _add_shared(self) -> None:
        for each, state in current().shared[self._n_shared :]:
            self.objects.append(each)
            self.before.append(state)
        self._n_shared = len(current().shared)


def _reached(waiting: list[Any]) -> list[Any]:
    found: dict[int, Any] = {}
    for each in waiting:
        if id(each) in found or isinstance(each, str | int | float | Scalar):
            continue
        found[id(each)] = each
        if isinstance(each, CellType | Global):
            waiting.append(state_of(each))
        elif isinstance(each, dict | list | tuple):
            items = list.copy(each) if isinstance(each, list) else each.values() if isinstance(each, dict) else each
            waiting += items if len(items) <= _MAX_ITEMS else ()
        elif isinstance(each, FunctionType):
            waiting += (each.__closure__ or ()) if TRACED_MARK in each.__globals__ else ()
        elif isinstance(each, MethodType | Choice | StandIn):
            waiting.append(each.__self__ if isinstance(each, MethodType) else vars(each))
    return list(found.values())


def state_of(each: Any) -> Any:
    """A variable's value, or a shallow copy."""
    if isinstance(each, CellType):
        return UNBOUND if each == CellType() else each.cell_contents
    if isinstance(each, Global):
        return each.namespace.get(each.name, UNBOUND)
    if isinstance(each, Array):  # views share the store
        return Array.of(each.store_, (-1,), rows=each.rows_)
    return (
        each.copy() if isinstance(each, List | Set) else dict.copy(each) if isinstance(each, dict) else copy.copy(each)
    )


def _restore(each: Any, state: Any) -> None:
    if isinstance(each, CellType):
        each.cell_contents = state
        if state is UNBOUND:
            del each.cell_contents
    elif isinstance(each, Global):
        each.namespace[each.name] = state
        if state is UNBOUND:
            del each.namespace[each.name]
    elif isinstance(each, Array):
        each.store_[:] = state.store_
    elif isinstance(each, Proxy):
        vars(each).update({name: own for name, own in vars(copy.copy(state)).items() if name != "owner_"})
    elif isinstance(each, list):
        list.__setitem__(each, slice(None), list.copy(state))
        if isinstance(each, List):
            each.length_ = state.length_
    elif isinstance(each, set):
        set.intersection_update(each, set(set.__iter__(state)))
        set.update(each, set.__iter__(state))
        if isinstance(each, Set):
            each.optional_ = state.optional_
    elif isinstance(each, dict):
        if len(each) != len(state) or not all(map(is_, each, state)):  # a loop may be going through it
            each.clear()
        each.update(state)
    elif isinstance(each, np.ndarray):
        if each.flags.writeable:
            each[...] = state
    elif not each.equals(state):
        each.__init__(state.copy())
