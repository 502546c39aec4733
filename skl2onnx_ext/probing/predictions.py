"""The outputs of the Python model or of the file, in one shape."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..utils.arrays import F64, OBJECT, Array, DType

SCORES = "scores"
_BY_ROW = ("scores", "labels", "is_dropped", "has_arbitrary_labels", "mirrored")


@dataclass(frozen=True, eq=False)
class Predictions:
    """Every array is a matrix with a row for each row of the data."""

    #: Probabilities, margins or regression values, as float64.
    scores: Array | None
    labels: Array | None = None
    are_probabilities: bool = False
    #: The dtype in which the scores came.
    dtype: DType = F64
    #: Further outputs, such as `decision_leaf`, by name.
    extras: Mapping[str, Array] = field(default_factory=dict)
    #: `[rows]`: those for which the model gives no result, so that there is nothing to compare.
    is_dropped: Array | None = None
    #: See `ClassSpec.class_thresholds`.
    class_thresholds: Array | None = None
    #: `[rows]`: see `Counterparts.has_arbitrary_labels`.
    has_arbitrary_labels: Array | None = None
    #: A file gives one margin `m` as `[-m, m]`. These are the margins by its first column.
    mirrored: Array | None = None

    def __len__(self) -> int:
        return len(next(each for each in (self.scores, self.labels, *self.extras.values()) if each is not None))

    @property
    def numbers(self) -> dict[str, Array]:
        """The outputs that rounding can change, by name. The scores are under `SCORES`."""
        extras = {name: each for name, each in self.extras.items() if each.dtype.kind == "f" and name != "class_labels"}
        return extras if self.scores is None else {SCORES: self.scores, **extras}

    def take(self, rows: Array | slice) -> Predictions:
        arrays = {name: each[rows] for name in _BY_ROW if (each := getattr(self, name)) is not None}
        return replace(self, **arrays, extras={name: each[rows] for name, each in self.extras.items()})


def concatenate(parts: list[Predictions]) -> Predictions:
    first = parts[0]
    names = [name for name in _BY_ROW if getattr(first, name) is not None]
    arrays: dict[str, Any] = {name: np.concatenate([getattr(each, name) for each in parts]) for name in names}
    return replace(first, **arrays, extras={n: np.vstack([each.extras[n] for each in parts]) for n in first.extras})


def as_matrix(values: Any, rows: int) -> Array:
    """From an array, a frame, a sparse matrix, or a list of matrices with one for each target."""
    values = np.hstack(values) if isinstance(values, list) else values.toarray() if sparse.issparse(values) else values
    return np.asarray(values).reshape(rows, -1)


def from_scores(scores: Any, rows: int, **fields: Any) -> Predictions:
    matrix = as_matrix(scores, rows)
    matrix = np.where(pd.isna(matrix), np.nan, matrix) if matrix.dtype == OBJECT else matrix  # it may hold pd.NA
    return Predictions(matrix.astype(F64), dtype=matrix.dtype if matrix.dtype.kind in "iuf" else F64, **fields)


def from_values(values: Any, rows: int) -> Predictions:
    """Numbers are compared as scores, and text as labels."""
    matrix = as_matrix(values, rows)
    is_text = matrix.dtype.kind in "OU" and any(isinstance(each, str) for each in matrix.flat)
    return Predictions(None, matrix) if is_text else from_scores(matrix, rows)
