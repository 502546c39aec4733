"""The shape calculator and converter that skl2onnx calls for a tree model inside an estimator that it converts."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import onnx
from onnx import helper

from ...lowering.trees import lower_trees
from ...onnx_utils import skl2onnx_api
from ...onnx_utils.builder import Graph, Target, Value
from ...onnx_utils.opsets import opset_limits, opsets_needed
from ...onnx_utils.skl2onnx_api import Request
from ...program.predictions import Classification
from ...registry.lookup import is_tree_model
from ...registry.structure import descendants
from ..context import Context, Parts
from ..inputs import emit_input_table, graph_input, skl2onnx_type
from ..options import ResolvedOptions
from ..outputs import emit_label_and_scores, labels_of

#: The context of the estimator that skl2onnx is converting for us. skl2onnx passes nothing of ours to a converter.
_outer: ContextVar[Context | None] = ContextVar("outer", default=None)
_DESCRIBED = "skl2onnx_ext"


def calculate_shapes(operator: Any) -> None:
    prediction, rows = _described(operator, operator.target_opset)[1], operator.inputs[0].get_first_dimension()
    values = _emit_outputs(operator, prediction, {})
    for output, value in zip(operator.outputs, values, strict=True):
        is_label = len(values) == 2 and value is values[0]
        output.type = skl2onnx_type(value.dtype, [rows] if is_label else [rows, value.width])


def convert(scope: Any, operator: Any, container: Any) -> None:
    """skl2onnx needs the nodes now, so the trees are lowered at once."""
    context, prediction = _described(operator, container.target_opset_all)
    graph, options = context.graph, container.get_options(operator.raw_operator, {}, fail=False) or {}
    graph.target = _target(container.target_opset_all, container.is_allowed)
    for output, value in zip(operator.outputs, _emit_outputs(operator, prediction, options), strict=True):
        declared = output.type.to_onnx_type().tensor_type.elem_type
        if value.dtype.kind == "f":  # the parent has declared the dtype that it wants
            value = value.cast(helper.tensor_dtype_to_np_dtype(declared))
        graph.alias(value, output.full_name)
    n_models = sum(is_tree_model(node.model) for node in context.options.nodes)
    lowered = lower_trees(graph, context.parts.trees, graph.target, n_models)
    nodes, tensors = graph.live_nodes(operator.output_full_names)
    skl2onnx_api.splice(container, nodes, tensors, opsets_needed(graph, nodes))
    if (outer := _outer.get()) is not None:
        outer.parts.trees += [replace(each.call, plans=each.plans) for each in lowered]


def run_skl2onnx(context: Context, request: Request) -> onnx.ModelProto:
    """Our converter also replaces skl2onnx's own for scikit-learn's trees, but never a user's."""
    tree_models = filter(is_tree_model, descendants(request.model))
    converters = {type(model): convert for model in tree_models if not context.has_custom_converter(model)}
    request = replace(
        request, custom_conversion_functions={**converters, **(request.custom_conversion_functions or {})}
    )
    token = _outer.set(context)
    try:
        return skl2onnx_api.convert(request)
    finally:
        _outer.reset(token)


def _target(target_opset: Any, allows: Callable[[str], bool]) -> Target:
    opset, ml_opset = opset_limits(target_opset)
    return Target(opset, min(ml_opset, 3), allows, subgraphs=False)


def _described(operator: Any, target_opset: Any) -> tuple[Context, Value | Classification]:
    """Kept on the operator between skl2onnx's two calls, unless that has changed the inputs or the opset meanwhile."""
    target = _target(target_opset, lambda op_type: True)
    inputs = [graph_input(each.raw_name, each.type, each.full_name) for each in operator.inputs]
    if vars(operator).get(_DESCRIBED, [None])[0] != (key := ([each.declared for each in inputs], target.opset)):
        model, graph = operator.raw_operator, Graph(target, operator.scope_inst.get_unique_variable_name)
        if (outer := _outer.get()) is not None:
            context = replace(outer, graph=graph, inputs=inputs, parts=Parts(delegated=outer.parts.delegated))
        else:
            options = ResolvedOptions(request := Request(model, []))
            context = Context(request, options, graph, inputs, options.root)
        table = replace(emit_input_table(graph, inputs, list(descendants(model)), None, {}), names_are_arbitrary=True)
        emit = context.emit_regression if len(operator.outputs) == 1 else context.emit_classification
        setattr(operator, _DESCRIBED, (key, context, emit(model, table)))
    return getattr(operator, _DESCRIBED)[1:]


def _emit_outputs(operator: Any, prediction: Value | Classification, options: Mapping[str, Any]) -> list[Value]:
    if isinstance(prediction, Value):
        return [prediction]
    classes = labels_of(prediction, options.get("nocl", False))
    # Some parents set raw_scores on every member that has the option, although Python would use `predict_proba`.
    raw_scores = options.get("raw_scores", False) and hasattr(operator.raw_operator, "decision_function")
    return list(emit_label_and_scores(prediction, classes, raw_scores))
