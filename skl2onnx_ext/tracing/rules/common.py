"""What several files of rules share."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ..cells import Cell
from ..cross_row import READS_OTHER_ROWS
from ..proxies import Array, Frame, Row, Series
from ..session import python_raises_if, refuse

#: From pandas 3 on, changing a column that was taken from a frame never changes the frame.
_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def change_in_place(target: Any, result: Any) -> None:
    if isinstance(target, Frame):
        target.labels_, target.columns_, target.rows_ = list(result.labels_), result.cells_, result.rows_
    elif isinstance(target, Array):
        for slot, cell in zip(target.slots_.flat, result.cells_, strict=True):
            target.store_[slot] = cell
    elif isinstance(target, Row):
        target.frame_ = result.frame_
    else:
        owner, old = target.owner_, target.cell_
        target.cell_ = result.cell_
        if owner is not None and not _COPIES_ON_WRITE and pd.options.mode.copy_on_write is not True:
            pairs = zip(owner.labels_, owner.columns_, strict=True)
            owner.columns_ = [result.cell_ if label == target.name and cell is old else cell for label, cell in pairs]


def returned(target: Any, result: Any, inplace: bool) -> Any:
    """For a method with the argument `inplace`."""
    if not inplace:
        return result
    change_in_place(target, result)
    return target if _COPIES_ON_WRITE else None


def is_along_columns(axis: Any) -> bool:
    return axis in (1, "columns")


def require_columns(axis: Any, name: str, cause: tuple[str, str] = READS_OTHER_ROWS) -> None:
    if not is_along_columns(axis):
        refuse(f"`{name}` along the rows {cause[0]}", cause[1])


def as_frame(value: Series | Frame) -> Frame:
    if isinstance(value, Frame):
        return value
    return Frame([0 if value.name is None else value.name], value.cells_, value.rows_)


def column_at(frame: Frame, position: int) -> Series:
    return Series(frame.columns_[position], frame.rows_, frame.labels_[position], frame)


def by_column(X: Any, settings: Any, function: Callable[[Series, Any], Series]) -> Frame:
    """For an argument that has a setting for each column."""
    pairs = zip(X.labels_, X.cells_, strict=True)
    return X.with_cells_(
        [function(Series(cell, X.rows_), settings[label]).cell_ if label in settings else cell for label, cell in pairs]
    )


def leading_parts(frame: Frame, count: int) -> Frame:
    """The result of `split(expand=True)`, where the code takes it to have `count` columns."""
    *parts, extra = (
        frame.columns_[i] if i < len(frame.columns_) - 1 else find_open_column(frame, i) for i in range(count + 1)
    )
    if extra is None or None in parts:
        raise ValueError("the number of columns depends on the batch")
    python_raises_if(~extra.missing, f"text splits into more than {count} parts")
    return Frame(range(count), [each for each in parts if each is not None], frame.rows_)


def find_open_column(frame: Frame, label: Any) -> Cell | None:
    """A column that only some batches have; see `Cell.open_columns`."""
    found = (each.open_columns(label) for each in frame.columns_ if each.open_columns)
    return next((each for each in found if each is not None), None)
