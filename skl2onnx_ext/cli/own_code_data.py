"""A CSV for a model with the user's own code, which does not record the dtypes that it takes, nor always the names."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, combinations, islice, product
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, short_message
from ..frontend.describe import describe_for_checks
from ..ir.date_use import DateUse
from ..program.program import Program
from ..program.reference import Reference
from ..serving.signature import InputSpec
from ..utils.arrays import F64, OBJECT
from .function_calls import OpenFunction
from .tables.cells import BOOLEAN, ISO_DATE, NUMBER, WITH_OFFSET, RowBatch

_N_TRIED_ROWS = 20
_MAX_READINGS = 200


def as_model_takes(
    frame: pd.DataFrame, dates: Sequence[str], digits: Sequence[str], model: Any, declared: Mapping[str, InputSpec]
) -> Any:
    """The first reading that the model's `predict` accepts, or else the first.

    `dates` are the columns of ISO text, and `digits` those of integers that may be codes.
    """
    plain = pd.DataFrame({name: column.infer_objects() for name, column in frame.items()})
    typed = [name for name in dates if name in declared and declared[name].dtype == F64]
    first = plain.assign(**{name: _as_dates(frame[name], declared[name].contract[0].zone) for name in typed})
    untyped = [name for name in dates if name not in typed]
    for X in _readings(first, untyped, digits):
        if _accepts(model, X):
            return _on_the_clock_it_reads(X, frame, untyped, model)
    array = np.asarray(frame, OBJECT if (frame.dtypes == OBJECT).any() else F64)
    return array if _accepts(model, array) else first


def _predict(model: Any, X: Any) -> object:
    return model.way_for(X) if isinstance(model, OpenFunction) else Reference(model).predict(X)


def described(model: Any, X: Any, options: Mapping[str, Any]) -> Program:
    model, X = model.bound(X, model.likely_way(X)) if isinstance(model, OpenFunction) else (model, X)
    return describe_for_checks(model, X, options)


def _accepts(model: Any, X: Any) -> bool:
    with suppress(Exception):  # the user's code can raise anything
        _predict(model, X if isinstance(model, OpenFunction) else X[:_N_TRIED_ROWS])
        return True
    return False


def require_accepted(X: Any, batch: RowBatch, model: Any) -> None:
    """One stray cell makes a column text, and the code's own error would not say so."""
    try:
        _predict(model, X)
    except Exception as error:  # the user's code can raise anything
        names = batch.columns if isinstance(X, pd.DataFrame) else ()
        texts = ", ".join(_describe_text(batch, name) for name in names if X[name].dtype.kind == "O")
        cause = error if isinstance(model, OpenFunction) else f"{type(error).__name__}: {short_message(error)}"
        raise InputError(
            f"The model cannot predict the rows of {batch.source} ({cause}). "
            f"Its columns are {list(batch.columns)[:30]}, and these were read as text: {texts or 'none'}. "
            "Give the columns of training, with plain numbers, and with dates written as 2024-12-31."
        ) from error


def _describe_text(batch: RowBatch, name: str) -> str:
    """With its first cell that is neither a number nor a date."""
    row = int((batch.matches(name, f"{ISO_DATE}|{BOOLEAN}|{NUMBER}") | batch.is_missing(name)).argmin())
    return f"{name!r} (line {batch.numbers[row]} has {batch.cell(name, row)!r})"


def _readings(frame: pd.DataFrame, dates: Sequence[str], digits: Sequence[str]) -> Iterator[pd.DataFrame]:
    """As `pd.read_csv` gives it, then with ISO text as dates, then with other text as categories.

    Then each of those with one, two or all columns of digits as text.
    """
    frames = [frame]
    yield frame
    if dates:
        frames.append(frame.assign(**{name: _as_dates(frame[name], _zone_if_any(frame[name])) for name in dates}))
        yield frames[-1]
    if texts := [name for name in frame if frame[name].dtype.kind == "O" and name not in dates]:
        frames += (with_categories := [each.astype(dict.fromkeys(texts, "category")) for each in frames])
        yield from with_categories
    numbers = [name for name in digits if frame[name].dtype.kind in "if"]
    few = islice(chain(combinations(numbers, 1), combinations(numbers, 2)), _MAX_READINGS)
    for names, each in product([*few, *[numbers] * (len(numbers) > 2)], frames):
        yield each.assign(**{name: frame[name].map(lambda each: str(int(each)), na_action="ignore") for name in names})


def _zone_if_any(texts: pd.Series) -> str | None:
    return "UTC" if texts.str.fullmatch(WITH_OFFSET, na=False).any() else None


def _as_dates(texts: pd.Series, zone: str | None) -> pd.Series:
    """In that zone, or else on their own clock."""
    if zone is not None and _zone_if_any(texts):
        return pd.to_datetime(texts.str.strip(), format="ISO8601", errors="coerce", utc=True).dt.tz_convert(zone)
    local = texts.str.strip().str.replace(f"^{ISO_DATE}$", r"\1\2\3", regex=True)
    return pd.to_datetime(local, format="ISO8601", errors="coerce")


def _on_the_clock_it_reads(X: pd.DataFrame, texts: pd.DataFrame, dates: Sequence[str], model: Any) -> pd.DataFrame:
    """A CSV has offsets, but names no zone. UTC serves code that uses instants, and no zone code that reads fields."""
    zoned = [name for name in dates if isinstance(X[name].dtype, pd.DatetimeTZDtype)]
    local = {name: _as_dates(texts[name], None) for name in zoned}
    if not (shifted := [name for name in zoned if not local[name].equals(X[name].dt.tz_localize(None))]):
        return X
    uses = defaultdict[str, DateUse](DateUse)
    for column, use in (pair for code in described(model, X, {}).traced_code for pair in code.date_uses.items()):
        uses[column.name] = uses[column.name].joined(use)
    for name in (name for name in shifted if uses[name].reads_clock):
        if uses[name].reads_instant or uses[name].assumes_utc:
            raise InputError(
                f"The model reads both the local times and the instants of column {name!r}, and a CSV does not name "
                "their time zone. Give the sample as Parquet."
            )
        X = X.assign(**{name: local[name]})
    return X
