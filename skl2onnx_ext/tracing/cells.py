"""`Cell`: the value of one column in any row, and its conversions between numbers, text and dates."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from ..ir.expressions.expr import EMPTY, FALSE, NAN, TRUE, Expr, constant, lookup, where
from ..utils.arrays import BOOL, F64, I64, OBJECT, DType
from ..utils.dates import to_milliseconds
from .registry import real
from .session import batch_changes_if, current, python_raises_if, refuse, traced_frames
from .source import HOOKS, PIECE

#: What pandas gives a column of text: `object` before pandas 3.
TEXT_DTYPE = pd.Series(["text"]).dtype
#: Stands for a value inside a string that the code has formatted. Most methods of `str` damage it, and so show.
_PLACEHOLDER = " \ue000Aa,.-{}\ue001 "
_POSITION = re.compile(re.escape(_PLACEHOLDER).replace(r"\{\}", r"(\d+)"))


@dataclass(frozen=True, eq=False)
class Cell:
    #: Text is empty where it is missing. Dates and durations are milliseconds.
    expr: Expr
    #: In Python, for a batch without missing values. An integer or boolean that can go missing has a float `expr`.
    dtype: Any
    #: For text.
    missing: Expr = FALSE
    #: The code's own constant. numpy gives a Python number the dtype of the other operand.
    literal: Any = None
    #: In a column of objects that holds both text and numbers: the same values as the other of the two.
    alternative: Cell | None = None
    #: For the list that `split` gives: the text, the separator and the limit. `findall` has a pattern for a separator.
    parts: tuple[Cell, Any, int] | None = None
    #: For any other list: gives the condition under which it holds an item.
    has_item: Callable[[Any], Expr] | None = None
    #: If its type depends on the row, as in `max(0, x)`: the conditions under which it is text, and an integer.
    types: tuple[Expr, Expr] | None = None
    #: For the place of the columns that only some batches have: gives the one with a label, if there can be one.
    open_columns: Callable[[Any], Cell | None] | None = None

    @property
    def is_text(self) -> bool:
        return self.expr.is_text

    @property
    def is_temporal(self) -> bool:
        return self.dtype.kind in "mM"

    @property
    def is_categorical(self) -> bool:
        return isinstance(self.dtype, pd.CategoricalDtype)

    @property
    def is_nullable(self) -> bool:
        """Whether its missing value is `pd.NA`, which comparisons pass on."""
        return getattr(self.dtype, "na_value", None) is pd.NA

    @property
    def number_dtype(self) -> DType:
        """The dtype with which it takes part in arithmetic."""
        own = getattr(self.dtype, "numpy_dtype", self.dtype)
        if self.is_categorical and self.dtype.categories is not None:
            own = self.dtype.categories.dtype
        return own if isinstance(own, np.dtype) and own.kind in "biuf" else self.expr.dtype

    @property
    def is_widened(self) -> bool:
        return self.expr.dtype.kind == "f" and self.number_dtype.kind != "f"

    @property
    def is_missing(self) -> Expr:
        return self.missing if self.is_text else self.expr.is_nan()

    @property
    def is_missing_literal(self) -> bool:
        return self.expr is NAN and self.literal is not None

    def with_dtype(self, dtype: Any) -> Cell:
        return replace(self, dtype=dtype, literal=None)


def number(expr: Expr) -> Cell:
    return Cell(expr, expr.dtype)


def text(expr: Expr, missing: Expr, dtype: Any = TEXT_DTYPE) -> Cell:
    """Empties the text where it is missing."""
    return Cell(where(missing, EMPTY, expr), dtype, missing)


def literal(value: Any) -> Cell:
    """A constant of the code."""
    value = value[()] if isinstance(value, np.ndarray) and not value.ndim else value
    value = value.value if isinstance(value, Enum) else value
    if isinstance(value, str):
        return Cell(_formatted_text(value), TEXT_DTYPE, literal=value)
    if isinstance(value, pd.DateOffset):
        value = _as_duration(value)
    if not pd.api.types.is_scalar(real(value)):
        refuse(f"a {type(value).__name__} is used where each row needs one number, text or date")
    if pd.isna(value):
        return Cell(NAN, F64, literal=np.nan if value is None else value)
    if isinstance(value, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64):
        is_duration = isinstance(value, datetime.timedelta | np.timedelta64)
        series = pd.Series([pd.Timedelta(value) if is_duration else pd.Timestamp(value)])
        return Cell(constant(to_milliseconds(series)[0], F64), series.dtype, literal=value)
    dtype = np.asarray(value).dtype
    if dtype.kind not in "biuf":
        refuse(f"the value {value!r} is neither a number, text nor a date")
    return Cell(constant(value, dtype), dtype, literal=value)


def _as_duration(offset: Any) -> pd.Timedelta:
    starts = pd.date_range("2023-01-15", periods=800)
    lengths = pd.TimedeltaIndex([start + offset - start for start in starts]).unique()
    if len(lengths) > 1:
        refuse(f"the offset {offset!r} has no fixed length", "Use a `pd.Timedelta`, or the fields of `.dt`.")
    return lengths[0]


def placeholder_for(text: Expr) -> str:
    """For `format`, which must return a real string. `literal` turns it back into the text."""
    if not any(HOOKS in frame.f_code.co_names or PIECE in frame.f_code.co_varnames for frame in traced_frames()[:1]):
        current().unused_formatted.add(len(current().formatted))
    current().formatted.append(text)
    return _PLACEHOLDER.format(len(current().formatted) - 1)


def note_shown(*values: Any, since: int | None = None) -> None:
    """These are printed, logged or raised, as are the placeholders from the number `since` on."""
    shown = {int(each) for value in values if isinstance(value, str) for each in _POSITION.findall(value)}
    current().unused_formatted -= shown | set(() if since is None else range(since, len(current().formatted)))


def has_placeholder(value: Any) -> bool:
    return isinstance(value, str) and len(value) > 1 and ("\ue000" in value or "\ue001" in value)


def _formatted_text(value: str) -> Expr:
    first, *rest = _POSITION.split(value)
    if any(map(has_placeholder, [first, *rest])):
        refuse(
            "a formatted string is changed afterwards",
            "Pass it through `str` first, as in `str(f'{x:.2f}').rstrip('0')`.",
        )
    result = constant(first, OBJECT)
    for position, between in zip(map(int, rest[::2]), rest[1::2], strict=True):
        current().unused_formatted.discard(position)
        result = concat(concat(result, current().formatted[position]), constant(between, OBJECT))
    return result


def concat(first: Expr, second: Expr) -> Expr:
    return second if first is EMPTY else first if second is EMPTY else first + second


def as_text(cell: Cell) -> Cell:
    """For an operation on text. A column of objects may hold text besides its numbers."""
    if cell.is_text:
        return cell
    if cell.alternative is None:
        raise AttributeError(f"the value is a {cell.dtype}, not text")
    return cell.alternative


def as_number(cell: Cell) -> Cell:
    """For arithmetic."""
    if not cell.is_text:
        return cell
    if cell.alternative is None:
        raise TypeError("the value is text, not a number")
    return cell.alternative


def to_number(cell: Cell) -> Cell:
    """Text that is no number becomes NaN."""
    if not cell.is_text or cell.alternative:
        return as_number(cell)
    if cell.expr.op == "to_text" and cell.expr.operands[0].dtype != np.float32:
        return number(cell.expr.operands[0].cast(F64))
    return number(cell.expr.apply("to_number", dtype=F64, parameter=False))


def to_text(cell: Cell) -> Cell:
    """As Python's `str` spells it, also where it is missing."""
    if cell.is_text or cell.alternative:
        own, session = as_text(cell), current()
        spelled = "<NA>" if own.is_nullable else str(session.missing_text) if own.dtype == OBJECT else "nan"
        spelled = "NaT" if isinstance(own.dtype, pd.PeriodDtype) else spelled
        result = where(own.missing, spelled, own.expr)
        categories = cell.dtype.categories if cell.is_categorical else None
        if isinstance(categories, pd.IntervalIndex) and categories.dtype.subtype.kind == "i":
            _note_batch_spelling(cell, result)
        return Cell(result, TEXT_DTYPE)
    if cell.is_temporal:
        refuse("a date is turned into text in a format that depends on the batch", "Use `.dt.strftime`.")
    if cell.number_dtype == BOOL:
        spelled_bool = lookup(cell.expr.equals(1), {True: "True"}, "False", OBJECT)
        return Cell(where(cell.is_missing, "<NA>" if cell.is_nullable else "nan", spelled_bool), TEXT_DTYPE)
    if not cell.is_widened:
        return Cell(cell.expr.apply("to_text", dtype=OBJECT), TEXT_DTYPE)
    digits = cell.expr.cast(I64).apply("to_text", dtype=OBJECT)
    if not cell.is_nullable and not cell.is_categorical:
        _note_batch_spelling(cell, digits)
    return Cell(where(cell.is_missing, "<NA>" if cell.is_nullable else "nan", digits), TEXT_DTYPE)


