"""A file of an earlier release or of another converter has one spelling for missing text, where Python has three."""

from typing import Any

import numpy as np
import pandas as pd

from ..frontend.sample import input_dtype
from ..probing.data import columns_of
from ..probing.predictions import Predictions
from ..program.reference import Reference
from ..utils.arrays import OBJECT
from .differences import differences_of
from .tolerance import Tolerance

_SPELLINGS = (np.nan, None, "")


def missing_text_cause(python: Reference, row: Any, onnx: Predictions, tolerance: Tolerance) -> str | None:
    """Why one row differs, if Python agrees with the file once the missing text is spelled another way."""
    values = {i: next(iter(column)) for i, column in enumerate(columns_of(row)) if input_dtype(column) == OBJECT}
    missing = [i for i, value in values.items() if pd.isna(value) or value == ""]
    for positions in [[i] for i in missing] + [missing] * (len(missing) > 1):
        for spelling in _SPELLINGS:
            try:
                respelled = python.predict(_with_value(row, positions, spelling))
            except Exception:  # each library has its own exception classes
                continue
            if not differences_of(respelled, onnx, tolerance, ()).any[0]:
                name = row.columns[positions[0]] if isinstance(row, pd.DataFrame) else positions[0]
                return (
                    f"column {str(name)!r} holds {values[positions[0]]!r}, which the model tells from {spelling!r}. "
                    "To the file, None, NaN and '' are all missing. Spell missing text one way, in training and serving"
                )
    return None


def _with_value(row: Any, positions: list[int], value: Any) -> Any:
    if not isinstance(row, pd.DataFrame):
        result = np.array(row, OBJECT)
        result.reshape(-1)[positions] = value
        return result
    result = row.copy()
    for position in positions:
        result.isetitem(position, pd.Series([value], row.index, OBJECT))
    return result
