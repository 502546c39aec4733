"""The table of rules. A rule does to proxies what a function, method or attribute does to real data."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import pandas as pd

from ..ir.expressions.expr import TRUE
from .cross_row import CROSS_ROW, DROPS_ROWS
from .session import current, current_place, on_rows, refuse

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
#: Those that take their place for a frame, a series or an array that belongs to one row.
ONE_ROW_RULES: dict[str, Rule] = {}


class StandIn:
    """What traced code gets in place of one of its modules, functions or objects."""

    real_: Any


class Display(list[Any]):
    """A list that the code has spelled out, as in `[[a, b]]`. So it is not one that a loop over the rows has filled."""


class Unusable:
    """A value that no file can have, such as a statistic of the batch or the time.

    The code may print or log it, and whatever it computes from it alone. Any other use refuses the trace, at the place
    where the value was made.
    """

    __pandas_priority__ = __array_priority__ = 20_000

    def __init__(self, problem: str, fix: str) -> None:
        self._reason = problem, fix, current_place()

    def refuse_(self, *arguments: Any, **keywords: Any) -> NoReturn:
        refuse(*self._reason)

    def __getattr__(self, name: str) -> Unusable:
        if name.startswith("_") or name.endswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *arguments: Any, **keywords: Any) -> Unusable:
        return self.refuse_() if keywords.get("inplace") else self

    def __format__(self, spec: str) -> str:
        return "<unknown>"

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __call__
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __neg__ = __abs__ = __round__ = __getitem__ = __call__
    __bool__ = __iter__ = __float__ = __index__ = __len__ = __contains__ = __setitem__ = __hash__ = refuse_
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __array__ = __array_ufunc__ = refuse_


def rule(*names: str, is_attribute: bool = False, for_one_row: bool = False) -> Callable[[Function], Function]:
    """The function lists only the arguments that it honours. A call with any other is refused."""

    def register(function: Function) -> Function:
        (ONE_ROW_RULES if for_one_row else RULES).update(dict.fromkeys(names, Rule(function, is_attribute)))
        return function

    return register


def attribute(*names: str) -> Callable[[Function], Function]:
    return rule(*names, is_attribute=True)


def of_pandas(*methods: str) -> list[str]:
    return [f"{kind}.{method}" for method in methods for kind in ("Series", "DataFrame")]


def find_rule(name: str, arguments: Sequence[Any]) -> Rule | None:
    rows = getattr(arguments[0], "rows_", None) if arguments and name in ONE_ROW_RULES else None
    is_table = rows is not None and arguments[0].kind_ not in ("value", "row")
    return ONE_ROW_RULES[name] if rows and rows.is_single and is_table else RULES.get(name)


def call(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    if (found := find_rule(name, arguments)) is None:
        return unknown(name)(**keywords)
    if name.startswith("operator.") and (unusable := passed_on(arguments)) is not None:
        return unusable
    arguments, keywords = real(arguments), real(keywords)
    if current().group_keys:
        arguments, keywords = RULES["groups._spread"].function(arguments, keywords)
    try:
        found.signature.bind(*arguments, **keywords)
    except TypeError as error:
        refuse(f"`{name}` cannot be traced with these arguments ({error})")
    with on_rows(next((each.rows_.mask for each in arguments if hasattr(each, "rows_")), TRUE)):
        return found.function(*arguments, **keywords)


def passed_on(arguments: Sequence[Any]) -> Unusable | None:
    """What is computed from an unusable value and single ones is unusable too, and only its use is refused."""
    are_single = all(getattr(each, "kind_", "value") == "value" for each in arguments)
    return next((each for each in arguments if isinstance(each, Unusable) and are_single), None)


def unknown(name: str) -> Unusable:
    """For a construct without a rule. One that is known to read other rows changes nothing, and so can wait."""
    if name.rpartition(".")[2] in ("to_string", "to_markdown", "to_html", "to_json"):  # mostly for a log
        return Unusable(f"`{name}` cannot be traced", "Return the values themselves.")
    if (known := CROSS_ROW.get(name.rpartition(".")[2])) is None:
        refuse(f"`{name}` cannot be traced")
    result, function = Unusable(f"`{name}` {known[0]}", known[1]), current().function
    return result.refuse_() if known is DROPS_ROWS and function and function.refusals is not None else result


def real(value: Any) -> Any:
    """Without stand-ins, also inside plain containers."""
    if isinstance(value, Unusable):
        value.refuse_()
    if isinstance(value, pd.Index) and not type(value).__module__.startswith("pandas"):
        return pd.Index(value.array, name=value.name)
    if isinstance(value, StandIn):
        return value.real_
    if isinstance(value, list) or type(value) is tuple:
        kind = Display if getattr(value, "is_display_", False) or isinstance(value, Display) else list
        return (kind if isinstance(value, list) else tuple)(map(real, value))
    if type(value) is dict or (isinstance(value, dict) and getattr(value, "default_factory", 0) is None):
        return {real(key): real(each) for key, each in value.items()}
    return value
