"""Distances from each row of a batch to each of some stored `points`, which are `[points, columns]`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from ..onnx_utils.builder import Value
from ..onnx_utils.control_flow import emit_chunked
from ..utils.arrays import F64, Array, DType
from .cost_model import pairwise_chunk_rows
from .linear import emit_linear

#: Up to this many columns each get their own nodes.
_MAX_UNROLLED_COLUMNS = 256


@dataclass(frozen=True)
class Pairwise:
    """A function of a batch that has an intermediate value for each pair of a row and a point."""

    emit: Callable[[Value], Value]
    #: In the largest intermediate value.
    elements_per_row: int

    def then(self, function: Callable[[Value], Value]) -> Pairwise:
        return replace(self, emit=lambda x: function(self.emit(x)))

    def after(self, function: Callable[[Value], Value]) -> Pairwise:
        return replace(self, emit=lambda x: self.emit(function(x)))

    def combined(self, other: Pairwise, function: Callable[[Value, Value], Value]) -> Pairwise:
        elements = max(self.elements_per_row, other.elements_per_row)
        return Pairwise(lambda x: function(self.emit(x), other.emit(x)), elements)

    def emit_in_chunks(self, x: Value) -> Value:
        """For a function that ends in a few columns. Its memory then does not grow with the batch."""
        rows = pairwise_chunk_rows(max(self.elements_per_row, x.width)) if x.graph.target.has_loops else None
        return emit_chunked([x], rows, lambda chunk: self.emit(chunk[0]))


def products(points: Array, factor: float = 1.0, offset: float = 0.0) -> Pairwise:
    """`factor * (x @ points.T) + offset`."""
    return Pairwise(lambda x: emit_linear(x, factor * points.T.astype(F64), offset), len(points))


def squared_distances(points: Array, dtype: DType, resolution: float, factor: float = 1.0) -> Pairwise:
    """`factor` times the squared Euclidean distances, accurate for distances as small as `resolution`.

    `a*a - 2*a*b + b*b` is one matrix product, but its error grows with the squares. So each column with a large mean
    is centered first, and one that still spans far more than `resolution` is subtracted directly. With a `resolution`
    of zero all are, which gives equal rows a distance of exactly zero. Otherwise the result may be slightly negative.
    """
    points = points.astype(F64)
    # It is one of the values, so whole numbers stay whole and exact.
    median = np.partition(points, len(points) // 2, axis=0)[len(points) // 2]
    spread = np.abs(points - median).max(axis=0)
    is_direct = spread >= resolution * np.finfo(dtype).eps ** (-1 / 6)
    direct, expanded = np.flatnonzero(is_direct), np.flatnonzero(~is_direct)
    center = np.where(np.abs(median) > spread, median, 0)[expanded].astype(dtype)
    b = points[:, expanded] - center

    def emit_expanded(x: Value) -> Value:
        a = x.take(expanded) - center if center.any() else x.take(expanded)
        squares = emit_linear(a * a, np.full((a.width, 1), factor))
        return emit_linear(a, -2 * factor * b.T, factor * (b * b).sum(axis=1)) + squares

    by_product = Pairwise(emit_expanded, len(points))
    if not len(direct):
        return by_product
    by_difference = minkowski_powers(points[:, direct], 2)
    by_difference = by_difference.after(lambda x: x.take(direct)).then(lambda total: total * factor)
    return by_difference.combined(by_product, Value.__add__) if len(expanded) else by_difference


def euclidean_distances(points: Array, dtype: DType, resolution: float) -> Pairwise:
    return squared_distances(points, dtype, resolution).then(lambda squares: squares.emit("Relu").emit("Sqrt"))


def minkowski_distances(points: Array, p: float) -> Pairwise:
    return minkowski_powers(points, p).then(lambda total: emit_root(total, p))


def minkowski_powers(points: Array, p: float) -> Pairwise:
    """The distances before the root is taken."""
    return gap_powers([points], lambda a, b: a - b, p)


def gap_powers(tables: Sequence[Array], gap: Callable[..., Value], p: float) -> Pairwise:
    """The sum over the columns of `abs(gap) ** p`, or for an infinite `p` the largest `abs(gap)`."""
    if p == 2:
        return _by_column(tables, lambda *values: gap(*values) * gap(*values), "Add")
    if p == np.inf:
        return _by_column(tables, lambda *values: gap(*values).emit("Abs"), "Max")
    return _by_column(tables, lambda *values: emit_power(gap(*values).emit("Abs"), p), "Add")


def emit_root(total: Value, p: float) -> Value:
    """A distance from its power."""
    return total if p == np.inf else total.emit("Sqrt") if p == 2 else emit_power(total, 1 / p)


def cosine_similarities(points: Array) -> Pairwise:
    """Zero for a row or a point of zeros."""

    def emit_unit(x: Value) -> Value:
        length = (x * x).sum().emit("Sqrt")
        return x / x.graph.where(length > 0, length, 1)

    lengths = np.linalg.norm(points.astype(F64), axis=1, keepdims=True)
    return products(points / np.where(lengths > 0, lengths, 1)).after(emit_unit)


def column_sums(points: Array, term: Callable[[Value, Value], Value]) -> Pairwise:
    """The sum over the columns of an elementwise `term` of a row's value and a point's."""
    return _by_column([points], term, "Add")


def emit_power(x: Value, exponent: float) -> Value:
    return x if exponent == 1 else x.graph.emit("Pow", x, exponent)


def emit_quotient_or_zero(numerator: Value, denominator: Value) -> Value:
    return numerator.graph.where(denominator.equal(0), 0, numerator / denominator)


def _by_column(tables: Sequence[Array], term: Callable[..., Value], operator: str) -> Pairwise:
    """Adds, or takes the "Max" of, a `term` of a row's value and of each table's in that column.

    Unless there are very many, the columns are added from left to right, which rounds as a loop in C does.
    """
    count, width = tables[0].shape

    def emit_in_order(x: Value) -> Value:
        terms = (term(x.take([i]), *(x.graph.constant(t[:, i], x.dtype) for t in tables)) for i in range(width))
        return reduce(partial(x.graph.emit, operator), terms)

    def emit_at_once(x: Value) -> Value:
        terms = term(x.reshape(-1, width, 1), *(x.graph.emit_matrix(each.T, x.dtype) for each in tables))
        return (terms.sum() if operator == "Add" else terms.max()).reshape(-1, count)

    return Pairwise(emit_in_order, count) if width <= _MAX_UNROLLED_COLUMNS else Pairwise(emit_at_once, count * width)
