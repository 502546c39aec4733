"""A fitted step of scikit-learn as an operation on one column."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from ....ir.column_ops import plain_copy, with_same_entries
from ....lowering.features.materialize import EmittingOp
from ....onnx_utils.builder import Value
from ....utils.arrays import Array
from .scalers import SCALERS

_PER_COLUMN_ATTRIBUTES = (
    *("mean_", "center_", "scale_", "min_", "max_abs_"),
    *("quantiles_", "lambdas_", "bin_edges_", "n_bins_"),
)


@dataclass(frozen=True, eq=False)
class SklearnStep(EmittingOp):
    """One column of a monotone scikit-learn step, computed by the step's own `transform`."""

    step: Any
    index: int
    is_sparse: bool
    class_name: str

    @property
    def breakpoints(self) -> Iterable[Any]:
        return [0] if self.is_sparse else []

    @property
    def is_discrete(self) -> bool:
        return self.class_name in ("KBinsDiscretizer", "Binarizer")

    @property
    def monotone_up_to_rounding(self) -> bool:
        return self.class_name in ("QuantileTransformer", "PowerTransformer")

    @property
    def signature(self) -> Hashable:
        return id(self.step)

    def emit(self, per_column: Sequence[Any], x: Value) -> Value:
        y = SCALERS[self.class_name].emit_transform(self.step, x, [each.index for each in per_column])
        return x.graph.where(x.equal(0), x, y) if self.is_sparse else y

    @cached_property
    def _column_step(self) -> Any:
        return _single_column_copy(self.step, self.index)

    def __call__(self, x: Array) -> Array:
        if not len(x):  # `transform` rejects an empty array
            return self(np.ones(1, x.dtype))[:0]
        missing = x != x
        valid = x
        if x.dtype.kind == "f":  # Python raises beyond these limits, so any result there will do
            limits = np.finfo(x.dtype)
            lowest = limits.smallest_subnormal if getattr(self.step, "method", None) == "box-cox" else limits.min
            valid = np.clip(np.where(missing, x.dtype.type(1), x), lowest, limits.max)
        block = valid.reshape(-1, 1).copy()
        with config_context(assume_finite=True, transform_output="default"):
            result = self._column_step.transform(sparse.csr_matrix(block) if self.is_sparse else block)
        y = (result.toarray() if self.is_sparse else result).ravel()
        if self.is_sparse and not self.is_discrete:
            y = with_same_entries(x, y)
        if missing.any():
            y[missing] = np.nan
        return y


def _single_column_copy(step: Any, index: int) -> Any:
    """A copy of the step that behaves as if it had been fitted on column `index` alone."""
    clone = plain_copy(step)
    clone.n_features_in_ = 1
    for name in _PER_COLUMN_ATTRIBUTES:
        if getattr(step, name, None) is not None:
            setattr(clone, name, np.asarray(getattr(step, name))[..., index : index + 1])
    if hasattr(step, "_scaler"):
        clone._scaler = _single_column_copy(step._scaler, index)
    if hasattr(step, "encode"):
        clone.encode = "ordinal"
    return clone