def _note_batch_spelling(cell: Cell, spelled: Expr) -> None:
    batch_changes_if(cell.is_missing)
    current().warning_signs[spelled] = (
        r"\d\.0(?!\d)",
        "pandas spells an integer that way only if another row of the batch has a missing value. "
        "Fill in the missing values before `astype(str)`, or give `pd.cut` labels, and refit.",
    )


def truth(cell: Cell) -> Expr:
    """As Python's `bool`, for which NaN is true."""
    if not cell.is_text:
        return cell.expr.cast(BOOL)
    return ~cell.expr.equals("") | (FALSE if current().missing_text is None else cell.missing)


def as_mask(cell: Cell, may_be_missing: bool = False) -> Expr:
    if cell.is_text or cell.number_dtype != BOOL:
        refuse("rows are chosen by something other than a boolean mask, so they could move", "Use a boolean mask.")
    if cell.is_widened and not (cell.is_nullable or may_be_missing):
        python_raises_if(cell.is_missing, "a mask is missing")
    return cell.expr.equals(1) if cell.is_widened else cell.expr


def choose(condition: Expr, yes: Cell, no: Cell, dtype: Any = None) -> Cell:
    """`yes` where the condition holds. `dtype` is the result's, or None for the one that pandas would infer."""
    if condition.is_constant and dtype is None:
        return yes if condition is TRUE else no
    if (first := yes.has_item) and (second := no.has_item):
        return replace(yes, has_item=lambda item: where(condition, first(item), second(item)))
    if yes.parts or no.parts:
        refuse("a list from `split` is chosen by a condition", "Take the part that you need first.")
    if yes.is_text or no.is_text or yes.alternative or no.alternative:
        return _choose_text(condition, yes, no, dtype)
    present = [each for each in (yes, no) if not each.is_missing_literal] or [yes]
    if any(each.is_temporal for each in present):
        if present[0].dtype.kind != present[-1].dtype.kind:
            refuse("a column mixes dates with other values")
        return Cell(where(condition, yes.expr, no.expr), present[-1].dtype)
    shown = np.result_type(*(each.number_dtype for each in present)) if dtype is None else dtype
    own = Cell(constant(0, np.result_type(*(each.number_dtype for each in present))), shown).number_dtype
    is_widened = own.kind != "f" and any(each.expr.dtype.kind == "f" for each in (yes, no))
    computed = F64 if is_widened else own
    is_integer = where(condition, _types_of(yes)[1], _types_of(no)[1]) if dtype is None and own.kind == "f" else FALSE
    types = None if is_integer is FALSE else (FALSE, is_integer)
    return Cell(where(condition, yes.expr.cast(computed), no.expr.cast(computed)), shown, types=types)


