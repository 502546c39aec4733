"""A fitted step together with its input, so that its own `transform` can be called on values of our choice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..errors import UnsupportedModelError
from ..ir.expressions.expr import evaluate, inputs_of
from ..ir.table import Column, Container, Table
from ..registry.own_code import disposable_copy
from ..tracing.inputs import cell_of_column, proxy_of, sample_of
from ..tracing.real_data import exprs_of, to_real
from ..utils.frames import as_kind, frame_kind
from ..utils.quiet import quiet


def input_of_step(step: Any, table: Table) -> Table:
    """A frame with the names of training, if the step has recorded them. Some libraries name the columns of arrays."""
    names = getattr(step, "feature_names_in_", None)
    if names is None or table.is_sparse:
        return table.aligned(getattr(step, "n_features_in_", None), None)
    table = table.aligned(len(names), [str(name) for name in names])
    if table.is_object_array:
        table = table.map(lambda column: replace(column, categories=None, is_extension_dtype=True, pandas_dtype=None))
    return replace(table, container=Container.FRAME, labels=list(names), is_object_array=False, is_vector=False)


def as_frame_table(columns: Sequence[Column], labels: list[Any], example: Any) -> Table:
    """The result of a step whose `transform` returned the frame `example`, with these labels."""
    names = labels if all(isinstance(each, str) for each in labels) else None
    return Table(columns, Container.FRAME, names, labels=labels, frame_kind=frame_kind(example))


@dataclass(frozen=True, eq=False)
class PythonStep:
    step: Any
    table: Table

    def __post_init__(self) -> None:
        if self.table.is_sparse:
            raise UnsupportedModelError("it gets a sparse matrix. Refit with a dense one, or register a `formula`.")

    @cached_property
    def labels(self) -> list[Any]:
        """Of the input columns. Those of an array are positions."""
        table = self.table
        return list((table.is_frame and (table.labels or table.names)) or range(len(table)))

    @cached_property
    def first_row(self) -> pd.DataFrame:
        """Of the sample, with Python's dtypes."""
        cells = [cell_of_column(column) for column in self.table.columns]
        exprs = exprs_of(cells)
        leaves = {leaf: sample_of(leaf.parameter, 1)[:1] for leaf in inputs_of(exprs)}
        frame = proxy_of(Table(self.table.columns, Container.FRAME), cells)
        return to_real(frame, evaluate(exprs, leaves), np.nan)

    def input_with(self, columns: Mapping[int, Any]) -> Any:
        """Rows that have these values, by position, and the sample's in the other columns."""
        count = max(map(len, columns.values()), default=1)
        repeated = self.first_row.iloc[np.zeros(count, int)].reset_index(drop=True)
        frame = pd.DataFrame({i: columns.get(i, each) for i, each in repeated.items()}).set_axis(self.labels, axis=1)
        X: Any = frame.iloc[:, 0] if self.table.is_vector else frame
        if not self.table.is_frame:
            X = X.to_numpy(object if self.table.is_object_array else None, copy=True)
        return as_kind(X, self.table.frame_kind)

    def transform(self, columns: Mapping[int, Any]) -> Any:
        with quiet():  # about unseen categories and the like
            return disposable_copy(self.step).transform(self.input_with(columns))
