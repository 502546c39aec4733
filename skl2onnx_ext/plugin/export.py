"""One export: describe, lower, compare. skl2onnx calls for the first while it parses, and for the others later."""

import re
from dataclasses import dataclass, replace
from typing import Any

import onnx

from ..checking.export_check import check_export
from ..checking.rounding_errors import with_rounding_errors
from ..frontend.describe import Sample, describe
from ..frontend.inputs import initial_types_of, normalize_initial_types
from ..frontend.interface import kept_inputs, outputs_of_skl2onnx
from ..frontend.options import ResolvedOptions
from ..frontend.reading import parse_once
from ..lowering.lower import lower
from ..onnx_utils import skl2onnx_api
from ..onnx_utils.skl2onnx_api import Request
from ..program.estimator_tree import EstimatorNode
from ..program.program import Program
from ..registry.lookup import standalone_toolkit_of
from ..registry.side_effects import side_effects_undone
from .final_check import require_allowed_operators, require_loadable

#: Of lowering and checking. Each but the last may add guards; see `checking/special_faults.py`.
_MAX_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Export:
    request: Request
    sample: Sample
    program: Program
    #: What skl2onnx's caller gets in place of a parsed model.
    topology: Any


def start_export(request: Request, sample: Sample) -> Export:
    with side_effects_undone(request.model), parse_once():
        declared_outputs = outputs_of_skl2onnx(request, ResolvedOptions(request))
        with EstimatorNode(request.model, "", None).named_in_errors():
            request, sample = _with_input_types(request, sample, keeps_guess=bool(declared_outputs))
        topology = skl2onnx_api.declare_topology(request)
        program = describe(request, sample, topology.names, declared_outputs)
    for output in program.outputs:
        topology.add_output(output.name, output.type)
    return Export(request, sample, program, topology.topology)


def _with_input_types(request: Request, sample: Sample, keeps_guess: bool) -> tuple[Request, Sample]:
    """For a sample, the request comes with the types that skl2onnx has guessed."""
    rows = sample.rows
    if toolkit := standalone_toolkit_of(request.model):
        needed = toolkit.select_columns(request.model, rows)  # also refuses a model that it cannot read
        rows = needed if sample.gives_types else rows
    types = initial_types_of(rows) if sample.gives_types else normalize_initial_types(request.initial_types)
    if sample.gives_types and keeps_guess:
        types = kept_inputs(types, request.initial_types, rows)
    return replace(request, initial_types=types), replace(sample, rows=rows)


def finish_export(export: Export, name: str, doc_string: str) -> onnx.ModelProto:
    program = export.program
    if re.fullmatch("[0-9a-f]{32}", name):  # the random name of `convert_sklearn` would give new bytes each time
        name = f"ONNX({type(program.model).__name__})"
    with side_effects_undone(program.model), program.root.named_in_errors():
        program = with_rounding_errors(program, export.sample.rows)
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            model = lower(program, name, doc_string)
            require_allowed_operators(model, export.request)
            require_loadable(model, program.graph.target.opset)
            is_checked = program.root.options.get("check", True)
            if not (added := is_checked and check_export(program, model, export.sample.rows, bool(rounds_left))):
                break
            program = replace(program, rejections=(*program.rejections, *added))
    return model
