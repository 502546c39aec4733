"""scikit-learn's input validation, and its functions of a row."""

from typing import Any

import numpy as np

from ...ir.conditions import is_infinite
from ...utils.arrays import F32, F64, OBJECT
from ..broadcasting import as_array
from ..proxies import Proxy, SparseMatrix
from ..registry import rule
from ..session import current, python_raises_if, refuse

_UNCHECKED = "no_validation"


@rule("sklearn.utils.check_array")
def check_array(X: Any, accept_sparse: Any = False, *, dtype: Any = "numeric", **checks: Any) -> Any:
    array = as_array(X)
    if isinstance(dtype, list | tuple):
        dtype = None if array.dtype in dtype else dtype[0]
    elif isinstance(dtype, str) and dtype == "numeric":
        dtype = F64 if array.dtype == OBJECT else None
    array = array.astype(dtype) if dtype is not None else array.copy() if checks.get("copy") else array
    finite = checks.get("ensure_all_finite", checks.get("force_all_finite", True))
    for cell in array.cells_ if finite else ():
        if finite != "allow-nan":
            python_raises_if(cell.is_missing, "`check_array` finds a missing value")
        if cell.dtype != OBJECT:
            python_raises_if(is_infinite(cell.expr), "`check_array` finds an infinite value")
    return array


@rule("sklearn.utils.validation.validate_data", "estimator._validate_data")
def validate_data(
    estimator: Any, X: Any, y: Any = _UNCHECKED, reset: bool = True, skip_check_array: bool = False, **checks: Any
) -> Any:
    return X if skip_check_array or checks.pop("cast_to_ndarray", True) is False else check_array(X, **checks)


rule("estimator._check_n_features", "estimator._check_feature_names")(lambda estimator, X, reset: None)


@rule("sklearn.metrics.pairwise.euclidean_distances")
def euclidean_distances(X: Any, Y: Any = None, *, squared: bool = False) -> Any:
    """As scikit-learn computes them, with the cancellation that this has."""
    if Y is None or isinstance(Y, Proxy) or isinstance(X, SparseMatrix):
        refuse("distances between the rows being served depend on the batch", "Measure them to points from `fit`.")
    current().has_inexact_sum = True
    x, points = check_array(X, dtype=F64), np.asarray(Y, F64)
    result = np.maximum(-2 * (x @ points.T) + (x * x).sum(axis=1, keepdims=True) + (points**2).sum(axis=1), 0)
    is_float32 = as_array(X).dtype == F32 == np.asarray(Y).dtype
    return (result if squared else np.sqrt(result)).astype(F32 if is_float32 else F64)


@rule("sklearn.preprocessing.normalize")
def normalize(X: Any, norm: str = "l2") -> Any:
    current().has_inexact_sum = True
    x = check_array(X, dtype=[F64, F32])
    size = (
        abs(x).max(axis=1, keepdims=True) if norm == "max" else np.linalg.norm(x, int(norm[1]), axis=1, keepdims=True)
    )
    return x / np.where(size < 10 * np.finfo(x.dtype).eps, 1, size)


@rule("sklearn.metrics.pairwise.rbf_kernel")
def rbf_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> Any:
    return np.exp(euclidean_distances(X, Y, squared=True) * -(gamma or 1 / len(X.cells_)))
