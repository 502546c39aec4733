"""The state of one trace, and how a trace is refused."""

import linecache
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from itertools import repeat
from numbers import Real
from types import CodeType, FrameType
from typing import Any, NoReturn

import numpy as np

from ..ir.date_use import DateUse
from ..ir.expressions.expr import FALSE, TRUE, Expr, evaluate, in_order, inputs_of, node
from ..utils.arrays import Array, DType
from ..utils.frames import FrameKind

#: In the globals of every function that is being traced.
TRACED_MARK = "__skl2onnx_ext_traced__"
GENERAL_FIX = (
    "Rewrite it with the constructs that docs/own-code.md lists, do it before the pipeline, or register its class "
    "as docs/extending.md shows."
)
_FIX_FOR_LIBRARY_STEP = "Refit the step with other settings, replace it, or run it before the pipeline."
#: A scoring function has no `fit` and no pipeline.
_WORDS_FOR_FUNCTIONS = {
    GENERAL_FIX: "Rewrite it with the constructs that docs/own-code.md lists, or do it outside the function.",
    "store it on the step": "keep it beside the model",
    "store that on the step": "keep that beside the model",
    "before the pipeline": "outside the function",
    "in `fit`": "at training time",
    "`fit` has": "training has",
    "rows that `predict` takes": "rows that the function takes",
}


class Refusal(BaseException):
    """The code cannot be exported. Not an `Exception`, so that the code's own `except` clauses let it pass."""


@dataclass
class Path:
    """One run through code that branches on a value of the row."""

    #: The outcome of each condition that has been decided.
    facts: dict[Expr, bool]
    #: The conditions that this run was the first to meet, and for which it chose True.
    choices: list[Expr] = field(default_factory=list)
    #: Those of the facts that the run has yet to meet. What it does until then does not depend on them.
    ahead: set[Expr] = field(default_factory=set)
    #: The code was handed a real NaN or None.
    has_missing_value: bool = False


@dataclass
class FunctionState:
    """What only the trace of a scoring function has. It outlasts a `Session`, as the trace may be tried again."""

    #: See `merging.py`: whether to merge, whether that has happened, and the pieces for which it has failed.
    merges: bool = True
    has_merged: bool = False
    n_reruns: int = 0
    unmergeable: set[CodeType] = field(default_factory=set)
    #: Not None while the code runs only to find all that would refuse it.
    refusals: dict[str, None] | None = None
    #: The code has a `try`, and the exceptions that have come out of one in this run.
    catches_errors: bool = False
    caught: list[Exception] = field(default_factory=list)
    #: See `files.py`: the digest of each file, what was read, and by id the estimators that the code has made.
    files: dict[Any, str] = field(default_factory=dict)
    loaded: dict[Any, Any] = field(default_factory=dict)
    made: dict[int, Any] = field(default_factory=dict)
    #: The keys that the code has looked for in its record, and that the sample lacks.
    absent_keys: dict[str, None] = field(default_factory=dict)
    #: The code has asked a table for its first row.
    reads_first_row: bool = False
    #: What is right in the file, but is hardly what the user wants.
    likely_bugs: dict[str, None] = field(default_factory=dict)
    record: dict[Any, Any] = field(default_factory=dict)


