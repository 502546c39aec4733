"""What Python gives for the outputs that skl2onnx declares for a class, where they are not the usual ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...registry.entry import Counterparts, Entry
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


_COUNTERPARTS = {
    "sklearn._BaseKMeans": Counterparts(scores=lambda model, X: model.transform(X)),
    "sklearn.NearestNeighbors": Counterparts(
        labels=lambda model, X: model.kneighbors(X)[1],
        scores=lambda model, X: model.kneighbors(X)[0],
        has_arbitrary_labels=_has_equidistant_neighbours,
    ),
    "sklearn.OneVsOneClassifier": Counterparts(scores=_scores_of_all_classes),
    "sklearn.BayesianRidge": Counterparts(extras={"std": _std}),
    "sklearn.GaussianProcessRegressor": Counterparts(
        extras={"GPcovstd": _std}, pairwise={"GPcovstd": lambda model, X: model.predict(X, return_cov=True)[1]}
    ),
}


def with_counterparts(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    unconverted = Entry(needs_fit=False)
    added = {name: replace(entries.get(name, unconverted), counterparts=each) for name, each in _COUNTERPARTS.items()}
    return {**entries, **added}
