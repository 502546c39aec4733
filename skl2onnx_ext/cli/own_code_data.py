"""A CSV for a model with the user's own code, which does not record the dtypes that it takes, nor always the names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..feeding import InputSpec
from ..utils.arrays import F64, I64, OBJECT
from ..verification.python_model import PythonModel
from .csv_cells import Cells

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[+-]\d\d:\d\d)?)?")
_INTEGER = re.compile(r"[-+]?[0-9]+")
_N_TRIED_ROWS = 20


def date_columns(cells: Cells, missing: set[str]) -> list[str]:
    present = {name: {cell.strip() for cell in each} - missing for name, each in cells.columns.items()}
    return [name for name, each in present.items() if each and all(map(_ISO_DATE.fullmatch, each))]


def as_model_takes(
    frame: pd.DataFrame, cells: Cells, dates: Sequence[str], model: Any, specs: Sequence[InputSpec]
) -> Any:
    """The first reading that the model's `predict` accepts, or else the first."""
    readings = list(_readings(frame, cells, dates, specs))
    for X in readings:
        try:
            PythonModel(model).predict(X[:_N_TRIED_ROWS])
        except Exception:  # the user's code can raise anything
            continue
        return X
    return readings[0]


def _readings(frame: pd.DataFrame, cells: Cells, dates: Sequence[str], specs: Sequence[InputSpec]) -> Iterator[Any]:
    """With the dtypes that `pd.read_csv` gives, then with ISO text as dates, then as an array."""
    whole = [
        name
        for name in frame
        if frame[name].dtype == F64 and all(_INTEGER.fullmatch(cell.strip()) for cell in cells.columns[name])
    ]
    declared = {spec.columns[0]: spec.dtype for spec in specs if spec.columns and len(spec.columns) == 1}
    plain = frame.astype({name: I64 for name in whole if declared.get(name, I64) != F64}).infer_objects()

    def with_dates(names: Sequence[str]) -> pd.DataFrame:
        return plain.assign(
            **{name: pd.to_datetime(frame[name].str.strip(), format="ISO8601", errors="coerce") for name in names}
        )

    required = [name for name in dates if declared.get(name) == F64]
    yield with_dates(required)
    if len(required) < len(dates):
        yield with_dates(dates)
    yield np.asarray(frame, OBJECT if (frame.dtypes == OBJECT).any() else F64)
