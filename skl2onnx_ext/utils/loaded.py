"""Recognises the objects of pandas, scipy, polars and pyarrow without importing those libraries.

Whoever passes such an object has imported its library, so a look at `sys.modules` is enough.
"""

import sys
from typing import Any

import numpy as np

from .arrays import OBJECT, Array


def is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(X))


def isna(values: Any) -> Array:
    """`pandas.isna`. Without pandas there is no `pd.NA`, and None is the only missing value that equals itself."""
    if pandas_isna := getattr(sys.modules.get("pandas"), "isna", None):
        return np.asarray(pandas_isna(values))
    array = np.asarray(values)
    return np.asarray((array != array) | (array.dtype == OBJECT and array == np.array(None)))
