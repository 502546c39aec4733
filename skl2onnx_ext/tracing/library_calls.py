"""What becomes of a call from traced code to Python or to a library: a rule, the call itself, or a refusal."""

import logging
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..registry.own_code import is_own_class, is_own_module
from ..registry.table import toolkits
from ..registry.toolkit import TreeToolkit
from .broadcasting import is_row_list
from .cells import has_placeholder, note_shown
from .containers import Dict, Set
from .cross_row import CLOCK, FITS, OUTSIDE, RANDOM
from .files import is_read_at_export, read
from .proxies import Scalar, has_proxy
from .registry import ONE_ROW_RULES, RULES, StandIn, Unusable, call, passed_on, real
from .session import current

_LOGGING = ("logging", "warnings", "traceback", "tqdm", "loguru", "structlog", "rich")
#: Their functions only pass their arguments on, so they can have proxies and stand-ins.
_TRANSPARENT = {
    *("operator", "functools", "itertools", "collections", "bisect", "copy", "contextlib", "typing"),
    *_LOGGING,
}
#: Without a proxy among their arguments, their functions give the same result on every call.
_PURE = {
    *("builtins", "math", "statistics", "decimal", "fractions", "numbers", "heapq", "datetime", "calendar", "dateutil"),
    *("re", "string", "json", "unicodedata", "dataclasses", "types", "gc", "numpy", "pandas", "scipy", "sklearn"),
}
_READS_FILES = re.compile(r"open|input|eval|exec|read_\w+|load|loadtxt|genfromtxt|fromfile|fetch_\w+|save\w*")
#: These rules also apply without a proxy among the arguments.
_ALWAYS = ("isinstance", "hasattr", "type", "sum", "any", "all", "pandas.DataFrame", "pandas.Series")
_CONVERSIONS = ("len", "int", "float", "str", "min", "max")
#: A generator or a key may hide the row from these, and their items must keep their stand-ins.
_ON_ITEMS = ("max", "min", "sorted", "enumerate", "heapq.nlargest", "heapq.nsmallest")
#: Code for one row writes that row's values into their results.
_FILLED_LATER = ("numpy.zeros", "numpy.ones", "numpy.empty", "numpy.full")


