"""DATA on the command line, in the container and the dtypes that the model's `predict` takes."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..checking.python_inputs import as_declared, in_training_order, with_model_dtypes
from ..checking.usage import ModelUsage, usage_of
from ..errors import ColumnTypeError, ExportError, InputError
from ..frontend.describe import describe_for_checks
from ..registry.lookup import tree_toolkit_of
from ..registry.structure import descendants, holds_own_code, sub_estimators
from ..registry.training_columns import column_count, column_names
from ..serving.signature import InputSpec
from ..utils.arrays import I64, OBJECT
from .own_code_data import as_model_takes, date_columns, require_accepted
from .tables import cells as csv_values
from .tables.header import Cells, locate_columns, read_cells

Categories = Mapping[Any, Sequence[Any]]


def read_categories(path: Path | None) -> Categories:
    try:
        categories = {} if path is None else json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as JSON: {error}.") from error
    if not isinstance(categories, dict) or not all(isinstance(each, list) for each in categories.values()):
        raise InputError(f'{path} must list the categories of each column, as in {{"city": ["Oslo", "Rome"]}}.')
    return categories


def read_data(
    path: Path,
    model: Any,
    categories: Categories,
    decimal: str | None,
    warn: Callable[[str], None],
    specs: Sequence[InputSpec] = (),
) -> Any:
    """`specs` are the inputs of an existing file, whose types a CSV then takes."""
    try:
        with path.open("rb") as file:
            magic = file.read(6)
        if magic == b"\x93NUMPY":
            return _require_rows(path, np.load(path, allow_pickle=False))
        if magic.startswith(b"PAR1"):
            return _from_parquet(_require_rows(path, pd.read_parquet(path)), model, categories)
    except ExportError:
        raise
    except ImportError as error:
        raise InputError(f"Reading {path} needs pyarrow. Install it.") from error
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    estimators = list(descendants(model))
    toolkit = tree_toolkit_of(next((each for each in estimators if not sub_estimators(each)), model))
    has_underscores = toolkit is not None and toolkit.replaces_spaces_in_names
    names, width = column_names(estimators), column_count(estimators)
    if names is None and holds_own_code(model) and specs and all(spec.columns for spec in specs):
        names = [name for spec in specs for name in spec.columns or ()]
    located = locate_columns(
        path, names, width, warn, has_underscores=has_underscores, takes_header=_may_take_frames(model)
    )
    X = _from_csv(read_cells(located), model, categories, decimal, warn, specs)
    return as_declared(X, specs) if specs else X


def _may_take_frames(model: Any) -> bool:
    """A first step of the user's own need not record that it was fitted on a frame."""
    estimators = list(descendants(model))
    return column_names(estimators) is not None or (column_count(estimators) is None and holds_own_code(model))


def _require_rows(path: Path, X: Any) -> Any:
    if X.ndim == 0 or len(X) == 0:
        raise InputError(f"{path} has no rows.")
    return X


def _from_parquet(frame: pd.DataFrame, model: Any, categories: Categories) -> Any:
    """Parquet forgets that a column of numbers was a `category`."""
    if not _may_take_frames(model):
        return frame.to_numpy()
    frame = in_training_order(model, frame)
    return with_model_dtypes(frame, _usage_if_readable(model, frame, categories))


def _from_csv(
    cells: Cells,
    model: Any,
    categories: Categories,
    decimal: str | None,
    warn: Callable[[str], None],
    specs: Sequence[InputSpec],
) -> Any:
    """A CSV has no types. Each column is taken for what it looks like, and retyped once if the model objects."""
    declared = {spec.columns[0]: spec.dtype == OBJECT for spec in specs if spec.columns and len(spec.columns) == 1}
    has_own_code = holds_own_code(model)
    dates = date_columns(cells) if has_own_code else []
    declared.update(dict.fromkeys(dates, True))
    is_text = {name: declared.get(name, not csv_values.looks_numeric(each)) for name, each in cells.columns.items()}
    settled, is_named = set(declared), _may_take_frames(model)

    def build_frame(known: Mapping[str, Any]) -> Any:
        mark = decimal or csv_values.decimal_mark([cells], [name for name in is_text if not is_text[name]])
        return pd.DataFrame(
            {
                name: pd.Series(csv_values.parse_text(cells, name, known.get(name, ())), dtype=object)
                if is_text[name]
                else csv_values.parse_numbers(cells, name, mark)
                for name in is_text
            }
        )

    def as_taken(frame: pd.DataFrame) -> Any:
        if not is_named:
            return _as_array(frame)
        return as_model_takes(frame, cells, dates, model, specs) if has_own_code else frame

    every_cell = {name: set(each) for name, each in cells.columns.items()}
    while True:
        frame = build_frame(every_cell)
        try:
            usage = _usage_if_readable(model, as_taken(frame), categories)
            break
        except ColumnTypeError as error:
            if error.column in settled or is_text.get(error.column) in (None, error.needs_text):
                raise
            is_text[error.column] = error.needs_text
            settled.add(error.column)
    names = list(is_text)
    known = {names[i]: each.categories for i, each in enumerate(usage.columns)}
    for name, each in known.items():
        if message := csv_values.misspelled_category(cells, name, each, csv_values.spellings_of(each)):
            warn(message)
    X = as_taken(with_model_dtypes(build_frame(known), usage))
    if has_own_code:
        require_accepted(X, cells, model)
    return X


def _usage_if_readable(model: Any, X: Any, categories: Categories) -> ModelUsage:
    try:
        return usage_of(describe_for_checks(model, X, {"categories": categories} if categories else {}))
    except ColumnTypeError:
        raise
    except ExportError:  # `convert` will report it, and `verify` can do without
        return ModelUsage([])


def _as_array(frame: pd.DataFrame) -> Any:
    if frame.shape[1] == 1 and frame.dtypes.iloc[0] == OBJECT:
        return frame.iloc[:, 0].fillna("").to_numpy()
    return frame.to_numpy(object if (frame.dtypes == OBJECT).any() or (frame.dtypes == I64).any() else float)
