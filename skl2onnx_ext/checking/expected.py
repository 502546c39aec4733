"""Compares a file with predictions that the user has made elsewhere, for a model that cannot predict here."""

from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import pandas as pd

from ..errors import InputError
from ..probing.predictions import Predictions, as_matrix
from ..serving import Predictor
from ..utils.arrays import F64, OBJECT, Array
from .differences import describe_row
from .report import MAX_EXAMPLES, Report
from .tolerance import FLOAT32_TOLERANCE, absolute_error, uniform_tolerance

_CAUSE = "the file differs from the expected prediction, which stands here as Python's"


def with_expected(report: Report, proto: onnx.ModelProto, X: Any, expected: Any, tolerance: float | None) -> Report:
    """A row without an answer is expected to be missing."""
    predictor, table = Predictor(proto.SerializeToString(), skips_bad_rows=True), pd.DataFrame(expected)
    if len(table) != X.shape[0]:
        raise InputError(f"There are {len(table)} expected predictions for {X.shape[0]} rows. Give one for each.")
    got = _predictions(predictor, X)
    want, shown = _as_predictions(table, got, predictor.classes_)
    relative = FLOAT32_TOLERANCE if tolerance is None else tolerance
    labels, scores, largest = np.zeros(len(table), bool), np.zeros(len(table), bool), 0.0
    if want.scores is not None and shown.scores is not None:
        scores[:] = uniform_tolerance(relative, want).exceeded(want.scores, shown.scores).any(axis=1)
        largest = float(absolute_error(want.scores, shown.scores).max())
    if want.labels is not None and got.labels is not None:
        positions = _positions(want.labels[:, 0], predictor.classes_)
        labels = positions != _positions(got.labels[:, 0], predictor.classes_)
        if got.scores is not None and got.scores.shape[1] > 2:  # a library may draw lots when classes tie
            labels &= (positions < 0) | ~(np.diff(np.sort(got.scores)[:, -2:])[:, 0] <= relative)
    wrong = np.flatnonzero(labels | scores)
    examples = [
        describe_row(X, int(i), None, want.take(slice(i, i + 1)), shown.take(slice(i, i + 1)), _CAUSE)
        for i in wrong[:MAX_EXAMPLES]
    ]
    return replace(
        report,
        rows_differing=sorted({*report.rows_differing, *wrong.tolist()}),
        labels_differing=sorted({*report.labels_differing, *np.flatnonzero(labels).tolist()}),
        largest_error=max(report.largest_error, largest),
        examples=[*examples, *report.examples][:MAX_EXAMPLES],
        notes=[*report.notes, f"Rows that differ from the expected predictions: {len(wrong)} of {len(table)}."],
    )


def _predictions(predictor: Predictor, X: Any) -> Predictions:
    if predictor.result_names is not None or isinstance(predictor.classes_, list):
        raise InputError("Expected predictions need a file with one target. Leave them out.")
    first, *others = (as_matrix(each, X.shape[0]) for each in predictor.run(X, outputs=predictor.main_outputs).values())
    return Predictions(np.hstack(others).astype(F64), first) if others else Predictions(first.astype(F64))


def _as_predictions(table: pd.DataFrame, got: Predictions, classes: Array | None) -> tuple[Predictions, Predictions]:
    """The table as labels, scores or both, and the same parts of the file's result."""
    assert got.scores is not None
    width, numbers = got.scores.shape[1], table.apply(pd.to_numeric, errors="coerce").to_numpy(F64, na_value=np.nan)
    first = table.iloc[:, 0].to_numpy(OBJECT)
    is_label = (_positions(first, classes) >= 0) | pd.isna(first) | np.isnan(numbers[:, 0])
    are_probabilities = numbers.shape[1] == width > 1 and np.allclose(numbers.sum(axis=1), 1)
    has_labels = got.labels is not None and bool(is_label.all()) and not are_probabilities
    scores = numbers[:, int(has_labels) :]
    if scores.shape[1] not in (0, width, *([1] if got.labels is not None and width == 2 else [])):
        kinds = f"{width} columns" if got.labels is None else f"the label, {width} scores, or both"
        raise InputError(f"The expected predictions have {table.shape[1]} columns, and the file gives {kinds}.")
    want = Predictions(scores if scores.size else None, first[:, None] if has_labels else None)
    shown = got.scores[:, -scores.shape[1] :] if scores.size else None
    return want, Predictions(shown, got.labels if has_labels else None)


def _positions(labels: Array, classes: Array | None) -> Array:
    """Among the classes, or -1. A table may spell the label 1 as "1" or 1.0. An outlier detector records no classes."""
    known = [_spelled(each) for each in ([-1, 0, 1] if classes is None else classes)]
    return np.asarray(pd.Index(known, dtype=OBJECT).get_indexer([_spelled(each) for each in labels]))


def _spelled(label: Any) -> str:
    return str(int(label)) if isinstance(label, float | np.floating) and float(label).is_integer() else str(label)
