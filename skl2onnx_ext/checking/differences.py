"""Where two sets of predictions differ, and how to describe such a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..onnx_utils.metadata import RESULT
from ..probing.data import columns_of, take_rows
from ..probing.predictions import SCORES, Predictions
from ..probing.probes import Probe, ProbeKind
from ..utils.arrays import F64, Array, astype_quiet
from .report import WrongRow
from .tolerance import Tolerance, absolute_error

#: A class with a lower probability does not compete for the label.
_NEGLIGIBLE = 2e-5
_ROUNDED_THRESHOLDS = "the file's thresholds, or the steps ahead of them, are rounded differently from Python's"
_LIKELY_CAUSES = {
    ProbeKind.THRESHOLD: _ROUNDED_THRESHOLDS,
    ProbeKind.CATEGORY: "the file gives this category a different code, or tests a different set",
    ProbeKind.TEXT: "the file counts this term differently",
    ProbeKind.MISSING: "the file sends missing values the other way",
    ProbeKind.UNSEEN: "the file treats unseen categories differently",
    ProbeKind.SPLIT: "a threshold, a set, a direction for missing values or a leaf on this row's path differs",
}


@dataclass(frozen=True, eq=False)
class Differences:
    """`[rows]`"""

    errors: Array
    scores: Array
    labels: Array
    #: In an output other than those two.
    extras: Array
    #: The labels differ, but the scores that decide them tie within rounding.
    ties: Array
    #: Those of the ties in which Python's scores are equal.
    exact_ties: Array

    @property
    def any(self) -> Array:
        return self.scores | self.labels | self.extras


def differences_of(
    python: Predictions,
    onnx: Predictions,
    tolerance: Tolerance,
    thresholds: Sequence[float],
    slack: Mapping[str, Array] | None = None,
) -> Differences:
    """`thresholds` are the scores, besides the usual one, at which a binary label may change.

    `slack` is a further error that is allowed, for each of `Predictions.numbers`.
    """
    scores, labels, extras, ties, exact_ties = (np.zeros(len(python), bool) for _ in range(5))
    errors, numbers = np.zeros(len(python)), python.numbers
    results = [*{SCORES: onnx.scores, **onnx.extras}.items(), (SCORES, onnx.mirrored)]
    for name, actual in results:
        if actual is None or name not in numbers:
            continue
        narrow = onnx.dtype if name == SCORES else actual.dtype
        expected = np.where(np.isinf(actual) & (astype_quiet(numbers[name], narrow) == actual), actual, numbers[name])
        own = tolerance.of_output(name)
        own = replace(own, floor=own.floor + slack[name]) if slack else own
        differs = scores if name == SCORES else extras
        differs |= own.exceeded(expected, actual).any(axis=1)
        errors = np.maximum(errors, absolute_error(expected, actual).max(axis=1, initial=0))
    for name in python.extras.keys() - numbers.keys():
        extras |= _unequal(python.extras[name], onnx.extras[name])
    if python.labels is not None and onnx.labels is not None:
        labels = _unequal(python.labels, onnx.labels)
        labels &= True if python.has_arbitrary_labels is None else ~python.has_arbitrary_labels
        gap = _gap_to_other_label(python, thresholds)
        ties, exact_ties = labels & (gap <= 2 * tolerance.relative), labels & (gap == 0)
    kept = np.ones(len(python), bool) if python.is_dropped is None else ~python.is_dropped
    masks = (each & kept for each in (scores, labels & ~ties, extras, ties, exact_ties))
    return Differences(np.where(kept, errors, 0), *masks)


def _unequal(expected: Array, actual: Array) -> Array:
    """A file has labels only as integers or as text."""
    if actual.dtype.kind in "OU":
        return np.asarray((expected.astype(str) != actual.astype(str)).any(axis=1))
    if expected.dtype.kind in "OU":  # a library may spell boolean labels as text
        expected = np.where(expected == "True", 1, np.where(expected == "False", 0, expected)).astype(F64)
    return np.asarray((expected != actual).any(axis=1))


def _gap_to_other_label(python: Predictions, thresholds: Sequence[float]) -> Array:
    """`[rows]`: how far the scores are from a tie, relative to their size."""
    scores = python.scores
    assert python.labels is not None
    if scores is None or python.has_arbitrary_labels is not None:
        return np.full(len(python.labels), np.inf)
    if python.class_thresholds is not None:
        scores = scores / python.class_thresholds
        scores = scores / scores.sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        size = 1 if python.are_probabilities else np.maximum(np.abs(scores).max(axis=1), 1)
        if python.labels.shape[1] > 1:  # which scores belong to which target is not known here
            competing = np.where((scores > _NEGLIGIBLE) & python.are_probabilities, scores, np.nan)
            gap = np.fmin.reduce(np.diff(np.sort(competing, axis=1)), axis=1, initial=np.inf)
        else:
            gap = np.diff(np.sort(scores, axis=1)[:, -2:]).min(axis=1, initial=np.inf)
        is_binary = scores.shape[1] == 1 or python.labels.shape[1] > 1
        for threshold in [*thresholds, *([0.5 if python.are_probabilities else 0] if is_binary else [])]:
            gap = np.minimum(gap, np.abs(np.abs(scores) - abs(threshold)).min(axis=1))
        return np.asarray(gap / size)


def describe_row(
    X: Any, i: int, probe: Probe | None, python: Predictions, onnx: Predictions, cause: str | None
) -> WrongRow:
    """`python` and `onnx` hold that row alone."""
    columns = columns_of(take_rows(X, np.array([i])))
    names = [str(name) for name in (X.columns if isinstance(X, pd.DataFrame) else range(len(columns)))]
    values = [next(iter(column)) for column in columns]
    values = [None if pd.isna(value) else value.item() if isinstance(value, np.generic) else value for value in values]

    def as_dict(predictions: Predictions) -> dict[str, Any]:
        differing = [name for name in predictions.extras if (python.extras[name] != onnx.extras[name]).any()]
        extras = {name.removeprefix(RESULT): predictions.extras[name] for name in differing}
        parts = {"label": predictions.labels, "scores": predictions.scores, **extras}
        return {
            name: each[0].tolist() if each.shape[1] > 1 else each[0].tolist()[0]
            for name, each in parts.items()
            if each is not None
        }

    if cause is None and probe is not None and probe.column[i] >= 0:
        likely = _LIKELY_CAUSES.get(probe.kind, "the file computes such values differently")
        cause = f"column {names[probe.column[i]]!r} {probe.kind.value}: {likely}"
    elif cause is None and None in values:
        cause = f"column {names[values.index(None)]!r} is missing: {_LIKELY_CAUSES[ProbeKind.MISSING]}"
    inputs = dict(zip(names, values, strict=True))
    return WrongRow(None if probe else i, inputs, as_dict(python), as_dict(onnx), cause)
