"""The result of each step as a named value in the file, for `intermediate=True` and `collect_intermediate_steps`."""

from contextlib import suppress
from dataclasses import replace

from ..errors import ExportError
from ..ir.table import Table
from ..lowering.features.materialize import emit_columns
from ..lowering.guards.outputs import tensors_with_rows
from ..onnx_utils.builder import Value, value_info
from ..onnx_utils.skl2onnx_api import DeclaredTopology
from ..program.program import Program
from ..utils.arrays import F32, F64


def with_step_results(program: Program, topology: DeclaredTopology) -> Program:
    """Declares an operator for each transformer that holds no other, and for a last step that predicts."""
    graph, kept = program.graph, []
    dtype = F64 if any(output.value.dtype == F64 for output in program.outputs) else F32
    for step in {id(each.node.model): each for each in program.steps}.values():
        results: list[Value] = []
        if isinstance(step.result, Table) and not step.node.children:
            with suppress(ExportError):  # it gives text, or only trees can follow it
                results = [emit_columns(step.result.numbers().columns, dtype, F64)]
        elif step is program.steps[-1] and not isinstance(step.result, Table):
            results = list(tensors_with_rows(program.outputs))
        if named := [graph.emit_node("Identity", [each], each.dtype, each.width) for each in results]:
            topology.add_operator(step.node.model, [value_info(each, None) for each in named])
            kept += [each.name for each in named]
    return replace(program, kept_values=tuple(kept))
