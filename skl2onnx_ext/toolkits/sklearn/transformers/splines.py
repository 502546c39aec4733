"""SplineTransformer. All columns are computed together, so the number of nodes depends only on the degree."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.set_output import as_output_of
from ....ir.conditions import input_of, is_infinite
from ....ir.table import Table
from ....lowering.features.binary_search import emit_count_below
from ....lowering.features.expressions.division import emit_divmod
from ....onnx_utils.builder import Value
from ....utils.arrays import BOOL, F64, Array, astype_quiet, next_after


def emit_splines(context: Context, model: Any, table: Table) -> Table:
    graph, table, degree = context.graph, table.aligned_with(model).numbers().floats(), model.degree
    knots = np.column_stack([spline.t for spline in model.bsplines_])
    low, high, n_splines = knots[degree], knots[-degree - 1], model.bsplines_[0].c.shape[1]
    # Since scikit-learn 1.10, a column whose knots are all equal gives zeros.
    is_skipped = getattr(model, "_unique_knot_mask", np.zeros(len(table), bool))
    for column, first, last, skipped in zip(table.columns, low, high, is_skipped, strict=True):
        value = input_of(column.cast(F64))
        if getattr(model, "handle_missing", None) != "zeros":
            context.reject_values(column, value.is_nan() | is_infinite(value), "is missing or infinite")
        if model.extrapolation == "error" and not skipped:
            context.reject_values(column, (value < first) | (value > last), "lies outside the knots")
        context.cannot_read(column, is_infinite(value), "is infinite")
    dtype = context.precision.working_dtype(F64)
    # Before numpy 2, float32 values stay float32 in arithmetic with a knot.
    promoted = context.precision.working_dtype((np.ones(1, table.dtype) - low[0]).dtype)
    x = context.emit_columns(table.columns, context.precision.working_dtype(table.dtype))
    is_missing = x.emit("IsNaN")
    x = graph.where(is_missing, low, x)
    if model.extrapolation == "periodic":
        x = x.cast(promoted)
        period = graph.constant(np.where(high > low, high - low, 1), x.dtype)
        x = emit_divmod(x - low, period, is_safe_divisor=True)[1] * (high > low) + low
    x = x.cast(dtype)
    is_clipped = model.extrapolation in ("constant", "linear")
    inside = graph.emit("Min", graph.emit("Max", x, low), high) if is_clipped else x

    # From here on each value fills the `n_splines` places of its column.
    spread = np.repeat(np.arange(len(table)), n_splines)
    result = _emit_basis(inside, knots, model.bsplines_[0].c, degree)
    if model.extrapolation == "linear":
        below, above = (np.concatenate([s(end[i], nu=1) for i, s in enumerate(model.bsplines_)]) for end in (low, high))
        beyond = (x.cast(promoted) - inside.cast(promoted)).take(spread)
        result = result.cast(promoted) + beyond * graph.where(beyond <= 0, below, above, promoted)
    elif model.extrapolation == "constant" and degree == 0:  # scikit-learn gives zeros below the range
        result = graph.where((x >= low).take(spread), result, 0)
    if getattr(model, "handle_missing", None) == "zeros":
        result = graph.where(is_missing.take(spread), 0, result)
    if is_skipped.any():
        result = graph.where(graph.constant(is_skipped[spread], BOOL), 0, result)
    return _as_table(model, result.cast(context.precision.working_dtype(table.dtype)), n_splines, table)


def _emit_basis(x: Value, knots: Array, coefficients: Array, degree: int) -> Value:
    """The splines of each column of `x`, as `[rows, columns * splines]`. `knots` is `[knots, columns]`.

    Between two knots only `degree + 1` B-splines are not zero. The recurrence of Cox and de Boor computes them from
    those of one degree less. It runs in the order of scipy's, so it rounds alike: trees do split between the results
    of two mirrored inputs, which differ only in their last bit.
    """
    graph, n_intervals = x.graph, len(knots) - 2 * degree - 1
    inner = astype_quiet(knots[degree + 1 : degree + n_intervals], x.dtype)
    interval = emit_count_below(x, list(next_after(inner, -1).T))  # a value on a knot belongs to the interval above it

    def at_interval(rows: Array) -> Value:
        return graph.constant(rows[:n_intervals], x.dtype).gather_elements(interval, axis=0)

    splines: list[Any] = [1.0]
    for j in range(1, degree + 1):
        lower, splines = splines, []
        for n, spline in enumerate(lower, 1):
            right, left = knots[degree + n :][:n_intervals], knots[degree + n - j :][:n_intervals]
            weight = graph.emit("Div", spline, at_interval(np.where(right > left, right - left, np.inf)))
            falling = weight * (at_interval(right) - x)
            splines += [splines.pop() + falling if splines else falling, weight * (x - at_interval(left))]
    width = x.width * coefficients.shape[1]
    terms = [interval.gather_from(coefficients[a:][:n_intervals], x.dtype) for a in range(degree + 1)]
    if degree:
        terms = [term * spline.reshape(-1, x.width, 1) for term, spline in zip(terms, splines, strict=True)]
    return sum(terms[1:], terms[0]).reshape(-1, width)


def _as_table(model: Any, result: Value, n_splines: int, given: Table) -> Table:
    splines = Table.derived(result, "splines", ([column] for column in given.columns for _ in range(n_splines)))
    if getattr(model, "sparse_output", False):
        columns = enumerate(splines.sparse().columns)
        marked = [each.noting(may_store_zeros=given.columns[i // n_splines].name) for i, each in columns]
        splines = replace(splines.sparse(), columns=marked)
    kept = [i for i in range(len(splines)) if model.include_bias or (i + 1) % n_splines]
    return as_output_of(model, splines.take(kept))
