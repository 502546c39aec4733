"""`verify`: runs the file and the model on the given rows and on synthetic ones, and reports the differences."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import pandas as pd

from ..casts import RoundToFloat
from ..converters.builtin import REGISTRY
from ..errors import ExportError, InputError, short_message
from ..feeding import InputSpec, feeds, input_specs, positions_for, tensors_for
from ..ir.precision import Precision
from ..onnx_utils import metadata
from ..onnx_utils.files import ModelSource, read_onnx
from ..onnx_utils.protos import nodes_of
from ..onnx_utils.runtime import create_session
from ..readers import library_of
from ..readers.reading import parse_once
from ..request.training_columns import column_names
from ..utils.arrays import F64, DType
from . import predictions
from .column_usage import ColumnUsage, column_usage
from .comparison import Batch, describe_row, scale_of
from .probes import probes_for, rows_of
from .report import Report

_MAX_EXAMPLES = 3
_FLOAT64_TOLERANCE, _FLOAT32_TOLERANCE = 1e-10, 1e-5
#: The steep parts of an isotonic curve magnify rounding errors.
_ISOTONIC_TOLERANCE = 1e-3


class _IncomparableError(Exception):
    """The file gives nothing that could be compared."""


def verify(
    model: Any, onx: ModelSource, X: Any, *, made_up_rows: bool = True, tolerance: float | None = None
) -> Report:
    """Compares an ONNX file from any converter with its Python model.

    Besides the rows of `X` it tries synthetic ones, unless `made_up_rows` is false: on and beside the model's
    thresholds, with missing values, and with each category. `tolerance` is the error allowed, relative to the largest
    prediction.
    """
    proto = read_onnx(onx)
    options = metadata.options_in(proto)
    specs = input_specs(proto)
    X = in_training_order(model, X)
    tensors_for(specs, X)  # names a missing column before the model can fail on it
    if X.shape[0] == 0:
        raise InputError("X has no rows. Give at least one.")
    if _precision(options).float32_only:
        X = RoundToFloat().transform(X)
    try:
        python = predictions.predict_python(model, X, options)
    except Exception as error:  # each library has its own exception classes
        raise InputError(f"The model cannot predict X: {type(error).__name__}: {short_message(error)}") from error
    notes: list[str] = []
    usage: Mapping[int, ColumnUsage] = {}
    try:
        file = _load(proto, model)
        batches = [file.compare(X, python)]
        if made_up_rows:
            narrowed = as_declared(X, specs)
            usage = _usage_or_note(model, narrowed, options, notes)
            batches += _synthetic_batches(file, model, narrowed, usage, options)
    except _IncomparableError as error:
        return Report(X.shape[0], problem=str(error))
    return _report(batches, usage, _default_tolerance(model, options) if tolerance is None else tolerance, notes)


def in_training_order(model: Any, X: Any) -> Any:
    """Some libraries would read a reordered frame by position, and scikit-learn would refuse it."""
    names = column_names(REGISTRY.descendants(model))
    if not isinstance(X, pd.DataFrame) or names is None:
        return X
    try:
        return X.iloc[:, positions_for([InputSpec("X", F64, [None, len(names)], names)], X)[0]]
    except InputError:
        return X


def as_declared(X: Any, specs: Sequence[InputSpec]) -> Any:
    """`X` in the file's dtypes where those are narrower, so that each synthetic value reaches the file unchanged."""

    def narrowed(values: Any, dtype: DType) -> Any:
        is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"
        return values if not is_plain or dtype == F64 or np.can_cast(values.dtype, dtype) else values.astype(dtype)

    tensors_for(specs, X)  # refuses a value that its input cannot hold
    if not isinstance(X, pd.DataFrame):
        return narrowed(X, specs[0].dtype) if len(specs) == 1 else X
    frame = X.copy()
    for spec, positions in zip(specs, positions_for(specs, X), strict=True):
        for i in positions:
            frame.isetitem(i, narrowed(X.iloc[:, i], spec.dtype))
    return frame


