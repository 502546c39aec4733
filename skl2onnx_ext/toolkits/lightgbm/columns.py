"""The input columns as LightGBM's `predict` converts them: to float64, with `category` columns as codes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import InputError
from ...ir.categories import encode_categories
from ...ir.table import Column, Table
from ...utils.arrays import F32, F64
from ...utils.column_names import find_columns, find_each_column

DEFAULT_NAME_PREFIX = "Column_"


@dataclass(frozen=True, eq=False)
class TrainingColumns:
    """What the model remembers of the columns that it was fitted on."""

    #: The header of the text format.
    header: Mapping[str, str]
    #: The categories of each `category` column, in column order. LightGBM does not store which columns those were.
    pandas_categories: Sequence[Sequence[Any]]
    #: The positions of the columns that have categorical splits, and of those that had missing values.
    with_sets: Collection[int]
    with_missing: Collection[int]
    #: The scikit-learn wrapper converts an array of objects to float64, and a bare Booster to float32.
    is_wrapper: bool

    @property
    def count(self) -> int:
        return int(self.header["max_feature_idx"]) + 1

    def convert(self, table: Table) -> tuple[list[Column], dict[str, Sequence[Any]]]:
        """The columns that the splits read, and the categories of those that became codes."""
        names = self.header["feature_names"].split(" ")
        has_names = len(names) == self.count and names != [f"{DEFAULT_NAME_PREFIX}{i}" for i in range(self.count)]
        table = table.aligned(self.count, names if has_names and not _are_aliases(names, table) else None)
        if not table.is_frame:
            keeps_dtype = table.dtype in (F32, F64) or (table.dtype.kind == "O" and self.is_wrapper)
            return list((table if keeps_dtype else table.cast(F32)).cast(F64).columns), {}
        columns, categories_by_column = list(table.columns), {}
        for i, categories in zip(self._category_positions(table), self.pandas_categories, strict=False):
            has_text = any(isinstance(category, str) for category in categories)
            is_declared_as_codes = has_text and table.names_are_arbitrary and not columns[i].is_text
            if not is_declared_as_codes:
                categories_by_column[columns[i].name] = categories
                columns[i] = encode_categories(columns[i], categories, model_saw_missing=i in self.with_missing)
        return [column.cast(F64) for column in columns], categories_by_column

    def _category_positions(self, table: Table) -> list[int]:
        """Which columns had the `category` dtype: the first guess whose size matches `pandas_categories`."""
        if not self.pandas_categories:
            return []
        infos = self.header["feature_infos"].split(" ")  # "[min:max]" for a numeric column, "none" for a constant one
        in_model = {i for i, info in enumerate(infos) if info != "none" and not info.startswith("[")}
        in_model.update(self.with_sets)
        in_table = {i for i, column in enumerate(table.columns) if column.categories is not None or column.is_text}
        stray_text = {i for i in in_table - in_model if table.columns[i].categories is None}  # refused later, by name
        for guess in (in_table, in_table | in_model, (in_table | in_model) - stray_text):
            if len(guess) == len(self.pandas_categories):
                return sorted(guess)
        raise InputError(
            f"it was fitted on {len(self.pandas_categories)} `category` columns, but gets {len(in_table)}. "
            "Give a DataFrame sample in which the same columns have the `category` dtype."
        )


def _are_aliases(names: Sequence[str], table: Table) -> bool:
    """`fit(feature_name=...)` renames columns, and `predict` reads them by position.

    So other names are accepted, unless one that the table does have shows that its order differs.
    """
    if table.names is None or len(names) != len(table) or find_columns(names, table.names) is not None:
        return False
    return all(position in (None, i) for i, position in enumerate(find_each_column(names, table.names)))
