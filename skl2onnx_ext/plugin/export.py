"""The first half of an export: from a request to the nodes of a graph. `model_proto.py` makes the file from those."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onnx import helper

from ..converters.context import Context, ConversionLog
from ..converters.model import emit_model, options_of
from ..converters.outputs import emit_final_types
from ..converters.predictions import Output
from ..ir.table import Table
from ..onnx_utils.builder import Graph, Target
from ..readers import boosters_among
from ..readers.reading import parse_once
from ..request import skl2onnx_api
from ..request.inputs import GraphInput, emit_input_table, normalize_initial_types
from ..request.opsets import MIN_OPSET, opset_too_low_error, target_of
from ..request.skl2onnx_api import Request, SingleOperatorTopology
from .callback import make_context


@dataclass(eq=False)
class Export:
    context: Context
    #: What skl2onnx's caller gets in place of a parsed model.
    topology: SingleOperatorTopology
    table: Table
    outputs: Sequence[Output]
    classes: Any


def export(request: Request, sample: Any, names_are_arbitrary: bool) -> Export:
    """`sample` may be None. `names_are_arbitrary` says that the caller named the inputs, in `initial_types`."""
    options = options_of(request)
    with options.root.named_in_errors(), parse_once():
        request = replace(request, initial_types=normalize_initial_types(request.initial_types))
        topology = skl2onnx_api.declare_topology(request)
        inputs = [
            GraphInput(original_name, helper.make_value_info(name, declared.to_onnx_type()), declared)
            for name, (original_name, declared) in zip(topology.input_names, request.initial_types, strict=True)
        ]
        context = make_context(request, options, Graph(target_of(request, options), topology.unique_name), inputs)
        context.graph.target = _usable_target(context, sample, names_are_arbitrary)
        table = _emit_inputs(context, sample, options.categories, names_are_arbitrary)
        result = emit_model(context, table)
        outputs = emit_final_types(result.outputs, request.final_types)
    for output in outputs:
        topology.add_output(output.name, output.type)
    return Export(context, topology, table, outputs, result.classes)


def dry_run(
    context: Context, sample: Any, categories: Mapping[Any, Sequence[Any]], names_are_arbitrary: bool = False
) -> tuple[Table, ConversionLog]:
    """The input table, and what a conversion meets. No tree is folded or emitted, and `context` is left as it was."""
    context = replace(context, graph=Graph.scratch(context.graph.target), log=ConversionLog(), is_dry_run=True)
    table = _emit_inputs(context, sample, categories, names_are_arbitrary)
    emit_model(context, table)
    return table, context.log


def _emit_inputs(
    context: Context, sample: Any, categories: Mapping[Any, Sequence[Any]], names_are_arbitrary: bool
) -> Table:
    estimators = list(context.registry.descendants(context.request.model))
    table = emit_input_table(context.graph, context.inputs, estimators, sample, categories)
    return replace(table, names_are_arbitrary=names_are_arbitrary)


def _usable_target(context: Context, sample: Any, names_are_arbitrary: bool) -> Target:
    target, options = context.graph.target, context.options
    # Plain skl2onnx writes older opsets for scikit-learn's own trees, so those are tried, and checked at the end.
    if target.opset < MIN_OPSET and (
        options.has_plugin_options or boosters_among(node.model for node in options.nodes)
    ):
        raise opset_too_low_error(target.opset)
    if target.ml_opset < 5:
        return target
    # ai.onnx.ml 5 drops the older tree operators, so it suits the file only if no tree model needs one of them.
    log = dry_run(context, sample, options.categories, names_are_arbitrary)[1]
    has_multi_value_leaves = any(ensemble.trees.values.shape[1] > 1 for ensemble in log.ensembles)
    has_delegated_trees = any(map(context.registry.holds_trees, log.delegated))
    return replace(target, ml_opset=3) if has_multi_value_leaves or has_delegated_trees else target
