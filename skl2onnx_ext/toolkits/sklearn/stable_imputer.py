"""A KNNImputer whose result a file can match."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.impute import KNNImputer

from ...utils.arrays import F64, Array

#: Rows times training rows. It bounds the memory that the distances take.
_DISTANCES_PER_CHUNK = 2**17


class StableKNNImputer(KNNImputer):
    """A `KNNImputer` that prefers the earlier of two training rows that are equally far away.

    scikit-learn's choice between them depends on the CPU and on the rounding of a matrix product. Here every sum has a
    fixed order, so the result is the same on every machine and in every batch, and a file gives the same bits.
    """

    __module__ = "skl2onnx_ext"

    def transform(self, X: Any) -> Any:
        if callable(self.metric) or callable(self.weights):
            raise ValueError("StableKNNImputer takes only the built-in choices of `metric` and `weights`.")
        given = X.astype(F64) if hasattr(X, "astype") else X
        return with_stable_values(self, np.array(given, F64), np.array(super().transform(X)))


def training_rows(imputer: Any) -> Array:
    """With NaN for a missing value."""
    return np.where(imputer._mask_fit_X, np.nan, imputer._fit_X).astype(F64)


def column_means(fitted: Array) -> Array:
    """Zero for an empty column."""
    return np.nansum(fitted, axis=0) / np.maximum((fitted == fitted).sum(axis=0), 1)


def with_stable_values(imputer: Any, x: Array, result: Array) -> Array:
    """`result`, which a KNNImputer gave for `x`, with each missing value imputed anew."""
    fitted, is_kept = training_rows(imputer), imputer._valid_mask | getattr(imputer, "keep_empty_features", False)
    x = np.where(x == np.array(imputer.missing_values, F64).astype(result.dtype), np.nan, x)
    is_missing, position, means = np.isnan(x) & imputer._valid_mask, np.cumsum(is_kept) - 1, column_means(fitted)
    incomplete, step = np.flatnonzero(is_missing.any(axis=1)), max(_DISTANCES_PER_CHUNK // len(fitted), 1)
    for rows in (incomplete[start : start + step] for start in range(0, len(incomplete), step)):
        distances = _squared_distances(x[rows], fitted)
        for column in np.flatnonzero(is_missing[rows].any(axis=0)):
            own = is_missing[rows, column]
            result[rows[own], position[column]] = _average(imputer, distances[own], fitted[:, column], means[column])
    return result


def _squared_distances(x: Array, fitted: Array) -> Array:
    """`[rows, training rows]`: the mean over the columns that both have, or NaN if there is none."""
    total = np.zeros((len(x), len(fitted)))
    for own, theirs in zip(x.T, fitted.T, strict=True):
        total += np.fmax(np.square(own[:, None] - theirs), 0)  # which is 0 for NaN
    with np.errstate(invalid="ignore"):
        return np.asarray(total / ((x == x).astype(F64) @ (fitted == fitted).T))


def _average(imputer: Any, squared: Array, values: Array, mean: float) -> Array:
    """`[rows]`: of the nearest training rows' `values`, added from the nearest on."""
    squared = np.where(np.isnan(squared) | np.isnan(values), np.inf, squared)
    donors = np.argsort(squared, axis=1, kind="stable")[:, : imputer.n_neighbors]
    nearest = np.take_along_axis(squared, donors, axis=1)
    with np.errstate(all="ignore"):
        weights = (nearest < np.inf) * 1.0
        if imputer.weights == "distance":
            weights = np.where(nearest[:, :1] == 0, nearest == 0, 1 / np.sqrt(nearest))
        total, weighted = (
            np.cumsum(each, axis=1)[:, -1] for each in (weights, np.nan_to_num(values)[donors] * weights)
        )
        return np.where(total > 0, weighted / total, mean)
