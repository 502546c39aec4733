"""scikit-learn's scalers and their inverses, in the order of operations that scikit-learn uses."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....lowering.features.interpolation import emit_interpolation, emit_normal_cdf, emit_normal_quantile
from ....lowering.links import emit_log1p
from ....onnx_utils.builder import Value
from ....utils.arrays import Array

#: Takes the fitted step, a matrix, and for each of its columns the position among those that the step was fitted on.
EmitScaler = Callable[[Any, Value, Sequence[int]], Value]


class Scaler(NamedTuple):
    emit_transform: EmitScaler
    emit_inverse_transform: EmitScaler


#: QuantileTransformer's distance from the ends of its range, and from probabilities 0 and 1.
_BOUNDS_TOLERANCE = 1e-7


def _center_and_scale(step: Any, columns: Sequence[int]) -> tuple[Array | None, Array | None]:
    center = getattr(step, "mean_", None) if getattr(step, "with_mean", False) else getattr(step, "center_", None)
    scale = step.scale_ if getattr(step, "with_std", True) else None
    return None if center is None else center[columns], None if scale is None else scale[columns]


def _emit_standardize(step: Any, x: Value, columns: Sequence[int]) -> Value:
    center, scale = _center_and_scale(step, columns)
    x = x if center is None else x - center
    x = x if scale is None else x / scale
    return x.clip(-1, 1) if getattr(step, "clip", False) else x


def _emit_inverse_standardize(step: Any, x: Value, columns: Sequence[int]) -> Value:
    center, scale = _center_and_scale(step, columns)
    x = x if scale is None else x * scale
    return x if center is None else x + center


def _emit_min_max(step: Any, x: Value, columns: Sequence[int]) -> Value:
    x = x * step.scale_[columns] + step.min_[columns]
    return x.clip(*step.feature_range) if step.clip else x


def _emit_inverse_min_max(step: Any, x: Value, columns: Sequence[int]) -> Value:
    return (x - step.min_[columns]) / step.scale_[columns]


def _emit_box_cox(log: Value, power: Array) -> Value:
    """`(x**power - 1) / power` from `log = log(x)`, or `log` itself for a power of zero."""
    is_log = np.abs(power) < 1e-8
    powered = ((log * power).emit("Exp") - 1) / np.where(is_log, 1, power)
    return log.graph.where(log.graph.constant(is_log), log, powered) if is_log.any() else powered


def _emit_log_of_inverse_box_cox(y: Value, power: Array) -> Value:
    is_log = np.abs(power) < 1e-8
    powered = emit_log1p(y * power) / np.where(is_log, 1, power)
    return y.graph.where(y.graph.constant(is_log), y, powered) if is_log.any() else powered


def _emit_power(step: Any, x: Value, columns: Sequence[int]) -> Value:
    power = step.lambdas_[columns]
    if step.method == "box-cox":
        y = _emit_box_cox(x.emit("Log"), power)
    else:
        log = emit_log1p(x.emit("Abs"))
        y = x.graph.where(x >= 0, _emit_box_cox(log, power), -_emit_box_cox(log, 2 - power))
    return _emit_standardize(step._scaler, y, columns) if step.standardize else y


def _emit_inverse_power(step: Any, y: Value, columns: Sequence[int]) -> Value:
    power = step.lambdas_[columns]
    y = _emit_inverse_standardize(step._scaler, y, columns) if step.standardize else y
    if step.method == "box-cox":
        return _emit_log_of_inverse_box_cox(y, power).emit("Exp")
    above = _emit_log_of_inverse_box_cox(y, power).emit("Exp") - 1
    below = 1 - _emit_log_of_inverse_box_cox(-y, 2 - power).emit("Exp")
    return y.graph.where(y >= 0, above, below)


def _emit_quantiles(step: Any, x: Value, columns: Sequence[int]) -> Value:
    """Averages an ascending and a descending interpolation, as scikit-learn does for repeated quantiles."""
    graph, references, knots = x.graph, step.references_, step.quantiles_[:, columns]
    is_normal = step.output_distribution == "normal"
    both_directions = [
        emit_interpolation(x.take([i]), column, references)
        - emit_interpolation(-x.take([i]), -column[::-1], -references[::-1])
        for i, column in enumerate(knots.T)
    ]
    at_top = (x + _BOUNDS_TOLERANCE) > knots[-1] if is_normal else x >= knots[-1]
    at_bottom = -(x - _BOUNDS_TOLERANCE) > -knots[0] if is_normal else x <= knots[0]
    quantile = graph.where(at_bottom, 0, graph.where(at_top, 1, graph.concat(both_directions) * 0.5))
    result = emit_normal_quantile(quantile, _BOUNDS_TOLERANCE - np.spacing(1)) if is_normal else quantile
    return graph.where(x.emit("IsNaN"), x, result)


def _emit_inverse_quantiles(step: Any, y: Value, columns: Sequence[int]) -> Value:
    knots, graph = step.quantiles_[:, columns], y.graph
    if step.output_distribution == "normal":
        y = emit_normal_cdf(y)
        y = graph.where(y <= _BOUNDS_TOLERANCE, 0, graph.where(y + _BOUNDS_TOLERANCE > 1, 1, y))
    return graph.concat([emit_interpolation(y.take([i]), step.references_, column) for i, column in enumerate(knots.T)])


SCALERS = {
    "StandardScaler": Scaler(_emit_standardize, _emit_inverse_standardize),
    "RobustScaler": Scaler(_emit_standardize, _emit_inverse_standardize),
    "MaxAbsScaler": Scaler(_emit_standardize, _emit_inverse_standardize),
    "MinMaxScaler": Scaler(_emit_min_max, _emit_inverse_min_max),
    "PowerTransformer": Scaler(_emit_power, _emit_inverse_power),
    "QuantileTransformer": Scaler(_emit_quantiles, _emit_inverse_quantiles),
}
