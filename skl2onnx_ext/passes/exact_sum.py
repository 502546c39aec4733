"""Double sums from an operator that gives floats: each leaf is written as digits whose sums are exact."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..ir.forest import Forest
from ..utils.arrays import Array

_FLOAT_BITS, _DOUBLE_BITS = 24, 53


def split_into_limbs(forest: Forest) -> tuple[Forest, Array]:
    """A forest with several outputs for each of this one's, and their place values as `[outputs, digits]`."""
    bits = _FLOAT_BITS - math.ceil(math.log2(np.bincount(forest.target).max()))
    output = forest.target[forest.tree_of_leaf, None] + np.arange(forest.values.shape[1])
    largest = np.zeros(forest.outputs)
    np.maximum.at(largest, output, np.abs(forest.values))
    place = np.ldexp(1.0, np.maximum(np.frexp(largest)[1], -900))
    rest, digits, places = forest.values, list[Array](), list[Array]()
    while not digits or (rest.any() and len(digits) * bits < _DOUBLE_BITS):
        place = place / 2**bits
        digits.append(np.rint(rest / place[output]))
        rest = rest - digits[-1] * place[output]
        places.append(place)
    values = np.stack(digits, axis=-1).reshape(len(rest), -1)
    count = len(digits)
    return replace(forest, values=values, target=forest.target * count, outputs=forest.outputs * count), np.array(
        places
    ).T
