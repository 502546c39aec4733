"""Classification by a decision for each pair of classes `i < j`, in the order (0, 1), (0, 2), ..., (1, 2), ..."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..onnx_utils.builder import Value
from ..onnx_utils.control_flow import emit_chunked, emit_while
from ..utils.arrays import F32, I64, Array
from .cost_model import pairwise_chunk_rows
from .linear import emit_linear
from .links import emit_sigmoid

#: A pair's probability is kept this far from 0 and 1.
MIN_PROBABILITY = 1e-7
#: The coupling of k classes stops at an error of `TOLERANCE / k`, or after `max(MAX_SWEEPS, k)` sweeps.
TOLERANCE, MAX_SWEEPS = 0.005, 100


def pair_weights(coefficients: Array, counts: Sequence[int]) -> Array:
    """`[vectors, pairs]` from libsvm's `[classes - 1, vectors]`, whose vectors are sorted by class, with these counts.

    There, a vector has a row for each class but its own.
    """
    ends, weights = np.cumsum(counts), np.zeros((coefficients.shape[1], len(counts) * (len(counts) - 1) // 2))
    of_class = [slice(end - count, end) for end, count in zip(ends, counts, strict=True)]
    for pair, (i, j) in enumerate(zip(*np.triu_indices(len(counts), 1), strict=True)):
        weights[of_class[i], pair] = coefficients[j - 1, of_class[i]]
        weights[of_class[j], pair] = coefficients[i, of_class[j]]
    return weights


def emit_votes(first_wins: Value, n_classes: int) -> Value:
    """`[rows, classes]`: how many pairs each class wins. `first_wins` is `[rows, pairs]` of zeros and ones."""
    return emit_linear(first_wins, _signs(n_classes), np.arange(n_classes))


def emit_votes_with_confidence(votes: Value, decisions: Value) -> Value:
    """Adds each class's summed decisions, squeezed into (-1/3, 1/3). A positive decision favours the first class."""
    total = emit_linear(decisions, _signs(votes.width))
    return votes + total / ((total.emit("Abs") + 1) * 3)


def emit_pair_probabilities(decisions: Value, slopes: Array, offsets: Array) -> Value:
    """Of the first class of each pair: `1 / (1 + exp(slope * decision + offset))`."""
    return emit_sigmoid(decisions * -slopes - offsets).clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)


def emit_coupled_probabilities(decisions: Value, slopes: Array, offsets: Array, n_classes: int) -> Value:
    """libsvm's probabilities of the classes, from those of the pairs."""
    rows = pairwise_chunk_rows(n_classes**2)

    def emit_chunk(chunk: Sequence[Value]) -> Value:
        first = emit_pair_probabilities(chunk[0].transpose(), slopes[:, None], offsets[:, None])
        return _emit_coupling(first, n_classes).transpose(n_classes)

    return emit_chunked([decisions], rows, emit_chunk)


def _signs(n_classes: int) -> Array:
    """`[pairs, classes]`: 1 for the first class of a pair, and -1 for the second."""
    first, second = np.eye(n_classes)[np.array(np.triu_indices(n_classes, 1))]
    return first - second


def _emit_coupling(first: Value, k: int) -> Value:
    """`[k, rows]` from `[pairs, rows]`. The rows are the last axis, over which operators are fast.

    With `r[i, j]` the probability of `i` against `j`, it minimizes `p @ Q @ p` on the simplex, where
    `Q[i, j] = -r[i, j] * r[j, i]` and `Q[i, i] = sum(r[:, i] ** 2)`. libsvm does so by coordinate descent and stops
    early, 2e-3 from the minimum. So its iteration is repeated here, and each row stops where it does in libsvm.
    """
    graph, n_pairs = first.graph, k * (k - 1) // 2
    zeros = _emit_rows(first, [0]) * 0.0
    position = np.full((k, k), 2 * n_pairs)
    position[np.triu_indices(k, 1)] = np.arange(n_pairs)
    position.T[np.triu_indices(k, 1)] = n_pairs + np.arange(n_pairs)
    table = graph.concat([first, 1 - first, zeros], axis=0)
    r, transposed = _emit_rows(table, position), _emit_rows(table, position.T)
    q = (transposed * transposed).sum(1) * np.eye(k)[:, :, None] - r * transposed
    return emit_while(zeros + np.full((k, 1), 1 / k), max(MAX_SWEEPS, k), partial(_emit_sweep, q, k))


def _emit_sweep(q: Value, k: int, p: Value) -> tuple[Value, Value]:
    """One step in each coordinate, for the rows that have not converged, and whether there were any such rows."""
    qp = (q * p).sum(1, keep=False)
    pqp = (p * qp).sum(0)
    is_open = ((qp - pqp).emit("Abs") >= TOLERANCE / k).cast(F32).sum(0) > 0
    for t, unit in enumerate(np.eye(k)[:, :, None]):
        q_t = _emit_rows(q, t)
        step = p.graph.where(is_open, (pqp - _emit_rows(qp, [t])) / _emit_rows(q_t, [t]), 0)
        p, qp = (p + step * unit) / (step + 1), (qp + step * q_t) / (step + 1)
        pqp = (p * qp).sum(0)
    return p, is_open.cast(F32).emit("ReduceSumSquare", keepdims=0) > 0


def _emit_rows(x: Value, positions: Array | Sequence[int] | int) -> Value:
    return x.graph.emit("Gather", x, x.graph.constant(positions, I64), width=x.width)
