"""Runs batches through the file, and finds the rows that differ from Python."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..ir.ensemble import Ensemble
from ..probing.data import take_rows
from ..probing.predictions import SCORES, Predictions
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
from .sensitivity import excess_of, sensitivity_of, typical_of
from .tolerance import Tolerance
from .usage import ModelUsage

ACCELERATOR_CAUSE = "the row is right without the accelerator, and differs with it"
_ROWS_AT_ONCE, _VALUES_AT_ONCE = 128, 100_000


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
    #: `[rows]`: whether the difference is within Python's own noise, and within its jump. See `sensitivity.py`.
    is_noise: Array
    is_jump: Array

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


@dataclass(frozen=True, eq=False)
class Judge:
    python: Reference
    usage: ModelUsage
    tolerance: Tolerance
    #: See `differences_of`.
    thresholds: Sequence[float]

    def __call__(self, run: Run, is_real: bool) -> Result:
        """Only the rows that differ at first sight are tried for their sensitivity."""
        result = self._judge(run)
        suspects = np.flatnonzero(result.differences.any | result.differences.ties)
        if not self.tolerance.cancellation or not len(suspects):
            return result
        python, label_changes = run.batch.python, np.zeros(len(run.batch), bool)
        slack, noise, jump = ({name: np.zeros(each.shape) for name, each in python.numbers.items()} for _ in range(3))
        size = int(np.clip(_VALUES_AT_ONCE // len(self.usage.columns), 1, _ROWS_AT_ONCE))
        for start in range(0, len(suspects), size):
            rows = suspects[start : start + size]
            X, own = take_rows(run.batch.X, rows), python.take(rows)
            found = sensitivity_of(self.python, self.usage, X, own, self.tolerance.cancellation)
            label_changes[rows] = found.label_changes
            for name, values in own.numbers.items():
                noise[name][rows], jump[name][rows] = found.noise[name], found.noise[name] + found.jump[name]
                scale = np.maximum(
                    self.tolerance.of_output(name).spread, np.maximum(np.abs(values), typical_of(values))
                )
                limit = self.tolerance.max_cancellation * scale if is_real else np.inf
                slack[name][rows] = np.fmin(found.noise[name], limit)
            if not is_real and SCORES in slack:
                slack[SCORES][rows] += 2 * excess_of(run.branches[0][1].take(rows))
            result = self._judge(run, slack, label_changes)
            if result.differences.any[rows].all():  # the file is wrong, and more rows would only cost time
                break
        is_noise, is_jump = (~self._judge(run, each, label_changes).differences.any for each in (noise, jump))
        return replace(result, is_noise=is_noise, is_jump=is_jump)

    def _judge(self, run: Run, slack: Mapping[str, Array] | None = None, label_changes: Array | None = None) -> Result:
        count = len(run.batch)
        total = Differences(np.zeros(count), *(np.zeros(count, bool) for _ in range(5)))
        branch = np.zeros(count, int)
        for number, (rows, onnx) in enumerate(run.branches):
            own = {name: each[rows] for name, each in (slack or {}).items()}
            found = differences_of(run.batch.python.take(rows), onnx, self.tolerance, self.thresholds, own)
            branch[rows[found.any | found.ties]] = number
            for name, each in vars(found).items():
                getattr(total, name)[rows] = np.maximum(getattr(total, name)[rows], each)
        if label_changes is not None:
            for each in (total.labels, total.ties, total.exact_ties):
                each[label_changes] = False
        return Result(run, total, branch, self.tolerance, *np.zeros((2, count), bool))


def label_thresholds(model: object, ensembles: Sequence[Ensemble]) -> list[float]:
    """The scores, other than the usual ones, at which a label of the model changes."""
    margins = {spec.decision_threshold for each in ensembles for spec in each.class_specs} - {0.0}
    chosen = [threshold for each in descendants(model) for threshold in entry_of(each).rounding.label_thresholds(each)]
    return [*chosen, *margins, *(1 / (1 + np.exp(-m)) for m in margins)]
