"""Has skl2onnx convert one estimator, and makes the result a part of our graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper
from scipy import sparse
from sklearn.exceptions import NotFittedError

from ...doctor import apply_fixes, create_session, load_error
from ...errors import ExportError, UnfittedModelError, UnsupportedModelError, short_message
from ...onnx_utils.builder import Graph, Value
from ...onnx_utils.protos import ML, opsets_of, rename_in_graph
from ...request import skl2onnx_api
from ...request.estimator_tree import descendants, is_tree_model
from ...request.inputs import skl2onnx_type
from ...request.options import PLUGIN_OPTIONS
from ...utils.arrays import F32, OBJECT, Array

if TYPE_CHECKING:
    from ..context import Context

#: For the converters that skl2onnx calls back.
current: ContextVar[Context | None] = ContextVar("current", default=None)

_ML_OPERATORS = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == ML}
#: Loose enough for float arithmetic: the probe looks for a wrong formula, not for rounding.
_PROBE_TOLERANCE = 1e-2


@dataclass(frozen=True, eq=False)
class SubgraphInput:
    name: str
    value: Value
    #: Of skl2onnx's classes, where it is not a matrix like `value`.
    type: Any = None
    #: Rows on which the result may be compared with Python.
    probe: Array | None = None


@dataclass(frozen=True, eq=False)
class InlinedModel:
    model: onnx.ModelProto
    feeds: Sequence[SubgraphInput]
    #: One for each output of `model`, in our graph.
    values: Sequence[Value]

    def probed(self, output: int) -> Array | None:
        probe = self.feeds[0].probe
        if probe is None:
            return None
        fed = {self.model.graph.input[0].name: probe.reshape(len(probe), -1).astype(self.feeds[0].value.dtype)}
        return np.asarray(create_session(self.model).run([self.model.graph.output[output].name], fed)[0])

    def matrix(self, output: int, width: int | None = None) -> Value:
        dims = self.model.graph.output[output].type.tensor_type.shape.dim
        width = width or (dims[1].dim_value if len(dims) == 2 else 0)
        if not width:
            raise UnsupportedModelError("its number of output columns is unknown. Declare it in the shape calculator.")
        return self.values[output].reshape(-1, width)

    def check_against_python(self, output: int, python: Callable[[Any], Any]) -> None:
        """skl2onnx is silently wrong for some settings of some estimators."""
        want = call_on_probe(python, self.feeds[0].probe)
        if want is None:
            return
        want = np.asarray(want.toarray() if sparse.issparse(want) else want, float)
        got = np.asarray(self.probed(output), float)
        if got.size == 2 * want.size:  # the margin of two classes comes with its negative
            got = got[:, 1]
        limit = _PROBE_TOLERANCE * np.nanmax(np.abs(want), initial=1e-6)
        if got.size != want.size or not np.allclose(got.reshape(want.shape), want, rtol=0, atol=limit, equal_nan=True):
            raise UnsupportedModelError(
                f"skl2onnx's converter gives other numbers than its `{python.__name__}` does. "
                "Refit it with plainer settings, or register your own converter."
            )


def call_on_probe(method: Callable[[Any], Any], probe: Array | None) -> Any:
    """None where there is no probe, or the estimator does not take it."""
    try:
        return None if probe is None else method(probe.copy())
    except NotFittedError as error:
        raise UnfittedModelError("it is not fitted. Call `fit` before the export.") from error
    except (ValueError, TypeError, LookupError, AttributeError):
        return None


def emit_inlined(
    context: Context, model: Any, attempts: Sequence[Sequence[SubgraphInput]], options: Mapping[str, Any]
) -> InlinedModel:
    """With the first set of feeds for which skl2onnx gives a graph that loads."""
    failures: list[Exception] = []
    for feeds in attempts:
        try:
            proto, _ = apply_fixes(_by_skl2onnx(context, model, feeds, options))
            if (refusal := load_error(proto)) and not _has_users_operators(proto):
                raise RuntimeError(refusal)
        except ExportError:
            raise
        except Exception as error:  # a converter of the user's may raise anything
            failures.append(error)
        else:
            return InlinedModel(proto, feeds, _inlined(context.graph, proto, feeds))
    reason = short_message(failures[0])
    raise UnsupportedModelError(
        f"skl2onnx cannot convert it ({type(failures[0]).__name__}: {reason}). "
        "Replace the step, or register a converter with skl2onnx.update_registered_converter."
    ) from failures[0]


def _by_skl2onnx(
    context: Context, model: Any, feeds: Sequence[SubgraphInput], options: Mapping[str, Any]
) -> onnx.ModelProto:
    from ...plugin import callback as nested

    request, target = context.request, context.graph.target
    by_id = {id(model): dict(options)}
    for site in context.site.subtree()[1:]:
        by_id[id(site.model)] = {name: value for name, value in site.own.items() if name not in PLUGIN_OPTIONS}
    ours = {
        type(each)
        for each in descendants(model)
        if is_tree_model(each) and not skl2onnx_api.has_custom_converter(each, request)
    }
    others = request.target_opset if isinstance(request.target_opset, Mapping) else {}
    inner = replace(
        request,
        model=model,
        initial_types=[
            (feed.name, feed.type or skl2onnx_type(feed.value.dtype, [None, feed.value.width])) for feed in feeds
        ],
        target_opset={**others, "": target.opset, ML: min(target.ml_opset, 3) or 1},
        custom_conversion_functions={
            **dict.fromkeys(ours, nested.convert),
            **(request.custom_conversion_functions or {}),
        },
        options={key: own for key, own in by_id.items() if own},
        black_op={*(request.black_op or ()), *(() if target.ml_opset else _ML_OPERATORS)},
        final_types=None,
        naming=None,
    )
    token = current.set(context)
    try:
        return skl2onnx_api.convert(inner)
    finally:
        current.reset(token)


def _has_users_operators(model: onnx.ModelProto) -> bool:
    """Those load only with the user's own library."""
    defined = {"", ML, "com.microsoft", *(function.domain for function in model.functions)}
    return any(node.domain not in defined for node in model.graph.node)


def _inlined(graph: Graph, model: onnx.ModelProto, feeds: Sequence[SubgraphInput]) -> list[Value]:
    names = {declared.name: feed.value.name for declared, feed in zip(model.graph.input, feeds, strict=True)}
    part = onnx.GraphProto()
    part.CopyFrom(model.graph)
    rename_in_graph(part, lambda name: names.get(name) or names.setdefault(name, graph.name()))
    for node in part.node:
        node.ClearField("name")
    graph.extend(part.node)
    graph.reserve(part.ByteSize())
    graph.initializers += part.initializer
    graph.functions += [function for function in model.functions if function not in graph.functions]
    graph.other_domains.update(opsets_of(model))
    kinds = [output.type.tensor_type.elem_type for output in part.output]
    dtypes = [
        OBJECT if kind == onnx.TensorProto.STRING else helper.tensor_dtype_to_np_dtype(kind) if kind else F32
        for kind in kinds
    ]
    return [Value(graph, output.name, dtype) for output, dtype in zip(part.output, dtypes, strict=True)]
