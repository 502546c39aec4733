"""The first half of an export: from a request to the nodes of a graph. `model_proto.py` makes the file from those."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from onnx import helper

from ..errors import OptionError
from ..ir.precision import Precision
from ..ir.table import Table
from ..lowering.contributions import Contributions, emit_contributions
from ..lowering.layouts import ModelInputs, require_exact_integers, types_for_matrix
from ..onnx_utils import skl2onnx_api
from ..onnx_utils.builder import Graph, Target
from ..onnx_utils.opsets import MIN_OPSET, opset_too_low_error, target_of
from ..onnx_utils.skl2onnx_api import Request, SingleOperatorTopology
from ..program.predictions import ModelOutputs, Output
from ..registry.lookup import toolkits_among, tree_toolkit_of
from ..registry.structure import descendants, holds_own_code, holds_trees
from ..registry.toolkit import TreeToolkit
from ..registry.training_columns import column_names
from ..utils.arrays import F32, F64
from .context import Context, ConversionLog, EmittedTrees
from .fallback.callback import make_context, scratch_context
from .inputs import GraphInput, emit_input_table, initial_types_of, normalize_initial_types
from .model import emit_model, options_of
from .options import LEAF_OPTIONS
from .outputs import emit_final_types
from .reading import parse_once
from .sample import has_default_index


@dataclass(eq=False)
class Export:
    context: Context
    #: What skl2onnx's caller gets in place of a parsed model.
    topology: SingleOperatorTopology
    table: Table
    inputs: ModelInputs
    outputs: Sequence[Output]
    classes: Any
    #: None if the caller gave only `initial_types`.
    sample: Any
    contributions: Contributions | None
    trees_with_offset: EmittedTrees | None


def export(request: Request, sample: Any, names_are_arbitrary: bool) -> Export:
    """`sample` may be None. `names_are_arbitrary` says that the caller named the inputs, in `initial_types`."""
    options = options_of(request)
    with options.root.named_in_errors(), parse_once():
        request = replace(request, initial_types=normalize_initial_types(request.initial_types))
        if options.layout == "matrix":
            require_exact_integers(sample, options.root.precision)
            request = replace(request, initial_types=types_for_matrix(request.initial_types, options))
        topology = skl2onnx_api.declare_topology(request)
        inputs = [
            GraphInput(original_name, helper.make_value_info(name, declared.to_onnx_type()), declared)
            for name, (original_name, declared) in zip(topology.input_names, request.initial_types, strict=True)
        ]
        context = make_context(request, options, Graph(target_of(request, options), topology.unique_name), inputs)
        context.graph.target = _usable_target(context, sample, names_are_arbitrary)
        table, result = emit_inputs_and_model(context, sample, names_are_arbitrary)
        _require_leaves(context, result.outputs)
        described, outputs, contributions = _describe_inputs(context, table), list(result.outputs), None
        if options.is_set("contributions"):
            contributions = emit_contributions(context, table, described.column_names)
            outputs.append(contributions.output)
        outputs, with_offset = emit_final_types(outputs, request.final_types), _trees_with_offset(context)
    for output in outputs:
        topology.add_output(output.name, output.type)
    return Export(context, topology, table, described, outputs, result.classes, sample, contributions, with_offset)


def emit_inputs_and_model(context: Context, sample: Any, names_are_arbitrary: bool) -> tuple[Table, ModelOutputs]:
    """The table that the model receives, and its outputs."""
    estimators = list(descendants(context.request.model))
    table = emit_input_table(context.graph, context.inputs, estimators, sample, context.options.categories)
    table = replace(table, names_are_arbitrary=names_are_arbitrary, frame_kind=context.request.frame_kind)
    return table, emit_model(replace(context, has_default_index=has_default_index(sample)), table)


def unread_dates(request: Request, sample: Any) -> list[str]:
    """The inputs of dates or durations from which the model computes nothing. A dry run shows that."""
    values = dict(sample.items()) if isinstance(sample, pd.DataFrame) else {"X": sample}
    dates = [str(name) for name, each in values.items() if each.dtype.kind in "mM"]
    if not dates or not holds_own_code(request.model):
        return dates
    options = options_of(request)
    with options.root.named_in_errors():
        context = scratch_context(replace(request, initial_types=initial_types_of(sample)), options)
        table = emit_inputs_and_model(replace(context, is_dry_run=True), sample, names_are_arbitrary=False)[0]
    read = [each.name for each in table.columns if each.source in context.log.dates_read]
    return [] if read and not isinstance(sample, pd.DataFrame) else [name for name in dates if name not in read]


def _describe_inputs(context: Context, table: Table) -> ModelInputs:
    names: list[Sequence[str] | None]
    if len(context.inputs) > 1 or table.is_frame:
        names = [[each.original_name] if table.names else None for each in context.inputs]
    else:
        known = table.names or column_names(descendants(context.request.model))
        names = [known if known and len(known) == len(table) else None]
    dates = {i for i, column in enumerate(table.columns) if column.source in context.log.dates_read}
    dtype = {Precision.FLOAT: F32, Precision.DOUBLE: F64}.get(context.precision)
    return ModelInputs(context.graph, [each.declared for each in context.inputs], names, len(table), dates, dtype)


def _trees_with_offset(context: Context) -> EmittedTrees | None:
    found = next((each for uses in context.log.trees.values() for each in uses if each.offset is not None), None)
    if found is None and context.options.is_set("offset"):
        raise OptionError(
            "the option 'offset' needs a booster as the whole model or as its last step. Export each booster by itself."
        )
    return found


def _require_leaves(context: Context, outputs: Sequence[Output]) -> None:
    """Inside a meta-estimator, skl2onnx ignores the option for the models that have a `decision_path`, and so do we."""
    if any(output.name == "decision_leaf" for output in outputs):
        return
    for node in context.options.nodes:
        toolkit = tree_toolkit_of(node.model) if node.options.get("decision_leaf") else None
        if toolkit and {*toolkit.extra_options(node.model)} & {*LEAF_OPTIONS} == {"decision_leaf"}:
            raise OptionError(
                f"the option 'decision_leaf' needs {node.label} as the whole model or as its last step. "
                "Export it by itself."
            )


def _usable_target(context: Context, sample: Any, names_are_arbitrary: bool) -> Target:
    target, options = context.graph.target, context.options
    # Plain skl2onnx writes older opsets for scikit-learn's own trees, so those are tried, and checked at the end.
    used = toolkits_among(node.model for node in options.nodes)
    has_booster = any(isinstance(each, TreeToolkit) and not each.is_known_to_skl2onnx for each in used)
    if target.opset < MIN_OPSET and (options.has_plugin_options or has_booster):
        raise opset_too_low_error(target.opset)
    if target.ml_opset < 5:
        return target
    # ai.onnx.ml 5 drops the older tree operators, so it suits the file only if no tree model needs one of them.
    if any(node.options.get("trees") == "accelerated" for node in options.nodes):
        return replace(target, ml_opset=3)
    log = ConversionLog()
    dry_run = replace(context, graph=Graph.scratch(target), log=log, is_dry_run=True)
    emit_inputs_and_model(dry_run, sample, names_are_arbitrary)
    has_multi_value_leaves = any(ensemble.trees.values.shape[1] > 1 for ensemble in log.ensembles.values())
    has_delegated_trees = any(map(holds_trees, log.delegated))
    return replace(target, ml_opset=3) if has_multi_value_leaves or has_delegated_trees else target
