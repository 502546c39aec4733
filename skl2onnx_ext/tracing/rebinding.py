"""Gives traced code stand-ins for everything that it can reach, without patching anything.

`np.where(...)` on a proxy reaches its rule through numpy's own protocol, but `pd.cut`, `np.array`, `len` and `int` have
none. So each of the user's functions is copied, with stand-ins in its globals, its closure and its builtins. A stand-in
sends a call that involves a proxy to the rule of that name, and refuses a call that reads the outside world.
"""

import builtins
import copy
import dataclasses
import enum
import functools
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from ..registry.lookup import is_tree_model, wrapping_toolkit_of
from ..registry.own_code import code_objects, is_own_class, is_own_function
from ..registry.results import is_pydantic, is_record_class
from ..registry.sub_estimators import is_estimator
from ..registry.table import registered_base
from ..registry.training_columns import column_names
from .containers import List
from .files import call_cached, first_of_its_kind, with_real_paths
from .fitted_state import indexable
from .hooks import Hooks
from .library_calls import call_library, is_harmless_object
from .prediction_settings import METHODS, call_method
from .proxies import Proxy, has_proxy
from .record_classes import copied, dumped, make_record
from .registry import StandIn, Unusable, call, real
from .session import TRACED_MARK, current, traced_frames
from .snapshots import Global, share
from .source import HOOKS, globals_set_by, with_hooks
from .templates import Template, as_template, with_templates

#: Builtins that need a rule, or that must be refused. The others work through the proxies' own methods.
_REPLACED_BUILTINS = (
    *("int", "float", "str", "bool", "dict", "set", "len", "min", "max", "isinstance", "hasattr", "type", "print"),
    *("sum", "any", "all", "ord", "range", "enumerate", "sorted"),
    *("open", "input", "eval", "exec", "__import__"),
)


#: Results of a call on which the code will make further calls.
_CALLS_FURTHER = (ModuleType, type, BuiltinFunctionType, re.Pattern, np.vectorize, PurePath)
_CLASSES_OF_PROXIES = ("str", "Series", "DataFrame", "NDFrame", "date", "datetime", "Timestamp", "_Timestamp")


def stand_in(value: Any) -> Any:
    """What the code gets in place of `value`. Within a trace, it is always the same object."""
    if isinstance(value, str):
        return as_template(value)
    if value is None or isinstance(value, int | float | np.generic | StandIn | Proxy | Unusable | enum.Enum):
        return value
    known = current().stand_ins
    if id(value) not in known:
        known[id(value)] = value, value  # ends a cycle
        known[id(value)] = value, _new_stand_in(value)
        if known[id(value)][1] is not value:
            share(known[id(value)][1])
    return known[id(value)][1]


def _new_stand_in(value: Any) -> Any:
    if type(value) in (list, tuple):
        return (List if isinstance(value, list) else tuple)(map(stand_in, value))
    if (container := indexable(value)) is not value:
        if isinstance(container, dict):
            container.update({key: stand_in(each) for key, each in value.items()})
        return container
    if isinstance(value, MethodType) and isinstance(value.__self__, Template):
        return value
    if isinstance(value, functools.partial):
        return functools.partial(stand_in(value.func), *stand_in(value.args), **stand_in(value.keywords))
    if isinstance(value, functools._lru_cache_wrapper) and current().function:
        return functools.partial(call_cached, value, stand_in)
    if isinstance(value, functools._lru_cache_wrapper) or hasattr(type(value), "py_func"):  # also numba's functions
        return stand_in(value.__wrapped__)
    if isinstance(value, MethodType) and isinstance(value.__func__, functools._lru_cache_wrapper):
        return functools.partial(stand_in(value.__func__), stand_in(value.__self__))
    if isinstance(value, MethodType) and is_own_function(function := _undecorated(value.__func__)):
        return MethodType(stand_in(function), stand_in(value.__self__))
    if isinstance(value, MethodType) and value.__name__ in METHODS and is_estimator(value.__self__):
        return _method(value.__self__, value.__name__, value, type(value.__self__).__mro__)
    if is_own_function(function := _undecorated(value)):
        return function if TRACED_MARK in function.__globals__ else _rebound(function)
    if isinstance(value, type):
        is_abstract = issubclass(value, np.generic) and value not in np.sctypeDict.values()
        return value if is_abstract or issubclass(value, BaseException | enum.Enum) else Shim(value)
    if hasattr(type(value), "fit") or is_tree_model(value) or is_own_class(type(value)):
        return value if isinstance(value, tuple | dict | list) else Instance(value)
    if isinstance(value, SimpleNamespace):
        return Instance(value)
    return value if is_harmless_object(value) else Shim(value)


def _undecorated(value: Any) -> Any:
    """Without a library's decorators, which validate, cache or log. The check shows if one does more."""
    return inspect.unwrap(value, stop=is_own_function) if isinstance(value, FunctionType) else value


