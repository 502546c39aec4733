"""Matches a model's categories with the values that a column carries in the graph."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import ColumnTypeError, InputError, OptionError, UnsupportedModelError
from ..utils.arrays import F32, F64, OBJECT, astype_quiet, next_after
from .column_ops import Lookup, RoundInput
from .missing_text import MISSING, resolved, spelled
from .table import Column, TracedText


def is_missing(category: Any) -> bool:
    return bool(pd.isna(category) is True)


def read_categories(
    column: Column, categories: Sequence[Any], model_saw_missing: bool = False
) -> tuple[Column, list[Any]]:
    """The column as a step with these categories reads it, and each category as that column carries it.

    `model_saw_missing` says that the training data had missing values, even if `categories` lists none.
    """
    if column.unsupported_dtype:
        raise InputError(
            f"column {column.name!r} holds {column.unsupported_dtype}, which ONNX has no type for. "
            "Convert it to text or numbers, in a step of the pipeline or before fitting."
        )
    if not column.is_text:
        return column, _number_keys(column, categories)
    if traced := column.notes.traced_text:
        categories = _as_traced_text(column, traced, categories)
    keys = list(map(spelled, categories))
    if traced and set(MISSING) <= set(keys):
        raise UnsupportedModelError(
            f"column {column.name!r} is computed by code, and has both NaN and None as categories. "
            "Merge them into one missing value, as `fillna` does, and refit."
        )
    if len(set(keys)) < len(keys):
        raise UnsupportedModelError(
            f"column {column.name!r} has two categories with the same text, such as 1 and '1'. "
            "Refit with categories of one type."
        )
    return resolved(column, categories, model_saw_missing), keys


def _number_keys(column: Column, categories: Sequence[Any]) -> list[Any]:
    numbers = [np.nan if is_missing(category) else _as_number(column, category) for category in categories]
    if column.source.dtype == F64 and not column.ops and (large := [n for n in numbers if n == n and float(n) != n]):
        raise InputError(
            f"column {column.name!r} is fed as float64, which cannot hold its category {large[0]}. "
            "Give it the dtype int64, or refit with it as text."
        )
    if any(isinstance(op, RoundInput) for op in column.ops):
        lost = [number for number in numbers if number == number and float(astype_quiet(number, F32)) != number]
        if lost:
            raise OptionError(
                f"precision='float' would round category {lost[0]!r} of column {column.name!r} to an unseen value. "
                "Use precision='auto', or refit with the column as text."
            )
    return numbers


def _as_traced_text(column: Column, traced: TracedText, categories: Sequence[Any]) -> list[Any]:
    for pattern, advice in traced.warning_signs:
        if found := [each for each in categories if isinstance(each, str) and re.search(pattern, each)]:
            raise UnsupportedModelError(f"column {column.name!r} has the category {found[0]!r}: {advice}")
    intervals = {each: str(each) for each in traced.intervals}
    return [intervals.get(each, each) for each in categories]


def _as_number(column: Column, category: Any) -> int | float:
    number = category.item() if isinstance(category, np.generic) else category
    if not isinstance(number, int | float):
        raise ColumnTypeError(
            f"column {column.name!r} was fitted with categories such as {category!r}, but is given as numbers. "
            "Give the sample the dtypes of the training data.",
            column.name,
            needs_text=True,
        )
    return number


def map_categories(column: Column, keys: Iterable[Any], values: Iterable[float], default: float) -> Column:
    """The column with each of `keys` (see `read_categories`) mapped to its value, and anything else to `default`."""
    pairs = list(zip(keys, values, strict=True))
    missing = next((value for key, value in pairs if key != key), default)
    return column.then(Lookup({key: value for key, value in pairs if key == key}, default, missing), F64)


def encode_categories(column: Column, categories: Sequence[Any], model_saw_missing: bool = False) -> Column:
    """The position of each value among `categories`, or NaN if it is NaN or unseen. None can be a category."""
    codes = [np.nan if category != category else code for code, category in enumerate(categories)]
    return map_categories(*read_categories(column, categories, model_saw_missing), codes, np.nan)


def known_values(column: Column) -> list[Any]:
    """The values that the column is known to take, from the sample and from the steps that produced it."""
    known = [*column.source.observed_categories(), *(point for op in column.ops for point in op.breakpoints)]
    if column.source.dtype == OBJECT:
        probes = np.array([*map(spelled, known), ""], OBJECT)
    else:
        if column.is_text:  # a formula that makes text has one value on each side of a breakpoint
            points = np.array([each for each in known if not isinstance(each, str)]).astype(column.source.dtype)
            known = [*points, *next_after(points, 1), *next_after(points, -1), 0]
        numbers = [_as_number(column, value) for value in known]
        probes = np.array([*numbers, *([np.nan] if column.source.dtype.kind == "f" else [])], column.source.dtype)
    values = column(probes).tolist() if len(probes) else []
    return list(dict.fromkeys(value for value in values if value == value and value not in ("", *MISSING)))
