"""Values that a column cannot take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import RejectedRowError
from ..utils.arrays import Array


class BadValues(Exception):
    """From a converter, which knows neither the rows nor the columns. `cause` is said of the first value."""

    def __init__(self, mask: Array, value: Any, cause: str) -> None:
        self.mask, self.value, self.cause = mask, value, cause


class UnreadableRowsError(RejectedRowError):
    """Some `rows` hold a value that the file cannot take. `cause` is about the first, and names its column."""

    def __init__(self, cause: str, rows: Array) -> None:
        super().__init__(cause, int(rows[0]))
        self.rows, self.args = rows, (cause, rows)

    def __str__(self) -> str:
        return f"Row {self.row}: {self.cause}"


def refuse_where(mask: Array, values: Array, cause: str) -> None:
    if mask.any():
        raise BadValues(mask, values[mask][0], cause)


def convert_each(convert: Callable[[Any], Any], values: Array, wanted: Array, result: Array) -> Array:
    """Fills `result` where `wanted`. All have one axis. `convert` raises a ValueError with the cause."""
    failed, cause = np.zeros(len(values), bool), ""
    for i in np.flatnonzero(wanted).tolist():
        try:
            result[i] = convert(values[i])
        except ValueError as error:
            failed[i], cause = True, cause or str(error)
    refuse_where(failed, values, cause)
    return result
