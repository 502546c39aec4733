"""A CSV for a model with the user's own code, which does not record the dtypes that it takes, nor always the names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, short_message
from ..program.reference import Reference
from ..serving.signature import InputSpec
from ..utils.arrays import F64, I64, OBJECT
from .tables.cells import ISO_DATE, looks_numeric
from .tables.header import MISSING, Cells

_INTEGER = re.compile(r"[-+]?[0-9]+")
_N_TRIED_ROWS = 20


def date_columns(cells: Cells) -> list[str]:
    present = {name: {cell.strip() for cell in each} - MISSING for name, each in cells.columns.items()}
    return [name for name, each in present.items() if each and all(map(ISO_DATE.fullmatch, each))]


def as_model_takes(
    frame: pd.DataFrame, cells: Cells, dates: Sequence[str], model: Any, specs: Sequence[InputSpec]
) -> Any:
    """The first reading that the model's `predict` accepts, or else the first."""
    readings = list(_readings(frame, cells, dates, specs))
    for X in readings:
        try:
            Reference(model).predict(X[:_N_TRIED_ROWS])
        except Exception:  # the user's code can raise anything
            continue
        return X
    return readings[0]


def require_accepted(X: Any, cells: Cells, model: Any) -> None:
    """One stray cell makes a column text, and the code's own error would not say so."""
    try:
        Reference(model).predict(X)
    except Exception as error:  # the user's code can raise anything
        texts = ", ".join(_describe_text(cells, name) for name in cells.columns if _is_text(X, name))
        raise InputError(
            f"The model cannot predict the rows of {cells.path} ({type(error).__name__}: {short_message(error)}). "
            f"Its columns are {list(cells.columns)[:30]}, and these were read as text: {texts or 'none'}. "
            "Give the columns of training, with plain numbers, and with dates written as 2024-12-31."
        ) from error


def _is_text(X: Any, name: str) -> bool:
    return isinstance(X, pd.DataFrame) and X[name].dtype.kind == "O"


def _describe_text(cells: Cells, name: str) -> str:
    """With its first cell that is neither a number nor a date."""
    values = cells.columns[name]
    row = next((i for i, cell in enumerate(values) if not looks_numeric([cell]) and not ISO_DATE.fullmatch(cell)), 0)
    return f"{name!r} (line {cells.lines[row]} has {values[row]!r})"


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
