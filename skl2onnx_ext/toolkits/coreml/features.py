"""`Features`: all preprocessing of a model, as one transformer from a table to the matrix that its predictor reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ...errors import ColumnTypeError
from ...frontend.context import Context
from ...frontend.named_inputs import NamedInput, names_in, positions_of_inputs
from ...ir.table import Column, Table
from ...probing.data import columns_of
from ...utils.arrays import F64, OBJECT, Array, group_by
from .models import Fitted
from .steps import LookUp, Step


@dataclass(frozen=True)
class Input:
    name: str
    size: int = 1
    is_text: bool = False
    #: It is a key of a dictionary, and zero if absent. "city=Oslo" may stand for that text in the column "city".
    is_key: bool = False


#: An input, or a step with the numbers of the columns that it reads. Their results are numbered on from 0.
Instruction = Input | tuple[Step, Sequence[int]]


@dataclass(eq=False, repr=False)
class Features(Fitted):
    instructions: Sequence[Instruction]
    #: The numbers of the columns that it gives.
    results: Sequence[int]

    @property
    def n_features_in_(self) -> int | None:
        """None for several inputs, whose columns are found by name."""
        inputs = self.named_inputs(None)
        return inputs[0][1] if len(inputs) == 1 else None

    def _sources(self, names: Sequence[str] | None) -> dict[Input, str]:
        """The name under which the table holds each input. It may lack keys of a dictionary, but not all of them."""
        given, inputs = set(names or ()), [each for each in self.instructions if isinstance(each, Input)]
        sources = {each: each.name for each in inputs if not each.is_key}
        for each in (each for each in inputs if each.is_key):
            prefixes = (each.name[:i] for i in reversed(range(len(each.name))) if each.name[i] == "=")
            if (name := next(filter(given.__contains__, (each.name, *prefixes)), None)) is not None:
                sources[each] = name
        has_a_key = any(each.is_key for each in sources)
        return {each: sources.get(each, each.name) for each in inputs if each in sources or not has_a_key}

    def named_inputs(self, names: Sequence[str] | None) -> list[NamedInput]:
        return list({name: each.size for each, name in self._sources(names).items()}.items())

    def run(
        self,
        names: Sequence[str] | None,
        width: int,
        read: Callable[[int, bool], Any],
        apply: Callable[[Step, Sequence[Any]], list[Any]],
    ) -> list[Any]:
        """`read` gives the table's column at a position, as text or as doubles."""
        sources, inputs = self._sources(names), self.named_inputs(names)
        positions = dict(zip(dict(inputs), positions_of_inputs(inputs, names, width), strict=True))
        given = dict[Input, list[Any]]()
        for name, group in group_by(sources, sources.__getitem__).items():
            given |= {each: [read(i, each.is_text) for i in positions[name]] for each in group if each.name == name}
            if texts := [each for each in group if each.name != name]:
                one_hot = LookUp([{each.name[len(name) + 1 :]: 1} for each in texts], 0)
                found = apply(one_hot, [read(positions[name][0], True)])
                given |= {each: [column] for each, column in zip(texts, found, strict=True)}
        zero, columns = cache(lambda: apply(LookUp([{}], 0), next(iter(given.values()))[:1])), list[Any]()
        for each in self.instructions:
            if isinstance(each, Input):
                columns += given.get(each) or zero()
            else:
                columns += apply(each[0], [columns[i] for i in each[1]])
        return [columns[i] for i in self.results]

    def transform(self, X: Any) -> Array:
        columns = columns_of(X)

        def read(position: int, is_text: bool) -> Array:
            values = np.asarray(columns[position])
            is_missing = pd.isna(values)
            if is_text and is_missing.any():
                raise ValueError("a text is missing")
            return (
                np.array([*map(str, values)], OBJECT) if is_text else np.where(is_missing, np.nan, values).astype(F64)
            )

        return np.column_stack(self.run(names_in(X), len(columns), read, lambda step, each: step.apply(each)))


def emit_features(context: Context, features: Features, table: Table) -> Table:
    def read(position: int, is_text: bool) -> Column:
        column = table.columns[position]
        if is_text and not column.is_text:
            message = f"column {column.name!r} holds numbers, but the model takes text there. Give it as text."
            raise ColumnTypeError(message, column.name, needs_text=True)
        return column if is_text else column.cast(F64)

    return Table(features.run(table.names, len(table), read, lambda step, each: step.emit(context, each)))
