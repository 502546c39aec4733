"""Gaussian processes."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.outputs import emit_named_outputs, tensor_output
from ....frontend.scores import emit_class_index, emit_with_complement
from ....ir.table import Table
from ....lowering import distances
from ....lowering.distances import Pairwise
from ....lowering.features.interpolation import emit_normal_cdf
from ....lowering.kernels import kernel_values
from ....lowering.linear import emit_linear
from ....onnx_utils.builder import Value
from ....program.predictions import Classification, ModelOutputs
from ....utils.arrays import F64, Array, DType
from ....utils.class_names import qualified_name
from .features import as_columns, emit_features, numbers_for
from .kernel_machines import pairwise_kernel

#: The Matérn kernels with a closed form: by `nu`, the polynomial in `s = sqrt(2 * nu) * distance` ahead of `exp(-s)`.
_MATERN_FACTORS: dict[float, Callable[[Value], Any]] = {
    0.5: lambda s: 1,
    1.5: lambda s: s + 1,
    2.5: lambda s: s * s / 3 + s + 1,
}


def emit_process_regressor(context: Context, model: Any, table: Table) -> Value:
    if not hasattr(model, "X_train_"):
        raise UnsupportedModelError("it is not fitted. Call `fit` before the export.")
    x = emit_features(context, model, table)
    weights = as_columns(model.alpha_) * model._y_train_std
    values = _kernel_values(model.kernel_, np.asarray(model.X_train_, F64), x.dtype)
    return values.then(lambda k: emit_linear(k, weights, model._y_train_mean)).emit_in_chunks(x)


def emit_process_regressor_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    if context.node.options.get("return_cov"):
        raise UnsupportedModelError("return_cov relates the rows of a batch to each other. Use return_std.")
    result = emit_named_outputs(context, GPmean=emit_process_regressor(context, model, table))
    if not context.node.options.get("return_std"):
        return result
    whitening = linalg.solve_triangular(model.L_, np.eye(len(model.L_)), lower=True).T
    variance = _emit_variance(emit_features(context, model, table), model, whitening)
    scales = np.broadcast_to(model._y_train_std, result.outputs[0].value.width)
    std = (variance.emit("Relu").emit("Sqrt") * scales).cast(context.dtype)
    last = tensor_output("GPcovstd", std.ravel(), [None]) if std.width == 1 else tensor_output("GPcovstd", std)
    return ModelOutputs([*result.outputs, last])


def emit_process_classifier(context: Context, model: Any, table: Table) -> Classification:
    prediction = context.emit_classification(model.base_estimator_, numbers_for(model, table))
    return replace(prediction, classes=np.asarray(model.classes_))


def emit_binary_process_classifier(context: Context, model: Any, table: Table) -> Classification:
    """The mean of a sigmoid under the latent normal distribution, with the sigmoid as a sum of error functions."""
    x, module = emit_features(context, model, table), sys.modules[type(model).__module__]
    values = _kernel_values(model.kernel_, np.asarray(model.X_train_, F64), x.dtype)
    mean = values.then(lambda k: emit_linear(k, as_columns(model.y_train_ - model.pi_))).emit_in_chunks(x)
    variance = _emit_variance(x, model, linalg.solve_triangular(model.L_, np.diag(model.W_sr_), lower=True).T)
    normal = emit_normal_cdf(mean / (variance + 0.5 / module.LAMBDAS.ravel() ** 2).emit("Sqrt"))
    probabilities = emit_with_complement(emit_linear(normal, module.COEFS))
    return Classification(np.asarray(model.classes_), emit_class_index(mean), probabilities)


def _emit_variance(x: Value, model: Any, whitening: Array) -> Value:
    """`kernel(x, x)` less the squared length of `kernel(x, training rows) @ whitening`."""
    values = _kernel_values(model.kernel_, np.asarray(model.X_train_, F64), x.dtype)
    explained = values.then(lambda k: emit_linear(k, whitening)).then(lambda v: (v * v).sum()).emit_in_chunks(x)
    return _emit_diagonal(model.kernel_, x) - explained


def _kernel_values(kernel: Any, points: Array, dtype: DType) -> Pairwise:
    """Distances are exact, because the weights of a process without noise are huge and cancel each other."""

    def squares(scale: Any, factor: float = 1.0) -> Pairwise:
        return distances.squared_distances(points / scale, dtype, 0, factor).after(lambda x: x / np.asarray(scale))

    def constant(value: float) -> Pairwise:
        return Pairwise(lambda x: x.broadcast_rows(x.graph.constant(np.full(len(points), value), dtype)), len(points))

    def periodic(square: Value) -> Value:
        sine = (square.emit("Sqrt") * (np.pi / kernel.periodicity)).emit("Sin") / kernel.length_scale
        return (sine * sine * -2).emit("Exp")

    match qualified_name(type(kernel)).removeprefix("sklearn."):
        case "Sum" | "Product" as name:
            first, second = (_kernel_values(each, points, dtype) for each in (kernel.k1, kernel.k2))
            return first.combined(second, Value.__add__ if name == "Sum" else Value.__mul__)
        case "Exponentiation":
            return _kernel_values(kernel.kernel, points, dtype).then(lambda k: distances.emit_power(k, kernel.exponent))
        case "ConstantKernel":
            return constant(kernel.constant_value)
        case "WhiteKernel":
            return constant(0)
        case "DotProduct":
            return distances.products(points, offset=kernel.sigma_0**2)
        case "RBF" | "Matern" if getattr(kernel, "nu", np.inf) == np.inf:
            return squares(kernel.length_scale, -0.5).then(lambda z: z.emit("Exp"))
        case "Matern" if kernel.nu in _MATERN_FACTORS:
            scaled = squares(kernel.length_scale, 2 * kernel.nu).then(lambda z: z.emit("Sqrt"))
            return scaled.then(lambda s: (-s).emit("Exp") * _MATERN_FACTORS[kernel.nu](s))
        case "RationalQuadratic":
            base = squares(1.0, 1 / (2 * kernel.alpha * kernel.length_scale**2))
            return base.then(lambda z: distances.emit_power(z + 1, -kernel.alpha))
        case "ExpSineSquared":
            return squares(1.0).then(periodic)
        case "PairwiseKernel":
            settings = kernel.pairwise_kernels_kwargs or {}
            return kernel_values(
                pairwise_kernel(kernel.metric, points.shape[1], kernel.gamma, **settings), points, dtype
            )
    raise UnsupportedModelError(
        f"its kernel {kernel} has no ONNX equivalent. Refit with a built-in one, and Matern with nu=0.5, 1.5 or 2.5."
    )


def _emit_diagonal(kernel: Any, x: Value) -> Value:
    """`kernel.diag(x)`, as a column."""
    if kernel.is_stationary():
        return x.graph.constant(kernel.diag(np.zeros((1, x.width))), x.dtype)
    match qualified_name(type(kernel)).removeprefix("sklearn."):
        case "Sum" | "Product" as name:
            first, second = (_emit_diagonal(each, x) for each in (kernel.k1, kernel.k2))
            return first + second if name == "Sum" else first * second
        case "Exponentiation":
            return distances.emit_power(_emit_diagonal(kernel.kernel, x), kernel.exponent)
        case "DotProduct":
            return (x * x).sum() + kernel.sigma_0**2
    raise UnsupportedModelError(f"the variance under its kernel {kernel} is unknown. Refit with another kernel.")
