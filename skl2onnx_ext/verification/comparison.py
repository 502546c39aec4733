"""Where the two sets of predictions differ, and the likely cause."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..utils.arrays import F32, F64, Array, astype_quiet
from .column_usage import ColumnUsage
from .predictions import Predictions
from .probes import Probe, ProbeKind
from .report import WrongRow

_LIKELY_CAUSES = {
    ProbeKind.THRESHOLD: "the file's thresholds, or the steps ahead of them, are rounded differently from Python's",
    ProbeKind.CATEGORY: "the file gives this category a different code, or tests a different set",
    ProbeKind.MISSING: "the file sends missing values the other way",
    ProbeKind.UNSEEN: "the file treats unseen categories differently",
}


@dataclass(frozen=True, eq=False)
class Batch:
    X: Any
    python: Predictions
    onnx: Predictions
    probe: Probe | None = None

    def errors(self) -> Array:
        expected, actual = self.python.scores, self.onnx.scores
        if expected is None or actual is None:
            return np.zeros((self.X.shape[0], 1))
        with np.errstate(invalid="ignore"):
            error = np.abs(actual - expected)
        return np.where(
            (actual == expected) | (np.isnan(actual) & np.isnan(expected)), 0, np.where(np.isnan(error), np.inf, error)
        )

    def wrong_scores(self, tolerance: float, scale: Array) -> Array:
        size = 0 if self.python.scores is None else np.nan_to_num(np.abs(self.python.scores), posinf=0)
        return np.asarray((self.errors() > tolerance * np.maximum(scale, size)).any(axis=1))

    def wrong_labels(self, tolerance: float) -> Array:
        """A label may differ where the scores that decide it tie within `tolerance`."""
        expected, actual, scores = self.python.labels, self.onnx.labels, self.python.scores
        if expected is None or actual is None:
            return np.zeros(self.X.shape[0], bool)
        are_text = "O" in (expected.dtype.kind, actual.dtype.kind) or expected.dtype.kind == "U"
        wrong = (expected.astype(str) != actual.astype(str) if are_text else expected != actual).any(axis=1)
        if scores is None:
            return wrong
        if scores.shape[1] == 1 or expected.shape[1] > 1:  # a tie within rounding may go either way
            gap = np.abs(scores - (0.5 if self.python.are_probabilities else 0)).min(axis=1)
        else:
            gap = np.diff(np.sort(scores, axis=1)[:, -2:]).ravel()
        return wrong & ~(gap <= 2 * tolerance)

    def with_worse_of(self, other: Predictions) -> Batch:
        """Takes the file's `other` predictions in the rows where those are further from Python's."""
        candidate = replace(self, onnx=other)
        is_further = candidate.errors().max(axis=1) > self.errors().max(axis=1)
        scores, labels = (
            None if each is None or theirs is None else np.where(is_worse[:, None], theirs, each)
            for each, theirs, is_worse in (
                (self.onnx.scores, other.scores, is_further),
                (self.onnx.labels, other.labels, candidate.wrong_labels(0)),
            )
        )
        return replace(self, onnx=Predictions(scores, labels))


def scale_of(batches: Sequence[Batch]) -> Array:
    """The size of each output, which extreme synthetic rows must not inflate."""
    given = batches[0].python
    if given.scores is None or given.are_probabilities:
        return np.ones(1)
    sizes = [np.nan_to_num(np.abs(b.python.scores), posinf=0) for b in batches if b.python.scores is not None]
    return np.maximum(sizes[0].max(axis=0), np.quantile(np.vstack(sizes), 0.9, axis=0))


def describe_row(batch: Batch, i: int, usage: Mapping[int, ColumnUsage], general_cause: str | None) -> WrongRow:
    if isinstance(batch.X, pd.DataFrame):
        names, values = [str(name) for name in batch.X.columns], [batch.X.iat[i, j] for j in range(batch.X.shape[1])]
    else:
        row = batch.X.tocsr()[[i]].toarray() if sparse.issparse(batch.X) else np.asarray(batch.X)[i]
        values = list(np.ravel(row))
        names = [str(j) for j in range(len(values))]
    values = [None if pd.isna(value) else value.item() if isinstance(value, np.generic) else value for value in values]

    def as_dict(predictions: Predictions) -> dict[str, Any]:
        parts = {"label": predictions.labels, "scores": predictions.scores}
        return {
            name: (each[i].tolist() if each.shape[1] > 1 else each[i].tolist()[0])
            for name, each in parts.items()
            if each is not None
        }

    cause = general_cause or _cause(batch.probe, names, values, usage)
    return WrongRow(
        None if batch.probe else i,
        dict(zip(names, values, strict=True)),
        as_dict(batch.python),
        as_dict(batch.onnx),
        cause,
    )


def _cause(
    probe: Probe | None, names: Sequence[str], values: Sequence[Any], usage: Mapping[int, ColumnUsage]
) -> str | None:
    if probe is not None:
        which = f"column {names[next(iter(probe.values))]!r}" if len(probe.values) == 1 else "each number"
        return f"{which} {probe.kind.value}: {_LIKELY_CAUSES[probe.kind]}"
    for j, value in enumerate(values):
        each = usage.get(j, ColumnUsage())
        if value is None:
            kind = ProbeKind.MISSING
        elif each.cuts and _is_near(value, each.cuts):
            kind = ProbeKind.THRESHOLD
        else:
            continue
        return f"column {names[j]!r} {kind.value}: {_LIKELY_CAUSES[kind]}"
    return None


def _is_near(value: Any, cuts: Sequence[Array]) -> bool:
    """Whether the value is within float32 rounding of a cut."""
    distance = 4 * float(np.spacing(np.abs(astype_quiet(value, F32))))
    return any((np.abs(each.astype(F64) - value) <= distance).any() for each in cuts)
