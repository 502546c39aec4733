"""`lower`: from a `Program` to the `ModelProto`, with its metadata."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import onnx
from onnx import helper

from ..errors import OptionError
from ..onnx_utils import metadata, regions, skl2onnx_api
from ..onnx_utils.opsets import opsets_needed
from ..onnx_utils.protos import ML, live_nodes, rename_in_graph, sink_initializers
from ..program.predictions import Output
from ..program.program import Program
from .contributions.output import emit_contributions
from .contributions.reasons import define_reasons
from .file_metadata import fields_of, fields_of_contributions
from .guards import emit_guarded_outputs
from .layouts import LAYOUTS, with_offset
from .layouts.matrix import matrix_rejections
from .trees import LoweredTrees, lower_trees_of


def lower(program: Program, name: str, doc_string: str = "") -> onnx.ModelProto:
    with program.root.named_in_errors():
        lowered = lower_trees_of(program)
        if (contributions := program.contributions) is not None:
            program.graph.define(contributions.values, lambda: emit_contributions(contributions, lowered))
            if contributions.reasons is not None:
                define_reasons(program, contributions, contributions.reasons)
            program.graph.sort_nodes()
        outputs = program.graph.cached(("guards", program.rejections), lambda: _emit_guarded(program))
        guards = {"has_guards": True} if outputs != program.outputs else {}
        return _model_proto(replace(program, outputs=outputs), lowered, name, doc_string, **guards)


def _emit_guarded(program: Program) -> tuple[Output, ...]:
    rejections = list(program.rejections)
    if program.root.layout == "matrix":
        rejections += matrix_rejections(program.inputs, [each.value.name for each in program.outputs])
    return tuple(emit_guarded_outputs(program, rejections))


def _model_proto(
    program: Program, lowered: Sequence[LoweredTrees], name: str, doc_string: str, **fields: Any
) -> onnx.ModelProto:
    skl2onnx = skl2onnx_api.package()
    model = onnx.ModelProto(
        producer_name=skl2onnx.__producer__,
        producer_version=skl2onnx.__producer_version__,
        domain=skl2onnx.__domain__,
        model_version=skl2onnx.__model_version__,
        doc_string=doc_string,
        functions=program.graph.functions,
    )
    model.graph.name = name
    entries, names = _fill_graph(program, model.graph)
    if methods := regions.regions_to_json(model.graph, program.graph.regions.values(), names):
        fields[regions.FIELD] = methods
    if program.contributions is not None:
        fields |= fields_of_contributions(program.contributions, names)
    opsets = opsets_needed(program.graph, model.graph.node)
    model.opset_import.extend(helper.make_opsetid(domain, version) for domain, version in opsets.items())
    ir_version = 10 if opsets.get(ML, 0) >= 5 else 4
    model.ir_version = max(skl2onnx_api.internals().ir_versions[opsets[""]], ir_version)
    metadata.write(model, **fields_of(program, entries, lowered), **fields)
    return model


def _fill_graph(program: Program, proto: onnx.GraphProto) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Copies the live nodes, and names inputs and outputs. Returns the inputs' metadata, and each new name."""
    graph, inputs = program.graph, program.inputs
    not_computed = {tensor.name for tensor in graph.initializers} | {each.name for each in inputs.declared}
    names: dict[str, str] = {}
    for output in program.outputs:
        value = output.value
        if value.name in not_computed or value.name in names:  # each output needs a node of its own
            value = graph.emit_node("Identity", [value], value.dtype, value.width)
        names[value.name] = output.name
        proto.output.append(helper.make_value_info(value.name, _with_batch_size(output, inputs.n_rows)))
    layout = LAYOUTS[program.root.layout](program, [*names, *program.kept_values])
    entries = layout.entries
    if (trees := program.trees_with_offset) is not None and trees.offset is not None:
        layout = with_offset(layout, trees.offset, inputs.n_rows, program.root.layout == "flat")
    names.update({each.name: e["name"] for each, e in zip(layout.inputs, layout.entries, strict=True) if "name" in e})
    nodes, needed = live_nodes(layout.nodes, [*(each.name for each in proto.output), *program.kept_values])
    proto.input.extend(layout.inputs)
    proto.node.extend(nodes)
    proto.initializer.extend(tensor for tensor in graph.initializers if tensor.name in needed)
    names = _rename(program, proto, names)
    sink_initializers(proto)
    return [{"name": each.name, **entry} for each, entry in zip(proto.input, entries, strict=False)], names


def _rename(program: Program, proto: onnx.GraphProto, public_names: Mapping[str, str]) -> dict[str, str]:
    """Any other value that has one of the public names gets a new one. In skl2onnx, too, that may be an input."""
    names, taken = dict(public_names), Counter(public_names.values())
    for name in (name for name, count in taken.items() if count > 1 or not name):
        raise OptionError(
            f"the file cannot have an input named {name!r}: that name is empty, or another input or output has it. "
            "Rename the column, rename the outputs with `final_types`, or use inputs='columns'."
        )

    def new_name(name: str) -> str:
        if name in taken and name not in names:
            names[name] = name
            while names[name] in taken:
                names[name] = program.graph.unique_name(name)
        return names.get(name, name)

    rename_in_graph(proto, new_name)
    return names


def _with_batch_size(output: Output, n_rows: int | None) -> onnx.TypeProto:
    """The output's type, with a fixed number of rows if the input has one."""
    onnx_type = onnx.TypeProto()
    onnx_type.CopyFrom(output.type)
    unknown = [dim for dim in onnx_type.tensor_type.shape.dim if not dim.dim_value]
    if n_rows and output.has_rows and len(unknown) == 1:
        unknown[0].dim_value = n_rows
    return onnx_type
