"""scikit-learn's scalers and their inverses, in the order of operations that scikit-learn uses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...onnx_utils.builder import Value
from ...utils.arrays import Array
from ..links import log1p
from .interpolation import interpolated, normal_cdf, normal_quantile

Scaler = Callable[[Any, Value, Sequence[int]], Value]

#: QuantileTransformer's distance from the ends of its range, and from probabilities 0 and 1.
_MARGIN = 1e-7


def _centre_and_scale(step: Any, columns: Sequence[int]) -> tuple[Array | None, Array | None]:
    centre = getattr(step, "mean_", None) if getattr(step, "with_mean", False) else getattr(step, "center_", None)
    scale = step.scale_ if getattr(step, "with_std", True) else None
    return None if centre is None else centre[columns], None if scale is None else scale[columns]


def _standardise(step: Any, x: Value, columns: Sequence[int]) -> Value:
    centre, scale = _centre_and_scale(step, columns)
    x = x if centre is None else x - centre
    x = x if scale is None else x / scale
    return x.clip(-1, 1) if getattr(step, "clip", False) else x


def _unstandardise(step: Any, x: Value, columns: Sequence[int]) -> Value:
    centre, scale = _centre_and_scale(step, columns)
    x = x if scale is None else x * scale
    return x if centre is None else x + centre


def _to_range(step: Any, x: Value, columns: Sequence[int]) -> Value:
    x = x * step.scale_[columns] + step.min_[columns]
    return x.clip(*step.feature_range) if step.clip else x


def _from_range(step: Any, x: Value, columns: Sequence[int]) -> Value:
    return (x - step.min_[columns]) / step.scale_[columns]


def _box_cox(log: Value, power: Array) -> Value:
    flat = np.abs(power) < 1e-8
    curved = ((log * power).apply("Exp") - 1) / np.where(flat, 1, power)
    return log.graph.where(log.graph.constant(flat), log, curved) if flat.any() else curved


def _box_cox_log(y: Value, power: Array) -> Value:
    flat = np.abs(power) < 1e-8
    curved = log1p(y * power) / np.where(flat, 1, power)
    return y.graph.where(y.graph.constant(flat), y, curved) if flat.any() else curved


def _power(step: Any, x: Value, columns: Sequence[int]) -> Value:
    power = step.lambdas_[columns]
    if step.method == "box-cox":
        y = _box_cox(x.apply("Log"), power)
    else:
        log = log1p(x.apply("Abs"))
        y = x.graph.where(x >= 0, _box_cox(log, power), -_box_cox(log, 2 - power))
    return _standardise(step._scaler, y, columns) if step.standardize else y


def _unpower(step: Any, y: Value, columns: Sequence[int]) -> Value:
    power = step.lambdas_[columns]
    y = _unstandardise(step._scaler, y, columns) if step.standardize else y
    if step.method == "box-cox":
        return _box_cox_log(y, power).apply("Exp")
    above, below = _box_cox_log(y, power).apply("Exp") - 1, 1 - _box_cox_log(-y, 2 - power).apply("Exp")
    return y.graph.where(y >= 0, above, below)


def _quantiles(step: Any, x: Value, columns: Sequence[int]) -> Value:
    graph, shares, knots = x.graph, step.references_, step.quantiles_[:, columns]
    is_normal = step.output_distribution == "normal"
    both_ways = [
        interpolated(x.take([i]), own, shares) - interpolated(-x.take([i]), -own[::-1], -shares[::-1])
        for i, own in enumerate(knots.T)
    ]
    at_top = (x + _MARGIN) > knots[-1] if is_normal else x >= knots[-1]
    at_bottom = -(x - _MARGIN) > -knots[0] if is_normal else x <= knots[0]
    share = graph.where(at_bottom, 0, graph.where(at_top, 1, graph.concat(both_ways) * 0.5))
    result = normal_quantile(share, _MARGIN - np.spacing(1)) if is_normal else share
    return graph.where(x.apply("IsNaN"), x, result)


def _from_quantiles(step: Any, y: Value, columns: Sequence[int]) -> Value:
    knots, graph = step.quantiles_[:, columns], y.graph
    if step.output_distribution == "normal":
        y = normal_cdf(y)
        y = graph.where(y <= _MARGIN, 0, graph.where(y + _MARGIN > 1, 1, y))
    return graph.concat([interpolated(y.take([i]), step.references_, own) for i, own in enumerate(knots.T)])


#: Each scaler's `transform` and `inverse_transform`, on the given columns of those it was fitted on.
SCALERS: dict[str, tuple[Scaler, Scaler]] = {
    "StandardScaler": (_standardise, _unstandardise),
    "RobustScaler": (_standardise, _unstandardise),
    "MaxAbsScaler": (_standardise, _unstandardise),
    "MinMaxScaler": (_to_range, _from_range),
    "PowerTransformer": (_power, _unpower),
    "QuantileTransformer": (_quantiles, _from_quantiles),
}
