"""Support vector machines as libsvm stores them, which other toolkits have copied: in numpy, and as nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Protocol

import numpy as np
from scipy import sparse, special
from scipy.spatial.distance import cdist

from ..errors import InputError, UnsupportedModelError
from ..ir.forest import unreadable_model_error
from ..ir.table import Table
from ..lowering import one_vs_one
from ..lowering.kernels import Kernel, emit_kernel_sum
from ..lowering.linear import emit_linear_of_columns
from ..onnx_utils.builder import Value, require_file_size
from ..program.predictions import Classification, ModelOutputs
from ..utils.arrays import F32, F64, Array
from .context import Context
from .outputs import emit_outputs, emit_outputs_without_zipmap
from .scores import emit_with_complement

_PAIRS_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class SupportVectorMachine:
    """A classifier has a decision for each pair of classes, as in `one_vs_one.py`. Any other model has one."""

    #: "linear", "poly", "rbf" or "sigmoid".
    kernel: Kernel
    #: `[vectors, columns]`, a sparse matrix. Further columns of the input are zero in every vector.
    vectors: Any
    #: `[classes - 1, vectors]`, or one row.
    coefficients: Array
    #: `[decisions]`, subtracted from the sums.
    rho: Array
    #: For a classifier: its labels in its own order, and how many of the vectors belong to each.
    labels: Array | None = None
    counts: Sequence[int] = ()
    #: `[2, decisions]`, if it gives probabilities: the slope and the offset of each pair's sigmoid.
    sigmoids: Array | None = None

    def __post_init__(self) -> None:
        k, n = 2 if self.labels is None else len(self.labels), self.vectors.shape[0]
        if k < 2:
            raise UnsupportedModelError("it was trained on one class, so it predicts a constant. Refit it on more.")
        has_counts = self.labels is None or (len({*self.labels}) == len(self.counts) == k and sum(self.counts) == n)
        if not has_counts or min(self.counts, default=0) < 0 or self.coefficients.shape != (k - 1, n):
            raise unreadable_model_error("its classes, vectors and coefficients do not match in number")
        sigmoids = np.zeros((2, self.rho.size)) if self.sigmoids is None else self.sigmoids
        if self.rho.shape != (k * (k - 1) // 2,) or sigmoids.shape != (2, self.rho.size):
            raise unreadable_model_error("it lacks a constant for some pair of classes")
        numbers = self.vectors.data, self.coefficients, self.rho, sigmoids, (self.kernel.gamma, self.kernel.coef0)
        if not all(np.isfinite(each).all() for each in numbers):
            raise unreadable_model_error("some of its numbers are infinite or NaN")
        if self.kernel.gamma < 0 or self.kernel.degree < 0:
            raise unreadable_model_error("its kernel has a negative gamma or degree")
        require_file_size(n * len(self.rho) * F64.itemsize)

    @property
    def classes(self) -> Array:
        """The labels in the order of the scores, which is sorted."""
        return np.sort(np.asarray(self.labels))

    @property
    def order(self) -> Array:
        """The position of each of `classes` among `labels`."""
        return np.argsort(np.asarray(self.labels))

    @property
    def weights(self) -> Array:
        """`[vectors, decisions]`"""
        return self.coefficients.T if self.labels is None else one_vs_one.pair_weights(self.coefficients, self.counts)

    def vectors_for(self, width: int) -> Any:
        if width < self.vectors.shape[1]:
            raise InputError(
                f"its support vectors have {self.vectors.shape[1]} columns, but it gets {width}. "
                "Give a sample with all columns of the training data, in their order."
            )
        found = sparse.csr_matrix(self.vectors)
        return sparse.csr_matrix((found.data, found.indices, found.indptr), (found.shape[0], width))

    def dense_vectors_for(self, width: int) -> Array:
        vectors = self.vectors_for(width)
        require_file_size(vectors.shape[0] * width * F32.itemsize)
        return vectors.toarray()

    def decisions(self, X: Array) -> Array:
        """`[rows, decisions]`"""
        kernel, weights = self.kernel, self.weights
        vectors = (self.dense_vectors_for if kernel.name == "rbf" else self.vectors_for)(X.shape[1])

        def kernel_values(rows: Array) -> Array:
            if kernel.name == "rbf":
                return np.exp(-kernel.gamma * cdist(rows, vectors, "sqeuclidean"))
            products = (vectors @ rows.T).T
            z = kernel.gamma * products + kernel.coef0
            return products if kernel.name == "linear" else z**kernel.degree if kernel.name == "poly" else np.tanh(z)

        parts = np.array_split(X, 1 + len(X) * len(weights) // _PAIRS_AT_ONCE)
        return np.vstack([kernel_values(rows) @ weights for rows in parts]) - self.rho

    def votes(self, decisions: Array) -> Array:
        """`[rows, labels]`"""
        votes = np.zeros((len(decisions), len(self.counts)))
        for decision, (i, j) in zip(decisions.T, combinations(range(len(self.counts)), 2), strict=True):
            votes[np.arange(len(votes)), np.where(decision > 0, i, j)] += 1
        return votes

    def scores(self, decisions: Array) -> Array:
        """For two `classes`, the margin of the second. For more, the votes of each."""
        return (
            decisions * (1 if self.order[0] else -1) if len(self.counts) == 2 else self.votes(decisions)[:, self.order]
        )

    def probabilities(self, decisions: Array) -> Array:
        """`[rows, labels]`"""
        assert self.sigmoids is not None
        k, limit = len(self.counts), one_vs_one.MIN_PROBABILITY
        first = special.expit(-decisions * self.sigmoids[0] - self.sigmoids[1]).clip(limit, 1 - limit)
        return np.hstack([first, 1 - first]) if k == 2 else _coupled(first, k)

    def predict_labels(self, decisions: Array) -> Array:
        """The likeliest if there are probabilities, and else by the votes. Of equals, the first in its own order."""
        scores = self.votes(decisions) if self.sigmoids is None else self.probabilities(decisions)
        return np.asarray(self.labels)[scores.argmax(axis=1)]


def _coupled(first: Array, k: int) -> Array:
    """libsvm's iteration, which `one_vs_one.py` explains."""
    r, (i, j) = np.zeros((len(first), k, k)), np.triu_indices(k, 1)
    r[:, i, j], r[:, j, i] = first, 1 - first
    q = (r * r).sum(axis=1)[:, :, None] * np.eye(k) - r * r.transpose(0, 2, 1)
    p = np.full((len(first), k), 1 / k)

    def errors() -> Array:
        qp = np.einsum("nij,nj->ni", q, p)
        return (p * qp).sum(axis=1, keepdims=True) - qp

    for _ in range(max(one_vs_one.MAX_SWEEPS, k)):
        if not (is_open := np.abs(errors()).max(axis=1) >= one_vs_one.TOLERANCE / k).any():
            break
        for t in range(k):
            step = is_open * errors()[:, t] / q[:, t, t]
            p[:, t] += step
            p /= 1 + step[:, None]
    return p


