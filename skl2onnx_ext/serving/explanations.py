"""A file's contributions as a `shap.Explanation`, for the plots of that package."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np

from ..utils.arrays import OBJECT, Array
from ..utils.loaded import isna
from .tables import as_array


def explanation_class() -> Any:
    try:
        return import_module("shap").Explanation
    except ImportError as error:
        raise ImportError(
            "`explain` needs the package shap. Install it, or call `predict_records(X, explain=True)`, which does not."
        ) from error


def explanation_fields(values: Array, columns: Mapping[str, Any], metadata: Mapping[str, Any]) -> dict[str, Any]:
    """`values` has the rows on its first axis. `columns` has those of the data that the file reads, in its order."""
    names, scores = metadata["contributions"], metadata.get("explained_scores", ())
    by_output = values.reshape(len(values), int(np.prod(values.shape[1:])) // (len(names) + 1), len(names) + 1)
    favoured = [each["favours"] for each in scores]
    outputs = metadata.get("targets") or (favoured if None not in favoured else None)
    data = [columns.get(name, columns.get(str(i))) for i, name in enumerate(names)]
    shown = np.column_stack([np.full(len(values), np.nan) if each is None else _for_plots(each) for each in data])
    fields = {"data": shown, "feature_names": list(names)}
    if by_output.shape[1] == 1:
        return {"values": by_output[:, 0, :-1], "base_values": by_output[:, 0, -1], **fields}
    if outputs and len(set(outputs)) == by_output.shape[1]:
        fields["output_names"] = [str(each) for each in outputs]
    return {"values": by_output[:, :, :-1].transpose(0, 2, 1), "base_values": by_output[:, :, -1], **fields}


def _for_plots(column: Any) -> Array:
    """They can show numbers and text."""
    values = as_array(column)
    if values.dtype.kind in "biuf":
        return values.astype(float)
    cells = zip(values, isna(values), strict=True)
    return np.array([np.nan if is_missing else x if isinstance(x, Real) else str(x) for x, is_missing in cells], OBJECT)
