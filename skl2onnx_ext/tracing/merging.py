"""Merges the paths through each statement at its end, so that n branches cost 2n runs of a line, and not 2^n of all.

A statement or an expression runs once for each of its paths, always from the same state. Its results, its variables
and the objects that it has changed are then joined, value by value, into choices between them. A variable whose values
cannot be joined, such as two models, becomes a `Choice`, and the branch happens where it is read. If anything else
cannot be joined, the piece branches the code around it. `source.py` cuts the code into such pieces.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd

from ..ir.expressions.expr import Expr, constant, where
from ..registry.results import fields_of
from ..utils.arrays import BOOL, I64, OBJECT
from .broadcasting import cell_of, joined_cell
from .cells import choose, has_placeholder, literal
from .fitted_state import Dict, List, indexable
from .paths import decide, explore, is_raised_by_code
from .proxies import Array, Frame, Member, Proxy, Row, Scalar, Series
from .registry import StandIn
from .session import TRACED_MARK, Refusal, current, note_absent
from .templates import Template

#: A larger container holds data, and no objects that a branch would change.
_MAX_ITEMS_SEARCHED, _MAX_ARRAY_SIZE = 256, 10_000
_UNBOUND = object()
#: Starts the message of an error that the tracer has raised in Python's place, in other words.
QUOTED_ERROR = "\N{REFERENCE MARK}"
_SEARCHABLE: dict[type, Callable[[Any], Any]] = {list: List, tuple: List, str: Template}


class _Unjoinable(BaseException):
    pass


@dataclass(frozen=True, eq=False)
class Choice:
    condition: Expr
    yes: Any
    no: Any


@dataclass(frozen=True, eq=False)
class _Outcome:
    value: Any
    #: Of the changeable objects. None if the piece had one path, so that they are as it left them.
    states: list[Any] | None


def _changeable(piece: Any) -> list[Any]:
    """The variables of the piece, and the objects in them that it could change."""
    found, waiting, seen = [], [piece], set()
    for each in waiting:
        if id(each) in seen or isinstance(each, str | int | float | Scalar):
            continue
        seen.add(id(each))
        if isinstance(each, CellType):
            waiting.append(_state_of(each))
        elif isinstance(each, dict | list | tuple) and not isinstance(each, Proxy):
            items = (
                dict.values(each) if isinstance(each, dict) else each[:] if isinstance(each, tuple) else list.copy(each)
            )
            waiting += items if len(items) <= _MAX_ITEMS_SEARCHED else ()
        elif isinstance(each, FunctionType):
            waiting += (each.__closure__ or ()) if TRACED_MARK in each.__globals__ else ()
        elif isinstance(each, MethodType | Choice | StandIn):
            waiting += [each.__self__] if isinstance(each, MethodType) else [vars(each)]
        is_data = isinstance(each, np.ndarray | pd.DataFrame | pd.Series) and each.size <= _MAX_ARRAY_SIZE
        if is_data or isinstance(each, CellType | dict | list | set | Frame | Series | Array | Row | Iterator):
            found.append(each)
    return found


def _state_of(each: Any) -> Any:
    if isinstance(each, CellType):
        return _UNBOUND if each == CellType() else each.cell_contents
    if isinstance(each, Array):  # views share the store
        return Array.of(each.store_, (-1,), rows=each.rows_)
    if isinstance(each, List):
        return each.copy()
    return each if isinstance(each, Iterator) else dict.copy(each) if isinstance(each, dict) else copy.copy(each)


def _restore(each: Any, state: Any) -> None:
    if isinstance(each, CellType):
        each.cell_contents = state
        if state is _UNBOUND:
            del each.cell_contents
    elif isinstance(each, Array):
        each.store_[:] = state.store_
    elif isinstance(each, Proxy):
        vars(each).update({name: own for name, own in vars(copy.copy(state)).items() if name != "owner_"})
    elif isinstance(each, list):
        list.__setitem__(each, slice(None), list.copy(state))
        if isinstance(each, List):
            each.length_ = state.length_
    elif isinstance(each, dict | set):
        each.clear()
        each.update(state)
    elif isinstance(each, np.ndarray):
        if each.flags.writeable:
            each[...] = state
    elif isinstance(each, pd.DataFrame | pd.Series) and not each.equals(state):
        each.__init__(state.copy())


def _joined_variable(condition: Expr, yes: Any, no: Any) -> Any:
    try:
        return _joined(condition, yes, no)
    except _Unjoinable:
        return Choice(condition, yes, no)


def _joined(condition: Expr, yes: Any, no: Any) -> Any:
    if yes is no:
        return yes
    if _is_value(yes) and _is_value(no):
        return _joined_values(condition, yes, no)
    if isinstance(yes, list) and isinstance(no, list):
        return _joined_lists(condition, yes, no)
    if isinstance(yes, dict) and isinstance(no, dict) and list(yes) == list(no):
        return indexable({key: _joined(condition, dict.get(yes, key), dict.get(no, key)) for key in yes})
    if type(yes) is not type(no):
        raise _Unjoinable
    if isinstance(yes, tuple) and len(yes) == len(no):
        items = [_joined(condition, *pair) for pair in zip(yes, no, strict=True)]
        return tuple(items) if fields_of(yes) is None else type(yes)(*items)
    if isinstance(yes, Frame | Series | Array | Row) and _layout(yes) == _layout(no):
        pairs = list(zip(yes.cells_, no.cells_, strict=True))
        if not any(a.is_text != b.is_text or a.is_temporal != b.is_temporal for a, b in pairs):
            return yes.with_cells_([joined_cell(condition, a, b) for a, b in pairs])
    if isinstance(yes, pd.DataFrame | pd.Series) and yes.equals(no):
        return yes
    if isinstance(yes, np.ndarray) and (yes.shape, yes.tobytes()) == (no.shape, no.tobytes()):
        return yes
    if isinstance(yes, set) and yes == no:
        return yes
    raise _Unjoinable


def _layout(X: Any) -> Any:
    table = X.frame_ if isinstance(X, Row) else X
    return X.rows_, table.labels_ if isinstance(table, Frame) else X.slots_.shape if isinstance(X, Array) else X.name


def _is_value(value: Any) -> bool:
    if isinstance(value, Scalar):
        return not value.cell_.parts
    return value is None or isinstance(value, int | float | str | np.number | np.bool_ | Enum)


def _joined_values(condition: Expr, yes: Any, no: Any) -> Any:
    scalars = [each for each in (yes, no) if isinstance(each, Scalar)]
    if not scalars and repr(yes) == repr(no):
        return yes
    present = [cell_of(each) for each in (yes, no) if each is not None]
    widths = {each.number_dtype.itemsize for each in present if each.number_dtype.kind == "f"}
    if len({(each.is_text, each.is_temporal) for each in present}) > 1 or (
        4 in widths and present[0].dtype != present[-1].dtype
    ):
        raise _Unjoinable
    is_python = not any(isinstance(each, np.generic) or not getattr(each, "is_python_", True) for each in (yes, no))
    may_be_none = len(present) < 2 or any(each.may_be_none_ for each in scalars)
    cell = choose(condition, cell_of(yes), cell_of(no))
    cell = cell.with_dtype(OBJECT) if cell.is_text else cell
    (enumeration, *others) = {_enumeration_of(each) for each in (yes, no) if each is not None}
    if others:
        raise _Unjoinable
    return Member(cell, enumeration, may_be_none) if enumeration else Scalar(cell, is_python, may_be_none)


def _enumeration_of(value: Any) -> Any:
    return type(value) if isinstance(value, Enum) else value.enumeration_ if isinstance(value, Member) else None


def _joined_lists(condition: Expr, yes: list[Any], no: list[Any]) -> List:
    """Beyond the end of one, the other's items are taken. The result's length then depends on the row."""
    first, second = list.copy(yes), list.copy(no)
    common = [_joined(condition, *pair) for pair in zip(first, second, strict=False)]
    result = List([*common, *first[len(common) :], *second[len(common) :]])
    lengths = [getattr(each, "length_", None) or constant(list.__len__(each), I64) for each in (yes, no)]
    result.length_ = None if (length := where(condition, *lengths)).is_constant else length
    return result


def _merged(piece: Callable[[], Any]) -> Any:
    state = current().function
    assert state is not None
    if not state.merges or piece.__code__ in state.unmergeable:
        return piece()
    objects = _changeable(piece)
    before, runs = list(map(_state_of, objects)), list[None]()

    def restore(states: list[Any]) -> None:
        for pair in zip(objects, states, strict=True):
            _restore(*pair)

    def run() -> _Outcome:
        if runs:
            restore(before)
        runs.append(None)
        value = piece()
        has_one_path = len(runs) == 1 and not current().paths[-1].choices
        return _Outcome(value, None if has_one_path else list(map(_state_of, objects)))

    def join(condition: Expr, yes: _Outcome, no: _Outcome) -> _Outcome:
        assert yes.states is not None and no.states is not None
        joins = (_joined_variable if isinstance(each, CellType) else _joined for each in objects)
        states = [join(condition, a, b) for join, a, b in zip(joins, yes.states, no.states, strict=True)]
        state.has_merged = True
        return _Outcome(_joined(condition, yes.value, no.value), states)

    if any(isinstance(each, Iterator) for each in objects):  # it could not be read again
        return piece()
    try:
        outcome: _Outcome | None = explore(run, join)
    except _Unjoinable:
        outcome = None
    if outcome is None:
        state.unmergeable.add(piece.__code__)
        restore(before)
        return piece()
    if outcome.states is not None:
        restore(outcome.states)
    return outcome.value


class Hooks:
    """What the code of `source.py` calls."""

    @staticmethod
    def value(piece: Callable[[], Any]) -> Any:
        return Hooks.own(found) if has_placeholder(found := _merged(piece)) else found

    @staticmethod
    def statement(piece: Callable[[], None]) -> None:
        """In the search for further refusals, a statement that fails is skipped."""
        session = current()
        assert session.function is not None
        refusals = session.function.refusals
        try:
            _merged(piece)
        except Refusal as refusal:
            if refusals is None:
                raise
            refusals[str(refusal)], session.refusal = None, None
        except Exception:
            if not refusals or session.handlers:
                raise

    @staticmethod
    def variable(value: Any) -> Any:
        while isinstance(value, Choice):
            value = value.yes if decide(value.condition) else value.no
        if value is _UNBOUND:
            raise UnboundLocalError("a variable is read before it is set")
        return value

    @staticmethod
    def own(value: Any) -> Any:
        """A new container as one that a proxy can index, and a formatted string as a value."""
        if has_placeholder(value):
            return Scalar(literal(value).with_dtype(OBJECT))
        if type(value) is dict:
            return Dict.of(value.items())
        return List(value) if type(value) is list else indexable(value) if type(value) is set else value

    dictionary = staticmethod(Dict.of)

    @staticmethod
    def items(mapping: Any) -> list[tuple[Any, Any]]:
        return [(key, mapping[key]) for key in mapping.keys()]  # noqa: SIM118

    @staticmethod
    def display(items: list[Any]) -> List:
        result = List(items)
        result.is_display_ = bool(items)
        return result

    @staticmethod
    def is_(a: Any, b: Any) -> bool:
        if isinstance(a, Scalar) and isinstance(b, bool):
            return a.is_python_ and a.cell_.number_dtype == BOOL and not a.is_none_() and bool(a) is b
        if isinstance(a, Member) and isinstance(b, Enum):
            return bool(a == b)
        if isinstance(a, Scalar) and b is None:
            return a.is_none_()
        return (a.real_ if isinstance(a, StandIn) else a) is (b.real_ if isinstance(b, StandIn) else b)

    @staticmethod
    def is_in(item: Any, container: Any) -> bool:
        if isinstance(item, Scalar):
            container = _SEARCHABLE.get(type(container), indexable)(container)
        elif isinstance(container, pd.Index) and isinstance(item, str) and item not in container:
            note_absent([item])
        return item in container

    @staticmethod
    @contextmanager
    def handling() -> Iterator[None]:
        """Around the body of a `try`. See `paths.py`."""
        session = current()
        assert session.function is not None
        session.function.catches_errors = True
        session.handlers.append(len(session.paths))
        try:
            yield
        except Exception as error:
            session.function.caught.append(error)
            if not is_raised_by_code(error) and QUOTED_ERROR not in str(error):
                error.args = (f"{QUOTED_ERROR}{error}",)
            raise
        finally:
            session.handlers.pop()
            session.unwinding = None
