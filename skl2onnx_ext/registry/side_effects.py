"""Undoes what a model does to itself when it is called: to its attributes, caches, closures and globals.

The checks call the model on synthetic rows, and code may remember those, as a `defaultdict` does. So whatever it can
reach and change is saved first. Afterwards only what differs is written back, which for most models is nothing.
"""

from __future__ import annotations

import ast
import dis
import functools
import itertools
import sys
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from operator import is_
from types import BuiltinMethodType, CellType, FunctionType, MethodType, MethodWrapperType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from ..utils.quiet import filters_restored
from .lookup import toolkits_among, wrapping_toolkit_of
from .own_code import PREDICTING_METHODS, code_objects, is_formula_module, is_own_module
from .scoring_function import ScoringFunction
from .structure import descendants

_ABSENT = object()
_IMMUTABLE = {str, int, float, bool, bytes, type(None), np.float64, np.float32, np.int64, np.str_}
_CALLED_METHODS = (
    *("transform", "inverse_transform", "score_samples", *PREDICTING_METHODS),
    *("__call__", "__init__", "__getitem__", "__missing__", "__contains__", "__getattr__"),
)

Undo = Callable[[], object]

_lock = threading.RLock()
#: By the key of a piece of state. Exports in threads may share it, so the first saves it and the last restores it.
_undo: dict[Any, Undo] = {}
_n_users: Counter[Any] = Counter()


@contextmanager
def side_effects_undone(model: Any) -> Iterator[None]:
    walk, estimators = _Walk(), list(descendants(model))
    with filters_restored(), ExitStack() as stack:
        for toolkit in toolkits_among(estimators):
            stack.enter_context(toolkit.silenced())
        try:
            with _lock:
                walk.save_all([each.function if isinstance(each, ScoringFunction) else each for each in estimators])
            yield
        finally:
            with _lock:
                for key in reversed(walk.keys):
                    _n_users[key] -= 1
                    if not _n_users[key]:
                        del _n_users[key]
                        _undo.pop(key)()


@dataclass
class _Walk:
    """Over the estimators' attributes, and over all that the user's code among them names."""

    keys: dict[Any, None] = field(default_factory=dict)
    _seen: dict[int, Any] = field(default_factory=dict)
    #: The installed packages whose code is followed. The state of a package that this code merely calls is its own.
    _packages: set[str] = field(default_factory=set)
    #: The names in the code so far, and the user's classes and modules, on which each of them is looked up.
    _names: dict[str, None] = field(default_factory=lambda: dict.fromkeys(_CALLED_METHODS))
    _namespaces: list[Any] = field(default_factory=list)

    def save_all(self, estimators: list[Any]) -> None:
        """A wrapped model is left alone. Its library keeps books in it, and may forbid writing those back."""
        estimators = [each for each in estimators if not wrapping_toolkit_of(each)]
        attributes = [value for each in estimators for value in getattr(each, "__dict__", {}).values()]
        functions = [each for each in (*estimators, *attributes) if isinstance(each, FunctionType)]
        self._packages = {str(each.__module__).partition(".")[0] for each in [*map(type, estimators), *functions]}
        waiting = [*estimators, *(each for each in attributes if not isinstance(each, np.ndarray))]
        while waiting := [each for each in waiting if type(each) not in _IMMUTABLE and id(each) not in self._seen]:
            fresh = {id(each): each for each in waiting}
            self._seen.update(fresh)
            waiting = [inner for each in fresh.values() for inner in self._visit(each)]
            waiting += [self._attribute(each, name) for each in self._namespaces for name in self._names]

    def _visit(self, value: Any) -> Iterator[Any]:
        """Saves the value, and gives those that it holds."""
        if save := next((each for kinds, each in _SAVERS if isinstance(value, kinds)), None):
            self._keep(id(value), lambda: save(value))
        if isinstance(value, dict):
            yield from list(dict.values(value))
            if isinstance(value, defaultdict):
                yield self._variable(value, "default_factory", *_accessors(value))
        elif isinstance(value, list | tuple | deque):
            yield from value
        if isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, MethodType | BuiltinMethodType | MethodWrapperType):
            yield from (value.__self__, getattr(value, "__func__", None))
        elif isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
            yield value.__wrapped__
        elif isinstance(value, property | functools.cached_property):
            yield value.fget if isinstance(value, property) else value.func
        elif isinstance(value, FunctionType):
            yield from self._named_by(value)
        elif isinstance(value, ModuleType):
            self._namespaces += [value] * self._is_followed(value.__name__)
        elif isinstance(value, type):
            self._namespaces += [each for each in value.__mro__ if self._is_followed(each.__module__)]
        elif isinstance(value, SimpleNamespace) or (
            self._is_followed(type(value).__module__) and not wrapping_toolkit_of(value)
        ):
            yield type(value)
            yield from self._attributes_of(value)

    def _named_by(self, function: FunctionType) -> Iterator[Any]:
        yield getattr(function, "__wrapped__", None)
        if not self._is_followed(function.__globals__.get("__name__")):
            return
        steps = [each for code in code_objects(function.__code__) for each in dis.get_instructions(code)]
        self._names.update(dict.fromkeys(name for code in code_objects(function.__code__) for name in code.co_names))
        yield from (function.__defaults__, function.__kwdefaults__, *self._attributes_of(function))
        yield from (sys.modules.get(each.argval) for each in steps if each.opname == "IMPORT_NAME")
        entries = function.__globals__
        for name in (each.argval for each in steps if each.opname.endswith("_GLOBAL")):
            yield self._variable(entries, name, entries.get, entries.__setitem__, entries.__delitem__)
        for cell in function.__closure__ or ():
            if cell != CellType():
                yield self._variable(cell, "cell_contents", *_accessors(cell))

    def _attributes_of(self, owner: Any) -> Iterator[Any]:
        if isinstance(entries := getattr(owner, "__dict__", None), dict):
            yield entries
            for name in [name for name, each in entries.items() if isinstance(each, _UNRESTORABLE)]:
                self._variable(entries, name, entries.get, entries.__setitem__, entries.__delitem__)
        for name in getattr(type(owner), "__slots__", ()):
            if not name.startswith("__"):
                yield self._variable(owner, name, *_accessors(owner))

    def _attribute(self, namespace: Any, name: str) -> Any:
        entries = vars(namespace)
        if name not in entries:
            return None
        return self._variable(
            entries if isinstance(entries, dict) else namespace, name, entries.get, *_accessors(namespace)[1:]
        )

    def _variable(self, owner: Any, name: str, get: Callable[..., Any], put: Callable[..., Any], delete: Any) -> Any:
        """Saves what a name is bound to, and gives that. What cannot be restored is replaced until the end."""
        value = get(name, _ABSENT)

        def undo() -> None:
            if get(name, _ABSENT) is not value:
                delete(name) if value is _ABSENT else put(name, value)

        def save() -> Undo:
            if isinstance(value, functools._lru_cache_wrapper):
                put(name, _disposable_cache(value))
            elif isinstance(counter := getattr(value, "__self__", value), itertools.count):
                twin = itertools.count(*ast.literal_eval(f"[{repr(counter)[6:-1]}]"))  # Python 3.14 cannot copy one
                put(name, twin if counter is value else twin.__next__)
            return undo

        self._keep((id(owner), name), save)
        return value

    def _keep(self, key: Any, save: Callable[[], Undo]) -> None:
        if key not in self.keys:
            if key not in _undo:
                _undo[key] = save()
            _n_users[key] += 1
            self.keys[key] = None

    def _is_followed(self, module: str | None) -> bool:
        if not is_own_module(module) or is_formula_module(module):
            return False
        file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        return "-packages" not in file or str(module).partition(".")[0] in self._packages


