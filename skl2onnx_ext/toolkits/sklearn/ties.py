"""Rows on which a step's own result depends on the last bits of its arithmetic, so that no file can promise it."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics.pairwise import nan_euclidean_distances

from ...frontend.rejected_values import is_finite
from ...ir.categories import is_missing
from ...ir.column_ops import plain_copy
from ...ir.table import Table
from ...registry.entry import STEEP_TOLERANCE
from ...utils.arrays import F32, F64, Array
from ...utils.quiet import quiet
from .calibrated_method import calibrated_method
from .stable_imputer import training_rows, with_stable_values

#: Of a float32 score, relative and absolute.
_SCORE_ROUNDING = 1e-6
#: Of a distance, relative.
_DISTANCE_ROUNDING = 1e-5
#: Of an imputed value, relative to the spread of its column.
_IMPUTED_ROUNDING = 1e-3
#: The training rows that an imputer is tried on, and how many of them times all its training values.
_MIN_TRIED_ROWS, _MAX_TRIED_ROWS, _MAX_DISTANCE_TERMS = 100, 1000, 10**8


def chosen_threshold(model: Any) -> list[float]:
    """That of a FixedThresholdClassifier or a TunedThresholdClassifierCV."""
    found = getattr(model, "best_threshold_", None) or getattr(model, "threshold", None)
    return [] if found is None or isinstance(found, str) else [float(found)]


def equidistant_neighbours(model: Any, X: Any) -> Array:
    """Whether the last neighbour is as far as the next, or a training row as far as the radius."""
    if not hasattr(model, "kneighbors"):
        found = model.radius_neighbors(X, model.radius * (1 + _DISTANCE_ROUNDING))[0]
        return np.array([(each > model.radius * (1 - _DISTANCE_ROUNDING)).any() for each in found])
    count = getattr(model, "n_neighbors_", model.n_neighbors) + (getattr(model, "mode", None) == "distance")
    if model.n_samples_fit_ <= count:
        return np.zeros(X.shape[0], bool)
    last, next_one = model.kneighbors(X, count + 1)[0][:, -2:].T
    return np.isclose(last, next_one, _DISTANCE_ROUNDING)


def on_steep_parts(model: Any, X: Any) -> Array:
    """Of a CalibratedClassifierCV."""
    folds = model.calibrated_classifiers_ if model.method == "isotonic" else []
    return np.any([np.zeros(X.shape[0], bool), *(_on_a_steep_part(fold, X) for fold in folds)], axis=0)


def equidistant_donors(model: Any, X: Any) -> Array:
    """Whether the last neighbour that fills a value is as far as the next, within the rounding of Python's distances.

    Python expands the squares, so its error grows with the squared values and not with the distance.
    """
    x, fitted = np.array(X, F64), training_rows(model)
    x[x == model.missing_values] = np.nan
    squared = nan_euclidean_distances(x, fitted, squared=True)
    squares = np.nansum(x**2, axis=1) + np.quantile(np.nansum(fitted**2, axis=1), 0.9)
    is_float32 = F32 in (model._fit_X.dtype, np.asarray(X).dtype)
    rounding = 16 * x.shape[1] * np.finfo(F32 if is_float32 else F64).eps * squares
    is_tied, k = np.zeros(len(x), bool), model.n_neighbors
    for column, is_donor in enumerate(~np.isnan(fitted).T):
        nearest = np.sort(squared[:, is_donor], axis=1)[:, : k + 1]
        if nearest.shape[1] > k:
            is_tied |= np.isnan(x[:, column]) & (nearest[:, k] - nearest[:, k - 1] <= rounding + 1e-6 * nearest[:, k])
        if model.weights == "distance" and nearest.shape[1]:  # a distance of zero takes all the weight
            is_tied |= np.isnan(x[:, column]) & (nearest[:, 0] <= 1e3 * rounding)
    return is_tied


def results_at_tied_donors(model: Any, table: Table) -> tuple[Array, Array]:
    """For a KNNImputer's incomplete training rows. If it has none, each row loses one value."""
    fitted = training_rows(model)
    if is_missing(model.missing_values) and all(is_finite(column, ()) for column in table.columns):
        return fitted[:0], fitted[:0]  # it never gets a value to impute
    x = fitted[np.isnan(fitted[:, model._valid_mask]).any(axis=1)]
    if not len(x):
        x = np.where(np.arange(len(fitted))[:, None] % fitted.shape[1] == np.arange(fitted.shape[1]), np.nan, fitted)
    count = min(len(x), max(_MAX_DISTANCE_TERMS // fitted.size, _MIN_TRIED_ROWS), _MAX_TRIED_ROWS)
    x = x[np.linspace(0, len(x) - 1, count).astype(int)]
    with quiet(), config_context(transform_output="default"):
        marked = np.where(np.isnan(x), np.array(model.missing_values, F64), x).astype(model._fit_X.dtype)
        own = plain_copy(model).transform(marked)
    stable = with_stable_values(model, x, own.copy())
    differs = ~np.isclose(own, stable, _SCORE_ROUNDING, _IMPUTED_ROUNDING * own.std(axis=0)).all(axis=1)
    differs &= equidistant_donors(model, marked)
    return own[differs], stable[differs]


def _on_a_steep_part(fold: Any, X: Any) -> Array:
    method = getattr(fold.estimator, calibrated_method(fold.estimator))
    scores = np.asarray(method(X), F64).reshape(X.shape[0], -1)[:, -len(fold.calibrators) :]
    rounding = _SCORE_ROUNDING * np.maximum(np.abs(scores), 1)
    rises = [
        calibrator.predict(score + error) - calibrator.predict(score - error)
        for calibrator, score, error in zip(fold.calibrators, scores.T, rounding.T, strict=True)
    ]
    return np.max(rises, axis=0) > STEEP_TOLERANCE / 10
