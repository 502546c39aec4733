"""The table of rules. A rule does to proxies what a function, method or attribute does to real data."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, TypeVar

from .cross_row import CROSS_ROW
from .session import refuse

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    #: It is read without being called.
    is_attribute: bool = False

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


#: By names such as "Series.clip", "numpy.where" and "str.lower".
RULES: dict[str, Rule] = {}


class StandIn:
    """What traced code gets in place of one of its modules, functions or objects."""

    real_: Any


def rule(*names: str, is_attribute: bool = False) -> Callable[[Function], Function]:
    """The function lists only the arguments that it honours. A call with any other is refused."""

    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(names, Rule(function, is_attribute)))
        return function

    return register


def attribute(*names: str) -> Callable[[Function], Function]:
    return rule(*names, is_attribute=True)


def of_pandas(*methods: str) -> list[str]:
    return [f"{kind}.{method}" for method in methods for kind in ("Series", "DataFrame")]


def call(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    if name not in RULES:
        refuse_unknown(name)
    arguments, keywords = real(arguments), real(keywords)
    try:
        RULES[name].signature.bind(*arguments, **keywords)
    except TypeError as error:
        refuse(f"`{name}` cannot be traced with these arguments ({error})")
    return RULES[name].function(*arguments, **keywords)


def refuse_unknown(name: str) -> NoReturn:
    if (known := CROSS_ROW.get(name.rpartition(".")[2])) is not None:
        refuse(f"`{name}` {known[0]}", known[1])
    refuse(f"`{name}` cannot be traced")


def real(value: Any) -> Any:
    """Without stand-ins, also inside plain containers."""
    if isinstance(value, StandIn):
        return value.real_
    if isinstance(value, list) or type(value) is tuple:
        return (list if isinstance(value, list) else tuple)(map(real, value))
    return {real(key): real(each) for key, each in value.items()} if type(value) is dict else value
