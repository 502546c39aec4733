"""Float64 sums from an operator that can only sum and return float32."""

import math
from dataclasses import replace

import numpy as np

from ..ir.forest import Forest
from ..utils.arrays import Array
from .center_leaves import leaf_ranges

_FLOAT32_BITS, _FLOAT64_BITS, _BITS_OF_EACH_LEAF = 24, 53, 45
#: Keeps the smallest scale a normal float64. Leaves below 2**-900 lose accuracy.
_MIN_EXPONENT = -900


def split_into_limbs(forest: Forest) -> tuple[Forest, Array]:
    """Writes each leaf value as a few small integers (limbs), like the digits of a fixed-point number.

    A value becomes `sum(limb[k] * scale[k])`, where the scales are powers of two shared by all leaves of an output.
    Float32 adds integers without error up to 2**24. So with T trees per output a limb gets `24 - ceil(log2(T))` bits,
    and its sum over the trees is exact in any order. Limbs are added until nothing remains of any leaf, or until they
    hold 53 bits of the output's largest leaf and 45 of every leaf, so that a small sum is as accurate as a large one. A
    leaf needs no more than it would at the mean of the trees' smallest leaves, because no row's terms are smaller.

    Returns a forest with one output for each output and limb, and the scales as `[outputs, limbs]`. The original sum
    is `(sums.reshape(rows, outputs, limbs) * scales).sum(axis=2)`, computed in float64.

    >>> left = np.array([-1])  # one tree that is a single leaf
    >>> forest = Forest.from_nodes(np.array([1]), left, left, np.array([[0.5 + 2**-40]]), np.array([0]), 1)
    >>> limbs, scales = split_into_limbs(forest)
    >>> limbs.values.tolist(), np.log2(scales).tolist()
    ([[8388608.0, 256.0]], [[-24.0, -48.0]])
    """
    bits = _FLOAT32_BITS - math.ceil(math.log2(np.bincount(forest.output_index).max()))
    output = forest.output_index[forest.tree_of_leaf, None] + np.arange(forest.values.shape[1])
    largest = np.zeros(forest.n_outputs)
    np.maximum.at(largest, output, np.abs(forest.values))
    scale = np.ldexp(1.0, np.maximum(np.frexp(largest)[1], _MIN_EXPONENT))
    remainder, limbs, scales = forest.values, list[Array](), list[Array]()
    allowed = np.maximum(np.abs(forest.values), _mean_smallest_leaf(forest)[output]) / 2**_BITS_OF_EACH_LEAF
    allowed = np.maximum(allowed, 2.0**_MIN_EXPONENT)
    while not limbs or (np.abs(remainder) > allowed * (len(limbs) * bits >= _FLOAT64_BITS)).any():
        scale = scale / 2**bits
        limbs.append(np.rint(remainder / scale[output]))
        remainder = remainder - limbs[-1] * scale[output]
        scales.append(scale)
    limb_forest = replace(
        forest,
        values=np.stack(limbs, axis=-1).reshape(len(remainder), -1),
        output_index=forest.output_index * len(limbs),
        n_outputs=forest.n_outputs * len(limbs),
    )
    return limb_forest, np.array(scales).T


def _mean_smallest_leaf(forest: Forest) -> Array:
    """`[outputs]`, in absolute value."""
    smallest, _, output = leaf_ranges(replace(forest, values=np.abs(forest.values)))
    total, count = (np.bincount(output.ravel(), weights, forest.n_outputs) for weights in (smallest.ravel(), None))
    return total / np.maximum(count, 1)
