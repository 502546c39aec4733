"""Has skl2onnx convert one estimator, and inlines the result into our graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import onnx
from onnx import helper
from sklearn.exceptions import NotFittedError

from ...doctor import apply_fixes
from ...errors import ExportError, UnsupportedModelError, short_message
from ...onnx_utils.builder import Graph, Value
from ...onnx_utils.opsets import requested_opset
from ...onnx_utils.protos import ML, opsets_of, rename_in_graph
from ...onnx_utils.runtime import create_session, load_error
from ...onnx_utils.skl2onnx_api import Request
from ...registry.fitted import UnfittedModelError, is_fitted
from ...utils.arrays import F32, F64, Array
from ..context import Context
from ..inputs import skl2onnx_type
from ..options import without_plugin_options
from .callback import run_skl2onnx

_ML_OPERATORS = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == ML}
_FLOAT32_HINT = "To accept rounding to float32 in this step, give it the option precision='float'."


@dataclass(frozen=True, eq=False)
class SubgraphInput:
    name: str
    value: Value
    #: As an instance of one of skl2onnx's classes. None declares a matrix like `value`.
    type: Any = None
    #: Rows on which the result shows its width.
    probe: Array | None = None


@dataclass(frozen=True, eq=False)
class InlinedModel:
    model: onnx.ModelProto
    inputs: Sequence[SubgraphInput]
    #: One for each output of `model`, in our graph.
    values: Sequence[Value]

    def run_on_probe(self, output: int) -> Array | None:
        probe = self.inputs[0].probe
        if probe is None:
            return None
        fed = {self.model.graph.input[0].name: probe.reshape(len(probe), -1).astype(self.inputs[0].value.dtype)}
        try:
            return np.asarray(create_session(self.model).run([self.model.graph.output[output].name], fed)[0])
        except Exception:  # the probe may lie outside the step's domain, and the export's check runs it on real rows
            return None

    def emit_matrix(self, output: int, width: int | None = None) -> Value:
        dims = self.model.graph.output[output].type.tensor_type.shape.dim
        width = width or (dims[1].dim_value if len(dims) == 2 else 0)
        if not width:
            raise UnsupportedModelError("its number of output columns is unknown. Declare it in the shape calculator.")
        return self.values[output].reshape(-1, width)


def call_on_probe(method: Callable[[Any], Any], probe: Array | None) -> Any:
    """None if there is no probe, or if the estimator rejects it."""
    try:
        return None if probe is None else method(probe.copy())
    except NotFittedError as error:
        raise UnfittedModelError("it is not fitted. Call `fit` before the export.") from error
    except (ValueError, TypeError, LookupError, AttributeError):
        return None


def emit_inlined(
    context: Context, model: Any, layouts: Sequence[Sequence[SubgraphInput]], options: Mapping[str, Any]
) -> InlinedModel:
    """Uses the first layout of inputs for which skl2onnx gives a graph that loads."""
    context.parts.delegated.append(model)
    failures: list[tuple[Sequence[SubgraphInput], Exception]] = []
    opsets = [context.graph.target.opset]
    if context.has_custom_converter(model):  # it may insist on the opset that was asked for, which ours can be below
        opsets.append(requested_opset(context.request.target_opset))
    for opset, inputs in product(dict.fromkeys(opsets), layouts):
        try:
            proto, _ = apply_fixes(run_skl2onnx(context, _inner_request(context, model, inputs, options, opset)))
            if (refusal := load_error(proto)) and not _has_custom_operators(proto):
                raise RuntimeError(refusal)
        except ExportError:
            raise
        except Exception as error:  # a user's converter may raise anything
            failures.append((inputs, error))
        else:
            return InlinedModel(proto, inputs, emit_renamed(context.graph, proto, inputs))
    if not context.has_custom_converter(model) and not is_fitted(model):
        raise UnfittedModelError("it is not fitted. Call `fit` before the export.")
    inputs, cause = min(failures, key=lambda failure: _unusualness(failure[0]))
    is_double = inputs[0].value.dtype == F64 and len(inputs) == 1
    which, hint = (" for float64 input", f" {_FLOAT32_HINT}") if is_double else ("", "")
    raise UnsupportedModelError(
        f"skl2onnx cannot convert it{which} ({type(cause).__name__}: {short_message(cause)}). "
        f"Replace the step, or register its class or a converter as docs/extending.md shows.{hint}"
    ) from cause


def _unusualness(inputs: Sequence[SubgraphInput]) -> tuple[int, bool]:
    """Any converter takes one float32 matrix, so the error of the layout nearest to that is not about the layout."""
    return len(inputs), inputs[0].value.dtype != F32


def _inner_request(
    context: Context, model: Any, inputs: Sequence[SubgraphInput], options: Mapping[str, Any], opset: int
) -> Request:
    request, target = context.request, context.graph.target
    options_by_id = {id(node.model): without_plugin_options(node.explicit) for node in context.node.subtree()[1:]}
    other_opsets = request.target_opset if isinstance(request.target_opset, Mapping) else {}
    return replace(
        request,
        model=model,
        initial_types=[
            (each.name, each.type or skl2onnx_type(each.value.dtype, [None, each.value.width])) for each in inputs
        ],
        target_opset={**other_opsets, "": opset, ML: min(target.ml_opset, 3) or 1},
        options={key: each for key, each in {id(model): dict(options), **options_by_id}.items() if each},
        black_op={*(request.black_op or ()), *(() if target.ml_opset else _ML_OPERATORS)},
        final_types=None,
        naming=None,
    )


def _has_custom_operators(model: onnx.ModelProto) -> bool:
    """Those load only with the user's own operator library."""
    defined = {"", ML, "com.microsoft", *(function.domain for function in model.functions)}
    return any(node.domain not in defined for node in model.graph.node)


def emit_renamed(graph: Graph, model: onnx.ModelProto, inputs: Sequence[SubgraphInput]) -> list[Value]:
    """Adds the model's nodes under fresh names, and returns its outputs."""
    names = {declared.name: each.value.name for declared, each in zip(model.graph.input, inputs, strict=True)}
    renamed = onnx.GraphProto()
    renamed.CopyFrom(model.graph)
    rename_in_graph(renamed, lambda name: names.get(name) or names.setdefault(name, graph.name()))
    for node in renamed.node:
        node.ClearField("name")
    graph.extend(renamed.node)
    graph.reserve(renamed.ByteSize())
    graph.initializers += renamed.initializer
    graph.functions += [function for function in model.functions if function not in graph.functions]
    graph.other_domains |= {
        name: max(each, graph.other_domains.get(name, 0)) for name, each in opsets_of(model).items()
    }
    element_types = [output.type.tensor_type.elem_type for output in renamed.output]
    dtypes = [helper.tensor_dtype_to_np_dtype(element) if element else F32 for element in element_types]
    return [Value(graph, output.name, dtype) for output, dtype in zip(renamed.output, dtypes, strict=True)]
