"""scikit-learn's distances, by name."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....lowering import distances
from ....lowering.distances import Pairwise
from ....lowering.linear import emit_linear
from ....onnx_utils.builder import Value
from ....utils.arrays import F64, Array, DType

#: The Minkowski distances that have names, by their `p`.
POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf, "infinity": np.inf}


def metric_distances(
    name: Any, settings: Mapping[str, Any], points: Array, dtype: DType, resolution: float
) -> Pairwise:
    """`resolution` is as in `squared_distances`."""
    points = np.asarray(points, F64)

    def euclidean_after(matrix: Array) -> Pairwise:
        center = points.mean(axis=0)
        found = distances.euclidean_distances((points - center) @ matrix, dtype, resolution)
        return found.after(lambda x: emit_linear(x - center, matrix))

    def scaled(p: float, scale: Array) -> Pairwise:
        return distances.minkowski_distances(points * scale, p).after(lambda x: x * scale)

    def cosine_of(points: Array) -> Pairwise:
        return distances.cosine_similarities(points).then(lambda similarity: (1 - similarity).emit("Relu"))

    match name:
        case "euclidean" | "l2":
            return distances.euclidean_distances(points, dtype, resolution)
        case "sqeuclidean":
            return distances.squared_distances(points, dtype, resolution).then(lambda squares: squares.emit("Relu"))
        case str() if name in POWERS:
            return distances.minkowski_distances(points, POWERS[name])
        case "minkowski" | "p":
            p, weights = settings.get("p", 2), settings.get("w")
            if weights is None:
                return distances.minkowski_distances(points, p)
            return scaled(p, np.where(np.asarray(weights) > 0, np.asarray(weights, F64) ** (1 / p), 0))
        case "seuclidean" if "V" in settings:
            return scaled(2, np.asarray(settings["V"], F64) ** -0.5)
        case "mahalanobis" if settings:
            precision = np.asarray(settings["VI"], F64) if "VI" in settings else np.linalg.inv(settings["V"])
            values, vectors = np.linalg.eigh((precision + precision.T) / 2)
            return euclidean_after(vectors * np.sqrt(values.clip(0)))
        case "cosine":
            return cosine_of(points)
        case "correlation":
            return cosine_of(points - points.mean(axis=1, keepdims=True)).after(lambda x: x - x.sum() / x.width)
        case "hamming":
            count = distances.column_sums(points, lambda a, b: (~a.equal(b)).cast(dtype))
            return count.then(lambda total: total / points.shape[1])
        case "canberra":
            return distances.column_sums(
                points, lambda a, b: distances.emit_quotient_or_zero((a - b).emit("Abs"), a.emit("Abs") + b.emit("Abs"))
            )
        case "jaccard":
            return Pairwise(partial(_emit_jaccard, points != 0), len(points))
    raise UnsupportedModelError(
        f"its metric {getattr(name, '__name__', name)!r} has no ONNX equivalent. "
        "Refit with one such as 'euclidean', 'manhattan', 'minkowski' or 'cosine'."
    )


def _emit_jaccard(sets: Array, x: Value) -> Value:
    own = (~x.equal(0)).cast(x.dtype)
    shared = emit_linear(own, sets.T)
    union = own.sum() + sets.sum(axis=1) - shared
    return distances.emit_quotient_or_zero(union - shared, union)
