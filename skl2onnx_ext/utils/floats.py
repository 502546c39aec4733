"""Exact arithmetic on doubles. It takes numbers, arrays, expressions and the values of a graph alike."""

from typing import Any


def product_error(a: Any, b: float) -> Any:
    """What the rounded `a * b` lacks of the exact product. Dekker's method: products of half the bits are exact."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = (a_high * b_high - a * b) + a_low * b_high
    return error + a_high * b_low + a_low * b_low if b_low else error


def _halves(x: Any) -> tuple[Any, Any]:
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high
