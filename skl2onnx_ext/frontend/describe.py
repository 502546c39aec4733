"""`describe`: the one walk over a model, from the user's request to a `Program`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from ..errors import OptionError
from ..ir.expressions.expr import inputs_of
from ..ir.precision import Precision
from ..ir.table import Table
from ..onnx_utils.builder import Graph, Target
from ..onnx_utils.opsets import MIN_OPSET, opset_limits, opset_too_low_error
from ..onnx_utils.skl2onnx_api import Names, Request
from ..program.function_reference import FunctionReference
from ..program.inputs import ModelInputs
from ..program.predictions import Output
from ..program.program import Program
from ..program.reference import reference_of
from ..registry.lookup import toolkits_among, tree_toolkit_of
from ..registry.own_code import runs_own_code
from ..registry.structure import descendants, final_estimator
from ..registry.toolkit import TreeToolkit
from ..registry.training_columns import column_names
from ..utils.arrays import F32, F64, OBJECT
from ..utils.frames import FrameKind
from .context import Context
from .contributions.output import declare_contributions
from .inputs import (
    date_inputs,
    emit_date_input,
    emit_input_table,
    graph_input,
    initial_types_of,
    object_columns,
    skl2onnx_type,
)
from .interface import Declared, emit_as_declared
from .matrix_types import require_exact_integers, types_for_matrix
from .options import LEAF_OPTIONS, ResolvedOptions
from .outputs import emit_final_types, emit_model
from .reading import parse_once
from .sample import has_default_index


@dataclass(frozen=True, eq=False)
class Sample:
    #: An array, a sparse matrix or a pandas object. None if the caller gave only `initial_types`.
    rows: Any = None
    kind: FrameKind = FrameKind.PANDAS
    #: The request's `initial_types` come from the rows, and not from the caller.
    gives_types: bool = False


def describe(
    request: Request, sample: Sample, names: Names, declared_outputs: Declared = (), use_custom_converters: bool = True
) -> Program:
    """Only the user's own code can read dates. A column of them that nothing reads is an input of text."""
    options = ResolvedOptions(request)
    with options.root.named_in_errors(), parse_once():
        has_own_code = any(runs_own_code(node.model) for node in options.nodes)
        if not has_own_code:
            options.require_used()
        types = list(request.initial_types)
        dates = date_inputs(sample.rows) if sample.gives_types and not declared_outputs else []
        if options.root.layout == "matrix":
            require_exact_integers(sample.rows, options.root.precision)
            types = types_for_matrix(types, options)
        walk = partial(_walk, request, options, sample, names, declared_outputs, use_custom_converters)
        if has_own_code and dates:
            program = walk(types, dates)
            # If dates that it drops were the only doubles, every step has computed in too wide a type.
            if any(value.dtype == F64 for value in program.inputs.values()):
                return program
        for i in dates:
            types[i] = types[i][0], skl2onnx_type(OBJECT, types[i][1].shape)
        return walk(types, [])


def describe_for_checks(model: Any, X: Any, options: Mapping[Any, Any], kind: FrameKind = FrameKind.PANDAS) -> Program:
    """With our own converters, so that the tree models are read even if the user has registered others for them."""
    request = Request(model, initial_types_of(X), options=options)
    names = Names([f"x{i}" for i in range(len(request.initial_types))], str)
    return describe(request, Sample(X, kind, gives_types=True), names, use_custom_converters=False)