def call_library(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    own_name, package = getattr(function, "__name__", type(function).__name__), _package_of(function)
    if package in _LOGGING or function in (print, sys.exc_info):
        first, result = len(current().formatted), None if function is print else function(*arguments, **keywords)
        note_shown(*arguments, since=first)
        return result
    if package in _TRANSPARENT or (package == "builtins" and own_name in ("abs", "pow", "format")):
        return function(*arguments, **keywords)
    if package == "builtins" and own_name in _CONVERSIONS and (unusable := passed_on(arguments)) is not None:
        return unusable
    state, is_fixed = current().function, not has_proxy([arguments, keywords], depth=4)
    has_only_names = not has_proxy([each for each in arguments if not _is_text(each)]) and not has_proxy(keywords)
    if state and has_only_names and is_read_at_export(package, own_name, arguments, keywords):
        return read(state, function, package, arguments, keywords)
    if state and own_name == "fit_transform" and not is_fixed and current().takes_record:
        return call("estimator.fit_transform_", function.__self__, *arguments, **keywords)
    if not is_fixed and any(f"{package}.{own_name}" in toolkit.data_classes for toolkit in toolkits()):
        return call("booster.data", *arguments, **keywords)
    if (cause := _impurity(function, own_name, package, arguments)) is not None:
        result = Unusable(f"`{own_name}` {cause[0]}", cause[1])
        return result if cause is CLOCK or (cause is RANDOM and is_fixed) else result.refuse_()
    name, owner = _rule_names().get(_identity(function)), getattr(function, "__self__", None)
    involves_row = not is_fixed or any(map(has_placeholder, arguments))
    involves_row = involves_row or (name in _FILLED_LATER and current().is_at_one_row)
    involves_row = involves_row or (name in ("numpy.array", "numpy.asarray") and any(map(is_row_list, arguments[:1])))
    if name in _ON_ITEMS:
        return RULES[name].function(*arguments, **keywords)
    if name is not None and (involves_row or name in _ALWAYS):
        return call(name, *arguments, **keywords)
    if function is len and isinstance(arguments[0], Set) and arguments[0].optional_:
        return arguments[0].count_()
    if function is dict and state and len(arguments) == 1 and not hasattr(arguments[0], "keys"):
        return Dict.of([*arguments[0], *keywords.items()])
    if function in (dict, set, SimpleNamespace) or owner is dict:
        return function(*arguments, **keywords)
    if not involves_row:
        return function(*real(tuple(arguments)), **real(dict(keywords)))
    if isinstance(function, np.vectorize):
        return call("numpy.vectorize", function, *arguments, **keywords)
    if isinstance(owner, re.Pattern):
        return call(f"re.{own_name}", owner, *arguments, **keywords)
    if isinstance(owner, np.ufunc):
        return call(f"numpy.{owner.__name__}.{own_name}", *arguments, **keywords)
    if hasattr(owner, "fit") and f"estimator.{own_name}" in RULES:
        return call(f"estimator.{own_name}", owner, *arguments, **keywords)
    return call(own_name if package == "builtins" else f"{package}.{own_name}", *arguments, **keywords)


def _is_text(value: Any) -> bool:
    return isinstance(value, Scalar) and value.cell_.is_text


def is_harmless_object(value: Any) -> bool:
    """Whether it is plain data of a library, such as a date or an index."""
    if callable(value) and not isinstance(value, np.dtype) and type(value).__module__ != "pandas._libs.tslibs.offsets":
        return False
    is_special = isinstance(value, ModuleType | re.Pattern) or value is np.c_ or "random" in type(value).__module__
    return (
        not is_special
        and not isinstance(value, logging.Logger)
        and _package_of(value) in _pure_packages() | _TRANSPARENT
    )


@cache
def _pure_packages() -> set[str]:
    return _PURE | {each.package for each in toolkits() if isinstance(each, TreeToolkit)}


def _impurity(function: Any, name: str, package: str, arguments: Sequence[Any]) -> tuple[str, str] | None:
    """Why the call may give another result each time, and the fix."""
    owner = getattr(function, "__self__", None)
    modules = f"{getattr(function, '__module__', '')} {type(owner).__module__}"
    names_now = bool(arguments) and isinstance(arguments[0], str) and arguments[0] in ("now", "today")
    makes_dates = name in ("Timestamp", "to_datetime", "datetime64", "Period")
    if package == "time" or name in ("now", "today", "utcnow") or (names_now and makes_dates):
        return CLOCK
    if "random" in modules or package in ("secrets", "uuid") or name == "rvs":
        return RANDOM
    if name in ("fit", "fit_transform", "fit_predict", "partial_fit") and has_proxy(arguments):
        return FITS
    is_known = package in _pure_packages() or is_own_module(package) or hasattr(owner, "fit")
    return OUTSIDE if _READS_FILES.fullmatch(name) or not is_known else None


def _package_of(value: Any) -> str:
    owner = getattr(value, "__self__", None)
    if isinstance(value, np.ufunc) or isinstance(owner, np.ufunc):
        return "numpy"
    if owner is not None and not isinstance(owner, ModuleType | StandIn) and not is_own_class(type(owner)):
        value = owner
    module = getattr(value, "__module__", None) or getattr(value, "__objclass__", type(value)).__module__
    return str(module).partition(".")[0].lstrip("_")


def _identity(function: Any) -> tuple[int, str]:
    """Each access to a class method makes a new object."""
    owner = getattr(function, "__self__", None)
    return (id(owner), function.__name__) if isinstance(owner, type) else (id(function), "")


@cache
def _rule_names() -> dict[tuple[int, str], str]:
    """By the identity of the real function that a rule is named after."""
    found = {}
    for name in (*RULES, *ONE_ROW_RULES):
        package, *path = name.split(".") if "." in name else ("builtins", name)
        if package in _PURE and (function := _resolve(package, path)) is not None:
            found[_identity(function)] = name
    return found


def _resolve(package: str, path: Sequence[str]) -> Any:
    """None if this version lacks it. A method of a ufunc, such as `reduce`, is a new object on each access."""
    found: Any = import_module(package)
    for part in path:
        if isinstance(found, np.ufunc) or (found := getattr(found, part, None)) is None:
            return None
    return found
