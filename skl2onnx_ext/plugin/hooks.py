"""Where the plugin attaches to skl2onnx.

`to_onnx` calls five functions of skl2onnx in turn, and we replace each. None has a parameter for our own state, so that
travels on their arguments. These are the only such tricks, with those of `frontend/fallback/callback.py`
and `frontend/reading.py`.

1. `guess_initial_types` is the only one that sees the sample. Ours returns a list subclass that carries it.
2. `convert_sklearn`: ours refuses `target_opset=0`, which skl2onnx would read as the newest opset.
3. `parse_sklearn_model`: ours finds the inputs, and returns a topology with the `Export` as an attribute.
4. `_process_options`: ours does nothing, because skl2onnx would reject our options.
5. `convert_topology`: ours turns that `Export` into the file, and checks the file against the model.

Where a user's converter calls `to_onnx` for a part without trees, that call gets skl2onnx's own nodes, which
`add_onnx_graph` can merge. The export around it checks them.
"""

import inspect
import threading
from collections.abc import Callable
from dataclasses import fields, replace
from functools import wraps
from typing import Any

import onnx

from ..errors import InputError
from ..frontend.describe import Sample
from ..frontend.inputs import initial_types_of
from ..frontend.own_code.calling import is_function, scoring_function
from ..frontend.sample import is_sample, lists_types, read_sample
from ..ir.table import N_INSPECTED_ROWS
from ..onnx_utils import skl2onnx_api
from ..onnx_utils.opsets import declare_requested_opset, opset_too_low_error
from ..onnx_utils.skl2onnx_api import Request, internals
from ..registry.model_files import as_model
from ..registry.scoring_function import ScoringFunction
from ..registry.structure import holds_trees
from ..utils.frames import FrameKind, frame_kind
from ..utils.quiet import filters_restored
from . import registration
from .export import finish_export, start_export
from .more_axes import restore_axes, row_shape_of

_lock = threading.Lock()
_STATE_ATTR = "skl2onnx_ext"


class _TypesWithSample(list[tuple[str, Any]]):
    """`initial_types`, carrying the sample from `to_onnx` to the parser."""

    sample: Sample
    #: As the user gave it. A scoring function takes samples that an estimator does not, and `error` says so.
    given: Any
    error: Exception | None = None


def install() -> None:
    """Attaches the plugin to skl2onnx. Importing the package has already done so."""
    originals = internals()
    with _lock:
        for name, hook in _HOOKS.items():
            skl2onnx_api.patch(name, wraps(getattr(originals, name))(hook))
        registration.register_imported_boosters()


def uninstall() -> None:
    """Restores skl2onnx. Converters that the user registered stay."""
    originals = internals()
    with _lock:
        for name in _HOOKS:
            skl2onnx_api.patch(name, getattr(originals, name))
        registration.unregister_all()


def _convert_sklearn(model: Any, *arguments: Any, **keywords: Any) -> Any:
    given, model = model, as_model(model)
    keywords = keywords if model is given else _for_model(model, given, keywords)
    types, row_shape = keywords.get("initial_types"), tuple[int, ...]()
    if is_function(model) and not skl2onnx_api.is_known(model, keywords):
        model, keywords = _as_function(model, types, keywords)
    elif isinstance(types, _TypesWithSample) and types.error:
        raise types.error
    elif (
        isinstance(types, _TypesWithSample)
        and types.sample.gives_types
        and (row_shape := row_shape_of(model, types.given))
    ):
        flat = _types_of(types.given.reshape(len(types.given), -1), None)
        keywords = {**keywords, "initial_types": flat}
    if keywords.get("target_opset") == 0:
        raise opset_too_low_error(0)
    with filters_restored():
        result = internals().convert_sklearn(model, *arguments, **keywords)
    if isinstance(result, onnx.ModelProto):  # only here can a requested opset be told from skl2onnx's default
        declare_requested_opset(result, keywords.get("target_opset"))
    if row_shape:
        restore_axes(result[0] if isinstance(result, tuple) else result, row_shape)
    return result