@dataclass
class Session:
    function: FunctionState | None = None
    max_paths: int = 2048
    #: The number of the run through the whole code.
    run: int = 0
    #: The value of each input expression in a few rows of the sample.
    example_rows: dict[Expr, Array] = field(default_factory=dict)
    #: The sample's index is 0, 1, 2 and so on, so a new index aligns with it.
    has_default_index: bool = True
    #: How Python spells missing text, and whether the sample shows that.
    missing_text: Any = np.nan
    is_missing_text_known: bool = False
    #: The kind of frame that the real code has, and gives to the estimators that it calls.
    frame_kind: FrameKind = FrameKind.PANDAS
    #: The conditions under which Python raises, each with its cause.
    raises: dict[Expr, str] = field(default_factory=dict)
    #: Those under which the file cannot read a value that Python may accept.
    unreadable: dict[Expr, str] = field(default_factory=dict)
    #: By input expression.
    date_uses: dict[Expr, DateUse] = field(default_factory=dict)
    #: The dates that no longer depend on the time zone of the data.
    converted_dates: set[Expr] = field(default_factory=set)
    #: For dates that are parsed from text and stay on its clock: its offset from UTC or NaN, and the sample's.
    parsed_offsets: dict[Expr, tuple[Expr, float]] = field(default_factory=dict)
    #: The conditions under which one row changes the dtype of the whole batch.
    changes_batch: dict[Expr, None] = field(default_factory=dict)
    #: See `Examples.is_compared_with_text`.
    compared_with_text: set[Expr] = field(default_factory=set)
    #: The only texts to try for an input that the code parses as a date.
    date_texts: dict[Expr, list[str]] = field(default_factory=dict)
    #: For `TracedText`.
    warning_signs: dict[Expr, tuple[str, str]] = field(default_factory=dict)
    #: The order of some sum is not known, so its last bits may differ.
    has_inexact_sum: bool = False
    #: Such a sum is in float32, whatever the dtype of the result.
    has_float32_sum: bool = False
    #: Innermost last.
    paths: list[Path] = field(default_factory=list)
    #: For each `try` that is running: how many paths there were when it began.
    handlers: list[int] = field(default_factory=list)
    #: The exception that is on its way to the innermost of those.
    unwinding: Exception | None = None
    #: See `on_rows`.
    masks: list[Expr] = field(default_factory=list)
    #: The code has looped over the rows, so a list of one item stands for a column.
    has_iterated: bool = False
    #: What each placeholder in a formatted string stands for.
    formatted: list[Expr] = field(default_factory=list)
    #: Those that code without hooks has made, and that have neither come back nor been logged.
    unused_formatted: set[int] = field(default_factory=set)
    #: The keys of the groups that the code loops over. See `rules/groups.py`.
    group_keys: set[Expr] = field(default_factory=set)
    #: By id: each object that the code has reached, and what it got in its place.
    stand_ins: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    #: See `snapshots.py`.
    shared: list[tuple[Any, Any]] = field(default_factory=list)
    #: Every condition that has had two paths. The check tries values beside their constants.
    branches: dict[Expr, None] = field(default_factory=dict)
    #: The calls of estimators, so that a repeated call is the same expression.
    calls: dict[Any, Any] = field(default_factory=dict)
    #: By estimator and method: the refusal for a call that has failed on a path that the sample does not take.
    failed_calls: dict[Any, tuple[str, str, str]] = field(default_factory=dict)
    #: The models that stand for one with a setting, such as a number of iterations.
    changed_models: dict[Any, Any] = field(default_factory=dict)
    #: Gives the strings that the step holds, among which the labels of its dummy columns are.
    known_labels: Callable[[], Iterable[str]] = list
    #: The code is one of the package's formulas, whose lines mean nothing to the user, who cannot rewrite them.
    is_our_formula: bool = False
    #: How many calls of `apply` are running.
    apply_depth: int = 0
    #: The code was called with one record.
    takes_record: bool = False
    #: The first one. A bare `except:` can swallow the exception, but not this.
    refusal: Refusal | None = None

    @property
    def is_at_one_row(self) -> bool:
        """Whether the running code has one row's values, and no columns."""
        return self.takes_record or self.apply_depth > 0


_current: ContextVar[Session] = ContextVar("session")


def current() -> Session:
    """The proxies' operators have no other way to reach it."""
    return _current.get()


@contextmanager
def running(session: Session) -> Iterator[None]:
    token = _current.set(session)
    try:
        yield
    finally:
        _current.reset(token)
        if session.refusal is not None:
            raise session.refusal from None


def python_raises_if(condition: Expr, cause: str) -> None:
    if (on_path := where_reached(condition)) is not FALSE:
        current().raises.setdefault(on_path, cause)


def file_cannot_read_if(condition: Expr, cause: str) -> None:
    """The run fails for such a row, whatever Python makes of it."""
    if (on_path := where_reached(condition)) is not FALSE:
        current().unreadable.setdefault(on_path, cause)


def unreadable_if_used(value: Expr, condition: Expr, cause: str) -> Expr:
    """The value. It brings `file_cannot_read_if` with it, should the result come to depend on it."""
    return value if condition is FALSE else value.apply("limited", condition, parameter=cause)


