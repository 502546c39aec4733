"""The check that every export makes before it returns: `verify`'s comparison with a small budget."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx
import pandas as pd

from ..casts import RoundToFloat
from ..errors import InputError, MismatchError, short_message
from ..frontend.describe import Export
from ..probing.predictions import Predictions
from ..probing.probes import take_rows, width_of
from ..program.reference import Reference, reference_of
from ..registry.lookup import entry_of, is_tree_model
from ..registry.structure import descendants, final_estimator, first_estimator
from ..registry.training_columns import column_names
from ..serving.signature import InputSpec, Signature, signature_of
from ..utils.arrays import OBJECT
from .batches import Batch, BatchMaker, Budget
from .contributions import require_additive
from .conversion import Conversion, model_specs
from .onnx_model import IncomparableError, LayoutError, OnnxModel
from .python_inputs import as_declared, in_training_order, with_model_dtypes
from .runner import Result, judge, label_thresholds, run_batches
from .steps import explain
from .tolerance import EXTREME_FACTOR, Tolerance, default_tolerance, uniform_tolerance
from .usage import ModelUsage, usage_of

_MAX_GIVEN_ROWS = 200
_BUDGET = Budget(
    random_rows=64,
    special_rows=24,
    listed_rows=64,
    splits=120,
    attempts=1,
    retries=7,
    small_calls=2,
    values_per_batch=500_000,
)
#: For predictors that another converter computes, often in float32. The check then looks for a wrong formula.
_DELEGATED_TOLERANCE = 1e-3
_HINT = "To export it without this check, pass options={'check': False}."


class _UncheckedError(Exception):
    """The file cannot be compared with the model, which is no sign of a fault."""


def check_export(export: Export, proto: onnx.ModelProto) -> None:
    """Raises a `MismatchError` if the file differs from the model, and warns if the two cannot be compared."""
    context = export.context
    try:
        with context.options.root.named_in_errors():
            _check(export, proto)
    except _UncheckedError as error:
        message = f"The export of {context.node.label} could not be checked against the model. {error} {_HINT}"
        warnings.warn(message, stacklevel=6)


def _check(export: Export, proto: onnx.ModelProto) -> None:
    context, model = export.context, export.context.request.model
    usage, options = (
        usage_of(Conversion(context, export.table)),
        context.log.steps[-1].node.options if context.log.steps else {},
    )
    has_custom_converter = any(context.has_custom_converter(each) for each in context.log.delegated)
    try:
        signature = _by_position(signature_of(proto))
    except InputError as error:
        raise _UncheckedError(str(error)) from error
    try:
        file = replace(OnnxModel.load(proto, model, options), signature=signature)
    except IncomparableError as error:
        # A user's operators may need their own library, and ai.onnx.ml 5 a newer onnxruntime than is installed.
        if has_custom_converter or context.graph.target.ml_opset >= 5:
            raise _UncheckedError(f"In this process {error}") from error
        raise MismatchError(f"{error} {_HINT}") from error
    X, usage = _given_rows(export, model_specs(context)), replace(usage, max_integer=signature.max_integer)
    prepare = partial(_for_python, export=export, usage=usage)
    python = reference_of(
        model, options=options, extras=file.extras, prepare=prepare, frame_kind=context.request.frame_kind
    )
    maker = BatchMaker(python, usage, _BUDGET, X)
    try:
        _compare(export, file, maker)
        if export.contributions is not None:
            require_additive(proto, file, context, export.contributions.margin, maker.X)
    except IncomparableError as error:
        if isinstance(error, LayoutError) and _has_delegated_outputs(export):  # its parser chooses their layout
            raise _UncheckedError(f"Its outputs are not those of `predict`: {error}") from error
        raise MismatchError(f"{error} {_HINT}") from error
    if maker.problem:
        raise _UncheckedError(f"{maker.problem} Give a sample with rows that `predict` takes.")


def _by_position(signature: Signature) -> Signature:
    """The rows here are in the order of the inputs, whatever their columns are called."""
    return replace(signature, specs=[replace(each, columns=[]) for each in signature.specs])


def _compare(export: Export, file: OnnxModel, maker: BatchMaker) -> None:
    ordinary = _ordinary_batches(maker)
    batches = [*ordinary, *maker.special(), *maker.at_splits()]
    if (
        _has_delegated_outputs(export)
        and not batches[0].python.are_probabilities
        and batches[0].python.labels is not None
    ):
        batches = [replace(each, python=replace(each.python, scores=None)) for each in batches]  # it has its own scores
    runs = list(run_batches(file, batches, _BUDGET.small_calls))
    tolerance = _tolerance(export, [each.python for each in batches], len(ordinary), runs[0].branches[0][1].dtype)
    thresholds = label_thresholds(maker.python.model, maker.usage.ensembles)
    for run in runs:
        result = judge(run, tolerance, thresholds)
        if result.differences.any.any():
            _raise_unless_rounding(export, maker.python, result)


def _ordinary_batches(maker: BatchMaker) -> list[Batch]:
    """The sample and random rows. Where Python rejects the sample, the other rows start from the random ones."""
    try:
        given = [Batch(maker.X, replace(maker.python, are_rows_given=True).predict(maker.X))]
    except Exception as error:  # each library has its own exception classes
        if not (random := maker.random(with_examples=True)):
            reason = f"{type(error).__name__}: {short_message(error)}"
            raise _UncheckedError(f"It rejects the sample and synthetic rows ({reason}).") from error
        maker.X = random[0].X
        return random
    return [*given, *maker.random()]


def _tolerance(export: Export, samples: Sequence[Predictions], n_ordinary: int, file_dtype: Any) -> Tolerance:
    context = export.context
    if any(hasattr(each, "predict") and not is_tree_model(each) for each in context.log.delegated):
        return replace(uniform_tolerance(_DELEGATED_TOLERANCE, samples), extreme_factor=EXTREME_FACTOR)
    return default_tolerance(context.request.model, context, samples[:n_ordinary], file_dtype, is_our_file=True)


def _has_delegated_outputs(export: Export) -> bool:
    final = final_estimator(export.context.request.model)
    return any(each is final for each in export.context.log.delegated)


def _raise_unless_rounding(export: Export, python: Reference, result: Result) -> None:
    rows = np.flatnonzero(result.differences.any)
    X = take_rows(result.run.batch.X, rows)
    explanation = explain(export.context, python, X)
    for first in np.flatnonzero(~explanation.is_rounding)[:1]:
        row = result.describe(int(rows[first]))
        lines, place = row.lines(), "a synthetic row" if row.row is None else "a row of the sample"
        spelling = result.missing_text_cause(int(rows[first]), python)
        way_out = "Refit the step with other settings, replace it, or register a correct converter for it"
        error = MismatchError(
            f"the file would not match the Python model, and this is the first step that differs. On {place}, "
            f"Python gives {lines['Python']} and the file {lines['ONNX']}. The row is {{{lines['inputs']}}}. "
            f"{f'Its {spelling}' if spelling else way_out}. {_HINT}"
        )
        error.step = explanation.step[first]
        raise error


def _given_rows(export: Export, specs: Sequence[InputSpec]) -> Any:
    """A bounded part of the sample in the declared dtypes, or a row of placeholders if it does not suit the inputs."""
    sample, table = export.sample, export.table
    if sample is not None and sample.shape[0] and sample.ndim <= 2:
        count = max(min(_MAX_GIVEN_ROWS, _BUDGET.values_per_batch // width_of(sample)), 1)
        X = take_rows(sample, np.unique(np.linspace(0, sample.shape[0] - 1, count).astype(int)))
        if isinstance(X, pd.DataFrame) and width_of(X) != len(table) and set(table.names or "?") <= set(X.columns):
            X = X[list(table.names or ())]
        try:
            if width_of(X) == len(table):
                return as_declared(X, specs, may_widen=True)
        except InputError:
            pass
    text = "a"  # Python would not take empty text for missing, as the file does
    columns = [np.array([text if dtype == OBJECT else 1], dtype) for dtype in (c.source.dtype for c in table.columns)]
    if len(specs) > 1:
        return pd.DataFrame(dict(zip((column.name for column in table.columns), columns, strict=True)))
    return columns[0] if len(specs[0].shape) == 1 else np.column_stack(columns)


def _for_python(X: Any, export: Export, usage: ModelUsage) -> Any:
    """The rows as `predict` takes them. The export accepts more: other names, orders, containers and dtypes."""
    context, model, table = export.context, export.context.request.model, export.table
    if entry_of(first_estimator(model)).takes == "texts":  # it would iterate over the column names of a frame
        return np.asarray(X, OBJECT).ravel()
    names = column_names(descendants(model))
    if isinstance(X, np.ndarray) and X.ndim == 1:
        X = X[:, None]
    if isinstance(X, np.ndarray) and names is not None and len(names) == width_of(X) and not is_tree_model(model):
        X = pd.DataFrame(X, columns=[column.name for column in table.columns]).infer_objects()
    if isinstance(X, pd.DataFrame):
        X = in_training_order(model, with_model_dtypes(X, usage, list(map(str, context.options.categories))))
        if names is not None and hasattr(model, "feature_names_in_") and len(model.feature_names_in_) == X.shape[1]:
            X = X.set_axis(model.feature_names_in_, axis=1)
    return RoundToFloat().transform(X) if context.precision.float32_only else X
