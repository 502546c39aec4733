"""Missing and empty text. Python tells NaN, None and the empty string apart, and ONNX has only strings.

So a reserved text stands for each. Two more texts are open to interpretation: the empty string, which clients send for
any missing value, and "nan", which onnxruntime's Python API makes of NaN. The first step that reads a column settles
what those two stand for; see `resolved`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..utils.arrays import OBJECT, Array
from .column_ops import Op
from .table import Column

#: Unicode reserves these noncharacters for internal use. The last stands for the three letters "nan".
EMPTY_TEXT, NAN_TEXT, NONE_TEXT, ESCAPED_NAN = "\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3"
RESERVED = (EMPTY_TEXT, NAN_TEXT, NONE_TEXT, ESCAPED_NAN)
#: What pandas takes for missing.
MISSING = (NAN_TEXT, NONE_TEXT)


@dataclass(frozen=True, eq=False)
class Respell(Op):
    """Replaces some texts with others."""

    new: Mapping[str, str]

    @property
    def breakpoints(self) -> Iterable[Any]:
        return self.new

    def __call__(self, x: Array) -> Array:
        return np.array([self.new.get(each, each) for each in x.tolist()], OBJECT)


def spelled(value: Any) -> str:
    """A value of Python as a resolved column carries it."""
    if pd.isna(value) is True:
        return NONE_TEXT if value is None else NAN_TEXT
    return str(value) or EMPTY_TEXT


def respelled(column: Column, new: Mapping[str, str]) -> Column:
    """One operation does the work of two in a row."""
    if column.ops and isinstance(last := column.ops[-1], Respell):
        new = {**new, **{old: new.get(text, text) for old, text in last.new.items()}}
        column = replace(column, ops=column.ops[:-1])
    return replace(column, ops=(*column.ops, Respell(new)))


def is_resolved(column: Column) -> bool:
    return bool(column.ops) and isinstance(last := column.ops[-1], Respell) and "" in last.new


def reads_nan_as_missing(column: Column, known: Iterable[Any] = ()) -> bool:
    """Whether the letters "nan" stand for NaN: in an input, unless the sample or the `known` categories have them."""
    is_input = all(isinstance(op, Respell) for op in column.ops) and column.notes.traced_text is None
    return is_input and not any(isinstance(each, str) and each == "nan" for each in (*known, *column.source.sampled))


def resolved(column: Column, known: Iterable[Any] = (), saw_missing: bool = False) -> Column:
    """The text column in which every missing or empty value is `spelled`, for a step that has the `known` categories.

    The empty string stands for the first of NaN, None and empty text that the step knows, and else for the sample's
    missing value. `saw_missing` says that the training data had missing values, even if `known` lists none.
    """
    if not column.is_text or is_resolved(column):
        return column
    known = list(known)
    special = {spelled(each) for each in known if not isinstance(each, str) or not each}
    if saw_missing or column.source.has_missing or column.notes.traced_text is not None:
        special.discard(EMPTY_TEXT)
    meant = next((each for each in (*MISSING, EMPTY_TEXT) if each in special), spelled(column.source.missing_text))
    if column.ops and isinstance(last := column.ops[-1], Respell):
        meant = last.new.get(meant, meant)
    return respelled(
        column, {"": meant, "nan": NAN_TEXT if reads_nan_as_missing(column, known) else "nan", ESCAPED_NAN: "nan"}
    )
