"""DATA on the command line, in the container and the dtypes that the model's `predict` takes."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..checking.python_inputs import as_declared, in_training_order, with_model_dtypes
from ..checking.usage import ModelUsage, usage_of
from ..errors import ColumnTypeError, ExportError, InputError
from ..onnx_utils.contract import ColumnContract
from ..registry.lookup import standalone_toolkit_of, tree_toolkit_of
from ..registry.structure import descendants, holds_own_code, sub_estimators
from ..registry.training_columns import column_count, column_names
from ..serving.signature import InputSpec
from ..utils.arrays import BOOL, F64, I64, OBJECT, Array
from ..utils.arrow import factorize, from_texts
from .function_calls import OpenFunction
from .own_code_data import as_model_takes, described, require_accepted
from .tables.category_notes import CategoryNotes
from .tables.cells import BOOLEAN, INTEGER, ISO_DATE, NUMBER, RowBatch, parse_floats, parse_integers
from .tables.csv_reader import CsvReader
from .tables.header import WantedColumns
from .tables.json_reader import json_rows
from .tables.parquet_reader import parts_of
from .tables.reader import Warn, order_note
from .tables.sources import Source

Categories = Mapping[Any, Sequence[Any]]

_JSON = ("json", "jsonl")


def read_categories(path: Path | None) -> Categories:
    categories = {} if path is None else _read_json(path)
    if not isinstance(categories, dict) or not all(isinstance(each, list) for each in categories.values()):
        raise InputError(f'{path} must list the categories of each column, as in {{"city": ["Oslo", "Rome"]}}.')
    return categories


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path} as JSON: {error}.") from error


def _json_rows(source: Source) -> list[Any]:
    """Dicts or lists."""
    rows = json_rows(source)
    are_records = all(isinstance(each, dict) and each for each in rows)
    if not rows or (
        not are_records and not all(isinstance(each, list) and each and len(each) == len(rows[0]) for each in rows)
    ):
        raise InputError(f'{source} must hold one record, such as {{"age": 41}} or [41, 2.5], or a list of equal ones.')
    return rows


def read_data(
    source: Source,
    model: Any,
    categories: Categories,
    decimal: str | None,
    warn: Warn,
    specs: Sequence[InputSpec] = (),
    others: Sequence[str] = (),
) -> Any:
    """`specs` are the inputs of an existing file, whose types a CSV then takes. A function gets JSON as it is.

    `others` are columns that the model does not take.
    """
    if source.format == "csv":
        wanted = replace(_wanted_columns(model, specs), others=others)
        X = _from_csv(CsvReader(source, wanted, decimal), model, categories, warn, specs)
        return as_declared(X, specs) if specs else X
    if source.format in _JSON and isinstance(model, OpenFunction):
        return _json_rows(source)
    X = _read_typed(source)
    X = X.drop(columns=list(others)) if others else X
    if X.ndim == 0 or len(X) == 0:
        raise InputError(f"{source} has no rows.")
    if source.format == "npy" or not _may_take_frames(model):
        return np.asarray(X)
    frame = in_training_order(model, X)
    usage = _usage_if_readable(model, frame, categories)
    return with_model_dtypes(frame, usage.categories_by_column)  # Parquet forgets a numeric `category`


def read_columns(source: Source, names: Sequence[str], decimal: str | None) -> pd.DataFrame:
    """In a CSV, each holds numbers if it looks so, and else text as it stands."""
    if source.format != "csv":
        frame = pd.DataFrame(_read_typed(source))
        if absent := [name for name in names if name not in frame.columns]:
            raise InputError(f"{source} has no column named {absent[0]!r}.")
        return frame[list(names)]
    reader = CsvReader(source, WantedColumns(names, None), decimal)
    batch = reader.read_all(lambda note: None)
    numeric = [name for name in names if _looks_numeric(batch, name) and _holds_only(batch, name, NUMBER)]
    numbers = reader.typed(batch, [InputSpec(name, F64, [None], None, [ColumnContract()]) for name in numeric])
    texts = {name: [cell.strip() or None for cell in batch.columns[name].to_pylist()] for name in names}
    return pd.DataFrame(texts | dict(zip(numeric, numbers, strict=True)))


def _read_typed(source: Source) -> Any:
    if source.format in _JSON:
        return pd.DataFrame(_json_rows(source))
    try:
        return np.load(source.path, allow_pickle=False) if source.format == "npy" else _read_parquet(source)
    except InputError:
        raise
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error


def _read_parquet(source: Source) -> pd.DataFrame:
    """The values that the folders name are typed as those of a CSV are."""
    parts = parts_of(source)
    frames = [pd.read_parquet(part.path, partitioning=None) for part in parts]
    frame = pd.concat(frames, ignore_index=True) if frames[1:] else frames[0]
    for name in (name for name in parts[0].partition if name not in frame):
        texts = [part.partition.get(name) for part in parts]
        cells = RowBatch(source, range(len(parts)), "part", {name: from_texts([each or "" for each in texts])})
        is_number = _looks_numeric(cells, name)
        values = _narrowed(cells, name, parse_floats(cells, name, "."), True) if is_number else np.array(texts, OBJECT)
        frame[name] = np.repeat(values, list(map(len, frames)))
    return frame


def _wanted_columns(model: Any, specs: Sequence[InputSpec]) -> WantedColumns:
    estimators = list(descendants(model))
    toolkit = tree_toolkit_of(next((each for each in estimators if not sub_estimators(each)), model))
    names = column_names(estimators)
    if names is None and holds_own_code(model) and specs and all(spec.columns for spec in specs):
        names = [name for spec in specs for name in spec.columns or ()]
    has_underscores = toolkit is not None and toolkit.replaces_spaces_in_names
    return WantedColumns(names, column_count(estimators), has_underscores=has_underscores)


def _may_take_frames(model: Any) -> bool:
    """A first step of the user's own need not record that it was fitted on a frame, nor a model with named inputs."""
    estimators = list(descendants(model))
    may_match_names = holds_own_code(model) or standalone_toolkit_of(model) is not None
    return column_names(estimators) is not None or (column_count(estimators) is None and may_match_names)


