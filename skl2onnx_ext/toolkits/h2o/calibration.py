"""`calibrate_model`: the function from the scores of two classes to their probabilities."""

import numpy as np

from ...ir.forest import unreadable_model_error
from ...utils.arrays import F64, Array
from . import links
from .archive import Archive
from .links import Function


def read_calibration(archive: Archive, rounding: float) -> Function:
    """`rounding` is how far a score may be from H2O's."""
    if archive.choice("calib_method", {"platt": True, "isotonic": False}):
        second = links.column(0).then(links.affine(*archive.numbers("calib_glm_beta", 2))).then(links.SIGMOID)
    else:
        x, y = (np.frombuffer(archive.read(f"calib/thresholds_{name}"), ">f8", offset=4).astype(F64) for name in "xy")
        if not 0 < len(x) == len(y) or not np.isfinite([x, y]).all() or (np.diff(x) < 0).any():
            raise unreadable_model_error("the points of its calibration are not ascending pairs of numbers")
        second = links.column(1).then(links.interpolation(*_with_wide_steps(x, y, rounding)))
    return second.then(links.WITH_COMPLEMENT)


def _with_wide_steps(x: Array, y: Array, rounding: float) -> Array:
    """`[2, points]`, without a repeated `x`.

    H2O's isotonic function jumps at a repeated `x`, and that is the very score of some rows. They get the `y` on
    which its binary search happens to land. So that `y` is given a short stretch around the jump.
    """
    distinct, first, counts = np.unique(x, return_index=True, return_counts=True)
    gaps, points = np.diff(distinct, prepend=-np.inf, append=np.inf), []
    widths = np.minimum(rounding, np.minimum(gaps[:-1], gaps[1:]) / 5)
    for at, start, count, width in zip(distinct, first, counts, widths, strict=True):
        found = y[_binary_search(x, at)]
        step = [(at - 2 * width, y[start]), (at - width, found), (at + width, found)]
        points += [*step, (at + 2 * width, y[start + count - 1])] if count > 1 else [(at, found)]
    inside = slice(int(counts[0] > 1), -1 if counts[-1] > 1 else None)  # a score is clipped to the range of `x`
    return np.array(points[inside]).T


def _binary_search(x: Array, wanted: float) -> int:
    """As Java's, which stops at the first equal entry that it meets."""
    low, high = 0, len(x) - 1
    while x[middle := (low + high) // 2] != wanted:
        low, high = (middle + 1, high) if x[middle] < wanted else (low, middle - 1)
    return middle
