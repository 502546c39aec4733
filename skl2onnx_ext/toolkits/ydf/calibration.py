"""What `model.calibrate` adds to a model: a monotone cubic spline of the probability."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from ...ir.forest import unreadable_model_error
from ...utils.arrays import F64
from ..unknown import unknown_error

_MAX_GRID_POINTS = 10**6


def calibration_curve(postprocessor: Any) -> Callable[[Any], Any]:
    """Numpy code to trace. YDF interpolates in a large table of the spline, of which this computes the two entries."""
    if not postprocessor.HasField("smoothed_pav_calibrator"):
        raise unknown_error("its postprocessor", "ydf")
    stored = postprocessor.smoothed_pav_calibrator
    x, y, slope = (np.array(each, F64) for each in (stored.x, stored.y, stored.slope))
    if not (0 < len(x) == len(y) == len(slope) and 2 <= stored.n_grid <= _MAX_GRID_POINTS):
        raise unreadable_model_error("its calibration has no curve")
    coefficients, n_steps = CubicHermiteSpline(x, y, slope).c if len(x) > 1 else y[:, None], stored.n_grid - 1

    def entry(step: Any) -> Any:
        at = np.clip(step / n_steps, x[0], x[-1])
        piece = np.digitize(at, x[1:-1]) if len(x) > 2 else 0
        past_knot, value = at - np.take(x, piece), 0
        for row in coefficients:
            value = value * past_knot + np.take(row, piece)
        return value

    def curve(probability: Any) -> Any:
        position = probability * n_steps
        below = np.floor(position)
        low = entry(below)
        return low + (entry(below + 1) - low) * (position - below)

    return curve
