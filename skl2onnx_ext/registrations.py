"""The classes that were registered through `extending.py`, for the layers that must know them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .utils.class_names import qualified_name


@dataclass(frozen=True)
class FormulaStep:
    """A transformer that is restated in code that the tracer can follow."""

    formula: Callable[[Any, Any], Any]


@dataclass(frozen=True)
class MonotoneStep:
    """A transformer that is monotone in each column, between its breakpoints."""

    breakpoints: Callable[[Any], Iterable[float]] | None


@dataclass(frozen=True)
class EncoderStep:
    """A transformer whose results are listed by calling it on each category."""

    categories: Callable[[Any], Mapping[Any, Iterable[Any]]]


@dataclass(frozen=True)
class TreeModel:
    #: Returns a `TreeEnsemble`.
    read: Callable[[Any], Any]


@dataclass(frozen=True)
class RefusedStep:
    #: The cause and what to do.
    message: str


Registration = FormulaStep | MonotoneStep | EncoderStep | TreeModel | RefusedStep

#: By the class, or by its name as "package.Class". An entry also serves subclasses.
REGISTRATIONS: dict[type | str, Registration] = {}


def registered_base(cls: type) -> type | None:
    """The nearest class in the MRO of `cls` that is registered."""
    return next((base for base in cls.__mro__ if base in REGISTRATIONS or qualified_name(base) in REGISTRATIONS), None)


def registration_of(model: Any) -> Registration | None:
    base = registered_base(type(model))
    return None if base is None else REGISTRATIONS.get(base) or REGISTRATIONS[qualified_name(base)]
