"""Makes up the rows on which an export is most likely to be wrong."""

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

_MAX_ROWS, _MAX_CELLS = 20_000, 10_000_000
_MAX_ROWS_PER_VALUE, _ROWS_PER_SPECIAL_VALUE = 8, 24
#: Cuts further out only tell numbers from infinity, which most models refuse.
_MAX_MAGNITUDE = 1e30


class ProbeKind(Enum):
    THRESHOLD = "lies on or beside a threshold"
    CATEGORY = "is one of the model's levels"
    MISSING = "is missing"
    UNSEEN = "is a level that the model has not seen"


@dataclass(frozen=True, eq=False)
class Probe:
    """Rows of the data, with other values in some columns."""

    kind: ProbeKind
    rows: Array
    values: Mapping[int, Array]


def probes_for(X: Any, asked: Mapping[int, ColumnUsage], with_unseen: bool) -> Iterator[Probe]:
    rng, count, width = np.random.default_rng(0), X.shape[0], X.shape[1] if X.ndim == 2 else 1
    budget = min(_MAX_ROWS, _MAX_CELLS // width)
    share = max(budget // (2 * max(len(asked), 1)), 4)
    edges = {
        i: found for i, each in asked.items() if not each.is_categorical and len(found := _values_near_thresholds(each))
    }
    levels = {
        i: np.array([level for level in each.levels if level != ""], OBJECT) for i, each in asked.items() if each.levels
    }
    for kind, candidates in ((ProbeKind.THRESHOLD, edges), (ProbeKind.CATEGORY, levels)):
        for i, values in candidates.items():
            chosen = np.resize(rng.permutation(values), min(share, _MAX_ROWS_PER_VALUE * len(values)))
            yield Probe(kind, rng.integers(count, size=len(chosen)), {i: chosen})
    if edges:  # all columns at once, which reaches splits that no row of the data comes near
        size = budget // 4
        yield Probe(
            ProbeKind.THRESHOLD, rng.integers(count, size=size), {i: rng.choice(v, size) for i, v in edges.items()}
        )
    size = min(share, _ROWS_PER_SPECIAL_VALUE)
    for i in asked:
        yield Probe(ProbeKind.MISSING, rng.integers(count, size=size), {i: np.full(size, np.nan, OBJECT)})
    for i, known in levels.items():
        if with_unseen and len(known):
            unseen = "an unseen level" if isinstance(known[0], str) else max(known) + 1
            yield Probe(ProbeKind.UNSEEN, rng.integers(count, size=size), {i: np.full(size, unseen, OBJECT)})


def _values_near_thresholds(asked: ColumnUsage) -> Array:
    cuts = np.unique(np.concatenate(asked.cuts)) if asked.cuts else np.zeros(0)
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
    by_text = {str(level): level for level in dtype.categories}
    own = pd.Series([by_text.get(value, value) if isinstance(value, str) else value for value in values], dtype=object)
    new = pd.Index([value for value in own.dropna().unique() if value not in dtype.categories])
    levels = dtype.categories.append(new.astype(dtype.categories.dtype)) if len(new) else dtype.categories
    return pd.Categorical.from_codes(levels.astype(object).get_indexer(own), levels, dtype.ordered)


def _as_dtype(values: Array, dtype: Any) -> Array:
    if dtype.kind in "bU" and pd.isna(values).any():
        raise ValueError(f"{dtype} has no missing value")
    try:
        return values.astype(dtype)
    except OverflowError as error:
        raise ValueError(str(error)) from error
