"""A step that was registered as an encoder. Its results are tabulated from its own `transform`.

Each encoded column has a list of values: its categories, two unseen values and a missing one. All columns run through
their lists at once, in one call. That leaves open which column each result comes from, so some further calls hold half
of the columns still: call `b` varies those whose number has bit `b`, and the calls in which a result varies spell the
number of its column. A last call, with the lists shuffled, confirms the table.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...errors import UnsupportedModelError, short_message
from ...ir.categories import is_missing, map_categories, read_categories
from ...ir.conditions import input_of, is_unseen
from ...ir.expressions.expr import is_in
from ...ir.missing_text import MISSING, NAN_TEXT, NONE_TEXT
from ...ir.table import Column, Table
from ...probing.data import as_series
from ...probing.values import unseen_categories
from ...utils.arrays import F64, OBJECT, Array, astype_quiet, equal_nan
from ...utils.frames import as_pandas
from ..context import Context
from ..python_step import PythonStep, as_frame_table, input_of_step


@dataclass(frozen=True, eq=False)
class _Values:
    """What is tried in one column. The last three lists are empty if Python rejects them, or if none can occur."""

    position: int
    column: Column
    known: list[Any]
    is_categorical: bool
    #: The categories as the column carries them.
    keys: list[Any]
    unseen: list[Any]
    missing: list[Any]
    none: list[Any]

    @property
    def listed(self) -> list[Any]:
        return [*self.known, *self.unseen, *self.missing, *self.none]


def tabulate_encoder(
    categories: Callable[[Any], Mapping[Any, Iterable[Any]]], context: Context, model: Any, table: Table
) -> Table:
    python = PythonStep(model, input_of_step(model, table))
    inputs = [_values_of(python, label, list(each)) for label, each in categories(model).items()]
    example = _required(python, inputs, [each.known for each in inputs])
    for kind in ("unseen", "missing", "none"):
        tried, inputs = inputs, _without_rejected(python, inputs, kind)
        for each in (each for each, after in zip(tried, inputs, strict=True) if each is not after):
            if kind == "unseen":
                context.reject_values(each.column, is_unseen(each.column, each.keys), "holds an unseen category")
            else:
                x, texts = input_of(each.column), _missing_keys(each)[kind]
                context.reject_values(each.column, is_in(x, texts) if x.is_text else x.is_nan(), "is missing")

    output = _as_frame(example)
    labels = _output_labels(python, example, output.shape[1])
    encoded = {each.position for each in inputs}
    passed = {label: python.table.columns[i] for i, label in enumerate(python.labels) if i not in encoded}
    positions = [i for i, label in enumerate(labels) if label not in passed]
    tabulated = dict(zip(positions, _tabulate(python, inputs, positions, output.dtypes.tolist()), strict=True))
    columns = [tabulated[i] if i in tabulated else passed[label] for i, label in enumerate(labels)]
    if sparse.issparse(example):
        return Table(columns).sparse()
    if not hasattr(example, "columns"):
        return Table(columns, is_object_array=example.dtype == object).validated()
    return as_frame_table(columns, labels, example)


def _values_of(python: PythonStep, label: Any, categories: list[Any]) -> _Values:
    if label not in python.labels:
        raise UnsupportedModelError(
            f"it encodes the column {label!r}, which is not among {python.labels[:20]}. "
            "Give a sample with the columns of the training data."
        )
    position = python.labels.index(label)
    column, known = python.table.columns[position], [each for each in categories if not is_missing(each)]
    seen_missing = [each for each in categories if is_missing(each)]
    read, keys = read_categories(column, [*known, *seen_missing[:1]])
    unseen = unseen_categories(known, column.is_text)
    is_categorical = isinstance(python.first_row[position].dtype, pd.CategoricalDtype)
    if not column.is_text:
        unseen = [bool(each) for each in unseen if each < 2] if _is_boolean(python.first_row[position]) else unseen
    missing = [np.nan] if column.is_text or column.dtype.kind == "f" else []
    none = [None] if column.is_text and not is_categorical else []
    return _Values(position, read, known or missing, is_categorical, keys[: len(known)], unseen, missing, none)


def _is_boolean(values: pd.Series) -> bool:
    return bool(getattr(values.dtype, "categories", values).dtype.kind == "b")


def _transform(python: PythonStep, inputs: Sequence[_Values], lists: Sequence[Sequence[Any]]) -> Any:
    """A short list is repeated up to the length of the longest."""
    n_rows, columns = max(map(len, lists), default=1), {}
    for each, values in zip(inputs, lists, strict=True):
        dtype = python.first_row[each.position].dtype  # a library may treat a `category` column differently
        dtype = pd.CategoricalDtype() if isinstance(dtype, pd.CategoricalDtype) else dtype
        dtype = OBJECT if any(value is None for value in values) else dtype  # the string dtypes would make it NaN
        columns[each.position] = as_series(list(islice(cycle(values), n_rows)), dtype)
    return python.transform(columns)


def _required(python: PythonStep, inputs: Sequence[_Values], lists: Sequence[Sequence[Any]]) -> Any:
    try:
        return _transform(python, inputs, lists)
    except Exception as error:  # each library has its own exception classes
        raise UnsupportedModelError(
            f"its `transform` fails on its own categories, with {type(error).__name__}: {short_message(error)}. "
            "Give a sample with the columns and dtypes of the training data."
        ) from error


def _without_rejected(python: PythonStep, inputs: Sequence[_Values], kind: str) -> list[_Values]:
    """Drops the values of one `kind` of the columns in which they make Python raise."""

    def accepts(tried: Sequence[_Values]) -> bool:
        try:
            _transform(python, inputs, [(each in tried and getattr(each, kind)) or each.known[:1] for each in inputs])
        except Exception:  # each library has its own exception classes
            return False
        return True

    if accepts(inputs):
        return list(inputs)
    nothing: dict[str, Any] = {kind: []}
    return [each if not getattr(each, kind) or accepts([each]) else replace(each, **nothing) for each in inputs]


def _as_frame(output: Any) -> pd.DataFrame:
    return pd.DataFrame(output.toarray() if sparse.issparse(output) else as_pandas(output))


def _output_labels(python: PythonStep, example: Any, width: int) -> list[Any]:
    """An array's columns are matched with the input's by `get_feature_names_out`, or else by position."""
    if hasattr(example, "columns"):
        return list(_as_frame(example).columns)
    if hasattr(python.step, "feature_names_in_") and hasattr(python.step, "get_feature_names_out"):
        return list(python.step.get_feature_names_out())
    return python.labels if width == len(python.labels) else [None] * width


def _tabulate(python: PythonStep, inputs: Sequence[_Values], positions: list[int], dtypes: list[Any]) -> list[Column]:
    """The step's results at `positions`, each as a lookup in one of the inputs."""

    def results(lists: Sequence[Sequence[Any]]) -> Array:
        output = _as_frame(_required(python, inputs, lists)).iloc[:, positions]
        try:
            return np.asarray(output.to_numpy(F64, na_value=np.nan))
        except (TypeError, ValueError) as error:
            raise _not_a_table_error("gives text, or changes a column that it does not list") from error

    if not positions:
        return []
    table, owner = results([each.listed for each in inputs]), np.zeros(len(positions), int)
    for bit in range((len(inputs) - 1).bit_length()):
        found = results([each.listed if i >> bit & 1 else each.known[:1] for i, each in enumerate(inputs)])
        owner |= ~equal_nan(found, found[:1]).all(axis=0) << bit
    rng = np.random.default_rng(0)
    orders = [rng.integers(len(each.listed), size=min(4 * len(table), 1000)) for each in inputs]
    shuffled = results([list(map(each.listed.__getitem__, order)) for each, order in zip(inputs, orders, strict=True)])
    columns = []
    for position, values, number, again in zip(positions, table.T, owner.tolist(), shuffled.T, strict=True):
        if number >= len(inputs) or not equal_nan(values[orders[number]], again).all():
            raise _not_a_table_error("depends on several columns, on other rows or on chance")
        columns.append(_with_dtype(_lookup(inputs[number], values), dtypes[position], values))
    return columns


