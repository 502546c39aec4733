"""The code that XGBoost gives each category of a `category` column.

Since 3.1 the model stores its categories and recodes its input. Before, it used the input's own codes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError, UnsupportedModelError
from ...ir.categories import encode_categories, known_values
from ...ir.column_ops import Lookup
from ...ir.conditions import is_unseen
from ...ir.expressions.expr import Expr
from ...ir.table import Column, Table
from ...utils.arrays import Array

#: XGBoost's numbers for uint8, uint16, uint32 and uint64.
_UNSIGNED_TYPES = (10, 12, 14, 16)


def encode_category_columns(
    table: Table, learner: dict[str, Any], model: dict[str, Any]
) -> tuple[list[Column], dict[str, Sequence[Any]]]:
    """The columns with categories replaced by codes, and the categories of those columns."""
    columns, categories_by_column = list(table.columns), dict[str, Sequence[Any]]()
    if not table.is_frame:
        return columns, categories_by_column
    stored = model.get("cats", {}).get("enc") or [{}] * len(columns)
    for i, feature_type in enumerate(learner.get("feature_types", [])):
        has_text = len(stored[i].get("offsets", ())) > 0
        if feature_type != "c" and _has_codes_unlike_values(columns[i]) and _is_used(model, i):
            raise UnsupportedModelError(
                f"`feature_types` declares the `category` column {columns[i].name!r} as numeric, so the splits compare "
                "its codes. Give the sample that column as numbers, or refit with the type 'c' for it."
            )
        if feature_type != "c" or (has_text and table.names_are_arbitrary and not columns[i].is_text):  # given as codes
            continue
        if (categories := _categories(columns[i], stored[i], _highest_code(model, i))) is not None:
            columns[i], categories_by_column[columns[i].name] = encode_categories(columns[i], categories), categories
    return columns, categories_by_column


def unseen_categories(table: Table, encoded: Sequence[Column], model: dict[str, Any]) -> list[tuple[Column, Expr, str]]:
    """For `Ensemble.rejected_values`. A model that stores its categories raises on any other.

    A column of plain text is taken to get the dtype of training first, which makes an unseen value missing.
    """
    if not model.get("cats", {}).get("enc"):
        return []
    return [
        (
            given,
            is_unseen(replace(codes, dtype=given.dtype, ops=codes.ops[:-1]), lookup.values),
            "holds an unseen category",
        )
        for given, codes in zip(table.columns, encoded, strict=True)
        if isinstance(given.pandas_dtype, pd.CategoricalDtype)
        and codes is not given
        and isinstance(lookup := codes.ops[-1], Lookup)
    ]


def _categories(column: Column, stored: dict[str, Any], highest_code: int) -> Sequence[Any] | None:
    """The categories in the order of their codes, or None if the column already holds the codes."""
    if len(stored.get("offsets", ())):
        return _text_categories(column, stored)
    if len(stored.get("values", ())):
        values = np.asarray(stored["values"])
        is_unsigned = stored.get("type") in _UNSIGNED_TYPES  # UBJSON has only signed types, so those are bit patterns
        return values.astype(f"u{values.itemsize}" if is_unsigned else values.dtype).tolist()
    if column.categories is None and not column.is_text:
        return None
    if column.categories is None or len(column.categories) <= highest_code:
        raise _unknown_categories_error(column, "this model does not store the categories")
    return column.categories


def _text_categories(column: Column, stored: dict[str, Any]) -> Sequence[Any]:
    data, offsets = np.asarray(stored["values"]).astype(np.uint8).tobytes(), np.asarray(stored["offsets"]).tolist()
    if data.isascii():
        return [data[start:end].decode() for start, end in pairwise(offsets)]
    # XGBoost 3.2 counts characters where it means bytes, and so truncates the names. They can only confirm a guess.
    for candidate in (column.categories or (), sorted(known_values(column), key=str)):
        names = [str(category) for category in candidate]
        for lengths in ([len(name) for name in names], [len(name.encode()) for name in names]):
            if [0, *np.cumsum(lengths)] == offsets and "".join(names).encode()[: sum(lengths)] == data:
                return candidate
    raise _unknown_categories_error(
        column, "XGBoost stores non-ASCII names incompletely, and the sample does not show the categories"
    )


def _has_codes_unlike_values(column: Column) -> bool:
    dtype = column.pandas_dtype
    return isinstance(dtype, pd.CategoricalDtype) and (
        dtype.categories is None or list(dtype.categories) != list(range(len(dtype.categories)))
    )


def _is_used(model: dict[str, Any], feature: int) -> bool:
    trees = model.get("trees", ())
    return any(((tree["split_indices"] == feature) & (tree["left_children"] >= 0)).any() for tree in trees)


def category_sets(tree: dict[str, Any]) -> Iterator[tuple[int, Array]]:
    """Each node that has a categorical split, with the codes in its set."""
    for node, start, size in zip(*(tree[f"categories_{f}"] for f in ("nodes", "segments", "sizes")), strict=True):
        yield node, tree["categories"][start : start + size]


def _highest_code(model: dict[str, Any], feature: int) -> int:
    trees = model.get("trees", ())
    sets = [codes for tree in trees for node, codes in category_sets(tree) if tree["split_indices"][node] == feature]
    return max((int(codes.max()) for codes in sets if len(codes)), default=-1)


def _unknown_categories_error(column: Column, cause: str) -> InputError:
    return InputError(
        f"{cause} of column {column.name!r}. Give a sample in which it has the `category` dtype of training, "
        f"or options={{'categories': {{{column.name!r}: [...]}}}} with the categories in the order of that dtype."
    )
