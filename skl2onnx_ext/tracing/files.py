"""Files and settings that a scoring function reads whatever its row is. They are read at export, once."""

import glob
import hashlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import joblib

from ..registry.table import toolkits
from ..registry.toolkit import TreeToolkit
from .containers import joined_texts, real_label
from .proxies import Scalar, has_proxy
from .registry import real
from .session import FunctionState, Refusal, current

#: By package, the functions that read a file, and those that only work on paths and settings.
_READERS = {
    **dict.fromkeys(("joblib", "pickle", "cloudpickle", "dill", "json", "tomllib", "numpy"), "load|loadtxt"),
    **dict.fromkeys(("io", "builtins", "gzip"), "open"),
    "pathlib": "open|read_text|read_bytes",
    "yaml": "(safe_)?load",
    "pandas": "read_(csv|table|json|parquet|feather|pickle|excel)",
}
_HELPERS = {
    **dict.fromkeys(("posixpath", "ntpath", "genericpath", "glob"), ".*"),
    **dict.fromkeys(("os", "posix", "nt"), "getenv|get|__getitem__|getcwd|fspath|listdir"),
    "pathlib": r"\w*Path|\w+item__|cwd|home|resolve|absolute|expanduser|joinpath|exists|(is|with|as)_\w+|glob",
}


def _reads_file(package: str, name: str) -> bool:
    """A bare booster reads one when it is made."""
    toolkit = next((each for each in toolkits() if each.package == package and isinstance(each, TreeToolkit)), None)
    is_toolkits = toolkit is not None and (name == "load_model" or f"{package}.{name}" in toolkit.bare_classes)
    return is_toolkits or bool(re.fullmatch(_READERS.get(package, ""), name))


def is_read_at_export(package: str, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """Not a write, and no read from the network."""
    texts = [each for each in (*arguments, *keywords.values()) if isinstance(each, str)]
    writes = name == "open" and any(re.fullmatch("[rbt]*[wax+][bt+]*", each) for each in texts)
    is_listed = _reads_file(package, name) or bool(re.fullmatch(_HELPERS.get(package, ""), name))
    return is_listed and not writes and not any("://" in each for each in texts)


def read(
    state: FunctionState, function: Any, package: str, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """Every path through the code gets the same object from a file, so that a model in it is exported once."""
    arguments, keywords, name = with_real_paths(arguments), real(dict(keywords)), function.__name__
    if not _reads_file(package, name):
        return function(*arguments, **keywords)
    given = [getattr(function, "__self__", None), *arguments, *keywords.values()]
    paths = [each if isinstance(each, str | PurePath) else getattr(each, "name", None) for each in given]
    files = [Path(each) for each in paths if isinstance(each, str | PurePath) and os.path.isfile(each)]
    for file in files:
        if file not in state.files:
            state.files[file] = hashlib.sha256(file.read_bytes()).hexdigest()
    if name in ("open", "load_model") or not files:
        return function(*arguments, **keywords)
    key = package, name, *files, repr([arguments[1:], keywords])
    if key not in state.loaded:
        state.loaded[key] = function(*arguments, **keywords)
    return state.loaded[key]


def with_real_paths(arguments: Sequence[Any]) -> list[Any]:
    """A row's text may name the file, as in `f"{region}.pkl"`. Each file that it could name gets a path."""
    done: list[Any] = []
    for each in real(tuple(arguments)):
        if isinstance(each, Scalar) and each.cell_.is_text:
            parts = [glob.escape(own.parameter) if own.is_constant else "*" for own in joined_texts(each.cell_.expr)]
            folder = os.path.join(*done) if done else None
            each = real_label(each, sorted(glob.glob("".join(parts), root_dir=folder)), with_labels=False)
        done.append(each)
    return done


def call_cached(cached: Any, wrap: Callable[[Any], Any], /, *arguments: Any, **keywords: Any) -> Any:
    """A function under `lru_cache`. Without a row's values it gives a constant, which the user's cache may hold.

    It is then traced only for the files that it reads and the globals that it sets, and may do anything else.
    """
    session, traced = current(), wrap(cached.__wrapped__)
    if session.function is None or has_proxy([arguments, keywords]):
        return traced(*arguments, **keywords)
    key, loaded = (id(cached), real(arguments), *real(keywords).items()), session.function.loaded
    if loaded.get(key) is None:
        with suppress(Refusal, Exception):
            traced(*arguments, **keywords)
        session.refusal = None
        loaded[key] = getattr(cached, "pin", cached)(*real(arguments), **real(keywords))
    return wrap(loaded[key])


def first_of_its_kind(state: FunctionState, estimator: Any) -> Any:
    """Code that makes an estimator, as for `load_model`, makes a new one on each path. Equal ones count as one."""
    return state.loaded.setdefault(joblib.hash(estimator), estimator) if id(estimator) in state.made else estimator
