"""The outputs of the Python model or of the file, in one shape."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..utils.arrays import F64, OBJECT, Array, DType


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

    def take(self, rows: Array | slice) -> Predictions:
        scores, labels, is_dropped = (
            None if each is None else each[rows] for each in (self.scores, self.labels, self.is_dropped)
        )
        extras = {name: each[rows] for name, each in self.extras.items()}
        return replace(self, scores=scores, labels=labels, extras=extras, is_dropped=is_dropped)


def concatenate(parts: list[Predictions]) -> Predictions:
    first = parts[0]
    return replace(
        first,
        scores=None if first.scores is None else np.vstack([each.scores for each in parts if each.scores is not None]),
        labels=None if first.labels is None else np.vstack([each.labels for each in parts if each.labels is not None]),
        extras={name: np.vstack([each.extras[name] for each in parts]) for name in first.extras},
    )


def as_matrix(values: Any, rows: int) -> Array:
    """From an array, a frame, a sparse matrix, or a list of matrices with one for each target."""
    values = np.hstack(values) if isinstance(values, list) else values.toarray() if sparse.issparse(values) else values
    return np.asarray(values).reshape(rows, -1)


def from_scores(scores: Any, rows: int, **fields: Any) -> Predictions:
    matrix = as_matrix(scores, rows)
    matrix = np.where(pd.isna(matrix), np.nan, matrix) if matrix.dtype == OBJECT else matrix  # it may hold pd.NA
    return Predictions(matrix.astype(F64), dtype=matrix.dtype if matrix.dtype.kind in "iuf" else F64, **fields)
