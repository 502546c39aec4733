"""A CSV for a model with the user's own code, which does not record the dtypes that it takes, nor always the names."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, short_message
from ..program.reference import Reference
from ..utils.arrays import F64, OBJECT, DType
from .tables.cells import BOOLEAN, ISO_DATE, NUMBER, RowBatch

_N_TRIED_ROWS = 20


def as_model_takes(frame: pd.DataFrame, dates: Sequence[str], model: Any, declared: Mapping[str, DType]) -> Any:
    """The first reading that the model's `predict` accepts, or else the first."""
    readings = list(_readings(frame, dates, declared))
    for X in readings:
        with suppress(Exception):  # the user's code can raise anything
            Reference(model).predict(X[:_N_TRIED_ROWS])
            return X
    return readings[0]


def require_accepted(X: Any, batch: RowBatch, model: Any) -> None:
    """One stray cell makes a column text, and the code's own error would not say so."""
    try:
        Reference(model).predict(X)
    except Exception as error:  # the user's code can raise anything
        names = batch.columns if isinstance(X, pd.DataFrame) else ()
        texts = ", ".join(_describe_text(batch, name) for name in names if X[name].dtype.kind == "O")
        raise InputError(
            f"The model cannot predict the rows of {batch.path} ({type(error).__name__}: {short_message(error)}). "
            f"Its columns are {list(batch.columns)[:30]}, and these were read as text: {texts or 'none'}. "
            "Give the columns of training, with plain numbers, and with dates written as 2024-12-31."
        ) from error


def _describe_text(batch: RowBatch, name: str) -> str:
    """With its first cell that is neither a number nor a date."""
    row = int((batch.matches(name, f"{ISO_DATE}|{BOOLEAN}|{NUMBER}") | batch.is_missing(name)).argmin())
    return f"{name!r} (line {batch.numbers[row]} has {batch.cell(name, row)!r})"


def _readings(frame: pd.DataFrame, dates: Sequence[str], declared: Mapping[str, DType]) -> Iterator[Any]:
    """With the dtypes that `pd.read_csv` gives, then with ISO text as dates, then as an array."""
    plain = pd.DataFrame({name: column.infer_objects() for name, column in frame.items()})

    def with_dates(names: Sequence[str]) -> pd.DataFrame:
        parsed = {name: pd.to_datetime(frame[name].str.strip(), format="ISO8601", errors="coerce") for name in names}
        return plain.assign(**parsed)

    required = [name for name in dates if declared.get(name) == F64]
    yield with_dates(required)
    if len(required) < len(dates):
        yield with_dates(dates)
    yield np.asarray(frame, OBJECT if (frame.dtypes == OBJECT).any() else F64)