def _for_model(model: Any, given: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """The name and the options for a model that was read from `given`."""
    name = keywords.get("name")
    name = f"ONNX({type(model).__name__})" if name == f"ONNX({type(given).__name__})" else name
    return {**keywords, "name": name, "options": _options_for(model, given, keywords.get("options"))}


def _options_for(model: Any, given: Any, options: Any) -> Any:
    keys = {id(given): id(model), type(given): type(model)}
    return options and {keys.get(key, key): value for key, value in options.items()}


def _as_function(model: Any, types: Any, keywords: dict[str, Any]) -> tuple[ScoringFunction, dict[str, Any]]:
    if not isinstance(types, _TypesWithSample):
        raise InputError("A function needs a sample of what it takes, as in `to_onnx(function, X[:1])`.")
    function, rows, kind = scoring_function(model, types.given)
    own = _types_of(rows, list(types) if types and not types.sample.gives_types else None)
    own.sample = replace(own.sample, kind=kind)
    name = f"ONNX({function.name})" if keywords.get("name") == f"ONNX({type(model).__name__})" else keywords.get("name")
    return function, {**keywords, "initial_types": own, "name": name}


@filters_restored()
def _guess_initial_types(X: Any, initial_types: Any = None) -> Any:
    try:
        types = _types_of(X, initial_types)
    except InputError as error:
        types = _TypesWithSample()
        types.error = error
    if isinstance(types, _TypesWithSample):
        types.given = X
    return types


def _types_of(X: Any, initial_types: Any) -> Any:
    X, kind = read_sample(X, N_INSPECTED_ROWS)
    if not is_sample(X):
        if initial_types is None and not lists_types(X):
            given = "records" if frame_kind(X) is FrameKind.RECORDS else type(X).__name__
            raise InputError(
                "The sample must be an array, a sparse matrix, a list of rows or texts, or a table of pandas, polars "
                f"or Arrow, not {given}. Or give `initial_types`."
            )
        return internals().guess_initial_types(X, initial_types)
    try:
        types = _TypesWithSample(internals().guess_initial_types(X, initial_types))
    except (NotImplementedError, TypeError, ValueError, IndexError, KeyError):  # a dtype or container it does not know
        types = _TypesWithSample(initial_types_of(X))
    if initial_types is None and not all(isinstance(name, str) for name, _ in types):
        types = _TypesWithSample(initial_types_of(X))
    types.sample = Sample(X, kind, gives_types=initial_types is None)
    return types


def _parse_sklearn_model(*arguments: Any, **keywords: Any) -> Any:
    given = inspect.signature(internals().parse_sklearn_model).bind(*arguments, **keywords).arguments
    known, types = {field.name for field in fields(Request)}, given.get("initial_types")
    if unknown := [name for name, value in given.items() if name not in known and value is not None]:
        raise skl2onnx_api.incompatible_version_error(f"parse_sklearn_model({unknown[0]})")
    request = Request(**{name: value for name, value in given.items() if name in known})
    if skl2onnx_api.is_converting.get() and not holds_trees(request.model):
        topology = internals().parse_sklearn_model(*arguments, **keywords)
        setattr(topology, _STATE_ATTR, request)
        return topology
    if (model := as_model(request.model)) is not request.model:  # the user's own `convert_sklearn` is not ours
        request = replace(request, model=model, options=_options_for(model, request.model, request.options))
    registration.register_boosters_in(request.model)
    export = start_export(request, types.sample if isinstance(types, _TypesWithSample) else Sample())
    setattr(export.topology.topology, _STATE_ATTR, export)
    return export.topology.topology


def _process_options(model: Any, options: Any) -> Any:
    return options


def _convert_topology(
    topology: Any, model_name: str, doc_string: str, *arguments: Any, **keywords: Any
) -> onnx.ModelProto:
    state = vars(topology).pop(_STATE_ATTR)
    if isinstance(state, Request):
        keywords["options"] = internals().process_options(state.model, state.options)
        return internals().convert_topology(topology, model_name, doc_string, *arguments, **keywords)
    keeps_steps = not keywords.get("remove_identity", True)  # by `intermediate=True` or `model_optim=False`
    return finish_export(state, model_name, doc_string, keeps_steps)


_HOOKS: dict[str, Callable[..., Any]] = {
    "convert_sklearn": _convert_sklearn,
    "guess_initial_types": _guess_initial_types,
    "parse_sklearn_model": _parse_sklearn_model,
    "process_options": _process_options,
    "convert_topology": _convert_topology,
}
