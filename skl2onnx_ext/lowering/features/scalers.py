"""scikit-learn's scalers and their inverses, in the order of operations that scikit-learn uses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...onnx_utils.builder import Value
from ...utils.arrays import Array
from ..links import emit_log1p
from .interpolation import emit_interpolation, emit_normal_cdf, emit_normal_quantile

Scaler = Callable[[Any, Value, Sequence[int]], Value]

#: QuantileTransformer's distance from the ends of its range, and from probabilities 0 and 1.
_BOUNDS_TOLERANCE = 1e-7


def _centre_and_scale(step: Any, columns: Sequence[int]) -> tuple[Array | None, Array | None]:
    centre = getattr(step, "mean_", None) if getattr(step, "with_mean", False) else getattr(step, "center_", None)
    scale = step.scale_ if getattr(step, "with_std", True) else None
    return None if centre is None else centre[columns], None if scale is None else scale[columns]


def _emit_standardize(step: Any, x: Value, columns: Sequence[int]) -> Value:
    centre, scale = _centre_and_scale(step, columns)
    x = x if centre is None else x - centre
    x = x if scale is None else x / scale
    return x.clip(-1, 1) if getattr(step, "clip", False) else x


def _emit_inverse_standardize(step: Any, x: Value, columns: Sequence[int]) -> Value:
    centre, scale = _centre_and_scale(step, columns)
    x = x if scale is None else x * scale
    return x if centre is None else x + centre


def _emit_min_max(step: Any, x: Value, columns: Sequence[int]) -> Value:
    x = x * step.scale_[columns] + step.min_[columns]
    return x.clip(*step.feature_range) if step.clip else x


def _emit_inverse_min_max(step: Any, x: Value, columns: Sequence[int]) -> Value:
    return (x - step.min_[columns]) / step.scale_[columns]


def _emit_box_cox(log: Value, power: Array) -> Value:
    flat = np.abs(power) < 1e-8
    curved = ((log * power).apply("Exp") - 1) / np.where(flat, 1, power)
    return log.graph.where(log.graph.constant(flat), log, curved) if flat.any() else curved


def _emit_log_of_inverse_box_cox(y: Value, power: Array) -> Value:
    flat = np.abs(power) < 1e-8
    curved = emit_log1p(y * power) / np.where(flat, 1, power)
    return y.graph.where(y.graph.constant(flat), y, curved) if flat.any() else curved


def _emit_power(step: Any, x: Value, columns: Sequence[int]) -> Value:
    power = step.lambdas_[columns]
    if step.method == "box-cox":
        y = _emit_box_cox(x.apply("Log"), power)
    else:
        log = emit_log1p(x.apply("Abs"))
        y = x.graph.where(x >= 0, _emit_box_cox(log, power), -_emit_box_cox(log, 2 - power))
    return _emit_standardize(step._scaler, y, columns) if step.standardize else y


def _emit_inverse_power(step: Any, y: Value, columns: Sequence[int]) -> Value:
    power = step.lambdas_[columns]
    y = _emit_inverse_standardize(step._scaler, y, columns) if step.standardize else y
    if step.method == "box-cox":
        return _emit_log_of_inverse_box_cox(y, power).apply("Exp")
    above, below = (
        _emit_log_of_inverse_box_cox(y, power).apply("Exp") - 1,
        1 - _emit_log_of_inverse_box_cox(-y, 2 - power).apply("Exp"),
    )
    return y.graph.where(y >= 0, above, below)


def _emit_quantiles(step: Any, x: Value, columns: Sequence[int]) -> Value:
    graph, shares, knots = x.graph, step.references_, step.quantiles_[:, columns]
    is_normal = step.output_distribution == "normal"
    both_ways = [
        emit_interpolation(x.take([i]), own, shares) - emit_interpolation(-x.take([i]), -own[::-1], -shares[::-1])
        for i, own in enumerate(knots.T)
    ]
    at_top = (x + _BOUNDS_TOLERANCE) > knots[-1] if is_normal else x >= knots[-1]
    at_bottom = -(x - _BOUNDS_TOLERANCE) > -knots[0] if is_normal else x <= knots[0]
    share = graph.where(at_bottom, 0, graph.where(at_top, 1, graph.concat(both_ways) * 0.5))
    result = emit_normal_quantile(share, _BOUNDS_TOLERANCE - np.spacing(1)) if is_normal else share
    return graph.where(x.apply("IsNaN"), x, result)


def _emit_inverse_quantiles(step: Any, y: Value, columns: Sequence[int]) -> Value:
    knots, graph = step.quantiles_[:, columns], y.graph
    if step.output_distribution == "normal":
        y = emit_normal_cdf(y)
        y = graph.where(y <= _BOUNDS_TOLERANCE, 0, graph.where(y + _BOUNDS_TOLERANCE > 1, 1, y))
    return graph.concat([emit_interpolation(y.take([i]), step.references_, own) for i, own in enumerate(knots.T)])


#: Each scaler's `transform` and `inverse_transform`, on the given columns of those it was fitted on.
SCALERS: dict[str, tuple[Scaler, Scaler]] = {
    "StandardScaler": (_emit_standardize, _emit_inverse_standardize),
    "RobustScaler": (_emit_standardize, _emit_inverse_standardize),
    "MaxAbsScaler": (_emit_standardize, _emit_inverse_standardize),
    "MinMaxScaler": (_emit_min_max, _emit_inverse_min_max),
    "PowerTransformer": (_emit_power, _emit_inverse_power),
    "QuantileTransformer": (_emit_quantiles, _emit_inverse_quantiles),
}