def _from_csv(reader: CsvReader, model: Any, categories: Categories, warn: Warn, specs: Sequence[InputSpec]) -> Any:
    """A CSV has no types. A column is taken as `specs` declare it, or else for what it looks like.

    The model is described once. Only if it objects to a column, as to digits that it knows as text, is that column
    retyped and the model described again.
    """
    batch, names = reader.read_all(warn), reader.features
    has_own_code, is_named = holds_own_code(model), _may_take_frames(model)
    labels = names if is_named else [str(i) for i in range(len(names))]  # as the model calls them
    if names != labels:
        warn(order_note(names))
    declared = {spec.columns[0]: spec for spec in specs if spec.columns and len(spec.columns) == 1}
    may_be_dates = [name for name in names if has_own_code and _holds_only(batch, name, ISO_DATE)]
    dates = [name for name in may_be_dates if not batch.is_missing(name).all()]
    settled = {name: spec.dtype == OBJECT for name, spec in declared.items()} | dict.fromkeys(dates, True)
    looks_like_text = {name: not _looks_numeric(batch, name) for name in names}
    digits = [name for name in names if has_own_code and name not in declared and _holds_only(batch, name, r"\d+")]

    def read(known: Mapping[str, Any]) -> pd.DataFrame:
        is_text = looks_like_text | settled
        contracts = {name: [ColumnContract(categories=tuple(known[name]))] for name in names}
        wanted = [InputSpec(name, OBJECT if is_text[name] else F64, [None], None, contracts[name]) for name in names]
        columns = {}
        for name, label, values in zip(names, labels, reader.typed(batch, wanted), strict=True):
            keeps_integers = has_own_code and is_named and (name not in declared or declared[name].dtype != F64)
            values = _as_objects(values) if is_text[name] else _narrowed(batch, name, values, keeps_integers)
            columns[label] = pd.Series(values, dtype=values.dtype)
        return pd.DataFrame(columns)

    def as_taken(frame: pd.DataFrame) -> Any:
        if not is_named:
            return _as_array(frame)
        return as_model_takes(frame, dates, digits, model, declared) if has_own_code else frame

    every_cell, usage = {name: _distinct_cells(batch, name, reader.is_padded) for name in names}, None
    while usage is None:
        try:
            usage = _usage_if_readable(model, as_taken(read(every_cell)), categories, set(digits) - set(settled))
        except ColumnTypeError as error:
            name = dict(zip(labels, names, strict=True)).get(error.column)
            if name is None or name in settled or looks_like_text[name] == error.needs_text:
                raise
            settled[name] = error.needs_text
    known = dict.fromkeys(names, ()) | {name: each.categories for name, each in zip(names, usage.columns, strict=False)}
    for name in (name for name in names if (looks_like_text | settled)[name]):
        contract = ColumnContract(categories=tuple(known[name]))
        for note in CategoryNotes(name, contract, reader.spellings(contract)).find(batch):
            warn(note)
    X = as_taken(with_model_dtypes(read(known), usage.categories_by_column))
    if has_own_code:
        require_accepted(X, batch, model)
    return X


def _distinct_cells(batch: RowBatch, name: str, is_padded: bool) -> list[str]:
    return [cell.strip() if is_padded else cell for cell in batch.columns[name].unique().to_pylist()]


def _as_objects(texts: Any) -> Array:
    codes, distinct = factorize(texts)
    return np.array([*(each or np.nan for each in distinct), np.nan], OBJECT)[codes]


def _holds_only(batch: RowBatch, name: str, pattern: str) -> bool:
    return bool((batch.matches(name, pattern) | batch.is_missing(name)).all())


def _looks_numeric(batch: RowBatch, name: str) -> bool:
    """Leading zeros mark a code, such as a postcode."""
    return _holds_only(batch, name, f"{BOOLEAN}|{NUMBER}") and not batch.matches(name, r"0\d+").any()


def _narrowed(batch: RowBatch, name: str, values: Array, keeps_integers: bool) -> Array:
    """Booleans if all cells are. Integers stay integers if that is asked for, or if a double may round them."""
    if batch.matches(name, BOOLEAN).all():
        return values.astype(BOOL)
    if (keeps_integers or np.abs(values).max() >= 2**53) and batch.matches(name, INTEGER).all():
        with suppress(InputError):  # they are too large
            return parse_integers(batch, name, ".", I64)
    return values


def _usage_if_readable(model: Any, X: Any, categories: Categories, digits: Collection[str] = ()) -> ModelUsage:
    """`digits` are the columns that were read as integers, and may be codes."""
    try:
        program = described(model, X, {"categories": categories} if categories else {})
    except ColumnTypeError:
        raise
    except ExportError:  # `convert` will report it, and `verify` can do without
        return ModelUsage([])
    for column, examples in (pair for code in program.traced_code for pair in code.examples.items()):
        if examples.is_compared_with_text and column.name in digits:
            raise ColumnTypeError(f"The model compares column {column.name!r} with text.", column.name, needs_text=True)
    return usage_of(program)


def _as_array(frame: pd.DataFrame) -> Any:
    if frame.shape[1] == 1 and frame.dtypes.iloc[0] == OBJECT:
        return frame.iloc[:, 0].fillna("").to_numpy()
    return frame.to_numpy(object if (frame.dtypes == OBJECT).any() or (frame.dtypes == I64).any() else float)
