"""`trace_function`: from a scoring function and its input table to an expression for each of its named results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import Any

import pandas as pd

from ..errors import UnsupportedModelError
from ..ir.expressions.expr import substitute
from ..ir.table import Table
from ..registry.results import frame_of_records
from ..registry.scoring_function import ScoringFunction, Takes, completed
from .check import Check
from .containers import List, Record
from .estimator_calls import require_some_call_to_work
from .function_results import frame_of_paths, values_of
from .inputs import cell_of_column, proxy_of
from .missing_in_records import MissingNumbers
from .missing_spellings import MissingSpellings, ordinary_rows
from .paths import comes_from_data, explore
from .proxies import ONE_ROW, Frame, Proxy
from .real_data import exprs_of
from .rebinding import stand_in, strings_in_reach
from .record_classes import as_member
from .registry import Display, call
from .row_values import open_value_of, row_of
from .session import FunctionState, Refusal, Session, current, note_absent, place_of_error, refuse, running
from .shared_calls import shared_results, with_results
from .snapshots import Choice
from .trace import Trace, checked, errors_refused, failure_on_traced_data, new_session, place_of

#: Without merging, a function with more paths would take minutes to be refused.
_MAX_PATHS_UNMERGED = 256
#: A trace that was slower is not repeated only to find further refusals.
_MAX_RERUNS_TO_REPEAT = 5000


@dataclass(frozen=True, eq=False)
class FunctionTrace:
    #: Its result is a frame, whose labels are `Label`s.
    trace: Trace
    state: FunctionState
    missing: MissingNumbers


def trace_function(function: ScoringFunction, table: Table, has_default_index: bool) -> FunctionTrace:
    """Merging turns constants into values of the row, which some code cannot take. That gets a try without."""
    attempt, state = partial(_Attempt, function, table, has_default_index), FunctionState()
    try:
        return attempt(state).checked()
    except Refusal as refusal:
        if state.reads_first_row and function.takes is Takes.TABLE and not function.scores_first_row:
            function.scores_first_row = True
            with suppress(UnsupportedModelError):
                return trace_function(function, table, has_default_index)
            function.scores_first_row = False
        if state.has_merged:
            with suppress(Refusal):
                return attempt(replace(state, merges=False)).checked()
        found: dict[str, None] = {}
        with suppress(Refusal), attempt(replace(state, refusals=found, n_reruns=0)).running() as search:
            if state.n_reruns < _MAX_RERUNS_TO_REPEAT:
                search.paths()
        first, *others = dict.fromkeys([str(refusal), *found])
        listed = "".join(f"\n- {each}" for each in (first, *others))
        raise UnsupportedModelError(
            f"{len(others) + 1} places stand in the way.{listed}" if others else first
        ) from None


@dataclass(eq=False)
class _Attempt:
    function: ScoringFunction
    table: Table
    has_default_index: bool
    state: FunctionState

    def __post_init__(self) -> None:
        self.place = place_of(self.function.function, None)
        self.missing, self.in_frames = MissingNumbers(), set[Any]()

    @contextmanager
    def running(self) -> Iterator[Any]:
        function = self.function
        session = new_session(self.table, self.has_default_index, lambda: strings_in_reach(function.function))
        session.function, session.takes_record = self.state, function.takes_one_row
        session.max_paths = session.max_paths if self.state.merges else _MAX_PATHS_UNMERGED
        if function.takes is not Takes.TABLE:
            session.is_missing_text_known, session.missing_text = True, None
        with running(session):
            self.argument = proxy_of(self.table, [cell_of_column(each) for each in self.table.columns])
            labels = self.argument.labels_ if isinstance(self.argument, Frame) else range(len(self.table))
            self.cells = dict(zip(labels, self.argument.cells_, strict=True))
            yield self

    def paths(self) -> Any:
        with errors_refused(self.place):
            return explore(self._run, Choice)

    def _run(self) -> Any:
        session, function, argument = current(), self.function, self.argument
        session.stand_ins.clear()
        session.shared.clear()
        session.run, session.frame_kind, self.state.caught = session.run + 1, self.table.frame_kind, []
        code = stand_in(function.function)
        if function.takes is Takes.TABLE:
            rows = ONE_ROW if function.scores_first_row else None
            result = completed(code(argument.with_cells_(argument.cells_, rows)))
        else:
            values = {
                label: open_value_of(cell, label not in function.nan_columns) for label, cell in self.cells.items()
            }
            for label, cls in function.value_classes.items():
                values[label] = as_member(values[label], cls) if issubclass(cls, Enum) else values[label]
            self.state.record = dict(values)
            note_absent(function.optional_keys())
            session.has_iterated = function.takes is Takes.RECORDS
            result = function.call(code, values, _make)
        return values_of(result, self.in_frames, not function.takes_one_row, self.place)

    def checked(self) -> FunctionTrace:
        with self.running():
            session, tree = current(), self.paths()
            require_some_call_to_work()
            swallowed = [each for each in self.state.caught if not comes_from_data(each)]
            if swallowed and not session.calls:
                refuse(failure_on_traced_data(swallowed[0]), place=place_of_error(swallowed[0]))
            unchanged = {str(label): cell for label, cell in self.cells.items() if label in self.in_frames}
            result = _with_shared_calls(session, frame_of_paths(tree, unchanged, self.place))
            found = checked(self.table, self.argument, result, self._real(result), self.place, self._prepare)
        self.function.called |= {id(call.estimator): call.estimator for call, *_ in session.calls.values()}
        return FunctionTrace(found, self.state, self.missing)

    def _prepare(self, check: Check) -> None:
        if self.function.scores_first_row:
            self._require_other_rows_ignored(check)
        elif self.function.takes is not Takes.TABLE:
            self.missing.compare(check)
        if self.function.takes_one_row or self.function.takes is Takes.RECORDS:
            MissingSpellings(check).compare()

    def _require_other_rows_ignored(self, check: Check) -> None:
        """Code may also read the first row in order to compare the others with it."""

        def first_of(X: Any) -> pd.DataFrame:
            return pd.DataFrame(frame_of_records([self.function.of_table(X, self.table.frame_kind)]))

        rows, of_table = ordinary_rows(check), replace(check, run=first_of)
        alone, together = (of_table.real_output([each[:n] for each in rows], None) for n in (1, None))
        try:
            pd.testing.assert_frame_equal(alone, together)
        except AssertionError:
            refuse("the function's result depends on all rows of its table")

    def _real(self, result: Frame) -> Callable[[Any], pd.DataFrame]:
        def run(X: Any) -> pd.DataFrame:
            found = self.function.results(X, result.labels_, self.missing.none_only, self.table.frame_kind)
            return pd.concat(found, axis=1).set_axis(pd.Index(result.labels_, tupleize_cols=False), axis=1)

        return run


def _make(cls: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if cls is pd.Series:  # its values get one dtype
        return row_of(call("pandas.DataFrame", Display(arguments)))
    return {dict: Record, list: List}.get(cls, stand_in(cls))(*arguments, **keywords)


def _with_shared_calls(session: Session, result: Proxy) -> Any:
    new = shared_results([*exprs_of(result.cells_), *session.raises, *session.unreadable])
    for conditions in (session.raises, session.unreadable) if new else ():
        pairs = list(zip(substitute(list(conditions), new), conditions.values(), strict=True))
        conditions.clear()
        conditions.update(pairs)
    return result.with_cells_([with_results(each, new) for each in result.cells_])
