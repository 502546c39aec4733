"""Functions that ONNX has no operator for, computed from tables."""

from collections.abc import Callable

import numpy as np
from scipy import special

from ...onnx_utils.builder import Value
from ...utils.arrays import F64, I32, Array, astype_quiet
from .binary_search import emit_count_below

_PIECES, _DEGREE = 64, 8


def emit_interpolation(x: Value, knots: Array, values: Array) -> Value:
    """`np.interp` for one column. At a repeated knot it gives the first of its values."""
    knots, values = astype_quiet(knots, x.dtype).astype(F64), values.astype(F64)
    gaps = np.diff(knots)
    slopes = np.divide(np.diff(values), gaps, out=np.zeros(len(gaps)), where=gaps > 0)
    clipped = x.clip(knots[0], knots[-1])
    piece = x.graph.emit("Min", emit_count_below(clipped, [knots]), len(knots) - 1)
    past_knot = clipped - piece.gather_from(knots, x.dtype)
    return piece.gather_from(values, x.dtype) + past_knot * piece.gather_from(np.append(0, slopes), x.dtype)


def emit_normal_cdf(x: Value) -> Value:
    return _emit_piecewise_polynomial(x, special.ndtr, -8.5, 8.5)


def emit_normal_quantile(p: Value, smallest: float) -> Value:
    """The inverse normal CDF, for `p` clipped to `[smallest, 1 - smallest]`.

    It is approximated as a function of `sqrt(-log(tail))`, in which it is smooth.
    """
    tail = p.graph.emit("Max", p.graph.emit("Min", p, 1 - p), smallest)
    root = (-tail.emit("Log")).emit("Sqrt")
    first, last = np.sqrt(np.log(2)), np.sqrt(-np.log(smallest))
    low = _emit_piecewise_polynomial(root, lambda r: special.ndtri(np.exp(-r * r)), first, last)
    return p.graph.where(p > 0.5, -low, low)


def _emit_piecewise_polynomial(x: Value, function: Callable[[Array], Array], low: float, high: float) -> Value:
    """Interpolates `function` at Chebyshev points on each of many equal pieces, which is accurate to float64."""
    points = (1 - np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)) / 2
    width = (high - low) / _PIECES
    coefficients = np.polyfit(points, function(low + width * (np.arange(_PIECES) + points[:, None])), _DEGREE)
    position = (x.clip(low, high) - low) / width
    piece = x.graph.emit("Max", x.graph.emit("Min", position.cast(I32), _PIECES - 1), 0)
    inside = position - piece.cast(x.dtype)
    result = piece.gather_from(coefficients[0], x.dtype)
    for row in coefficients[1:]:
        result = result * inside + piece.gather_from(row, x.dtype)
    return result