def _choose_text(condition: Expr, yes: Cell, no: Cell, dtype: Any) -> Cell:
    def spelled(cell: Cell) -> Cell:
        if cell.is_missing_literal:
            return Cell(EMPTY, TEXT_DTYPE, TRUE)
        return as_text(cell) if cell.is_text or cell.alternative else text(to_text(cell).expr, cell.is_missing)

    first, second = spelled(yes), spelled(no)
    expr, missing = where(condition, first.expr, second.expr), where(condition, first.missing, second.missing)
    as_texts = Cell(expr, TEXT_DTYPE if dtype is None else dtype, missing)
    if all((each.is_text and not each.alternative) or each.is_missing_literal for each in (yes, no)):
        return as_texts
    numbers = [to_number(each).expr.cast(F64) for each in (yes, no)]
    is_text, is_integer = (where(condition, *pair) for pair in zip(_types_of(yes), _types_of(no), strict=True))
    as_texts = replace(as_texts, dtype=OBJECT, types=(is_text, is_integer))
    as_numbers = Cell(where(condition, *numbers), OBJECT, types=as_texts.types)
    return replace(as_texts, alternative=as_numbers) if yes.is_text else replace(as_numbers, alternative=as_texts)


def _types_of(cell: Cell) -> tuple[Expr, Expr]:
    if cell.types:
        return cell.types
    is_integer = not cell.is_text and cell.number_dtype.kind in "iu"
    return constant(cell.is_text, BOOL), ~cell.is_missing if is_integer else FALSE


def overwrite(condition: Expr, new: Cell, old: Cell) -> Cell:
    """As `Series.mask`, which keeps the dtype if that can hold the new values."""
    if new.is_missing_literal and old.number_dtype.kind in "iu":
        return choose(condition, new, old, old.dtype)
    if old.is_temporal and new.is_text and new.expr.is_constant:
        new = literal(pd.Timestamp(new.literal))
    if old.is_categorical or old.is_temporal or (old.is_text and (new.is_text or new.is_missing_literal)):
        return choose(condition, new, old, old.dtype)
    if old.is_text or new.is_text or old.dtype == OBJECT:
        return choose(condition, new, old, OBJECT)
    value = example_of(new) if new.literal is None else new.literal
    dtype = example_of(old).mask(np.array([True, False]), value).dtype
    is_lossy = new.literal is None and dtype.kind in "iub" and new.number_dtype.kind == "f"
    return choose(condition, new, old, F64 if is_lossy else dtype)


def example_of(cell: Cell, rows: int = 2) -> pd.Series:
    """Real values of the cell's dtype."""
    if cell.is_categorical and cell.dtype.categories is not None and len(cell.dtype.categories):
        return pd.Series([cell.dtype.categories[0]] * rows, dtype=cell.dtype)
    value = "a" if cell.is_text else 1.1 if cell.number_dtype.kind == "f" and not cell.is_temporal else 1
    return pd.Series([value] * rows, dtype=OBJECT if cell.is_text else None).astype(cell.dtype)
