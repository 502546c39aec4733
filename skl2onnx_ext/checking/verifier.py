"""`verify`: runs the file and the model on the given rows and on synthetic ones, and reports the differences."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from ..errors import ColumnTypeError, ExportError, InputError, OptionError
from ..frontend.describe import describe_for_checks
from ..frontend.options import PLUGIN_OPTIONS
from ..frontend.own_code.calling import is_function, scoring_function
from ..frontend.reading import parse_once
from ..frontend.sample import read_sample, rounded_to_float
from ..onnx_utils import metadata
from ..onnx_utils.accelerator import has_accelerated_nodes, installed_library
from ..onnx_utils.files import ModelSource, read_onnx
from ..probing.data import take_rows
from ..program.function_reference import FunctionReference
from ..program.program import Program
from ..program.reference import reference_of
from ..registry.lookup import standalone_toolkit_of
from ..registry.model_files import as_model
from ..registry.scoring_function import paths_by_column
from ..registry.side_effects import side_effects_undone
from ..registry.structure import holds_trees
from ..serving.outputs import EXPLANATIONS, standard_names
from ..serving.signature import input_specs
from ..serving.tensors import tensors_for, with_flat_rows
from ..utils.frames import FrameKind
from .batches import Budget, GivenRows
from .compare import compare
from .expected import with_expected
from .file_categories import categories_in
from .onnx_model import IncomparableError, OnnxModel
from .python_inputs import as_declared, in_training_order
from .report import NOT_INSTALLED, Report
from .special_faults import with_recorded_rejections

_BUDGET = Budget(
    random_rows=500,
    special_rows=500,
    listed_rows=5000,
    splits=200_000,
    attempts=8,
    retries=31,
    rejected_rows=100,
    small_calls=5000,
    values_per_batch=4_000_000,
    searches=True,
)
#: Every row runs through every tree, so a model with many trees gets fewer splits, but never below the minimum.
_SPLITS_TIMES_TREES, _MIN_SPLITS = 10**8, 20_000
#: Outputs are compared as dense matrices, which a large vocabulary makes too large for many rows.
_WIDE_OUTPUT, _MAX_OUTPUT_VALUES = 1000, 10**7


def verify(
    model: Any,
    onx: ModelSource,
    X: Any,
    *,
    made_up_rows: bool = True,
    tolerance: float | None = None,
    all_splits: bool = False,
    expected: Any = None,
) -> Report:
    """Compares every output of an ONNX file from any converter with its Python model.

    Besides the rows of `X` it tries synthetic ones, unless `made_up_rows` is false: on both sides of each split, and
    with special values. A very large model gets a sample of its splits, unless `all_splits` is true. `tolerance` is
    the error allowed relative to the largest prediction. By default each prediction is judged on its own scale.
    `expected` has predictions for `X` that were made elsewhere, with which the file is compared too.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise OptionError(f"tolerance must be a finite number from 0 up, not {tolerance!r}.")
    proto = read_onnx(onx)
    model = as_model(model)
    if facts := metadata.read(proto).get("function"):
        model, X, kind = _as_function(model, X, facts)
    elif is_function(model):
        raise InputError("The file was not exported from a function. Give the model that it came from.")
    else:
        X, kind = read_sample(with_flat_rows(input_specs(proto), X))
    with side_effects_undone(model):
        report = _verify(model, proto, X, kind, made_up_rows, tolerance, all_splits)
    return report if expected is None or report.problem else with_expected(report, proto, X, expected, tolerance)


def _as_function(model: Any, X: Any, facts: Mapping[str, Any]) -> tuple[Any, Any, FrameKind]:
    if not is_function(model):
        raise InputError(f"The file was exported from a function, and not from a {type(model).__name__}. Give that.")
    function, X, kind = scoring_function(model, X, facts["takes"])
    function.scores_first_row = facts["scores_first_row"]
    if facts["keys"] and not function.paths:
        function.paths = paths_by_column(facts["keys"])
    return function, X, kind


def _verify(
    model: Any,
    proto: onnx.ModelProto,
    X: Any,
    kind: FrameKind,
    made_up_rows: bool,
    tolerance: float | None,
    all_splits: bool,
) -> Report:
    X = toolkit.select_columns(model, X) if (toolkit := standalone_toolkit_of(model)) else in_training_order(model, X)
    specs = input_specs(proto)
    tensors_for(specs, X)  # names a missing column before the model can fail on it
    if X.shape[0] == 0:
        raise InputError("X has no rows. Give at least one.")
    options, declared = metadata.options_in(proto), as_declared(X, specs)
    python, library = reference_of(model, options=options, frame_kind=kind), installed_library()
    if facts := metadata.read(proto).get("function"):
        roles = zip(standard_names(proto, options), proto.graph.output, strict=True)
        outputs = {role: each.type for role, each in roles if role not in EXPLANATIONS}
        python = FunctionReference(model, frame_kind=kind, outputs=outputs, none_columns=facts["none_only"])
    try:
        file = OnnxModel.load(proto, python)
        file = file.with_accelerator(library) if library else file
        program, notes = _describe(model, proto, declared, kind)
        program = program and with_recorded_rejections(program, set(metadata.read(proto).get("unreadable", ())))
        if options.get("precision") == "float" and (not program or program.root.precision.float32_only):
            python = replace(python, prepare=rounded_to_float)
        notes *= made_up_rows
        if X.shape[0] > (limit := max(_MAX_OUTPUT_VALUES // file.output_width, 1)) and file.output_width > _WIDE_OUTPUT:
            X, declared = (take_rows(each, np.arange(limit)) for each in (X, declared))
            notes.append(f"The output is wide, so only the first {limit} rows of X were compared.")
        rows, budget = GivenRows(X, declared, with_synthetic=made_up_rows), _budget(program, all_splits)
        report = compare(program, python, file, rows, budget, tolerance)
    except IncomparableError as error:
        return Report(X.shape[0], problem=str(error))
    not_used = NOT_INSTALLED if has_accelerated_nodes(proto) else None
    accelerator = library.instruction_set if library and file.accelerated_session else not_used
    return replace(report, notes=[*notes, *report.notes], accelerator=accelerator)


def _describe(model: Any, proto: onnx.ModelProto, X: Any, kind: FrameKind) -> tuple[Program | None, list[str]]:
    """With the file's options. Categories that neither the model nor `X` gives come from the file."""
    recorded = metadata.read(proto).get("options", {})
    options = {path: {name: each[name] for name in each if name in PLUGIN_OPTIONS} for path, each in recorded.items()}
    try:
        with parse_once():
            try:
                return describe_for_checks(model, X, options, kind), []
            except OptionError:  # they name the steps of a different model
                options.clear()
            except ColumnTypeError:
                whole = options.setdefault("", {})
                whole["categories"] = {**categories_in(proto, X), **whole.get("categories", {})}
            return describe_for_checks(model, X, options, kind), []
    except ExportError as error:
        note = f"No synthetic rows reach the splits, because the model could not be read. {error}"
        return None, [note] * holds_trees(model)


def _budget(program: Program | None, all_splits: bool) -> Budget:
    n_trees = sum(each.trees.n_trees for each in (program.ensembles.values() if program else ())) or 1
    affordable = int(np.clip(_SPLITS_TIMES_TREES // n_trees, _MIN_SPLITS, _BUDGET.splits))
    return replace(_BUDGET, splits=2**62 if all_splits else affordable)
