"""The part of a `Program` that explains its score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..ir.table import Source
from ..onnx_utils.builder import Value
from ..utils.arrays import Array, offsets
from .parts import LinearCall, TreeCall


@dataclass(frozen=True, eq=False)
class Term:
    call: TreeCall | LinearCall
    weight: float


@dataclass(frozen=True, eq=False)
class Score:
    """A weighted sum of margins of one width."""

    terms: Sequence[Term]
    #: One of those that docs/contributions.md lists.
    scale: str
    #: The class that each output favours. One output of two classes also has, first, the class that it speaks against.
    #: Empty if there are no classes, and None for one that is not known.
    classes: Sequence[Any] = ()
    #: A function that is not linear comes between it and the prediction.
    is_transformed: bool = False

    @property
    def width(self) -> int:
        return self.terms[0].call.margin.width

    @property
    def favoured(self) -> Sequence[Any]:
        return self.classes[-self.width :] or [None] * self.width


@dataclass(frozen=True, eq=False)
class LinearContributions:
    """Those of all linear models are `values + shift`."""

    #: `[rows, outputs * (columns + 1)]`: the features times their coefficients, summed by column.
    values: Value
    #: `[outputs, columns + 1]`: minus the `values` of the baseline, and last its margin.
    shift: Array
    #: The part of `values` whose baseline is the mean of the sample. `shift` has it once that has been measured.
    uncentered: Value | None

    def shifted_by(self, baseline: Array) -> Array:
        shift = self.shift - baseline.reshape(self.shift.shape)
        shift[:, -1] += baseline.reshape(self.shift.shape).sum(axis=1)
        return shift


@dataclass(frozen=True, eq=False)
class Reasons:
    #: The option `reasons_for`.
    toward: Any
    #: Both are `[rows, reasons]`, and only declared in the graph.
    names: Value
    values: Value


@dataclass(frozen=True, eq=False)
class Contributions:
    """The SHAP values of scores that stand side by side."""

    scores: Sequence[Score]
    #: `[rows, outputs]`: what they add up to.
    total: Value
    #: Of their columns, without the base value, which is last.
    names: Sequence[str]
    #: The column under which the features that come from each source are summed.
    column_of: Mapping[Source, int]
    #: `[rows, outputs * (columns + 1)]`, only declared in the graph.
    values: Value
    linear: LinearContributions | None
    reasons: Reasons | None

    @property
    def terms(self) -> list[tuple[int, Term]]:
        return placed_terms(self.scores)


def placed_terms(scores: Sequence[Score]) -> list[tuple[int, Term]]:
    """Each with its first output."""
    firsts = offsets(np.array([each.width for each in scores])).tolist()
    return [(first, term) for first, score in zip(firsts, scores, strict=True) for term in score.terms]
