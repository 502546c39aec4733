"""The check that every export makes before it returns: `compare` with a small budget."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx
import pandas as pd

from ..errors import InputError, MismatchError
from ..frontend.sample import rounded_to_float
from ..onnx_utils.protos import ML, nodes_of, opsets_of
from ..onnx_utils.tokenizer import CONTRIB
from ..probing.data import take_rows, width_of
from ..program.parts import Rejection
from ..program.program import Program
from ..program.reference import Reference
from ..registry.lookup import entry_of, is_tree_model
from ..registry.structure import descendants, first_estimator
from ..registry.training_columns import column_names
from ..serving.outputs import EXPLANATIONS
from ..serving.signature import signature_of
from ..utils.arrays import OBJECT
from .batches import Budget, GivenRows
from .compare import NoAcceptedRowsError, NoCounterpartError, UncheckedError, compare
from .evaluation import input_specs_of
from .onnx_model import IncomparableError, OnnxModel
from .python_inputs import as_declared, in_training_order, with_model_dtypes
from .rejected_rows import WRONGLY_ANSWERED
from .report import Report, WrongRow
from .special_faults import Faults
from .summary import NOISE_CAUSE, ROUNDING_CAUSE, TIE_CAUSE
from .tied_steps import require_no_deciding_ties

_MAX_GIVEN_ROWS = 10_000
BUDGET = Budget(
    random_rows=64,
    special_rows=24,
    listed_rows=64,
    splits=120,
    attempts=1,
    retries=7,
    rejected_rows=6,
    small_calls=2,
    values_per_batch=500_000,
    is_one_call=True,
)
_HINT = "To export it without this check, pass options={'check': False}."
_WAYS_OUT = {
    ROUNDING_CAUSE: (
        "Python's own result hangs on the last bits of the value that this step gets. Round that value in the "
        "pipeline, as `np.round(x, 4)` does, or compute it in float64 or before the pipeline, and refit."
    ),
    WRONGLY_ANSWERED: (
        "Give such values a meaning ahead of the step that raises, as an imputer does, or reject them in a function of "
        "the pipeline, as `if (X['age'] < 0).any(): raise ValueError` does."
    ),
    NOISE_CAUSE: "Put a StandardScaler ahead of it and refit, or fit and export it with float64 rows.",
    TIE_CAUSE: "Export with precision='double', which makes such ties rarer, or refit with more trees.",
}
_WAY_OUT = "Refit the step with other settings, replace it, or register a correct converter for it."


def check_export(program: Program, proto: onnx.ModelProto, sample: Any, may_reject: bool = False) -> list[Rejection]:
    """Raises a `MismatchError` if the file differs from the model.

    With `may_reject`, a file that is wrong for some special values instead gets rejections for those, which are
    returned. It must then be lowered and checked again.

    If the two cannot be compared it warns, unless another converter has written nodes that no row has then tried.
    """
    faults = Faults()
    try:
        report = _compare(program, proto, sample, faults)
    except UncheckedError as error:
        if isinstance(error, NoAcceptedRowsError) and program.delegated:
            raise InputError(
                f"the nodes that another converter wrote for {type(program.delegated[0]).__name__} could not be "
                f"checked against the model. {error} {_HINT}"
            ) from error
        message = f"The export of {program.root.label} could not be checked against the model. {error} {_HINT}"
        warnings.warn(message, stacklevel=8)
    except NoCounterpartError:
        return []
    except IncomparableError as error:
        raise MismatchError(f"{error} {_HINT}") from error
    else:
        if report.problem:
            raise MismatchError(f"{report.problem} {_HINT}")
        if not report.ok and not (may_reject and faults.found):
            raise _mismatch_error(report.examples[0])
    return faults.as_rejections(program)


def _compare(program: Program, proto: onnx.ModelProto, sample: Any, faults: Faults) -> Report:
    file, (python, rows) = _load(program, proto), python_and_rows(program, sample)
    require_no_deciding_ties(program, python, rows.given)
    return compare(program, python, file, rows, BUDGET, faults=faults)


def python_and_rows(program: Program, sample: Any) -> tuple[Reference, GivenRows]:
    given = _given_rows(program, sample)
    X, python = (
        _placeholder_row(program) if given is None else given,
        replace(program.reference, prepare=partial(_for_python, program)),
    )
    return python, GivenRows(X, X, are_sample=True, are_placeholders=given is None)


def _load(program: Program, proto: onnx.ModelProto) -> OnnxModel:
    """The rows here are in the order of the inputs, whatever their columns are called."""
    try:
        signature = signature_of(proto)
        file = OnnxModel.load(proto, program.reference)
    except InputError as error:
        raise UncheckedError(str(error)) from error
    except IncomparableError as error:
        # Other operators may need their own library, and ai.onnx.ml 5 a newer onnxruntime than is installed.
        is_builtin = {node.domain for node in nodes_of(proto)} <= {
            "",
            ML,
            CONTRIB,
            *(f.domain for f in proto.functions),
        }
        if (
            not is_builtin
            or any(map(program.has_custom_converter, program.delegated))
            or opsets_of(proto).get(ML, 0) >= 5
        ):
            raise UncheckedError(f"In this process {error}") from error
        raise
    return replace(file, signature=replace(signature, specs=[replace(each, columns=[]) for each in signature.specs]))


def _mismatch_error(row: WrongRow) -> MismatchError:
    lines, place = row.lines(), "a synthetic row" if row.row is None else "a row of the sample"
    error = MismatchError(
        f"the file would not match the Python model, and this is the first step that differs. On {place}, "
        f"Python gives {lines['Python']} and the file {lines['ONNX']}. The row is {{{lines['inputs']}}}. "
        f"{f'Likely cause: {row.cause}. ' if row.cause else ''}"
        f"{_WAYS_OUT.get(row.cause or '', _WAY_OUT)} {_HINT}"
    )
    error.step = row.step
    return error


def _given_rows(program: Program, sample: Any) -> Any:
    """A bounded part of the sample in the declared dtypes, or None if it does not suit the inputs."""
    if sample is None or not sample.shape[0] or sample.ndim > 2:
        return None
    width = max(width_of(sample), *(each.value.width for each in program.outputs if each.role not in EXPLANATIONS))
    count = max(min(_MAX_GIVEN_ROWS, BUDGET.values_per_batch // width), 1)
    X = input_columns_of(program, take_rows(sample, np.unique(np.linspace(0, sample.shape[0] - 1, count).astype(int))))
    try:
        return as_declared(X, input_specs_of(program), may_widen=True) if width_of(X) == program.inputs.width else None
    except InputError:
        return None


def input_columns_of(program: Program, X: Any) -> Any:
    """With `initial_types`, a sample may have more."""
    names = program.inputs.table.names or "?"
    has_more = isinstance(X, pd.DataFrame) and width_of(X) != program.inputs.width and set(names) <= set(X.columns)
    return X[list(names)] if has_more else X


def _placeholder_row(program: Program) -> Any:
    table, specs = program.inputs.table, input_specs_of(program)
    text = "a"  # Python would not take empty text for missing, as the file does
    columns = [np.array([text if dtype == OBJECT else 1], dtype) for dtype in (c.source.dtype for c in table.columns)]
    if len(specs) > 1:
        return pd.DataFrame(dict(zip((column.name for column in table.columns), columns, strict=True)))
    return columns[0] if len(specs[0].shape) == 1 else np.column_stack(columns)


def _for_python(program: Program, X: Any) -> Any:
    """The rows as `predict` takes them. The export accepts more: other names, orders, containers and dtypes."""
    model, table = program.model, program.inputs.table
    first = first_estimator(model)
    takes = entry_of(first).takes
    if takes == "texts" or (takes == "vector" and width_of(X) == 1):  # it would iterate over the names of a frame
        return np.asarray(X, OBJECT if takes == "texts" else None).ravel()
    names = column_names(descendants(model))
    if isinstance(X, np.ndarray) and X.ndim == 1 and not program.has_custom_converter(first):
        X = X[:, None]
    if isinstance(X, np.ndarray) and names is not None and len(names) == width_of(X) and not is_tree_model(model):
        X = pd.DataFrame(X, columns=[column.name for column in table.columns]).infer_objects()
    if isinstance(X, pd.DataFrame):
        recoded = [str(name) for node in program.nodes for name in node.explicit.get("categories", ())]
        X = in_training_order(model, with_model_dtypes(_with_lists(program, X), program.categories_by_column, recoded))
        if names is not None and hasattr(model, "feature_names_in_") and len(model.feature_names_in_) == X.shape[1]:
            X = X.set_axis(model.feature_names_in_, axis=1)
    return rounded_to_float(X) if program.root.precision.float32_only else X


def _with_lists(program: Program, frame: pd.DataFrame) -> pd.DataFrame:
    """Where a step takes a column of lists, the file takes one text in the place of each."""
    listed = {s.input.columns[0].source for s in program.steps if s.entry.takes == "lists" and s.input.is_vector}
    frame = frame.copy() if listed else frame
    for i, column in enumerate(program.inputs.table.columns):
        if column.source in listed:
            frame.isetitem(
                i, frame.iloc[:, i].astype(object).map(lambda each: [each] if isinstance(each, str) else each)
            )
    return frame
