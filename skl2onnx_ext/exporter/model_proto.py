"""The second half of an export: the `ModelProto`, with its metadata, checked before it is returned."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import skl2onnx
from onnx import helper

from ..converters.builtin import REGISTRY
from ..converters.predictions import Output
from ..lowering.plan import to_json
from ..onnx_utils import metadata
from ..onnx_utils.accelerator import DOMAIN
from ..onnx_utils.protos import FUNCTIONS_IR_VERSION, ML, rename_in_graph, sink_initializers
from ..readers import boosters_among
from ..registrations import registered_base
from ..request import skl2onnx_api
from ..request.opsets import opsets_needed
from ..request.training_columns import column_names
from ..utils.class_names import isinstance_by_name, package_of
from ..utils.versions import VERSION, version_of
from .export import Export
from .final_check import require_allowed_operators, require_loadable


def to_model_proto(export: Export, name: str, doc_string: str) -> onnx.ModelProto:
    context = export.context
    if re.fullmatch("[0-9a-f]{32}", name):  # the random name of `convert_sklearn` would give new bytes each time
        name = f"ONNX({type(context.request.model).__name__})"
    model = onnx.ModelProto(
        producer_name=skl2onnx.__producer__,
        producer_version=skl2onnx.__producer_version__,
        domain=skl2onnx.__domain__,
        model_version=skl2onnx.__model_version__,
        doc_string=doc_string,
        functions=context.graph.functions,
    )
    model.graph.name = name
    _fill_graph(export, model.graph)
    opsets = opsets_needed(context.graph, model.graph.node)
    model.opset_import.extend(helper.make_opsetid(domain, version) for domain, version in opsets.items())
    ir_version = 10 if opsets.get(ML, 0) >= 5 else FUNCTIONS_IR_VERSION if DOMAIN in opsets else 4
    model.ir_version = max(skl2onnx_api.internals().ir_versions[opsets[""]], ir_version)
    metadata.write(model, **_metadata(export, [each.name for each in model.graph.input]))
    with context.options.root.named_in_errors():
        require_allowed_operators(model, context.request)
        require_loadable(model, context.graph.target.opset)
    return model


def _fill_graph(export: Export, proto: onnx.GraphProto) -> None:
    """Copies the live nodes, and gives the outputs their public names."""
    graph, inputs = export.context.graph, [each.declared for each in export.context.inputs]
    not_computed = {tensor.name for tensor in graph.initializers} | {each.name for each in inputs}
    new_names: dict[str, str] = {}
    for output in export.outputs:
        value = output.value
        if value.name in not_computed or value.name in new_names:  # each output needs a node of its own
            value = graph.emit_node("Identity", [value], value.dtype, value.width)
        new_names[value.name] = output.name
        proto.output.append(helper.make_value_info(value.name, _with_batch_size(output, inputs[0])))
    nodes, tensors = graph.live_nodes(list(new_names))
    proto.node.extend(nodes)
    proto.initializer.extend(tensors)
    proto.input.extend(inputs)
    output_names = set(new_names.values())

    def new_name(name: str) -> str:
        if name in output_names and name not in new_names:  # as in skl2onnx, the input is renamed and not the output
            new_names[name] = export.topology.unique_name(name)
        return new_names.get(name, name)

    rename_in_graph(proto, new_name)
    sink_initializers(proto)


def _with_batch_size(output: Output, first_input: onnx.ValueInfoProto) -> onnx.TypeProto:
    """The output's type, with a fixed number of rows if the input has one."""
    input_dims, onnx_type = first_input.type.tensor_type.shape.dim, onnx.TypeProto()
    onnx_type.CopyFrom(output.type)
    unknown = [dim for dim in onnx_type.tensor_type.shape.dim if not dim.dim_value]
    if input_dims and input_dims[0].dim_value and output.has_rows and len(unknown) == 1:
        unknown[0].dim_value = input_dims[0].dim_value
    return onnx_type


def _metadata(export: Export, input_names: Sequence[str]) -> dict[str, Any]:
    """See `onnx_utils.metadata` for the format."""
    nodes = export.context.options.nodes
    packages = ["skl2onnx", "onnx", "sklearn", *(each.package for each in boosters_among(node.model for node in nodes))]
    registered = (base for node in nodes if (base := registered_base(type(node.model))))
    packages += [name for name in map(package_of, registered) if version_of(name) != "unknown"]
    options = {
        node.path: {name: value for name, value in node.explicit.items() if name not in ("zipmap", "check")}
        for node in nodes
    }
    plans = Counter(export.context.log.plans.values())
    return {
        "versions": {"skl2onnx_ext": VERSION, **{package: version_of(package) for package in packages}},
        "options": {path: each for path, each in options.items() if each},
        "inputs": [
            {"name": name, "columns": each} for name, each in zip(input_names, _input_columns(export), strict=True)
        ],
        "classes": export.classes,
        **_target_names(REGISTRY.final_estimator(export.context.request.model), export.outputs[0].value.width),
        "plans": [{"step": path, "models": count, **to_json(plan)} for (path, plan), count in plans.items()],
    }


def _target_names(model: Any, width: int) -> dict[str, list[Any]]:
    """The keys of a `MultiOutput` over a dict, if each names one column."""
    is_named = isinstance_by_name(model, "skl2onnx_ext.MultiOutput") and isinstance(model.models, Mapping)
    return {"targets": list(model.models)} if is_named and len(model.models) == width else {}


def _input_columns(export: Export) -> list[Sequence[str] | None]:
    context, table = export.context, export.table
    if len(context.inputs) > 1 or table.is_frame:
        return [[each.original_name] if table.names else None for each in context.inputs]
    names = table.names or column_names(context.registry.descendants(context.request.model))
    return [names if names and len(names) == len(table) else None]
