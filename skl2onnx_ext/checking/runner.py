"""Runs batches through the file, and finds the rows that differ from Python."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..ir.ensemble import Ensemble
from ..probing.data import take_rows
from ..probing.predictions import Predictions
from ..probing.probes import ProbeKind
from ..program.reference import Reference
from ..registry.lookup import entry_of
from ..registry.structure import descendants
from ..serving.tensors import tensors_for
from ..utils.arrays import Array
from .batches import Batch
from .differences import Differences, describe_row, differences_of
from .missing_text import missing_text_cause
from .onnx_model import OnnxModel
from .report import WrongRow
from .tolerance import Tolerance

ACCELERATOR_CAUSE = "the row is right without the accelerator, and differs with it"


@dataclass(frozen=True, eq=False)
class Run:
    """A batch, with the file's predictions for some of its rows in each of the file's branches."""

    batch: Batch
    branches: Sequence[tuple[Array, Predictions]]
    #: How many of the branches ran with the accelerator. They come first.
    n_accelerated: int = 0


@dataclass(frozen=True, eq=False)
class Result:
    run: Run
    #: A row differs if it does in any branch.
    differences: Differences
    #: `[rows]`: the last such branch.
    branch: Array
    tolerance: Tolerance

    def describe(self, i: int, cause: str | None = None) -> WrongRow:
        batch = self.run.batch
        if self.branch[i] < self.run.n_accelerated:
            cause = cause or ACCELERATOR_CAUSE
        return describe_row(batch.X, i, batch.probe, batch.python.take(slice(i, i + 1)), self._onnx(i), cause)

    def missing_text_cause(self, i: int, python: Reference) -> str | None:
        return missing_text_cause(python, take_rows(self.run.batch.X, np.array([i])), self._onnx(i), self.tolerance)

    def _onnx(self, i: int) -> Predictions:
        rows, onnx = self.run.branches[self.branch[i]]
        return onnx.take(rows == i)


def run_batches(file: OnnxModel, batches: Sequence[Batch], small_calls: int) -> Iterator[Run]:
    """All in one call of the file, which may have to pad a small batch to reach its branch for large ones."""
    if not batches:
        return
    parts = [tensors_for(file.specs, batch.X) for batch in batches]
    tensors = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    accelerated = file.predict_with_accelerator(tensors, batches[0].python, small_calls)
    branches, start = [*accelerated, *file.predict(tensors, batches[0].python, small_calls)], 0
    for batch in batches:
        inside = [(rows >= start) & (rows < start + len(batch)) for rows, _ in branches]
        own = [(rows[at] - start, each.take(at)) for at, (rows, each) in zip(inside, branches, strict=True)]
        yield Run(batch, own, len(accelerated))
        start += len(batch)


def judge(run: Run, tolerance: Tolerance, thresholds: Sequence[float]) -> Result:
    count, probe = len(run.batch), run.batch.probe
    if probe is not None and probe.kind in (ProbeKind.MAGNITUDE, ProbeKind.NEGATED):
        tolerance = replace(tolerance, relative=tolerance.relative * tolerance.extreme_factor)
    total = Differences(*(np.zeros(count, bool) for _ in range(4)), np.zeros(count))  # type: ignore[call-arg]
    branch = np.zeros(count, int)
    for number, (rows, onnx) in enumerate(run.branches):
        found = differences_of(run.batch.python.take(rows), onnx, tolerance, thresholds)
        branch[rows[found.any | found.ties]] = number
        for name, each in vars(found).items():
            getattr(total, name)[rows] = np.maximum(getattr(total, name)[rows], each)
    return Result(run, total, branch, tolerance)


def label_thresholds(model: object, ensembles: Sequence[Ensemble]) -> list[float]:
    """The scores, other than the usual ones, at which a label of the model changes."""
    margins = {spec.decision_threshold for each in ensembles for spec in each.class_specs} - {0.0}
    chosen = [threshold for each in descendants(model) for threshold in entry_of(each).rounding.label_thresholds(each)]
    return [*chosen, *margins, *(1 / (1 + np.exp(-m)) for m in margins)]
