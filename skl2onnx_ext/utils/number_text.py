"""Compares texts that spell out unrounded floats, whose last digits are rounding."""

import math
import re
from typing import Any

import numpy as np

from .arrays import Array

_FLOAT = re.compile(r"(\d+\.\d+(?:e[-+]\d+)?)")
#: A float32 has about as many. A number with fewer was rounded, so all of its digits count.
_MIN_DIGITS = 7


def have_close_numbers(expected: Array, actual: Array, tolerance: float) -> Array:
    """For each pair of texts: whether they differ at most in such floats, by this share."""

    def is_close(a: str, b: str) -> bool:
        is_unrounded = max(len(each.replace(".", "").lstrip("0")) for each in (a, b)) >= _MIN_DIGITS
        return a == b or (is_unrounded and math.isclose(float(a), float(b), rel_tol=tolerance))

    def agree(first: Any, second: Any) -> bool:
        a, b = _FLOAT.split(str(first)), _FLOAT.split(str(second))
        return a[::2] == b[::2] and all(map(is_close, a[1::2], b[1::2]))

    return np.asarray(np.vectorize(agree, [bool])(expected, actual))
