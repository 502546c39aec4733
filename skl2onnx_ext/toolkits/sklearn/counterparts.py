"""What Python gives for the outputs that skl2onnx declares for a class, where they are not the usual ones."""

from typing import Any

import numpy as np

from ...registry.entry import Counterparts
from ...utils.arrays import Array

#: Distances that differ by less, relative to the largest, may come in either order in float32.
_EQUAL_DISTANCES = 1e-4


def _std(model: Any, X: Any) -> Any:
    return model.predict(X, return_std=True)[1]


def _has_equidistant_neighbours(model: Any, X: Any) -> Array:
    distances = model.kneighbors(X, min(model.n_neighbors + 1, model.n_samples_fit_))[0]
    return np.asarray((np.diff(distances) <= _EQUAL_DISTANCES * distances[:, -1:]).any(axis=1))


def _scores_of_all_classes(model: Any, X: Any) -> Array:
    """Two classes share the one vote."""
    scores = model.decision_function(X)
    return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else np.asarray(scores)


def _nearest_center(model: Any, X: Any) -> Any:
    """`predict` takes only the dtype of the fit, and a file for float32 rows is common."""
    return model.predict(X.astype(model.cluster_centers_.dtype) if hasattr(X, "astype") else X)


K_MEANS = Counterparts(labels=_nearest_center, scores=lambda model, X: model.transform(X))
NEAREST_NEIGHBOURS = Counterparts(
    labels=lambda model, X: model.kneighbors(X)[1],
    scores=lambda model, X: model.kneighbors(X)[0],
    has_arbitrary_labels=_has_equidistant_neighbours,
)
ONE_VS_ONE = Counterparts(scores=_scores_of_all_classes)
BAYESIAN_REGRESSOR = Counterparts(extras={"std": _std})
GAUSSIAN_PROCESS = Counterparts(
    extras={"GPcovstd": _std}, pairwise={"GPcovstd": lambda model, X: model.predict(X, return_cov=True)[1]}
)
