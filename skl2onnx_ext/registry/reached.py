"""The estimators that the user's code reaches through globals, closures, default arguments and attributes.

The steps ahead of such code must know beforehand whether trees will split on their results, so this reads the names in
its bytecode and runs nothing. An estimator that only running the code shows is met later, when the code is traced.
"""

import dis
import inspect
from collections.abc import Sequence
from functools import _lru_cache_wrapper, lru_cache, partial
from itertools import product
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from ..utils.class_names import without_set_output
from .entry import SubEstimators
from .own_code import PREDICTING_METHODS, code_objects, is_own_class, is_own_function, is_own_module
from .sub_estimators import is_estimator

#: A larger container holds data, and not models.
_MAX_ITEMS = 200


def reached_by_methods(model: Any, known: SubEstimators) -> SubEstimators:
    """From the methods with which one of the user's classes predicts. It leaves out those that are `known`."""
    methods = [getattr(type(model), name, None) for name in ("transform", "inverse_transform", *PREDICTING_METHODS)]
    return _search([("", each, model) for each in methods], [model, *(each for _, each in known)])


def reached_by(**values: Any) -> SubEstimators:
    """From functions and their arguments."""
    return _search([(name, value, None) for name, value in values.items()], [])


def _search(waiting: list[tuple[str, Any, Any]], known: Sequence[Any]) -> SubEstimators:
    """Each waiting item is a name, a value, and the user's object whose attributes that value's code may read."""
    seen, found = {id(each) for each in known}, []
    for name, value, owner in waiting:
        if id(value) not in seen:
            seen.add(id(value))
            if is_estimator(value):
                found.append((name, value))
            else:
                waiting += _referred_to(name, value, owner)
    return found


def _referred_to(name: str, value: Any, owner: Any) -> list[tuple[str, Any, Any]]:
    if isinstance(value, list | tuple) and len(value) <= _MAX_ITEMS:
        return [(name, each, None) for each in value]
    if isinstance(value, dict) and len(value) <= _MAX_ITEMS:
        return [(key if isinstance(key, str) else name, each, None) for key, each in value.items()]
    if isinstance(value, partial):
        return [(name, each, None) for each in (value.func, value.args, value.keywords)]
    if isinstance(value, MethodType):
        is_own = is_own_function(without_set_output(value.__func__))
        return [(name, value.__func__, value.__self__) if is_own else (name, value.__self__, None)]
    if isinstance(value, property):
        return [(name, value.fget, owner)]
    if isinstance(value, _lru_cache_wrapper):
        return [(name, value.__wrapped__, None)]
    if is_own_function(function := without_set_output(value)):
        return _named_in(function, owner)
    return [(name, type(value).__call__, value)] if callable(value) and is_own_class(type(value)) else []


def _named_in(function: FunctionType, owner: Any) -> list[tuple[str, Any, Any]]:
    """What the function names. Each attribute that it reads is looked up on the user's objects and modules."""
    code = function.__code__
    global_names, attribute_names = _names_loaded_by(code)
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    named = {
        **{name: function.__globals__[name] for name in global_names if name in function.__globals__},
        **{name: cell.cell_contents for name, cell in cells if cell != CellType()},
        **dict(zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)),
        **(function.__kwdefaults__ or {}),
    }
    holders = [each for each in (owner, *named.values()) if _is_own_object(each)]
    pairs = product([each for each in holders if each is owner or not is_estimator(each)], attribute_names)
    attributes = [(name.strip("_"), inspect.getattr_static(each, name, None), each) for each, name in pairs]
    return [*((name, value, None) for name, value in named.items()), *attributes]


@lru_cache(maxsize=1024)
def _names_loaded_by(code: CodeType) -> tuple[list[str], list[str]]:
    """The globals and the attributes. `co_names` would take `self.model` for the global `model`."""
    loads = [each for inner in code_objects(code) for each in dis.get_instructions(inner)]
    global_names = {each.argval for each in loads if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return sorted(global_names), sorted({each.argval for each in loads if each.opname in ("LOAD_ATTR", "LOAD_METHOD")})


def _is_own_object(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return is_own_module(value.__name__)
    return isinstance(value, SimpleNamespace) or is_own_class(value if isinstance(value, type) else type(value))
