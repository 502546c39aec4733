"""Values that a column cannot take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import RejectedRowError
from ..utils.arrays import Array


class BadValues(Exception):
    """From a converter, which knows neither the rows nor the columns. It has a cause for each value, or for all."""

    def __init__(self, mask: Array, values: Array, causes: Sequence[str]) -> None:
        self.mask, self.values, self.causes = mask, values, causes


class UnreadableRowsError(RejectedRowError):
    """Some `rows` hold a value that the file cannot take. `cause_at(i)` is about `rows[i]`, and names its column."""

    def __init__(self, rows: Array, cause_at: Callable[[int], str]) -> None:
        super().__init__(cause_at(0), int(rows[0]))
        self.rows, self.cause_at = rows, cause_at

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.rows[:1], [self.cause].__getitem__)

    def __str__(self) -> str:
        return f"Row {self.row}: {self.cause}"


def refuse_where(mask: Array, values: Array, cause: str) -> None:
    if mask.any():
        raise BadValues(mask, values[mask], [cause])


def convert_each(convert: Callable[[Any], Any], values: Array, wanted: Array, result: Array) -> Array:
    """Fills `result` where `wanted`. All have one axis. `convert` raises a ValueError with the cause."""
    failed, causes = np.zeros(len(values), bool), []
    for i in np.flatnonzero(wanted).tolist():
        try:
            result[i] = convert(values[i])
        except ValueError as error:
            failed[i] = True
            causes.append(str(error))
    if causes:
        raise BadValues(failed, values[failed], causes)
    return result
