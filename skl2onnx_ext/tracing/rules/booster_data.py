"""The classes in which boosters take their data. See `Toolkit.data_classes`."""

from typing import Any

import numpy as np

from ..broadcasting import as_array
from ..proxies import Frame, Proxy, SparseMatrix
from ..registry import call, rule
from ..session import refuse


@rule("booster.data")
def as_booster_input(
    data: Any,
    label: Any = None,
    *,
    missing: float | None = None,
    feature_names: Any = None,
    feature_types: Any = None,
    enable_categorical: bool = True,
    cat_features: Any = None,
    weight: Any = None,
    silent: bool = False,
    nthread: int | None = None,
    thread_count: int = -1,
) -> Any:
    """The same data as a frame or an array, of which the library's `predict` makes that object again."""
    data = data if isinstance(data, Proxy) else as_array(data)
    if missing is not None and not np.isnan(missing):
        if isinstance(data, SparseMatrix) or (missing >= 0 and any(each.is_categorical for each in data.cells_)):
            problem = "`missing` also applies to sparse entries and to the codes of categories, which cannot be traced"
            refuse(problem, "Replace that value by NaN first.")
        data = _with_nan_for(data, np.float32(missing))
    if feature_names is None or isinstance(data, SparseMatrix):  # a frame would make its absent entries zeros
        return data
    return (data if isinstance(data, Frame) else call("pandas.DataFrame", data)).set_axis(list(feature_names), axis=1)


def _with_nan_for(data: Any, missing: np.float32) -> Any:
    """XGBoost compares in float32."""
    if not isinstance(data, Frame):
        return np.where(data.astype(np.float32) == missing, np.nan, data)
    data = data.copy()
    for label in data.select_dtypes(["number", "bool"]).columns:
        data[label] = _with_nan_for(data[label], missing)
    return data