@dataclass(frozen=True)
class _File:
    session: Any
    model: Any
    #: With an If, the file may compute a single row differently from a batch.
    has_branches: bool

    def compare(self, X: Any, python: predictions.Predictions) -> Batch:
        got = self._run(predictions.predict_onnx, X, python)
        for name, expected, actual in (("scores", python.scores, got.scores), ("labels", python.labels, got.labels)):
            if expected is not None and actual is not None and expected.shape != actual.shape:
                raise _IncomparableError(
                    f"the file gives {actual.shape[1]} {name} a row, and the model {expected.shape[1]}."
                )
        batch = Batch(X, python, got)
        if not self.has_branches:
            return batch
        return batch.with_worse_of(self._run(predictions.repredict_single_rows, X, got, python))

    def _run(self, predict: Callable[..., predictions.Predictions], *arguments: Any) -> predictions.Predictions:
        try:
            return predict(self.session, self.model, *arguments)
        except InputError:
            raise
        except Exception as error:
            raise _IncomparableError(f"the file fails when it runs: {short_message(error)}") from error


def _load(proto: onnx.ModelProto, model: Any) -> _File:
    try:
        session = create_session(proto)
    except Exception as error:
        raise _IncomparableError(f"the file does not load; `diagnose` tells why. {short_message(error)}") from error
    has_if = any(node.op_type == "If" for node in nodes_of(proto))
    return _File(session, model, has_branches=has_if and not predictions.fixed_batch(session))


def _usage_or_note(model: Any, X: Any, options: Mapping[str, Any], notes: list[str]) -> Mapping[int, ColumnUsage]:
    try:
        with parse_once():
            usage = column_usage(model, X, options.get("categories", {})).columns
    except ExportError as error:
        notes.append(f"No synthetic rows lie on thresholds, because the model could not be read. {error}")
        usage = {}
    width = X.shape[1] if X.ndim == 2 else 1
    return usage or {i: ColumnUsage() for i in range(width)}


def _synthetic_batches(
    file: _File, model: Any, X: Any, usage: Mapping[int, ColumnUsage], options: Mapping[str, Any]
) -> Iterator[Batch]:
    takes_unseen = all(
        library.accepts_unseen_categories(each) for each in REGISTRY.descendants(model) if (library := library_of(each))
    )
    for probe in probes_for(X, usage, takes_unseen):
        try:
            rows = rows_of(X, probe)
            feeds(file.session, rows)
            with np.errstate(all="ignore"):
                python = predictions.predict_python(model, rows, options)
        except Exception:  # the model or the file's types do not take such rows, so there is nothing to compare
            continue
        yield replace(file.compare(rows, python), probe=probe)


def _precision(options: Mapping[str, Any]) -> Precision:
    return Precision.parse(options.get("precision", "auto"))


def _default_tolerance(model: Any, options: Mapping[str, Any]) -> float:
    """The tight one applies only if both the file and Python compute everything in float64."""
    estimators = list(REGISTRY.descendants(model))
    if any(getattr(each, "method", None) == "isotonic" for each in estimators):
        return _ISOTONIC_TOLERANCE
    sums_in_float32 = any(library.sums_in_float32 for each in estimators if (library := library_of(each)))
    has_float32_weights = any(getattr(each, "coef_", np.zeros(1)).dtype != F64 for each in estimators)
    is_float64 = _precision(options).requires_float64 and not sums_in_float32 and not has_float32_weights
    return _FLOAT64_TOLERANCE if is_float64 else _FLOAT32_TOLERANCE


def _report(
    batches: Sequence[Batch], usage: Mapping[int, ColumnUsage], tolerance: float, notes: Sequence[str]
) -> Report:
    scale = scale_of(batches)
    scores = [batch.wrong_scores(tolerance, scale) for batch in batches]
    labels = [batch.wrong_labels(tolerance) for batch in batches]
    wrong = [a | b for a, b in zip(scores, labels, strict=True)]
    cause = None
    if np.concatenate(scores).mean() > 0.9:
        cause = "nearly every row differs: the file has a different link function, base score, column order or model"
    elif not np.concatenate(scores).any():
        cause = "the scores agree, so the file has a different class order or decision threshold"
    found = [
        (batch, int(i))
        for batch, is_wrong in zip(batches, wrong, strict=True)
        for i in np.flatnonzero(is_wrong)[: 1 if batch.probe else _MAX_EXAMPLES]
    ]
    return Report(
        rows_given=len(wrong[0]),
        rows_made_up=sum(map(len, wrong[1:])),
        rows_differing=np.flatnonzero(np.concatenate(wrong)).tolist(),
        labels_differing=np.flatnonzero(np.concatenate(labels)).tolist(),
        largest_error=float(max(batch.errors().max(initial=0) for batch in batches)),
        tolerance=tolerance,
        examples=[describe_row(batch, i, usage, cause) for batch, i in found[:_MAX_EXAMPLES]],
        notes=notes,
    )
