"""The shape calculator and converter that skl2onnx calls for a tree model inside an estimator of its own."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from onnx import helper

from ..converters.context import Context
from ..converters.fallback import inlining
from ..converters.outputs import emit_label_and_scores, labels_of
from ..onnx_utils.builder import Graph, Target, Value
from ..request import skl2onnx_api
from ..request.inputs import GraphInput, emit_input_table, skl2onnx_type
from ..request.opsets import opset_limits, opsets_needed
from ..request.options import Policy
from ..request.skl2onnx_api import Request


def calculate_shapes(operator: Any) -> None:
    names = (f"unused{i}" for i in itertools.count())
    values = _answers(operator, Target(*opset_limits(None), lambda op_type: True), lambda seed: next(names), {})
    rows = operator.inputs[0].get_first_dimension()
    for output, value in zip(operator.outputs, values, strict=True):
        is_label = len(values) == 2 and value is values[0]
        output.type = skl2onnx_type(value.dtype, [rows] if is_label else [rows, value.width])


def convert(scope: Any, operator: Any, container: Any) -> None:
    opset, ml_opset = opset_limits(container.target_opset_all)
    target = Target(opset, min(ml_opset, 3), container.is_allowed, subgraphs=False)
    options = container.get_options(operator.raw_operator, {}, fail=False) or {}
    values = _answers(operator, target, scope.get_unique_variable_name, options)
    graph = values[0].graph
    for output, value in zip(operator.outputs, values, strict=True):
        declared = output.type.to_onnx_type().tensor_type.elem_type
        if value.dtype.kind == "f":  # the parent has declared the type that it wants
            value = value.cast(helper.tensor_dtype_to_np_dtype(declared))
        graph.extend([helper.make_node("Identity", [value.name], [output.full_name])])
    nodes, tensors = graph.live_nodes(operator.output_full_names)
    skl2onnx_api.splice(container, nodes, tensors, opsets_needed(graph, nodes))


def _answers(operator: Any, target: Target, unique_name: Callable[[str], str], options: dict[str, Any]) -> list[Value]:
    model, graph = operator.raw_operator, Graph(target, unique_name)
    inputs = [
        GraphInput(each.raw_name, helper.make_value_info(each.full_name, each.type.to_onnx_type()), each.type)
        for each in operator.inputs
    ]
    outer = inlining.current.get()
    if outer is None:
        context = Context(graph, Policy(model, None, lambda model: None), Request(model, []), inputs)
    else:
        context = replace(outer, graph=graph, inputs=inputs)
    table = replace(emit_input_table(graph, inputs, model, None, {}), names_are_arbitrary=True)
    if len(operator.outputs) == 1:
        return [context.regress(model, table)]
    prediction = context.classify(model, table)
    classes = labels_of(prediction, options.get("nocl", False))
    raw = options.get("raw_scores", False) and hasattr(model, "decision_function")  # parents ask whoever has the option
    return list(emit_label_and_scores(context, prediction, classes, raw))
