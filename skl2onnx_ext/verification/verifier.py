"""`verify`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..casts import RoundToFloat
from ..doctor import create_session
from ..errors import ExportError, InputError, short_message
from ..feeding import InputSpec, feeds, input_specs, positions_for, tensors_for
from ..onnx_utils import metadata
from ..onnx_utils.files import ModelSource, read_onnx
from ..onnx_utils.protos import nodes_of
from ..request.estimator_tree import descendants
from ..request.inputs import column_names
from ..utils.arrays import F64, DType
from ..utils.class_names import isinstance_by_name
from . import predictions
from .column_usage import ColumnUsage, column_usage
from .comparison import Batch, describe_row, scale_of
from .probes import probes_for, rows_of
from .report import Report

_MAX_EXAMPLES = 3


class _IncomparableError(Exception):
    """The file gives nothing that could be compared."""


def verify(
    model: Any, onx: ModelSource, X: Any, *, made_up_rows: bool = True, tolerance: float | None = None
) -> Report:
    """Compares an ONNX file from any converter with its Python model.

    Besides the rows of `X`, it makes up rows on and beside the model's thresholds, with missing values, and with
    each level. `tolerance` is the error allowed, as a share of the largest prediction.
    """
    proto = read_onnx(onx)
    options = metadata.options_in(proto)
    specs = input_specs(proto)
    X = in_training_order(model, X)
    tensors_for(specs, X)  # names a missing column before the model can fail on it
    if X.shape[0] == 0:
        raise InputError("X has no rows. Give at least one.")
    if options.get("precision") == "float":
        X = RoundToFloat().transform(X)
    try:
        python = predictions.predict_python(model, X, options)
    except Exception as error:  # each library has errors of its own
        raise InputError(f"The model cannot predict X: {type(error).__name__}: {short_message(error)}") from error
    notes: list[str] = []
    asked: Mapping[int, ColumnUsage] = {}
    try:
        file = _File(proto, model)
        batches = [file.compared(X, python)]
        if made_up_rows:
            narrowed = as_declared(X, specs)
            asked = _asked(model, narrowed, options, notes)
            batches += _made_up(file, model, narrowed, asked, options)
    except _IncomparableError as error:
        return Report(X.shape[0], problem=str(error))
    return _report(batches, asked, _default_tolerance(model, options) if tolerance is None else tolerance, notes)


def in_training_order(model: Any, X: Any) -> Any:
    """LightGBM would read a reordered frame by position, and scikit-learn would refuse it."""
    names = column_names(model)
    if not isinstance(X, pd.DataFrame) or names is None:
        return X
    try:
        return X.iloc[:, positions_for([InputSpec("X", F64, [None, len(names)], names)], X)[0]]
    except InputError:
        return X


def as_declared(X: Any, specs: Sequence[InputSpec]) -> Any:
    """In the file's own types where those are narrower, so that each made-up value reaches it unchanged."""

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


class _File:
    def __init__(self, proto: Any, model: Any) -> None:
        try:
            self.session = create_session(proto)
        except Exception as error:
            raise _IncomparableError(f"the file does not load; `diagnose` tells why. {short_message(error)}") from error
        self.model = model
        #: It may answer a single row in another way than a batch.
        self.branches = not predictions.fixed_batch(self.session) and any(
            node.op_type == "If" for node in nodes_of(proto)
        )

    def compared(self, X: Any, python: predictions.Predictions) -> Batch:
        got = self._answers(predictions.predict_onnx, X, python)
        for name, want, given in (("scores", python.scores, got.scores), ("labels", python.labels, got.labels)):
            if want is not None and given is not None and want.shape != given.shape:
                raise _IncomparableError(
                    f"the file gives {given.shape[1]} {name} a row, and the model {want.shape[1]}."
                )
        batch = Batch(X, python, got)
        return (
            batch.or_worse(self._answers(predictions.repredict_single_rows, X, got, python)) if self.branches else batch
        )

    def _answers(self, run: Callable[..., predictions.Predictions], *arguments: Any) -> predictions.Predictions:
        try:
            return run(self.session, self.model, *arguments)
        except InputError:
            raise
        except Exception as error:
            raise _IncomparableError(f"the file fails when it runs: {short_message(error)}") from error


def _asked(model: Any, X: Any, options: Mapping[str, Any], notes: list[str]) -> Mapping[int, ColumnUsage]:
    try:
        asked = column_usage(model, X, options.get("categories", {})).asked
    except ExportError as error:
        notes.append(f"No rows were made up on thresholds, because the model could not be read. {error}")
        asked = {}
    width = X.shape[1] if X.ndim == 2 else 1
    return asked or {i: ColumnUsage() for i in range(width)}


def _made_up(
    file: _File, model: Any, X: Any, asked: Mapping[int, ColumnUsage], options: Mapping[str, Any]
) -> Iterator[Batch]:
    # XGBoost raises on an unseen level, or reads past its stored names where those are not ASCII.
    takes_unseen = not any(
        getattr(each, "enable_categorical", isinstance_by_name(each, "xgboost.Booster")) for each in descendants(model)
    )
    for probe in probes_for(X, asked, takes_unseen):
        try:
            rows = rows_of(X, probe)
            feeds(file.session, rows)
            with np.errstate(all="ignore"):
                python = predictions.predict_python(model, rows, options)
        except Exception:  # the model or the file's types do not take such rows, so no answer can be wrong
            continue
        yield replace(file.compared(rows, python), probe=probe)


def _default_tolerance(model: Any, options: Mapping[str, Any]) -> float:
    members = list(descendants(model))
    adds_in_float = any(isinstance_by_name(each, "xgboost.XGBModel", "xgboost.Booster") for each in members)
    if any(getattr(each, "method", None) == "isotonic" for each in members):
        return 1e-3  # its steep steps magnify rounding
    is_double = options.get("precision") == "double" and not adds_in_float
    return 1e-10 if is_double and all(getattr(each, "coef_", np.zeros(1)).dtype == F64 for each in members) else 1e-5


def _report(
    batches: Sequence[Batch], asked: Mapping[int, ColumnUsage], tolerance: float, notes: Sequence[str]
) -> Report:
    scale = scale_of(batches)
    scores = [batch.wrong_scores(tolerance, scale) for batch in batches]
    labels = [batch.wrong_labels(tolerance) for batch in batches]
    wrong = [a | b for a, b in zip(scores, labels, strict=True)]
    cause = None
    if np.concatenate(scores).mean() > 0.9:
        cause = "nearly every row differs: the file has another link, starting score, order of columns or model"
    elif not np.concatenate(scores).any():
        cause = "the scores agree, so the file has another order of classes or another decision threshold"
    found = [
        (batch, int(i))
        for batch, own in zip(batches, wrong, strict=True)
        for i in np.flatnonzero(own)[: 1 if batch.probe else _MAX_EXAMPLES]
    ]
    return Report(
        rows_given=len(wrong[0]),
        rows_made_up=sum(map(len, wrong[1:])),
        rows_differing=np.flatnonzero(np.concatenate(wrong)).tolist(),
        labels_differing=np.flatnonzero(np.concatenate(labels)).tolist(),
        largest_error=float(max(batch.errors().max(initial=0) for batch in batches)),
        tolerance=tolerance,
        examples=[describe_row(batch, i, asked, cause) for batch, i in found[:_MAX_EXAMPLES]],
        notes=notes,
    )
