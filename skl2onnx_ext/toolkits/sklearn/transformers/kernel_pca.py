"""KernelPCA. skl2onnx's converter loses digits when it centres the kernel, and takes no sparse training rows."""

from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.set_output import as_output_of
from ....ir.table import Table
from ....lowering.kernels import emit_kernel_sum
from ....utils.arrays import F64
from ..predictors.features import as_dense, emit_features, emit_weighted, numbers_for
from ..predictors.kernel_machines import pairwise_kernel


def emit_kernel_pca(context: Context, model: Any, table: Table) -> Table:
    """Centring the kernel is linear in it, and so becomes a part of the weights."""
    table, centerer, lengths = numbers_for(model, table), model._centerer, np.sqrt(model.eigenvalues_.astype(F64))
    axes = model.eigenvectors_ / np.where(lengths > 0, lengths, np.inf)
    weights, bias = axes - axes.mean(axis=0), (centerer.K_fit_all_ - centerer.K_fit_rows_) @ axes
    if model.kernel == "precomputed":
        scores = emit_weighted(context, table, weights, bias)
    else:
        gamma = getattr(model, "gamma_", model.gamma) or 1 / model.n_features_in_
        kernel = pairwise_kernel(model.kernel, model.n_features_in_, gamma, model.degree, model.coef0)
        scores = emit_kernel_sum(emit_features(context, model, table), kernel, as_dense(model.X_fit_), weights, bias)
    dtype = context.precision.working_dtype(np.result_type(table.float_dtype, model.eigenvectors_))
    return as_output_of(model, Table.from_tensor(scores.cast(dtype), "KernelPCA"))
