"""Spells numbers as Python does. A Cast of floats keeps only eight digits, so the digits come from integers."""

import math
from fractions import Fraction
from functools import cache, reduce

import numpy as np

from ....onnx_utils.builder import Value
from ....utils.arrays import F64, I32, I64, OBJECT, Array, DType
from ....utils.floats import product_error
from .functions import emit_sign_bit
from .strings import emit_concat

_POWERS_OF_TEN = 10 ** np.arange(19, dtype=I64)
#: A product of two limbs, and a sum of a few such, fits an int64.
_LIMB, _N_LIMBS = 2**30, 5


def emit_fixed(size: Value, decimals: int | None, separator: str) -> Value:
    """As `format(size, f"{separator}.{decimals}f")`, for 0 <= size < 2**63. Without `decimals` it has no `.f`.

    The fraction times a power of ten gives the decimals. The rounding error of that product decides a tie.
    """
    graph = size.graph
    if size.dtype == I64:
        return _emit_grouped(size, separator)
    if decimals is None:
        return emit_shortest(size, F64, separator)
    x, scale = graph.where(_less(size, 2.0**63), size, 0), 10**decimals
    whole = x.emit("Floor" if decimals else "Round")
    if not decimals:
        return _with_special_values(size, _emit_grouped(whole.cast(I64), separator))
    scaled, error = (x - whole) * scale, product_error(x - whole, float(scale))
    is_tie = (scaled - scaled.emit("Floor")).equal(0.5)
    fraction = graph.where(is_tie, scaled + error.emit("Sign") * 0.5, scaled).emit("Round").cast(I64)
    digits = _mod(fraction, scale)
    before = _emit_grouped(whole.cast(I64) + fraction / scale, separator)
    return _with_special_values(size, _joined(before, ".", _emit_zeros(decimals - _emit_n_digits(digits)), digits))


def _emit_grouped(number: Value, separator: str) -> Value:
    if not separator:
        return number.cast(OBJECT)
    graph, leading = number.graph, number / _POWERS_OF_TEN[::-3]
    groups = _mod(leading, 1000)
    padded = groups.gather_from(np.array([f"{separator}{each:03}" for each in range(1000)], OBJECT))
    first = graph.where(leading > np.array([0] * 6 + [-1]), groups.cast(OBJECT), "")
    parts = graph.where(leading >= 1000, padded, first)
    return _joined(*(parts.take([i]) for i in range(parts.width)))


def emit_shortest(x: Value, dtype: DType, separator: str = "") -> Value:
    """As `str` of a float of `dtype`, which `x` holds as a double: the fewest digits that give that float back."""
    graph, size = x.graph, x.emit("Abs")
    is_usual = size.exceeds(0) & _less(size, math.inf)
    usual = graph.where(is_usual, size, 1)
    digits, power = _emit_shortest_digits(usual, dtype)
    for count in (16, 8, 4, 2, 1):
        ends_in_zeros = _mod(digits, 10**count).equal(0)
        digits = graph.where(ends_in_zeros, digits / 10**count, digits)
        power = power + ends_in_zeros.cast(I64) * count
    n_digits = _emit_n_digits(digits)
    is_plain = (usual >= 1e-4) & _less(usual, _start_of_exponents(dtype))
    exponent, decimals = power + n_digits - 1, graph.where(is_plain, -power, n_digits - 1)
    digits = digits * is_usual.cast(I64) * _emit_power_of_ten(-decimals)
    whole, fraction = digits / _emit_power_of_ten(decimals), _mod(digits, _emit_power_of_ten(decimals))
    after = emit_concat(
        _joined(graph.constant(".", OBJECT), _emit_zeros(decimals - _emit_n_digits(fraction))), fraction.cast(OBJECT)
    )
    magnitude = exponent.emit("Abs")
    suffix = _joined(
        graph.where(exponent >= 0, "e+", "e-", OBJECT), _emit_zeros(2 - _emit_n_digits(magnitude)), magnitude
    )
    ending = graph.where(is_plain, after, emit_concat(graph.where(n_digits > 1, after, ""), suffix))
    sign = graph.where(emit_sign_bit(x), "-", "", OBJECT)
    return emit_concat(sign, _with_special_values(size, emit_concat(_emit_grouped(whole, separator), ending)))


def _start_of_exponents(dtype: DType) -> float:
    """numpy 2.3 lowered it for narrow floats."""
    return next(10.0**n for n in range(3, 17) if "e" in str(dtype.type(10.0**n)))


