"""One export: describe, lower, compare. skl2onnx starts it when it parses the model, and finishes it later."""

import re
import warnings
from dataclasses import dataclass, replace

import onnx

from ..accelerating import accelerate
from ..checking.explained_scores import with_measured_scores
from ..checking.export_check import check_export
from ..checking.rounding_errors import with_rounding_errors
from ..doctor import apply_fixes
from ..errors import ExportError, OptionError
from ..frontend.describe import Sample, describe
from ..frontend.inputs import initial_types_of, normalize_initial_types
from ..frontend.interface import Declared, interface_of_skl2onnx, kept_inputs
from ..frontend.options import ResolvedOptions, for_skl2onnx
from ..frontend.reading import parse_once
from ..lowering.lower import lower
from ..onnx_utils import skl2onnx_api
from ..onnx_utils.opsets import MIN_OPSET, requested_opset
from ..onnx_utils.skl2onnx_api import DeclaredTopology, Names, Request
from ..program.estimator_tree import EstimatorNode
from ..registry.lookup import standalone_toolkit_of
from ..registry.side_effects import side_effects_undone
from .final_check import require_allowed_operators, require_loadable
from .intermediate import with_step_results

#: Of lowering and checking. Each but the last may add guards; see `checking/special_faults.py`.
_MAX_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Export:
    request: Request
    sample: Sample
    names: Names
    #: Empty unless the file keeps the outputs that plain skl2onnx declares; see `frontend/interface.py`.
    declared_outputs: Declared
    topology: DeclaredTopology


def start_export(request: Request, sample: Sample) -> Export:
    """Finds the inputs. For a sample, the request comes with the types that skl2onnx has guessed."""
    with side_effects_undone(request.model), parse_once():
        interface = interface_of_skl2onnx(request, ResolvedOptions(request))
    rows = sample.rows
    if toolkit := standalone_toolkit_of(request.model):
        needed = toolkit.select_columns(request.model, rows)  # also refuses a model that it cannot read
        rows = needed if sample.gives_types else rows
    with EstimatorNode(request.model, "", None).named_in_errors():
        types = initial_types_of(rows) if sample.gives_types else normalize_initial_types(request.initial_types)
    if sample.gives_types and interface.outputs:
        types = kept_inputs(types, request.initial_types, rows)
    request = replace(request, initial_types=types)
    topology = skl2onnx_api.declare_topology(request)
    names = replace(topology.names, input_names=interface.input_names or topology.names.input_names)
    return Export(request, replace(sample, rows=rows), names, interface.outputs, topology)


def finish_export(export: Export, name: str, doc_string: str, keeps_steps: bool) -> onnx.ModelProto:
    model = export.request.model
    if re.fullmatch("[0-9a-f]{32}", name):  # the random name of `convert_sklearn` would give new bytes each time
        name = f"ONNX({type(model).__name__})"
    with side_effects_undone(model), EstimatorNode(model, "", None).named_in_errors():
        try:
            return _compile(export, name, doc_string, keeps_steps)
        except ExportError as error:
            is_limited = isinstance(error, OptionError) or requested_opset(export.request.target_opset) < MIN_OPSET
            if export.declared_outputs and is_limited:
                return _checked_graph_of_skl2onnx(export, name, doc_string, error)
            raise


def _compile(export: Export, name: str, doc_string: str, keeps_steps: bool) -> onnx.ModelProto:
    request, rows = export.request, export.sample.rows
    program = describe(request, export.sample, export.names, export.declared_outputs)
    program = with_measured_scores(with_rounding_errors(program, rows), rows)
    if keeps_steps:
        program = with_step_results(program, export.topology)
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        model = lower(program, name, doc_string)
        if not keeps_steps and any(node.options.get("trees") == "accelerated" for node in program.nodes):
            model = accelerate(model)
        require_allowed_operators(model, request)
        require_loadable(model, program.graph.target.opset)
        is_checked = program.root.options.get("check", True)
        if not (added := is_checked and check_export(program, model, rows, bool(rounds_left))):
            break
        program = replace(program, rejections=(*program.rejections, *added))
    return model


def _checked_graph_of_skl2onnx(export: Export, name: str, doc_string: str, error: ExportError) -> onnx.ModelProto:
    """For a model without trees whose opset or list of operators rules out our nodes, as `error` says."""
    unlimited = replace(export.request, target_opset=None, white_op=None, black_op=None)
    program = describe(unlimited, export.sample, export.names, export.declared_outputs)
    if program.contributions is not None:  # skl2onnx's graph would lack them
        raise error
    plain = replace(export.request, options=for_skl2onnx(export.request.options))
    try:
        model = apply_fixes(skl2onnx_api.convert(plain, name, doc_string))[0]
    except Exception as cause:  # its converters raise anything
        raise error from cause
    if program.root.options.get("check", True):
        check_export(program, model, export.sample.rows)
    if program.rejections:
        warnings.warn(
            f"The file of {program.root.label} does not reject the rows that Python rejects, because target_opset, "
            "white_op or black_op rules out the nodes for that.",
            stacklevel=7,
        )
    return model
