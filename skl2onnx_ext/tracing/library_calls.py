"""Decides what happens when traced code calls a function of Python or of a library: a rule, the call itself, or a refusal."""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from ..utils.own_code import is_own_module
from .broadcasting import is_row_list
from .cells import has_placeholder
from .cross_row import CLOCK, FITS, OUTSIDE, RANDOM
from .proxies import has_proxy
from .registry import RULES, StandIn, call, real, refuse_unknown
from .session import refuse

#: Their functions only pass their arguments on, so they can have proxies and stand-ins.
_TRANSPARENT = {
    "operator",
    "functools",
    "itertools",
    "collections",
    "copy",
    "contextlib",
    "typing",
    "logging",
    "warnings",
    "tqdm",
}
#: Without a proxy among their arguments, their functions give the same result on every call.
_PURE = {
    *(
        "builtins",
        "math",
        "re",
        "string",
        "datetime",
        "calendar",
        "statistics",
        "decimal",
        "fractions",
        "numbers",
        "gc",
    ),
    *("json", "unicodedata", "bisect", "dataclasses", "dateutil", "numpy", "pandas", "scipy", "sklearn"),
    *("lightgbm", "xgboost", "catboost"),
}
_READS_FILES = re.compile(r"open|input|eval|exec|read_\w+|load|loadtxt|genfromtxt|fromfile|fetch_\w+|save\w*")
#: These rules also apply without a proxy among the arguments.
_ALWAYS = ("isinstance", "hasattr", "type", "print", "pandas.DataFrame", "pandas.Series")


def call_library(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    own_name, package = getattr(function, "__name__", type(function).__name__), _package_of(function)
    if package in _TRANSPARENT:
        return function(*arguments, **keywords)
    _require_pure(function, own_name, package, arguments)
    name, owner = _rule_names().get(id(getattr(function, "__func__", function))), getattr(function, "__self__", None)
    involves_row = has_proxy([arguments, keywords], depth=4) or any(map(has_placeholder, arguments))
    involves_row = involves_row or (name in ("numpy.array", "numpy.asarray") and any(map(is_row_list, arguments[:1])))
    if name is not None and (involves_row or name in _ALWAYS):
        return call(name, *arguments, **keywords)
    if function in (dict, set):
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
    refuse_unknown(own_name if package == "builtins" else f"{package}.{own_name}")


def is_harmless_object(value: Any) -> bool:
    """Whether it is plain data of a library, such as a date or an index."""
    if callable(value) and not isinstance(value, np.dtype) and type(value).__module__ != "pandas._libs.tslibs.offsets":
        return False
    is_special = isinstance(value, ModuleType | re.Pattern) or value is np.c_ or "random" in type(value).__module__
    return not is_special and (_package_of(value) in _PURE | _TRANSPARENT or isinstance(value, logging.Logger))


def _require_pure(function: Any, name: str, package: str, arguments: Sequence[Any]) -> None:
    owner = getattr(function, "__self__", None)
    modules = f"{getattr(function, '__module__', '')} {type(owner).__module__}"
    names_now = bool(arguments) and isinstance(arguments[0], str) and arguments[0] in ("now", "today")
    makes_dates = name in ("Timestamp", "to_datetime", "datetime64", "Period")
    if package == "time" or name in ("now", "today", "utcnow") or (names_now and makes_dates):
        cause = CLOCK
    elif "random" in modules or package in ("secrets", "uuid") or name == "rvs":
        cause = RANDOM
    elif name in ("fit", "fit_transform", "fit_predict", "partial_fit") and has_proxy(arguments):
        cause = FITS
    elif _READS_FILES.fullmatch(name) or not (package in _PURE or is_own_module(package) or hasattr(owner, "fit")):
        cause = OUTSIDE
    else:
        return
    refuse(f"`{name}` {cause[0]}", cause[1])


def _package_of(value: Any) -> str:
    owner = getattr(value, "__self__", None)
    if isinstance(value, np.ufunc) or isinstance(owner, np.ufunc):
        return "numpy"
    if owner is not None and not isinstance(owner, ModuleType | StandIn) and not hasattr(value, "__func__"):
        value = owner
    module = getattr(value, "__module__", None) or getattr(value, "__objclass__", type(value)).__module__
    return str(module).partition(".")[0].lstrip("_")


@cache
def _rule_names() -> dict[int, str]:
    """By the id of the real function that a rule is named after."""
    found = {}
    for name in RULES:
        package, *path = name.split(".") if "." in name else ("builtins", name)
        if package in _PURE:
            for depth in range(1, len(path)):
                if (
                    package in ("scipy", "sklearn")
                    and (module := ".".join([package, *path[:depth]])) not in sys.modules
                ):
                    import_module(module)
            function = reduce(lambda owner, part: getattr(owner, part, None), path, import_module(package))
            if function is not None and not isinstance(getattr(function, "__self__", None), np.ufunc):
                found[id(getattr(function, "__func__", function))] = name
    return found