def _emit_shortest_digits(x: Value, dtype: DType) -> tuple[Value, Value]:
    """The `digits * 10**power` for a positive `x`, by Giulietti's Schubfach algorithm.

    The power is chosen so that the numbers which round to `x` include at least one multiple of it, and at most one of
    the next higher power. That one has the fewest digits. Without it, the multiple that is nearest to `x` wins.
    """
    graph, info = x.graph, np.finfo(dtype)
    lowest = info.minexp - info.nmant
    mantissa, exponent = _emit_binary_parts(x, info.nmant, lowest)
    has_close_neighbour = (mantissa.equal(2**info.nmant) & (exponent > lowest)).cast(I64)
    power = _floor_divide(exponent * 1262611 - has_close_neighbour * 524031, 2**22)  # a product with log10(2)
    shift = exponent + _floor_divide(power * -1741647, 2**19) + 1  # and with log2(10)
    powers = range(math.floor(lowest * math.log10(2)), math.ceil(info.maxexp * math.log10(2)))
    factor = (power - powers[0]).ravel().gather_from(_reciprocals(powers)).cast(I64)
    # In quarters: the lower end of the numbers that round to `x`, `x` itself, and their upper end.
    quarters = mantissa * 4 + has_close_neighbour * np.array([1, 0, 0]) + np.array([-2, 0, 2])
    scaled = _emit_high_product(factor, quarters * shift.gather_from(2 ** np.arange(5, dtype=I64)))
    is_odd = _mod(mantissa, 2)
    lower, middle, upper = scaled.take([0]) + is_odd, scaled.take([1]), scaled.take([2]) - is_odd
    below = middle / 4
    digits = below + (middle + _mod(below, 2) > below * 4 + 2).cast(I64)
    for step in (1, 10):
        down = below / step * step
        has_down, has_up = (lower <= down * 4) & (below >= step), (down + step) * 4 <= upper
        digits = graph.where(graph.emit("Xor", has_down, has_up), down + has_up.cast(I64) * step, digits)
    return digits, power


def _emit_binary_parts(x: Value, n_bits: int, lowest: int) -> tuple[Value, Value]:
    """The integers of `x = mantissa * 2**exponent`, as a float with `n_bits` after the point stores them."""
    graph, is_tiny, is_small = x.graph, _less(x, 2.0**-512), _less(x, 1)
    exponent = graph.where(is_tiny, -1074, is_small.cast(I64) * -512)
    x = graph.where(is_tiny, x * 2.0**537 * 2.0**537, graph.where(is_small, x * 2.0**512, x))
    for step in (2**each for each in range(9, -1, -1)):
        is_large = x >= 2.0**step
        x, exponent = graph.where(is_large, x * 2.0**-step, x), exponent + is_large.cast(I64) * step
    stored = graph.emit("Max", exponent - n_bits, lowest)
    return (x * (exponent - stored).gather_from(2.0 ** np.arange(n_bits + 1), F64)).cast(I64), stored


@cache
def _reciprocals(powers: range) -> Array:
    """`[powers, limbs]`: the first 128 bits of each `10**-power`, rounded up, with the lowest limb first."""
    bits = [math.ceil(Fraction(10) ** -k * Fraction(2) ** (127 - (-k * 1741647 >> 19))) << 22 for k in powers]
    return np.array([[each // _LIMB**i % _LIMB for i in range(_N_LIMBS)] for each in bits], I32)


def _emit_high_product(limbs: Value, x: Value) -> Value:
    """The part of their product above all limbs. It is made odd if one of the next 63 bits is set."""
    low, high = _mod(x, _LIMB), x / _LIMB
    totals = [limbs.take([0]) * low]
    for i in range(1, _N_LIMBS):
        totals.append(totals[-1] / _LIMB + limbs.take([i]) * low + limbs.take([i - 1]) * high)
    product = totals[-1] / _LIMB + limbs.take([_N_LIMBS - 1]) * high
    is_inexact = _mod(totals[4], _LIMB) + _mod(totals[3], _LIMB) + _mod(totals[2], _LIMB) / 2**27 > 0
    return product + is_inexact.cast(I64) * (1 - _mod(product, 2))


def _with_special_values(size: Value, text: Value) -> Value:
    return size.graph.where(_less(size, math.inf), text, size.graph.where(size.emit("IsNaN"), "nan", "inf", OBJECT))


def _emit_n_digits(number: Value) -> Value:
    return (number >= _POWERS_OF_TEN[1:]).cast(I64).sum() + 1


def _emit_zeros(count: Value) -> Value:
    return count.graph.emit("Max", count, 0).gather_from(np.array(["0" * n for n in range(21)], OBJECT))


def _emit_power_of_ten(n: Value) -> Value:
    """It stops at 1 and at the largest that fits."""
    return n.clip(0, len(_POWERS_OF_TEN) - 1).gather_from(_POWERS_OF_TEN)


def _joined(first: Value, *others: Value | str) -> Value:
    return reduce(
        emit_concat, [each if isinstance(each, str) else each.cast(OBJECT) for each in others], first.cast(OBJECT)
    )


def _less(x: Value, limit: float) -> Value:
    return x.graph.emit("Less", x, limit)


def _mod(x: Value, divisor: Value | int) -> Value:
    return x.graph.emit("Mod", x, divisor)


def _floor_divide(x: Value, divisor: int) -> Value:
    return (x - _mod(x, divisor)) / divisor
