"""How a scoring function takes the rows of a data file, which unlike a sample in Python does not show that."""

import typing
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, short_message
from ..frontend.own_code.calling import annotations_of, scoring_function
from ..registry.results import fields_of, is_record_class
from ..registry.scoring_function import (
    BY_POSITION,
    ScoringFunction,
    Takes,
    completed,
    keywords_of,
    parameters_of,
    paths_by_column,
    required_names,
)
from ..registry.side_effects import side_effects_undone
from ..utils.frames import FrameKind
from ..utils.quiet import quiet

#: A number of values that a result for one row is unlikely to have.
_N_TRIED_ROWS = 13
_BY_NAME = [Takes.RECORD, Takes.RECORDS, Takes.SERIES]


@dataclass(eq=False)
class OpenFunction(ScoringFunction):
    """One whose way of calling is still open. `X` is a frame, an array, or a list of dicts or of lists from JSON."""

    #: What the user or an existing file says.
    known: Takes | None = None

    @classmethod
    def of(cls, model: Any, takes: str | None, keys: Sequence[Sequence[Any]] | None = None) -> "OpenFunction":
        found = scoring_function(model, np.zeros((1, 1)), Takes.TABLE.value)[0]
        paths = paths_by_column(keys or ())
        return cls(found.function, found.name, paths=paths, known=Takes(takes) if takes else None)

    def way_for(self, X: Any) -> Takes:
        """The first that the signature allows and in which the function scores some rows. Raises if there is none."""
        rows, errors = _some_rows(X), dict[Takes, Exception]()
        ways, answers_once = self._ways(X), False
        for way in ways:
            try:
                if self._has_a_result_for_each(rows, way) or len(ways) == 1:
                    return way
                answers_once = answers_once or way is Takes.TABLE
            except Exception as error:  # the user's code can raise anything
                errors[way] = error
        if answers_once:  # the export says why that is not enough
            return Takes.TABLE
        shown = [f"as {way.value}, {type(each).__name__}: {short_message(each)}" for way, each in errors.items()][:2]
        flag = "" if len(ways) == 1 else ". --takes says how to call it"
        raise InputError(f"{self.name} raises for them {'; '.join(shown)}{flag}")

    def likely_way(self, X: Any) -> Takes:
        with suppress(InputError):
            return self.way_for(X)
        return self._ways(X)[0]

    def bound(self, X: Any, way: Takes) -> tuple[ScoringFunction, Any]:
        """The function that is called in that way, and its sample as a table."""
        found, rows, _ = scoring_function(self.function, self.sample(X, way), way.value)
        return replace(found, name=self.name), rows

    def sample(self, X: Any, way: Takes) -> Any:
        """As `to_onnx` and `verify` take it."""
        if way is Takes.TABLE:
            frame = X if not isinstance(X, list) else pd.DataFrame(X)
            return np.asarray(frame) if not _has_names(frame) else frame
        if way in BY_POSITION:
            return pd.DataFrame(X).astype(object).to_numpy().tolist()
        if not _has_names(X):
            names = [each.name for each in parameters_of(self.function)]
            if way is not Takes.KEYWORDS or len(names) < pd.DataFrame(X).shape[1]:
                raise InputError(f"The data has no column names, so it cannot be passed as {way.value}.")
            X = pd.DataFrame(X).rename(columns=lambda label: names[int(label)])
        records = X if isinstance(X, list) else [self.record_of(each) for each in _records_of(X)]
        if way is Takes.KEYWORDS:
            return [{key: each[key] for key in keywords_of(self.function, each)} for each in records]
        return records

    def _ways(self, X: Any) -> list[Takes]:
        if self.known:
            return [self.known]
        parameters = [each for each in parameters_of(self.function) if each.kind is not each.VAR_POSITIONAL]
        required = required_names(self.function)
        keys = (X[0] if isinstance(X, list) else X.columns) if _has_names(X) else ()
        if len(required) > 1 or any(each.kind is each.VAR_KEYWORD or each.name in keys for each in parameters[:1]):
            return [Takes.KEYWORDS]
        annotated = _ways_of_type(annotations_of(self.function).get(parameters[0].name)) if parameters else []
        own = [*_BY_NAME, *BY_POSITION] if len(keys) else BY_POSITION
        return annotated or ([*own, Takes.TABLE] if isinstance(X, list) else [Takes.TABLE, *own])

    def _has_a_result_for_each(self, rows: Any, way: Takes) -> bool:
        found, table = self.bound(rows, way)
        with side_effects_undone(found), quiet():
            if found.takes_one_row:
                return bool(found.all_results(table, (), FrameKind.PANDAS))
            given = table.copy() if way is Takes.TABLE else [dict(each) for each in self.sample(rows, way)]
            result = completed(found.function(given))
        parts = [*(fields_of(result) or {"": result}).values(), *(result if isinstance(result, tuple) else ())]
        return any(_length_of(each) == len(rows) for each in parts)


def _length_of(value: Any) -> int | None:
    return len(value) if isinstance(value, list) else next(iter(getattr(value, "shape", ())), None)


def _has_names(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return list(map(str, X.columns)) != list(map(str, range(X.shape[1])))
    return isinstance(X, list) and isinstance(X[0], dict)


def _records_of(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """With None for a missing value, except in a column that would then have no type."""
    is_kept = frame.notna() | frame.isna().all()
    return list(frame.astype(object).where(is_kept, None).to_dict("records"))


def _some_rows(X: Any) -> Any:
    """Complete ones if there are any, because the function may well reject the others."""
    is_complete = pd.DataFrame(X).notna().all(axis=1).to_numpy()
    rows = np.resize(np.flatnonzero(is_complete) if is_complete.any() else np.arange(len(X)), _N_TRIED_ROWS)
    if isinstance(X, list):
        return [X[i] for i in rows]
    return X.iloc[rows].reset_index(drop=True) if isinstance(X, pd.DataFrame) else X[rows]


def _ways_of_type(annotation: Any) -> list[Takes]:
    cls, items = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if not isinstance(cls, type):
        return []
    if is_record_class(cls) or issubclass(cls, Mapping):
        return [Takes.RECORD]
    if issubclass(cls, list | tuple) or cls is Sequence:
        holds_records = bool(items) and _ways_of_type(items[0]) == [Takes.RECORD]
        return [Takes.RECORDS] if holds_records else [Takes.LIST, Takes.RECORDS, Takes.TABLE]
    known = {pd.DataFrame: [Takes.TABLE], pd.Series: [Takes.SERIES], np.ndarray: [Takes.TABLE, Takes.ARRAY]}
    return known.get(cls, [])