def _rebound(function: FunctionType) -> FunctionType:
    """Functions that share their globals or a variable still do."""
    known, originals = current().stand_ins, function.__closure__ or ()
    if id(function.__globals__) not in known:
        replaced = {name: stand_in(getattr(builtins, name)) for name in _REPLACED_BUILTINS}
        own_builtins = {**vars(builtins), **replaced, "super": _super, HOOKS: Hooks}
        known[id(function.__globals__)] = function.__globals__, {TRACED_MARK: True, "__builtins__": own_builtins}
    namespace, new_cells = known[id(function.__globals__)][1], [each for each in originals if id(each) not in known]
    cells = tuple(known.setdefault(id(each), (each, CellType()))[1] for each in originals)
    code = with_hooks(function.__code__) if current().function else function.__code__
    twin = FunctionType(with_templates(code, code.co_filename), namespace, function.__name__, None, cells)
    known[id(function)] = function, twin
    names = {"__name__", "__package__", *(name for code in code_objects(function.__code__) for name in code.co_names)}
    for name in sorted((names & function.__globals__.keys()) - namespace.keys()):
        namespace[name] = stand_in(function.__globals__[name])
    for original in new_cells:
        if original != CellType():
            known[id(original)][1].cell_contents = stand_in(original.cell_contents)
            share(known[id(original)][1])
    for name in globals_set_by(function.__code__):
        share(Global(namespace, name))
    twin.__defaults__ = stand_in(function.__defaults__)
    twin.__kwdefaults__ = function.__kwdefaults__ and dict(stand_in(function.__kwdefaults__))
    return twin


def for_apply(function: Any) -> Any:
    """A function that the traced code has just made may hold its local containers, which must become indexable."""
    if not isinstance(function, FunctionType) or TRACED_MARK not in function.__globals__:
        return stand_in(function)
    cells = tuple(
        cell if cell == CellType() or (own := indexable(cell.cell_contents)) is cell.cell_contents else CellType(own)
        for cell in function.__closure__ or ()
    )
    twin = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def strings_in_reach(*values: Any) -> list[str]:
    """In `values`, and in the variables and constants of the user's functions that are running."""
    roots = list(values)
    for frame in traced_frames():
        roots += [*frame.f_locals.values(), *frame.f_globals.values()]
        roots += [code.co_consts for code in code_objects(frame.f_code)]
    return list(dict.fromkeys(each for each in _reachable(roots) if isinstance(each, str)))


def _reachable(values: Iterable[Any], depth: int = 4) -> Iterator[Any]:
    """Through containers and the attributes of the user's objects."""
    for value in values:
        if isinstance(value, Instance) and depth:
            yield from _reachable(vars(value).values(), depth - 1)
        value = value.real_ if isinstance(value, StandIn) else value
        yield value
        if isinstance(value, Proxy) or not depth:
            continue
        if isinstance(value, dict):
            yield from _reachable([*value, *value.values()], depth - 1)
        elif isinstance(value, list | tuple | pd.Index) or (isinstance(value, np.ndarray) and value.dtype.kind in "OU"):
            items = list.copy(value) if isinstance(value, list) else value
            yield from _reachable(np.ravel(value).tolist() if isinstance(value, np.ndarray) else items, depth - 1)
        elif isinstance(value, set | frozenset):
            yield from sorted(value, key=repr)
        elif is_own_class(type(value)):
            yield from _reachable(getattr(value, "__dict__", {}).values(), depth - 1)
        elif is_estimator(value):
            yield from column_names([value]) or ()


def _super(*arguments: Any) -> Any:
    if not arguments:
        frame = sys._getframe(1)
        arguments = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
    return _Super(*real(arguments))


class _Super:
    def __init__(self, cls: type, instance: Any) -> None:
        self._cls, self._instance = cls, instance

    def __getattr__(self, name: str) -> Any:
        classes = type(self._instance).__mro__
        bound = getattr(super(self._cls, self._instance), name)
        return _method(self._instance, name, bound, classes[classes.index(self._cls) + 1 :])


def _method(instance: Any, name: str, bound: Any, classes: tuple[type, ...]) -> Any:
    """The predicting method of a library's class, or of a registered one, is left to the converter of that class."""
    function = _undecorated(getattr(bound, "__func__", None))
    registered = registered_base(classes[0])
    is_registered = registered is not None and function is _undecorated(getattr(registered, name, None))
    is_own = is_own_function(function) and not is_registered
    is_wrapped = wrapping_toolkit_of(instance) is not None  # its toolkit reads subclasses and plain calls too
    if (
        not (name in METHODS or (name == "__call__" and is_wrapped))
        or is_own
        or name in getattr(instance, "__dict__", ())
    ):
        return stand_in(bound)

    def run(*arguments: Any, **keywords: Any) -> Any:
        if not has_proxy([arguments, keywords], depth=5):
            return stand_in(bound(*real(arguments), **real(keywords)))
        base = next(each for each in classes if each is registered or not is_own_class(each))
        first = first_of_its_kind(state, instance) if (state := current().function) else instance
        called = first if is_wrapped else _as_instance_of(base, first)
        return call_method(called, (id(first), base), name, real(arguments), real(keywords))

    return run


