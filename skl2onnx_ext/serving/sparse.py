"""A sparse matrix as the dense input that the model reads in the same way."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import InputError
from ..onnx_utils.contract import TINY, ColumnContract, SparseValue
from ..utils.arrays import F32, Array


def to_dense(X: Any, contract: ColumnContract) -> Array:
    if contract.absent_entry is contract.stored_zero is SparseValue.ZERO:
        return np.asarray(X.toarray())
    entries = X.tocoo(copy=True)
    entries.sum_duplicates()
    if contract.absent_entry is None and entries.nnz < np.prod(X.shape):
        raise InputError(
            "X is sparse, and the model takes its absent entries for missing values, but the file takes them for "
            "zeros. Export the model from a sparse sample, or give X.toarray() if it was trained on dense data."
        )
    if contract.stored_zero is None and (is_zero := entries.data == 0).any():
        raise InputError(
            f"X stores a zero in row {entries.row[is_zero][0]}, column {entries.col[is_zero][0]}. The model tells that "
            "from an absent entry, and the file cannot. Call X.eliminate_zeros(), in training and in serving."
        )
    absent = np.nan if contract.absent_entry is SparseValue.NAN else 0
    dense = np.full(X.shape, absent, np.result_type(X.dtype, F32))
    zero = TINY if contract.stored_zero is SparseValue.TINY else 0
    dense[entries.row, entries.col] = np.where(entries.data == 0, zero, entries.data)
    return dense
