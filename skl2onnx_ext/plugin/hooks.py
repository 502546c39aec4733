"""Where the plugin attaches to skl2onnx. A model with no tree and none of our options passes straight through."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable
from dataclasses import fields, replace
from functools import wraps
from typing import Any

import onnx

from ..request import skl2onnx_api
from ..request.estimator_tree import holds_trees
from ..request.inputs import initial_types_of
from ..request.options import has_plugin_options
from ..request.sample import is_sample
from ..request.skl2onnx_api import Request, internals
from . import registration
from .export import Export
from .final_check import repair_if_unloadable

_lock = threading.Lock()
_STATE_ATTR = "skl2onnx_ext"


class _TypesWithSample(list[tuple[str, Any]]):
    """`initial_types`, carrying the sample from `to_onnx` to the parser."""

    sample: Any = None
    are_guessed = False


def install() -> None:
    """Attaches the plugin to skl2onnx. Importing the package has already done so."""
    with _lock:
        originals = internals()
        for name, hook in _HOOKS.items():
            skl2onnx_api.patch(name, wraps(getattr(originals, name))(hook))
        registration.register_imported_boosters()


def uninstall() -> None:
    """Gives skl2onnx back as it was. Converters that the user registered stay."""
    with _lock:
        for name in _HOOKS:
            skl2onnx_api.patch(name, getattr(internals(), name))
        registration.unregister_all()


def _guess_initial_types(X: Any, initial_types: Any = None) -> Any:
    if not is_sample(X):
        return internals().guess_initial_types(X, initial_types)
    try:
        shown = _TypesWithSample(internals().guess_initial_types(X, initial_types))
    except (NotImplementedError, TypeError, ValueError, IndexError, KeyError):  # a dtype or container it does not know
        shown = _TypesWithSample(initial_types_of(X))
    if initial_types is None and not all(isinstance(name, str) for name, _ in shown):
        shown = _TypesWithSample(initial_types_of(X))
    shown.sample, shown.are_guessed = X, initial_types is None
    return shown


def _parse(*arguments: Any, **keywords: Any) -> Any:
    given = inspect.signature(internals().parse_sklearn_model).bind(*arguments, **keywords).arguments
    model, types = given["model"], given.get("initial_types")
    if not holds_trees(model) and not has_plugin_options(given.get("options")):
        topology = internals().parse_sklearn_model(*arguments, **keywords)
        setattr(topology, _STATE_ATTR, model)
        return topology
    known = {field.name for field in fields(Request)}
    if unknown := [name for name, value in given.items() if name not in known and value is not None]:
        raise skl2onnx_api.incompatible_version_error(f"parse_sklearn_model({unknown[0]})")
    request = Request(**{name: value for name, value in given.items() if name in known})
    sample = types.sample if isinstance(types, _TypesWithSample) else None
    are_guessed = isinstance(types, _TypesWithSample) and types.are_guessed
    if are_guessed:
        request = replace(request, initial_types=initial_types_of(sample))
    registration.register_boosters_in(model)
    export = Export(request, sample, names_are_arbitrary=not are_guessed)
    setattr(export.topology, _STATE_ATTR, export)
    return export.topology


def _leave_options(model: Any, options: Any) -> Any:
    """skl2onnx would fail here on options that we accept, so `_convert` processes them, and only for skl2onnx."""
    return options


def _convert(topology: Any, model_name: str, doc_string: str, *arguments: Any, **keywords: Any) -> onnx.ModelProto:
    carried = vars(topology).pop(_STATE_ATTR, None)
    if isinstance(carried, Export):
        return carried.finished(model_name, doc_string)
    if carried is not None and "options" in keywords:
        keywords["options"] = internals().process_options(carried, keywords["options"])
    return repair_if_unloadable(internals().convert_topology(topology, model_name, doc_string, *arguments, **keywords))


_HOOKS: dict[str, Callable[..., Any]] = {
    "guess_initial_types": _guess_initial_types,
    "parse_sklearn_model": _parse,
    "process_options": _leave_options,
    "convert_topology": _convert,
}
