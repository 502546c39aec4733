"""The shape calculator and converter that skl2onnx calls for a tree model inside an estimator that it converts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import onnx
from onnx import helper

from ...onnx_utils import skl2onnx_api
from ...onnx_utils.accelerator import DOMAIN, has_accelerated_nodes
from ...onnx_utils.builder import Graph, Target, Value
from ...onnx_utils.opsets import default_target, opset_limits, opsets_needed
from ...onnx_utils.protos import FUNCTIONS_IR_VERSION
from ...onnx_utils.skl2onnx_api import Request
from ...registry.lookup import is_tree_model
from ...registry.structure import descendants
from ..context import Context
from ..inputs import GraphInput, emit_input_table, skl2onnx_type
from ..model import options_of
from ..options import ResolvedOptions
from ..outputs import emit_label_and_scores, labels_of

#: The context of the estimator that skl2onnx is converting for us. skl2onnx passes nothing of ours to a converter.
_outer: ContextVar[Context | None] = ContextVar("outer", default=None)


def make_context(request: Request, options: ResolvedOptions, graph: Graph, inputs: Sequence[GraphInput]) -> Context:
    """The context of the whole model."""
    return Context(_run_skl2onnx, request, options, graph, inputs, options.root)


def scratch_context(request: Request, options: ResolvedOptions) -> Context:
    """For a conversion whose graph will be thrown away."""
    inputs = [
        GraphInput(name, helper.make_value_info(f"x{i}", declared.to_onnx_type()), declared)
        for i, (name, declared) in enumerate(request.initial_types)
    ]
    return make_context(request, options, Graph.scratch(default_target()), inputs)


def calculate_shapes(operator: Any) -> None:
    context = replace(_context_of(operator, Graph.scratch(default_target())), is_dry_run=True)
    values, rows = _emit_outputs(context, operator, {}), operator.inputs[0].get_first_dimension()
    for output, value in zip(operator.outputs, values, strict=True):
        is_label = len(values) == 2 and value is values[0]
        output.type = skl2onnx_type(value.dtype, [rows] if is_label else [rows, value.width])


def convert(scope: Any, operator: Any, container: Any) -> None:
    opset, ml_opset = opset_limits(container.target_opset_all)
    graph = Graph(
        Target(opset, min(ml_opset, 3), container.is_allowed, subgraphs=False), scope.get_unique_variable_name
    )
    options = container.get_options(operator.raw_operator, {}, fail=False) or {}
    for output, value in zip(
        operator.outputs, _emit_outputs(_context_of(operator, graph), operator, options), strict=True
    ):
        declared = output.type.to_onnx_type().tensor_type.elem_type
        if value.dtype.kind == "f":  # the parent has declared the dtype that it wants
            value = value.cast(helper.tensor_dtype_to_np_dtype(declared))
        graph.extend([helper.make_node("Identity", [value.name], [output.full_name])])
    nodes, tensors = graph.live_nodes(operator.output_full_names)
    skl2onnx_api.splice(container, nodes, tensors, opsets_needed(graph, nodes))
    if (outer := _outer.get()) is not None:  # skl2onnx's container has no place for functions
        outer.graph.functions += [function for function in graph.functions if function not in outer.graph.functions]


def _run_skl2onnx(context: Context, request: Request) -> onnx.ModelProto:
    """Our converter also replaces skl2onnx's own for scikit-learn's trees, but never a user's."""
    tree_models = filter(is_tree_model, descendants(request.model))
    converters = {type(model): convert for model in tree_models if not context.has_custom_converter(model)}
    request = replace(
        request, custom_conversion_functions={**converters, **(request.custom_conversion_functions or {})}
    )
    token = _outer.set(context)
    try:
        model = skl2onnx_api.convert(request)
    finally:
        _outer.reset(token)
    if has_accelerated_nodes(model):
        model.functions.extend(function for function in context.graph.functions if function.domain == DOMAIN)
        model.ir_version = max(model.ir_version, FUNCTIONS_IR_VERSION)
    return model


def _context_of(operator: Any, graph: Graph) -> Context:
    inputs = [
        GraphInput(each.raw_name, helper.make_value_info(each.full_name, each.type.to_onnx_type()), each.type)
        for each in operator.inputs
    ]
    if (outer := _outer.get()) is not None:
        return replace(outer, graph=graph, inputs=inputs)
    request = Request(operator.raw_operator, [])
    return make_context(request, options_of(request), graph, inputs)


def _emit_outputs(context: Context, operator: Any, options: Mapping[str, Any]) -> list[Value]:
    model = operator.raw_operator
    table = emit_input_table(context.graph, context.inputs, list(descendants(model)), None, {})
    table = replace(table, names_are_arbitrary=True)
    if len(operator.outputs) == 1:
        return [context.emit_regression(model, table)]
    prediction = context.emit_classification(model, table)
    classes = labels_of(prediction, options.get("nocl", False))
    # Some parents set raw_scores on every member that has the option, although Python would use `predict_proba`.
    raw_scores = options.get("raw_scores", False) and hasattr(model, "decision_function")
    return list(emit_label_and_scores(context, prediction, classes, raw_scores))
