"""Which code XGBoost gives each level of a `category` column."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ...errors import InputError
from ...ir.categories import encode_categories, known_values
from ...ir.table import Column, Table


def with_codes(
    table: Table, learner: dict[str, Any], model: dict[str, Any]
) -> tuple[list[Column], dict[str, Sequence[Any]]]:
    """The columns as XGBoost reads them, and the levels of those that it codes."""
    columns, dtypes = list(table.columns), dict[str, Sequence[Any]]()
    if not table.is_frame:
        return columns, dtypes
    stored = model.get("cats", {}).get("enc") or [{}] * len(columns)
    for i, kind in enumerate(learner.get("feature_types", [])):
        has_text = len(stored[i].get("offsets", ())) > 0
        if kind != "c" or (has_text and table.names_are_arbitrary and not columns[i].is_text):  # given as codes
            continue
        if (levels := _levels(columns[i], stored[i], _highest_code(model, i))) is not None:
            columns[i], dtypes[columns[i].name] = encode_categories(columns[i], levels), levels
    return columns, dtypes


def _levels(column: Column, stored: dict[str, Any], highest_code: int) -> Sequence[Any] | None:
    """None where the column already holds the codes."""
    if len(stored.get("offsets", ())):
        return _text_levels(column, stored)
    if len(stored.get("values", ())):
        return np.asarray(stored["values"]).tolist()
    if column.categories is None and not column.is_text:
        return None
    if column.categories is None or len(column.categories) <= highest_code:
        raise _needs_levels(column, "this model does not store the levels")
    return column.categories


def _text_levels(column: Column, stored: dict[str, Any]) -> Sequence[Any]:
    data, offsets = np.asarray(stored["values"]).astype(np.uint8).tobytes(), np.asarray(stored["offsets"]).tolist()
    if data.isascii():
        return [data[start:end].decode() for start, end in pairwise(offsets)]
    # XGBoost 3.2 counts characters where it means bytes, and so cuts the names short. They can only be confirmed.
    for candidate in (column.categories or (), sorted(known_values(column), key=str)):
        names = [str(level) for level in candidate]
        for lengths in ([len(name) for name in names], [len(name.encode()) for name in names]):
            if [0, *np.cumsum(lengths)] == offsets and "".join(names).encode()[: sum(lengths)] == data:
                return candidate
    raise _needs_levels(column, "XGBoost stores non-ASCII names incompletely, and the sample does not show the levels")


def _highest_code(model: dict[str, Any], feature: int) -> int:
    return max(
        (
            int(tree["categories"][start : start + size].max())
            for tree in model.get("trees", ())
            for node, start, size in zip(
                *(tree[f"categories_{f}"] for f in ("nodes", "segments", "sizes")), strict=True
            )
            if size and tree["split_indices"][node] == feature
        ),
        default=-1,
    )


def _needs_levels(column: Column, cause: str) -> InputError:
    return InputError(
        f"{cause} of column {column.name!r}. Give a sample in which it has the `category` dtype of training, "
        f"or options={{'categories': {{{column.name!r}: [...]}}}} with the levels in the order of that dtype."
    )