def _disposable_cache(original: Any) -> Any:
    """An empty one. Its `pin` takes one result from the original, as for a model that the user has already loaded."""
    pinned: dict[Any, Any] = {}

    @functools.wraps(original.__wrapped__)
    def function(*arguments: Any, **keywords: Any) -> Any:
        key = arguments, *keywords.items()
        return pinned[key] if key in pinned else original.__wrapped__(*arguments, **keywords)

    twin: Any = functools.lru_cache(**original.cache_parameters())(function)
    twin.__wrapped__ = original.__wrapped__
    twin.pin = lambda *a, **k: pinned.setdefault((a, *k.items()), getattr(original, "pin", original)(*a, **k))
    return twin


def _accessors(owner: Any) -> list[Callable[..., Any]]:
    return [functools.partial(each, owner) for each in (getattr, setattr, delattr)]


def _save_items(container: Any) -> Undo:
    def items() -> list[Any]:
        return [*container, *container.values()] if isinstance(container, dict) else list(container)

    def undo() -> None:
        if len(now := items()) != len(saved) or not all(map(is_, now, saved)):
            container.clear()
            if isinstance(container, dict):
                for key, value in zip(saved, saved[len(saved) // 2 :], strict=False):
                    container[key] = value
            else:
                (container.update if isinstance(container, set) else container.extend)(saved)

    saved = items()
    return undo


def _save_array(array: Any) -> Undo:
    if not array.flags.writeable or isinstance(array, np.memmap):
        return lambda: None
    saved = array.copy()
    return lambda: saved.tobytes() == array.tobytes() or array.__setitem__(..., saved)


def _save_table(table: Any) -> Undo:
    saved = table.copy()
    return lambda: saved.equals(table) or table.__init__(saved)


_UNRESTORABLE = (functools._lru_cache_wrapper, itertools.count)
_SAVERS: list[tuple[Any, Callable[[Any], Undo]]] = [
    ((dict, list, set, deque), _save_items),
    (np.ndarray, _save_array),
    ((pd.Series, pd.DataFrame), _save_table),
    (np.random.RandomState, lambda rng: functools.partial(rng.set_state, rng.get_state(legacy=False))),
    (np.random.Generator, lambda rng: functools.partial(setattr, rng.bit_generator, "state", rng.bit_generator.state)),
]