class HasMachine(Protocol):
    """The models that these converters take."""

    @property
    def machine(self) -> SupportVectorMachine: ...


def emit_decisions(context: Context, model: HasMachine, table: Table) -> Value:
    """In float64, unless the precision rules that out. For a regressor, this is its prediction."""
    machine, columns = model.machine, table.numbers().columns
    dtype, bias, width = context.precision.working_dtype(F64), -machine.rho, len(columns)
    if machine.kernel.name == "linear":
        weights = machine.vectors_for(width).T @ machine.weights
        return emit_linear_of_columns(columns, weights, bias, dtype, context.emit_columns)
    x = context.emit_columns(columns, dtype)
    return emit_kernel_sum(x, machine.kernel, machine.dense_vectors_for(width), machine.weights, bias)


def emit_classifier(context: Context, model: HasMachine, table: Table) -> Classification:
    """With the label of `predict_labels`, the `scores` as its margin, and the classes sorted."""
    machine, decisions = model.machine, emit_decisions(context, model, table)
    k, order = len(machine.counts), machine.order
    deciding = votes = one_vs_one.emit_votes((decisions > 0).cast(F32), k)
    probabilities = None
    if machine.sigmoids is not None:
        slopes, offsets = machine.sigmoids
        if k == 2:
            first = one_vs_one.emit_pair_probabilities(decisions, slopes, offsets)
            deciding = emit_with_complement(first).take([1, 0])
        else:
            deciding = one_vs_one.emit_coupled_probabilities(decisions, slopes, offsets, k)
        probabilities = deciding.take(order)
    margin = (decisions if order[0] else -decisions) if k == 2 else votes.take(order).cast(decisions.dtype)
    return Classification(
        machine.classes, deciding.argmax().gather_from(np.argsort(order)), probabilities, lambda: margin
    )


def emit_classifier_outputs(context: Context, model: HasMachine, table: Table) -> ModelOutputs:
    """Without probabilities it has no ZipMap, like an SVC."""
    emit = emit_outputs_without_zipmap if model.machine.sigmoids is None else emit_outputs
    return emit(context, emit_classifier(context, model, table))
