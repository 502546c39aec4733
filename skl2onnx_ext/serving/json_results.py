"""Results as plain values that strict JSON can hold, with a dict for each row."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ..utils.arrays import OBJECT
from .results import Field, Results


def as_records(results: Results, has_reasons: bool) -> list[dict[str, Any]]:
    records = _rows(results.fields)
    if has_reasons:
        for record in records:
            record["reasons"] = [each for each in record["reasons"] if each["column"]]
    for row in np.flatnonzero(results.is_rejected):
        records[row] = dict.fromkeys(results.fields)
    return records


def key_of(label: Any) -> str:
    """A class as the key of an object. JavaScript cannot tell 1.0 from 1, so both are "1"."""
    if isinstance(label, str):
        return label
    return json.dumps(int(label) if isinstance(label, float) and label.is_integer() else label)


def _rows(field: Field) -> list[Any]:
    if isinstance(field, dict):
        keys = list(map(key_of, field))
        return [dict(zip(keys, row, strict=True)) for row in zip(*map(_rows, field.values()), strict=True)]
    if isinstance(field, list):
        return list(map(list, zip(*map(_rows, field), strict=True)))
    if field.dtype.kind == "f" and not (is_finite := np.isfinite(field)).all():
        field = np.where(is_finite, field, np.array(None, OBJECT))
    return list(field.tolist())