def _as_instance_of(base: type, instance: Any) -> Any:
    if type(instance) is base:
        return instance
    plain = copy.copy(instance)
    plain.__class__ = base
    return plain


def _instance_of(cls: type, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Of one of the user's classes. A scoring function may make one that loads its model."""
    initializer = getattr(cls, "__init__", None)
    if not is_own_function(initializer) or not (current().function or has_proxy([arguments, keywords])):
        return stand_in(call_library(cls, arguments, keywords))
    instance = stand_in(object.__new__(cls))
    stand_in(initializer)(instance, *arguments, **keywords)
    return instance


class Instance(StandIn):
    """An estimator, or an object of one of the user's classes. What the code sets stays on the stand-in."""

    __slots__ = ("real_",)

    def __init__(self, instance: Any) -> None:
        self.real_ = instance

    def __getattr__(self, name: str) -> Any:
        instance = self.real_
        if name in ("model_dump", "dict") and is_pydantic(type(instance)):
            return functools.partial(dumped, self)
        if name == "model_copy" and is_pydantic(type(instance)):
            return functools.partial(copied, self, stand_in)
        member = getattr(type(instance), name, None)
        getter = member.fget if isinstance(member, property) else getattr(member, "func", None)
        if isinstance(member, property | functools.cached_property) and is_own_function(getter):
            return stand_in(getter)(self)
        if isinstance(value := getattr(instance, name), MethodType):
            return _method(instance, name, value, type(instance).__mro__)
        return stand_in(value)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__getattr__("__call__")(*arguments, **keywords)

    def __getitem__(self, key: Any) -> Any:
        return stand_in(self.__getattr__("__getitem__")(key))

    def __iter__(self) -> Iterator[Any]:
        return iter(dumped(self).items()) if is_pydantic(type(self.real_)) else map(stand_in, self.real_)

    def __len__(self) -> int:
        return len(self.real_)

    def __contains__(self, item: Any) -> bool:
        return bool(self.__getattr__("__contains__")(item))

    def __bool__(self) -> bool:
        return bool(self.real_)


class Shim(StandIn):
    """A module, a class, a library's function, or a library's object that may have side effects."""

    def __init__(self, target: Any) -> None:
        self.real_ = target
        if isinstance(target, type):  # `__getattr__` is not asked for what this class has itself
            self.__module__ = target.__module__

    def __getattr__(self, name: str) -> Any:
        if name == "dtype" and isinstance(self.real_, type):  # lets numpy take it as a dtype
            return np.dtype(self.real_)
        if name in ("model_validate", "parse_obj") and is_pydantic(self.real_):
            return lambda fields: make_record(self.real_, (), fields, stand_in)
        value = getattr(self.real_, name)
        return value if name.startswith("__") else stand_in(value)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        target = self.real_
        owner = getattr(target, "__qualname__", "").rpartition(".")[0]
        is_unbound_method = owner in _CLASSES_OF_PROXIES and not hasattr(target, "__self__")
        if is_unbound_method and arguments and isinstance(arguments[0], Proxy):
            return getattr(arguments[0], target.__name__)(*arguments[1:], **keywords)  # as in `map(str.lower)`
        if target is dataclasses.asdict:
            return dumped(*arguments)
        if is_record_class(target):
            return make_record(target, arguments, keywords, stand_in)
        if isinstance(target, type) and is_own_class(target) and not issubclass(target, dict):
            return _instance_of(target, arguments, keywords)
        result, state = call_library(target, arguments, keywords), current().function
        if state and isinstance(target, type) and is_estimator(result):
            state.made[id(result)] = result
        is_own = is_estimator(result) or is_own_class(type(result)) or isinstance(result, _CALLS_FURTHER)
        was_loaded = state and any(result is each for each in state.loaded.values())
        return stand_in(result) if is_own or was_loaded else indexable(result)

    def __truediv__(self, other: Any) -> Any:
        """Of a path."""
        return stand_in(self.real_.joinpath(*with_real_paths([self, other])[1:]))

    def __fspath__(self) -> Any:
        return self.real_.__fspath__()

    def __format__(self, spec: str) -> str:
        return format(self.real_, spec)

    def __getitem__(self, key: Any) -> Any:
        if self.real_ is np.c_ and has_proxy(key):
            return call("numpy.c_", *(key if type(key) is tuple else (key,)))
        target: Any = self.real_
        if isinstance(self.real_, type):
            return call_library(target.__class_getitem__, (key,), {})
        return stand_in(call_library(target.__getitem__, (key,), {}))

    def __instancecheck__(self, value: Any) -> bool:
        return bool(call("isinstance", value, self))

    def __or__(self, other: Any) -> Any:
        return self.real_ | real(other)

    def __ror__(self, other: Any) -> Any:
        return real(other) | self.real_

    def __eq__(self, other: object) -> bool:
        return bool(self.real_ == real(other))

    def __hash__(self) -> int:
        return hash(self.real_)
