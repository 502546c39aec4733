"""`Features`: all preprocessing of a model, as one transformer from a table to the matrix that its predictor reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...errors import ColumnTypeError
from ...frontend.context import Context
from ...frontend.named_inputs import NamedInput, names_in, positions_of_inputs
from ...ir.table import Column, Table
from ...utils.arrays import F64, OBJECT, Array
from .models import Fitted
from .steps import LookUp, Step


@dataclass(frozen=True)
class Input:
    name: str
    size: int = 1
    is_text: bool = False
    #: It is a key of a dictionary. The key "city=Oslo" may stand for that text in the column "city".
    is_key: bool = False


#: An input, or a step with the numbers of the columns that it reads. Their results are numbered on from 0.
Instruction = Input | tuple[Step, Sequence[int]]


@dataclass(eq=False, repr=False)
class Features(Fitted):
    instructions: Sequence[Instruction]
    #: The numbers of the columns that it gives.
    results: Sequence[int]

    def _sources(self, names: Sequence[str] | None) -> dict[Input, str]:
        """The name under which the table holds each input."""
        given = set(names or ())

        def source(each: Input) -> str:
            prefixes = (each.name[:i] for i in reversed(range(len(each.name))) if each.name[i] == "=")
            return next(filter(given.__contains__, (each.name, *prefixes)), each.name) if each.is_key else each.name

        return {each: source(each) for each in self.instructions if isinstance(each, Input)}

    def named_inputs(self, names: Sequence[str] | None) -> list[NamedInput]:
        return list({name: each.size for each, name in self._sources(names).items()}.items())

    def _run(
        self,
        names: Sequence[str] | None,
        width: int,
        read: Callable[[int, bool], Any],
        run: Callable[[Step, Sequence[Any]], list[Any]],
    ) -> list[Any]:
        """`read` gives the table's column at a position, as text or as doubles."""
        sources, inputs, columns = self._sources(names), self.named_inputs(names), list[Any]()
        positions = dict(zip(dict(inputs), positions_of_inputs(inputs, names, width), strict=True))
        for each in self.instructions:
            if not isinstance(each, Input):
                columns += run(each[0], [columns[i] for i in each[1]])
            elif (name := sources[each]) == each.name:
                columns += [read(i, each.is_text) for i in positions[name]]
            else:
                columns += run(LookUp([{each.name[len(name) + 1 :]: 1}], 0), [read(positions[name][0], True)])
        return [columns[i] for i in self.results]

    def transform(self, X: Any) -> Array:
        frame = pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X)

        def read(position: int, is_text: bool) -> Array:
            values = frame.iloc[:, position]
            if is_text and values.isna().any():
                raise ValueError(f"the text of column {values.name!r} is missing")
            return values.astype(str).to_numpy(OBJECT) if is_text else values.to_numpy(F64, na_value=np.nan)

        return np.column_stack(self._run(names_in(frame), frame.shape[1], read, lambda step, each: step.apply(each)))


def emit_features(context: Context, features: Features, table: Table) -> Table:
    def read(position: int, is_text: bool) -> Column:
        column = table.columns[position]
        if is_text and not column.is_text:
            message = f"column {column.name!r} holds numbers, but the model takes text there. Give it as text."
            raise ColumnTypeError(message, column.name, needs_text=True)
        return column if is_text else column.cast(F64)

    return Table(features._run(table.names, len(table), read, lambda step, each: step.emit(context, each)))
