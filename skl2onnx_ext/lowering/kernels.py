"""Kernel machines: a weighted sum of a kernel between a row and each of some stored vectors."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..onnx_utils.builder import Value
from ..utils.arrays import F64, Array, DType
from . import distances
from .distances import Pairwise
from .linear import emit_linear


@dataclass(frozen=True)
class Kernel:
    name: Literal["linear", "poly", "sigmoid", "rbf", "laplacian", "cosine", "chi2", "additive_chi2"]
    gamma: float = 1.0
    degree: float = 3
    coef0: float = 0.0


def emit_kernel_sum(x: Value, kernel: Kernel, vectors: Array, weights: Array, bias: ArrayLike = 0.0) -> Value:
    """`kernel(x, vectors) @ weights + bias`, in the dtype of `x`. `weights` is `[vectors, outputs]`."""
    if kernel.name == "linear" or not len(vectors):
        return emit_linear(x, vectors.T.astype(F64) @ weights, bias)
    return kernel_values(kernel, vectors, x.dtype).then(lambda k: emit_linear(k, weights, bias)).emit_in_chunks(x)


def kernel_values(kernel: Kernel, vectors: Array, dtype: DType) -> Pairwise:
    gamma = kernel.gamma
    match kernel.name:
        case "linear":
            return distances.products(vectors)
        case "poly":
            return distances.products(vectors, gamma, kernel.coef0).then(
                lambda z: distances.emit_power(z, kernel.degree)
            )
        case "sigmoid":
            return distances.products(vectors, gamma, kernel.coef0).then(lambda z: z.emit("Tanh"))
        case "rbf":
            width = gamma**-0.5 if gamma else np.inf
            return distances.squared_distances(vectors, dtype, width, -gamma).then(lambda z: z.emit("Exp"))
        case "laplacian":
            return distances.minkowski_distances(vectors, 1).then(lambda d: (d * -gamma).emit("Exp"))
        case "cosine":
            return distances.cosine_similarities(vectors)
        case "chi2":
            return distances.column_sums(vectors, _emit_chi2_term).then(lambda d: (d * -gamma).emit("Exp"))
        case "additive_chi2":
            return distances.column_sums(vectors, _emit_chi2_term).then(Value.__neg__)


def _emit_chi2_term(a: Value, b: Value) -> Value:
    return distances.emit_quotient_or_zero((a - b) * (a - b), a + b)