def _lookup(given: _Values, results: Array) -> Column:
    """A value on which Python raises gets any result, because a guard rejects its row."""
    n_known, n_unseen = len(given.known), len(given.unseen)
    unseen, missing = results[n_known : n_known + n_unseen], results[n_known + n_unseen : len(given.listed)]
    if not equal_nan(unseen, unseen[:1]).all():
        raise _not_a_table_error(f"treats two unseen values of column {given.column.name!r} differently")
    default = float(np.concatenate([unseen, missing, [np.nan]])[0])
    values = dict(zip(given.keys, results.tolist(), strict=False))
    keys = [each for kind, each in _missing_keys(given).items() if getattr(given, kind)]
    values |= {key: value for each, value in zip(keys, missing.tolist(), strict=True) for key in each}
    differing = {key: value for key, value in values.items() if value != default}
    return map_categories(given.column, differing, differing.values(), default)


def _missing_keys(given: _Values) -> dict[str, list[Any]]:
    """By the field that lists them. In a `category` column None is NaN."""
    if not given.column.is_text:
        return {"missing": [np.nan]}
    return {"missing": list(MISSING)} if given.is_categorical else {"missing": [NAN_TEXT], "none": [NONE_TEXT]}


def _with_dtype(column: Column, dtype: Any, values: Array) -> Column:
    """`dtype` is that of a batch of known categories. Integers become floats in Python once a row gives NaN."""
    if isinstance(dtype, pd.CategoricalDtype):
        return replace(column, categories=list(dtype.categories), is_extension_dtype=True, pandas_dtype=dtype)
    is_numpy = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    return column.cast(dtype) if is_numpy and equal_nan(astype_quiet(values, dtype), values).all() else column


def _not_a_table_error(problem: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"its result cannot be tabulated, because it {problem}. Refit it with other settings, or replace it with an "
        "encoder that maps each category to fixed numbers."
    )
