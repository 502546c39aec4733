"""`ScoringFunction`: a user's function as a model, with the way in which it takes its rows."""

from __future__ import annotations

import datetime
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..utils.arrays import group_by
from ..utils.frames import FrameKind, as_kind
from .results import Label, frame_of_records, frame_of_table, is_pydantic

_MAX_REMEMBERED = 20_000


class Takes(str, Enum):
    """The metadata stores these values."""

    TABLE = "table"
    #: A list with a dict for each row.
    RECORDS = "records"
    #: The others are one row. A dict, or an instance of a class with those fields.
    RECORD = "record"
    KEYWORDS = "keywords"
    SERIES = "series"
    LIST = "list"
    ARRAY = "array"


BY_POSITION = (Takes.LIST, Takes.ARRAY)


def _make(cls: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    return cls(*arguments, **keywords)


@dataclass(eq=False)
class ScoringFunction:
    function: Callable[..., Any]
    name: str
    takes: Takes = Takes.TABLE
    #: The class of its record, if that is no dict.
    record_class: Any = None
    #: For each column: the keys and positions that lead to it in a record.
    paths: Mapping[Any, Sequence[Any]] = field(default_factory=dict)
    #: The class of each column that holds dates, or the members of an enumeration.
    value_classes: Mapping[Any, type] = field(default_factory=dict)
    #: Those in which the sample has NaN, so that a missing number is not None.
    nan_columns: Collection[Any] = ()
    #: It takes a table, but scores only its first row. Tracing finds that out.
    scores_first_row: bool = False
    #: The estimators that tracing has met, also those that it loads from files.
    called: dict[int, Any] = field(default_factory=dict)
    #: The checks halve a batch for which it raises, and so repeat its rows.
    _results: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def takes_one_row(self) -> bool:
        return self.scores_first_row or self.takes not in (Takes.TABLE, Takes.RECORDS)

    def optional_keys(self) -> list[str]:
        """Those for which its signature, or the class of its record, may have a default."""
        if is_pydantic(cls := self.record_class):
            return [each.alias or name for name, each in cls.model_fields.items()]
        owner = cls or (self.function if self.takes is Takes.KEYWORDS else None)
        return [each.name for each in parameters_of(owner)] if owner else []

    def call(self, function: Callable[..., Any], values: Mapping[Any, Any], make: Callable[..., Any]) -> Any:
        """Calls `function` with one row, or a list of one. `make(cls, ...)` stands for `cls(...)`."""
        if self.takes in BY_POSITION:
            return completed(function(make(list if self.takes is Takes.LIST else np.array, list(values.values()))))
        record = self.record_of(values, make)
        if self.takes is Takes.KEYWORDS:
            return completed(function(**{name: record[name] for name in keywords_of(self.function, record)}))
        if self.takes is Takes.SERIES:
            return completed(function(make(pd.Series, record)))
        return completed(function([record] if self.takes is Takes.RECORDS else record))

    def record_of(self, values: Mapping[Any, Any], make: Callable[..., Any] = _make) -> Any:
        def nested(entries: list[tuple[Sequence[Any], Any]], depth: int) -> Any:
            if len(entries[0][0]) == depth:
                return entries[0][1]
            groups = group_by(entries, lambda entry: entry[0][depth])
            parts = {key: nested(each, depth + 1) for key, each in groups.items()}
            return make(list, parts.values()) if depth and list(parts) == [*range(len(parts))] else make(dict, parts)

        record = nested([(self.paths.get(label, [label]), each) for label, each in values.items()], 0)
        return make(self.record_class, **record) if self.record_class else record

    def results(
        self, X: Any, labels: Sequence[Label], none_columns: Collection[Any], kind: FrameKind
    ) -> list[pd.Series]:
        """A column for each label. In `none_columns`, the function gets None for a missing number, and else NaN."""
        found, names = self.all_results(X, none_columns, kind), set(getattr(X, "columns", ()))
        others = [label for label, each in found.items() if label not in labels and each.notna().any()]
        if other := next((name for name, _ in others if name.rpartition(".")[2] not in map(str, names)), None):
            raise ValueError(f"the function returns {other!r}, which is not among its usual results")
        return [found.get(each, pd.Series([None] * X.shape[0])) for each in labels]

    def all_results(self, X: Any, none_columns: Collection[Any], kind: FrameKind) -> dict[Label, pd.Series]:
        if self.scores_first_row:
            return frame_of_records([self.of_table(_row_at(X, i), kind) for i in range(X.shape[0])])
        if self.takes is Takes.TABLE:
            return frame_of_table(self.of_table(X, kind), X.shape[0])
        frame = pd.DataFrame(X)
        columns = [self._python_values(label, each, label in none_columns) for label, each in frame.items()]
        rows = [dict(zip(frame.columns, each, strict=True)) for each in zip(*columns, strict=True)]
        if self.takes is Takes.RECORDS:
            return frame_of_table(completed(self.function([self.record_of(each) for each in rows])), len(rows))
        return frame_of_records([self._result(each) for each in rows])  # `map` would end at a StopIteration

    def of_table(self, X: Any, kind: FrameKind) -> Any:
        return completed(self.function(as_kind(X.copy(), kind)))

    def _python_values(self, label: Any, column: pd.Series, has_none: bool) -> list[Any]:
        values, cls = column.tolist(), self.value_classes.get(label, pd.Timestamp)
        if column.dtype.kind == "M" or issubclass(cls, Enum):
            return [None if pd.isna(each) else _DATE_CONVERSIONS.get(cls, cls)(each) for each in values]
        if column.dtype == object:
            return values
        missing = None if has_none else np.nan
        return [missing if absent else each for each, absent in zip(values, column.isna(), strict=True)]

    def _result(self, row: dict[Any, Any]) -> Any:
        if (key := repr(row)) in self._results:
            return self._results[key]
        result = self.call(self.function, row, _make)
        if len(self._results) < _MAX_REMEMBERED:
            self._results[key] = result.copy() if isinstance(result, dict | np.ndarray) else result
        return result


_DATE_CONVERSIONS: dict[Any, Callable[[pd.Timestamp], Any]] = {
    datetime.date: pd.Timestamp.date,
    datetime.datetime: partial(pd.Timestamp.to_pydatetime, warn=False),
}


def _row_at(X: Any, i: int) -> Any:
    return X.iloc[i : i + 1].reset_index(drop=True) if hasattr(X, "iloc") else X[i : i + 1]


def paths_by_column(keys: Sequence[Sequence[Any]]) -> dict[str, Sequence[Any]]:
    """From the metadata's `keys`. A table has the columns of nested records by their joined names."""
    return {".".join(map(str, path)): path for path in keys}


def completed(result: Any) -> Any:
    """The result of an `async def`, which must not wait for anything."""
    if not inspect.iscoroutine(result):
        return result
    try:
        result.send(None)
    except StopIteration as stop:
        return stop.value
    result.close()
    raise RuntimeError("the function waits for something outside it")


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those that a `partial` has not bound."""
    bound = function.keywords if isinstance(function, partial) else ()
    try:
        return [each for name, each in inspect.signature(function).parameters.items() if name not in bound]
    except ValueError:  # it is written in C
        return []


def required_names(function: Callable[..., Any]) -> list[str]:
    named = [each for each in parameters_of(function) if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return [each.name for each in named if each.default is each.empty]


def keywords_of(function: Callable[..., Any], keys: Collection[Any]) -> list[Any]:
    """Those of the keys that it has a parameter for."""
    parameters = parameters_of(function)
    names = keys if any(each.kind is each.VAR_KEYWORD for each in parameters) else {each.name for each in parameters}
    return [key for key in keys if key in names]