def _walk(
    request: Request,
    options: ResolvedOptions,
    sample: Sample,
    names: Names,
    declared_outputs: Declared,
    use_custom_converters: bool,
    types: Sequence[tuple[str, Any]],
    open_dates: Sequence[int],
) -> Program:
    """The type of each input in `open_dates` depends on whether the code reads it, so until then it has a stand-in."""
    graph = Graph(_target_of(request, options), names.unique_name)
    used_names = [graph.name() if i in open_dates else name for i, name in enumerate(names.input_names)]
    given = [graph_input(*pair, name) for pair, name in zip(types, used_names, strict=True)]
    context = Context(request, options, graph, given, options.root, use_custom_converters=use_custom_converters)
    context.declared_outputs = declared_outputs
    context.has_default_index = has_default_index(sample.rows)
    model, parts = request.model, context.parts
    table = emit_input_table(graph, given, list(descendants(model)), sample.rows, options.categories)
    table = replace(table, names_are_arbitrary=not sample.gives_types, frame_kind=sample.kind)
    result = emit_model(context, table)
    options.require_used()
    _require_leaves(context, result.outputs)
    if options.is_set("offset") and all(call.offset is None for call in parts.trees):
        raise OptionError(
            "the option 'offset' needs a booster as the whole model or as its last step. Export each booster by itself."
        )
    inputs = _inputs_of(context, table, sample.rows, {i: names.input_names[i] for i in open_dates})
    outputs = emit_as_declared(result.outputs, declared_outputs)
    contributions, explaining = declare_contributions(context, inputs)
    last_options = parts.steps[-1].node.options if parts.steps else {}
    outputs = emit_final_types([*outputs, *explaining], request.final_types)
    reference = reference_of(model, options=last_options, frame_kind=sample.kind)
    if result.function is not None:
        by_role = {each.role: each.type for each in outputs[: len(result.outputs)]}
        none_columns = result.function.fields["none_only"]
        reference = FunctionReference(model, frame_kind=sample.kind, outputs=by_role, none_columns=none_columns)
    return Program(
        root=options.root,
        inputs=inputs,
        steps=tuple(parts.steps),
        trees=tuple(parts.trees),
        rejections=tuple(parts.rejections),
        traced_code=tuple(parts.traced_code),
        delegated=tuple(parts.delegated),
        custom=tuple(node.model for node in options.nodes if context.has_custom_converter(node.model)),
        outputs=tuple(outputs),
        classes=result.classes,
        predicts_a_matrix=context.predicts_a_matrix(model),
        contributions=contributions,
        reference=reference,
        function=result.function,
        target_names=parts.result_names.get(id(final_estimator(model))),
        inner_columns=tuple(parts.inner_columns),
    )


def _inputs_of(context: Context, table: Table, sample: Any, open_dates: Mapping[int, str]) -> ModelInputs:
    names: list[Sequence[str] | None]
    if len(context.inputs) > 1 or table.is_frame:
        names = [[each.original_name] if table.names else None for each in context.inputs]
    else:
        known = table.names or column_names(descendants(context.request.model))
        names = [known if known and len(known) == len(table) else None]
    read = {each.source for code in context.parts.traced_code for each in chain(*code.columns.values())}
    read |= {each.parameter.source for each in inputs_of(each.condition for each in context.parts.rejections)}
    dates = {i for i, column in enumerate(table.columns) if column.unsupported_dtype and column.source in read}
    declared = [each.declared for each in context.inputs]
    for i, name in open_dates.items():
        is_read = i in dates if len(declared) > 1 else bool(dates)
        declared[i] = emit_date_input(context.graph, declared[i], name, is_read)
    dtype = {Precision.FLOAT: F32, Precision.DOUBLE: F64}.get(context.precision)
    return ModelInputs(context.graph, table, declared, names, dates, object_columns(table, sample), dtype)


def _target_of(request: Request, options: ResolvedOptions) -> Target:
    opset, ml_opset = opset_limits(request.target_opset)
    # Plain skl2onnx writes older opsets for scikit-learn's own models, so those are tried, and checked at the end.
    used = toolkits_among(node.model for node in options.nodes)
    has_booster = any(isinstance(each, TreeToolkit) and not each.is_known_to_skl2onnx for each in used)
    if opset < MIN_OPSET and has_booster:
        raise opset_too_low_error(opset)
    is_tensor = options.root.options.get("trees") == "tensor"
    return Target(opset, 0 if is_tensor else ml_opset, request.allows, has_coded_text=options.root.layout == "matrix")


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
