"""Shares out the columns of a table among the inputs of a model that has several, each with a name and a size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..ir.table import column_count_error
from ..utils.column_names import find_each_column

#: A name, and the number of values in a row. None stands for any number.
NamedInput = tuple[str, int | None]


def names_in(X: Any) -> list[str] | None:
    return [str(each) for each in X.columns] if isinstance(X, pd.DataFrame) else None


def positions_of_inputs(inputs: Sequence[NamedInput], names: Sequence[str] | None, width: int) -> list[list[int]]:
    """An input of one value takes the column of its name, and one further input may take all the others.

    Columns without names are dealt out in order.

    >>> positions_of_inputs([("pixels", 2), ("age", 1)], ["a", "age", "b"], 3)
    [[0, 2], [1]]
    """
    if names is None or list(names) == [str(i) for i in range(width)]:
        found: list[int | None] = [None] * len(inputs)
    else:
        matches = find_each_column([name for name, _ in inputs], names)
        found = [i if size == 1 else None for i, (_, size) in zip(matches, inputs, strict=True)]
        if len(inputs) > 1:
            _require_evident([each for i, each in zip(found, inputs, strict=True) if i is None])
    rest = np.setdiff1d(np.arange(width), [i for i in found if i is not None])
    sizes = [size or len(rest) for i, (_, size) in zip(found, inputs, strict=True) if i is None]
    if sizes and (sum(sizes) != len(rest) or not len(rest)):
        raise column_count_error(width - len(rest) + max(sum(sizes), 1), width)
    parts = iter(np.split(rest, np.cumsum(sizes, dtype=int)))
    return [next(parts).tolist() if i is None else [i] for i in found]


def _require_evident(unmatched: Sequence[NamedInput]) -> None:
    if absent := [name for name, size in unmatched if size == 1]:
        raise InputError(f"it has the input {absent[0]!r}, but the sample has no column of that name. Add it.")
    if len(unmatched) > 1:
        raise InputError(
            f"the sample does not show which columns belong to {unmatched[0][0]!r} and {unmatched[1][0]!r}. "
            "Give an array that has the values of the inputs side by side, in their order."
        )


def columns_for(inputs: Sequence[NamedInput], X: Any) -> Any:
    """A frame without the columns that no input takes, such as the target."""
    if (names := names_in(X)) is None:
        return X
    return X.iloc[:, sorted({i for each in positions_of_inputs(inputs, names, len(names)) for i in each})]
