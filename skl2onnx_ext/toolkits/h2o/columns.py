"""The columns that a MOJO reads, as H2O holds them: doubles, with a code for each level and NaN for an unseen one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...ir.categories import encode_categories
from ...ir.table import Column, Container, Table
from ...utils.arrays import F64, Array
from ...utils.column_names import find_each_column

Levels = Sequence[str]


@dataclass(frozen=True, eq=False)
class Columns:
    #: By the name of each column, in order. None for one of numbers.
    levels: Mapping[str, Levels | None]

    @property
    def names(self) -> list[str]:
        return list(self.levels)

    def select(self, X: Any) -> Any:
        """A frame without its other columns, such as the response."""
        if not isinstance(X, pd.DataFrame):
            return X
        positions = find_each_column(self.names, list(map(str, X.columns)))
        return X if None in positions else X.iloc[:, sorted({each for each in positions if each is not None})]

    def named_table(self, table: Table) -> Table:
        """These columns of the model's input, under H2O's names."""
        if table.names is None or table.positions_of(self.names) is None:
            self._require_plain_order()
        table = table.aligned(len(self.levels), self.names)
        return replace(table, container=Container.FRAME, names=self.names, labels=None, names_are_arbitrary=False)

    def named_frame(self, X: Any) -> pd.DataFrame:
        """As `named_table`."""
        frame = pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X)
        positions = find_each_column(self.names, list(map(str, frame.columns)))
        if None in positions:
            self._require_plain_order()
        return (frame if None in positions else frame.iloc[:, positions]).set_axis(self.names, axis=1)

    def coded_columns(self, table: Table) -> list[Column]:
        columns = table.aligned(None, self.names).columns
        return [
            column.cast(F64) if levels is None else encode_categories(column, _spelled(levels, column.is_text))
            for column, levels in zip(columns, self.levels.values(), strict=True)
        ]

    def coded_matrix(self, X: pd.DataFrame) -> Array:
        coded = [_as_numbers(X[name]) if each is None else _codes(X[name], each) for name, each in self.levels.items()]
        return np.reshape(coded, (len(coded), len(X))).T

    def _require_plain_order(self) -> None:
        if any(each is not None for each in self.levels.values()):
            raise InputError(
                "it has categorical columns, which H2O may have reordered, so it finds its columns by name. "
                f"Give a frame with the columns {self.names[:20]}."
            )


def _spelled(levels: Levels, as_text: bool) -> Sequence[Any]:
    """For a column of numbers or booleans, the levels as those. They stay text if any is not one."""
    if as_text:
        return levels
    numbers = pd.to_numeric([{"true": "1", "false": "0"}.get(each.lower(), each) for each in levels], errors="coerce")
    return numbers.tolist() if len(set(numbers[numbers == numbers])) == len(levels) else levels


def _as_numbers(values: pd.Series) -> Array:
    return np.asarray(pd.to_numeric(values.astype(object)).to_numpy(F64, na_value=np.nan))


def _codes(values: pd.Series, levels: Levels) -> Array:
    given = values.astype(object).tolist()
    code_of = {each: code for as_text in (False, True) for code, each in enumerate(_spelled(levels, as_text))}
    return np.array([code_of.get(each, np.nan) for each in given], F64)