def note_used(roots: Sequence[Expr]) -> None:
    """Finds the rows in which each such value reaches the roots, by following the choices down from them."""
    reached: dict[Expr, Expr] = {}
    for each in in_order(roots):
        if each.op == "limited" or not reached.keys().isdisjoint(each.operands):
            reached[each] = TRUE if each in roots else FALSE
    for each in reversed(list(reached)):
        if each.op == "limited":
            current().unreadable.setdefault(reached[each] & each.operands[1], each.parameter)
        conditions = (TRUE, each.operands[0], ~each.operands[0]) if each.op == "where" else repeat(TRUE)
        for operand, condition in zip(each.operands, conditions, strict=False):
            if operand in reached:
                reached[operand] |= reached[each] & condition


def note_compared(numbers: Expr, others: Iterable[Any]) -> None:
    """Code that has both 7 and "7" takes either."""
    present = [each for each in others if isinstance(each, str) or (isinstance(each, Real) and each == each)]
    if all(isinstance(each, str) for each in present) and any(str(each).isdecimal() for each in present):
        current().compared_with_text.update(inputs_of([numbers]))


def note_absent(keys: Iterable[Any]) -> None:
    """The file has the code's default for these, so a record that has one would be scored wrongly."""
    if (state := current().function) and state.record:
        state.absent_keys.update({str(key): None for key in keys if isinstance(key, str) and key not in state.record})


def note_likely_bug(problem: str) -> None:
    if state := current().function:
        state.likely_bugs[f"{current_place()}{problem}"] = None


def is_met_by_sample(condition: Expr) -> bool:
    """By its first row."""
    return bool(evaluate([condition], current().example_rows)[0][0])


def batch_changes_if(condition: Expr) -> None:
    if (on_path := where_reached(condition)) is not FALSE:
        current().changes_batch[on_path] = None


@contextmanager
def on_rows(mask: Expr) -> Iterator[None]:
    """The conditions that are recorded meanwhile hold only for the rows that the code has selected."""
    masks = current().masks
    masks.append(mask)
    try:
        yield
    finally:
        masks.pop()


def where_reached(condition: Expr) -> Expr:
    """The condition, for the rows that the running line of code gets."""
    return reduce(Expr.__and__, current().masks, conditions_met(current().paths)) & condition


def conditions_met(paths: Iterable[Path]) -> Expr:
    facts = [(each, holds) for path in paths for each, holds in path.facts.items() if each not in path.ahead]
    return reduce(Expr.__and__, [each if holds else ~each for each, holds in facts], TRUE)


def refuse(problem: str, fix: str = GENERAL_FIX, place: str | None = None) -> NoReturn:
    session = current()
    message = f"{place or current_place()}{problem}. {fix}"
    for of_step, of_function in _WORDS_FOR_FUNCTIONS.items() if session.function else ():
        message = message.removesuffix(fix) + (fix := fix.replace(of_step, of_function))
    if session.is_our_formula:
        message = f"{problem}. {fix.replace(GENERAL_FIX, _FIX_FOR_LIBRARY_STEP)}"
    session.refusal = session.refusal or Refusal(message)
    raise session.refusal


def refused_value(dtype: DType, problem: str, fix: str = GENERAL_FIX) -> Expr:
    """A value that refuses the trace only if the result depends on it."""
    return node("refused", (), dtype, (problem, fix, current_place()))


def require_usable(exprs: Iterable[Expr]) -> None:
    for each in in_order(exprs):
        if each.op == "refused":
            refuse(*each.parameter)


def traced_frames() -> list[FrameType]:
    """Of the user's functions that are running, innermost first."""
    return [frame for frame, _ in traceback.walk_stack(sys._getframe()) if TRACED_MARK in frame.f_globals]


def current_place() -> str:
    return next((describe_place(each.f_code.co_filename, each.f_lineno) for each in traced_frames()), "")


def place_of_error(error: BaseException) -> str:
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if TRACED_MARK in frame.f_globals]
    return describe_place(frames[-1][0].f_code.co_filename, frames[-1][1]) if frames else ""


def describe_place(file: str, line: int) -> str:
    """The start of a sentence."""
    source = linecache.getline(file, line).strip()
    return f"in {file}, line {line}" + (f" (`{source[:120]}`), " if source else ", ")
