"""Where two sets of answers differ, and what is likely to be the cause."""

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
    ProbeKind.THRESHOLD: "the file's thresholds, or the steps ahead of them, are rounded in another way than Python's",
    ProbeKind.CATEGORY: "the file gives this level another code, or tests another set",
    ProbeKind.MISSING: "the file sends missing values the other way",
    ProbeKind.UNSEEN: "the file treats unseen levels in another way",
}


@dataclass(frozen=True, eq=False)
class Batch:
    X: Any
    python: Predictions
    onnx: Predictions
    probe: Probe | None = None

    def errors(self) -> Array:
        want, got = self.python.scores, self.onnx.scores
        if want is None or got is None:
            return np.zeros((self.X.shape[0], 1))
        with np.errstate(invalid="ignore"):
            error = np.abs(got - want)
        return np.where((got == want) | (np.isnan(got) & np.isnan(want)), 0, np.where(np.isnan(error), np.inf, error))

    def wrong_scores(self, tolerance: float, scale: Array) -> Array:
        size = 0 if self.python.scores is None else np.nan_to_num(np.abs(self.python.scores), posinf=0)
        return np.asarray((self.errors() > tolerance * np.maximum(scale, size)).any(axis=1))

    def wrong_labels(self, tolerance: float) -> Array:
        want, got, scores = self.python.labels, self.onnx.labels, self.python.scores
        if want is None or got is None:
            return np.zeros(self.X.shape[0], bool)
        are_text = "O" in (want.dtype.kind, got.dtype.kind) or want.dtype.kind == "U"
        wrong = (want.astype(str) != got.astype(str) if are_text else want != got).any(axis=1)
        if scores is None:
            return wrong
        if scores.shape[1] == 1 or want.shape[1] > 1:  # a tie within rounding may go either way
            lead = np.abs(scores - (0.5 if self.python.are_probabilities else 0)).min(axis=1)
        else:
            lead = np.diff(np.sort(scores, axis=1)[:, -2:]).ravel()
        return wrong & ~(lead <= 2 * tolerance)

    def or_worse(self, other: Predictions) -> Batch:
        """With the file's `other` answers in the rows where those are further from Python's."""
        rival = replace(self, onnx=other)
        is_further = rival.errors().max(axis=1) > self.errors().max(axis=1)
        scores, labels = (
            None if own is None or theirs is None else np.where(is_worse[:, None], theirs, own)
            for own, theirs, is_worse in (
                (self.onnx.scores, other.scores, is_further),
                (self.onnx.labels, other.labels, rival.wrong_labels(0)),
            )
        )
        return replace(self, onnx=Predictions(scores, labels))


def scale_of(batches: Sequence[Batch]) -> Array:
    """The size of each output, which far-out made-up rows must not inflate."""
    given = batches[0].python
    if given.scores is None or given.are_probabilities:
        return np.ones(1)
    sizes = [np.nan_to_num(np.abs(b.python.scores), posinf=0) for b in batches if b.python.scores is not None]
    return np.maximum(sizes[0].max(axis=0), np.quantile(np.vstack(sizes), 0.9, axis=0))


def describe_row(batch: Batch, i: int, asked: Mapping[int, ColumnUsage], general_cause: str | None) -> WrongRow:
    if isinstance(batch.X, pd.DataFrame):
        names, values = [str(name) for name in batch.X.columns], [batch.X.iat[i, j] for j in range(batch.X.shape[1])]
    else:
        row = batch.X.tocsr()[[i]].toarray() if sparse.issparse(batch.X) else np.asarray(batch.X)[i]
        values = list(np.ravel(row))
        names = [str(j) for j in range(len(values))]
    values = [None if pd.isna(value) else value.item() if isinstance(value, np.generic) else value for value in values]

    def shown(answers: Predictions) -> dict[str, Any]:
        parts = {"label": answers.labels, "scores": answers.scores}
        return {
            name: (own[i].tolist() if own.shape[1] > 1 else own[i].tolist()[0])
            for name, own in parts.items()
            if own is not None
        }

    cause = general_cause or _cause(batch.probe, names, values, asked)
    return WrongRow(
        None if batch.probe else i, dict(zip(names, values, strict=True)), shown(batch.python), shown(batch.onnx), cause
    )


def _cause(
    probe: Probe | None, names: Sequence[str], values: Sequence[Any], asked: Mapping[int, ColumnUsage]
) -> str | None:
    if probe is not None:
        which = f"column {names[next(iter(probe.values))]!r}" if len(probe.values) == 1 else "each number"
        return f"{which} {probe.kind.value}: {_LIKELY_CAUSES[probe.kind]}"
    for j, value in enumerate(values):
        own = asked.get(j, ColumnUsage())
        if value is None:
            kind = ProbeKind.MISSING
        elif own.cuts and _is_near(value, own.cuts):
            kind = ProbeKind.THRESHOLD
        else:
            continue
        return f"column {names[j]!r} {kind.value}: {_LIKELY_CAUSES[kind]}"
    return None


def _is_near(value: Any, cuts: Sequence[Array]) -> bool:
    """Within the rounding of a float."""
    reach = 4 * float(np.spacing(np.abs(astype_quiet(value, F32))))
    return any((np.abs(each.astype(F64) - value) <= reach).any() for each in cuts)
