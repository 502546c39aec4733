"""Matches a model's levels with the values that a column carries in the graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import ColumnTypeError, InputError, OptionError, UnsupportedModelError
from ..utils.arrays import F32, F64, OBJECT, astype_quiet
from .column_ops import Lookup, Replace
from .table import ROUND_TO_FLOAT, Column


def is_missing(level: Any) -> bool:
    return bool(pd.isna(level) is True)


def category_keys(column: Column, levels: Sequence[Any], knows_missing: bool = False) -> list[Any]:
    """Each level as the column carries it: text with "" for a missing value, or a number with NaN."""
    if column.source.unsupported_dtype:
        raise InputError(
            f"column {column.name!r} holds {column.source.unsupported_dtype}, which ONNX has no type for. "
            "Turn it into text or numbers before fitting."
        )
    if column.is_text:
        keys = ["" if is_missing(level) else str(level) for level in levels]
        imputed = any(isinstance(op, Replace) and op.marker == "" for op in column.ops)
        sees_missing = knows_missing or imputed or column.source.has_missing
        has_empty = any(isinstance(level, str) and not level for level in levels)
        if keys.count("") > 1 or (has_empty and sees_missing):
            raise ambiguous_missing_error(column)
        if len(set(keys)) < len(keys):
            raise UnsupportedModelError(
                f"column {column.name!r} has two levels that read the same as text. Refit with levels of one type."
            )
        return keys
    numbers = [np.nan if is_missing(level) else _as_number(column, level) for level in levels]
    if any(op is ROUND_TO_FLOAT for op in column.ops):
        lost = [number for number in numbers if number == number and float(astype_quiet(number, F32)) != number]
        if lost:
            raise OptionError(
                f"precision='float' would round level {lost[0]!r} of column {column.name!r} to an unseen one. "
                "Use precision='auto', or refit with the column as text."
            )
    return numbers


def ambiguous_missing_error(column: Column) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"column {column.name!r} tells apart two of missing (NaN), None and the empty string, and an ONNX input "
        "has only the empty string for all of them. Make them one value, or rename the empty level, and refit."
    )


def _as_number(column: Column, level: Any) -> int | float:
    number = level.item() if isinstance(level, np.generic) else level
    if not isinstance(number, int | float):
        raise _given_as_numbers_error(column, level)
    return number


def _given_as_numbers_error(column: Column, level: Any) -> ColumnTypeError:
    return ColumnTypeError(
        f"column {column.name!r} was fitted with levels such as {level!r}, but is given as numbers. "
        "Give the sample the dtypes of the training data.",
        column.name,
        needs_text=True,
    )


def map_categories(column: Column, keys: Iterable[Any], values: Iterable[float], default: float) -> Column:
    """A column with one value for each key from `keys_of`. Missing takes `default` unless it is a key."""
    pairs = list(zip(keys, values, strict=True))
    missing = next((value for key, value in pairs if key != key), default)
    return column.then(Lookup({key: value for key, value in pairs if key == key}, default, missing), F64)


def encode_categories(column: Column, levels: Sequence[Any], knows_missing: bool = False) -> Column:
    """The position of each value among `levels`; NaN if it is missing or unseen."""
    codes = [np.nan if is_missing(level) else code for code, level in enumerate(levels)]
    return map_categories(column, category_keys(column, levels, knows_missing), codes, np.nan)


def known_values(column: Column) -> list[Any]:
    """The values that the column is known to take, from the sample and from the steps that made it."""
    known = [*column.source.shown(), *(point for op in column.ops for point in op.breakpoints)]
    if column.source.dtype == OBJECT:
        probes = np.array([*map(str, known), *([""] if column.ops else [])], OBJECT)
    else:
        numbers = [_as_number(column, value) for value in known]
        probes = np.array([*numbers, *([np.nan] if column.source.dtype.kind == "f" else [])], column.source.dtype)
    values = column(probes).tolist() if len(probes) else []
    return list(dict.fromkeys(value for value in values if value == value))
