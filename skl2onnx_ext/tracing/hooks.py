"""What the code that `source.py` has recompiled calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any

import pandas as pd

from ..utils.arrays import BOOL, OBJECT
from .cells import has_placeholder, literal
from .containers import Dict, List
from .fitted_state import indexable
from .merging import merged
from .paths import comes_from_data, decide, is_raised_by_code
from .proxies import Member, Scalar
from .registry import StandIn
from .session import Refusal, current, note_absent
from .snapshots import UNBOUND, Choice
from .templates import Template

#: Starts the message of an error that the tracer has raised in Python's place, in other words.
QUOTED_ERROR = "\N{REFERENCE MARK}"
_SEARCHABLE: dict[type, Callable[[Any], Any]] = {list: List, tuple: List, str: Template}


class Hooks:
    @staticmethod
    def value(piece: Callable[[], Any]) -> Any:
        return Hooks.own(found) if has_placeholder(found := merged(piece)) else found

    @staticmethod
    def statement(piece: Callable[[], None]) -> None:
        """In the search for further refusals, a statement that fails is skipped."""
        session = current()
        assert session.function is not None
        refusals = session.function.refusals
        try:
            merged(piece)
        except Refusal as refusal:
            if refusals is None:
                raise
            refusals[str(refusal)], session.refusal = None, None
        except Exception:
            if not refusals or session.handlers:
                raise

    @staticmethod
    def message(piece: Callable[[], Any]) -> Any:
        """Of an exception or for a log. One that cannot be traced is no reason to refuse the function."""
        try:
            return piece()
        except Refusal:
            current().refusal = None
        except Exception as error:
            if comes_from_data(error):
                raise
        return QUOTED_ERROR

    @staticmethod
    def variable(value: Any) -> Any:
        while isinstance(value, Choice):
            value = value.yes if decide(value.condition) else value.no
        if value is UNBOUND:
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
