"""Synthetic rows: those on which an export is most likely to be wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..utils.arrays import OBJECT, Array, next_after
from .column_usage import ColumnUsage

_MAX_ROWS, _MAX_VALUES = 20_000, 10_000_000
_MAX_ROWS_PER_VALUE, _ROWS_PER_SPECIAL_VALUE = 8, 24
#: Cuts further out only separate numbers from infinity, which most models refuse.
_MAX_MAGNITUDE = 1e30


class ProbeKind(Enum):
    THRESHOLD = "lies on or beside a threshold"
    CATEGORY = "is one of the model's categories"
    MISSING = "is missing"
    UNSEEN = "is a category that the model has not seen"


@dataclass(frozen=True, eq=False)
class Probe:
    """Rows of the data, by position, with the values of some columns replaced."""

    kind: ProbeKind
    rows: Array
    values: Mapping[int, Array]


def probes_for(X: Any, usage: Mapping[int, ColumnUsage], with_unseen: bool) -> Iterator[Probe]:
    """Each probe changes one column, so that a mismatch names its cause.

    Only one changes all numeric columns at once.
    """
    rng, count, width = np.random.default_rng(0), X.shape[0], X.shape[1] if X.ndim == 2 else 1
    budget = min(_MAX_ROWS, _MAX_VALUES // width)
    rows_per_column = max(budget // (2 * max(len(usage), 1)), 4)
    near_thresholds = {
        i: found for i, each in usage.items() if not each.is_categorical and len(found := _values_near_thresholds(each))
    }
    categories = {
        i: np.array([category for category in each.categories if category != ""], OBJECT)
        for i, each in usage.items()
        if each.categories
    }
    for kind, candidates in ((ProbeKind.THRESHOLD, near_thresholds), (ProbeKind.CATEGORY, categories)):
        for i, values in candidates.items():
            chosen = np.resize(rng.permutation(values), min(rows_per_column, _MAX_ROWS_PER_VALUE * len(values)))
            yield Probe(kind, rng.integers(count, size=len(chosen)), {i: chosen})
    if near_thresholds:  # all columns at once, which reaches splits that no row of the data comes near
        size = budget // 4
        yield Probe(
            ProbeKind.THRESHOLD,
            rng.integers(count, size=size),
            {i: rng.choice(v, size) for i, v in near_thresholds.items()},
        )
    size = min(rows_per_column, _ROWS_PER_SPECIAL_VALUE)
    for i in usage:
        yield Probe(ProbeKind.MISSING, rng.integers(count, size=size), {i: np.full(size, np.nan, OBJECT)})
    for i, known in categories.items():
        if with_unseen and len(known):
            unseen = "an unseen category" if isinstance(known[0], str) else max(known) + 1
            yield Probe(ProbeKind.UNSEEN, rng.integers(count, size=size), {i: np.full(size, unseen, OBJECT)})


def _values_near_thresholds(usage: ColumnUsage) -> Array:
    cuts = np.unique(np.concatenate(usage.cuts)) if usage.cuts else np.zeros(0)
    values = np.unique(np.concatenate([cuts, next_after(cuts, 1), next_after(cuts, -1)]))
    return values[np.abs(values.astype(float)) < _MAX_MAGNITUDE]


def rows_of(X: Any, probe: Probe) -> Any:
    """In the container and the dtypes of `X`. Raises ValueError or TypeError if a column cannot hold its values."""
    if isinstance(X, pd.DataFrame):
        frame = X.iloc[probe.rows].reset_index(drop=True)
        for i, values in probe.values.items():
            frame.isetitem(i, _as_column(values, frame.dtypes.iloc[i]))
        return frame
    array = X.tocsr()[probe.rows].toarray() if sparse.issparse(X) else np.asarray(X)[probe.rows]
    for i, values in probe.values.items():
        array.reshape(len(array), -1)[:, i] = _as_dtype(values, array.dtype)
    return sparse.csr_matrix(array) if sparse.issparse(X) else array


def _as_column(values: Array, dtype: Any) -> Any:
    if not isinstance(dtype, pd.CategoricalDtype):
        return pd.Series(_as_dtype(values, dtype) if isinstance(dtype, np.dtype) else values, dtype=dtype)
    by_text = {str(category): category for category in dtype.categories}
    converted = pd.Series(
        [by_text.get(value, value) if isinstance(value, str) else value for value in values], dtype=object
    )
    new = pd.Index([value for value in converted.dropna().unique() if value not in dtype.categories])
    categories = dtype.categories.append(new.astype(dtype.categories.dtype)) if len(new) else dtype.categories
    return pd.Categorical.from_codes(categories.astype(object).get_indexer(converted), categories, dtype.ordered)


def _as_dtype(values: Array, dtype: Any) -> Array:
    if dtype.kind in "bU" and pd.isna(values).any():
        raise ValueError(f"{dtype} has no missing value")
    try:
        return values.astype(dtype)
    except OverflowError as error:
        raise ValueError(str(error)) from error
