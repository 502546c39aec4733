"""Tells a scoring function from an estimator, and finds from its sample and its signature how to call it."""

import copy
import datetime
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...registry.own_code import is_own_function
from ...registry.results import fields_of, is_pydantic, is_record_class
from ...registry.scoring_function import (
    BY_POSITION,
    ScoringFunction,
    Takes,
    completed,
    keywords_of,
    parameters_of,
    required_names,
)
from ...registry.side_effects import side_effects_undone
from ...utils.class_names import isinstance_by_name
from ...utils.frames import FrameKind
from ...utils.quiet import quiet
from ..sample import is_sample, read_sample


def is_function(model: Any) -> bool:
    if isinstance_by_name(model, "mlflow.PythonModel", "mlflow.PyFuncModel"):
        return True
    is_estimator = any(hasattr(model, name) for name in ("predict", "transform", "fit"))
    return callable(model) and not is_estimator and not isinstance(model, type)


def is_record(X: Any) -> bool:
    return fields_of(X) is not None


def scoring_function(model: Any, sample: Any, takes: str | None = None) -> tuple[ScoringFunction, Any, FrameKind]:
    """With its sample as a table. `takes` comes from a file, whose function takes that whatever the sample is."""
    function = _of_mlflow(model) if isinstance_by_name(model, "mlflow.PythonModel", "mlflow.PyFuncModel") else model
    found = ScoringFunction(function, _name_of(model))
    way = Takes(takes) if takes else _way_of_calling(found, sample)
    if way is Takes.TABLE:
        rows, kind = read_sample(_frame_of(found, sample)[1] if _holds_records(sample) else sample)
        if not is_sample(rows):
            raise InputError(
                f"The sample must be what {found.name} takes: a table, an array, or one record as a dict. "
                f"It is a {type(sample).__name__}."
            )
        return found, rows, kind
    found = replace(found, takes=way)
    if way in BY_POSITION:
        rows = pd.DataFrame(list(sample) if np.ndim(np.asarray(sample, object)) > 1 else [list(sample)]).to_numpy()
        return found, rows, FrameKind.PANDAS
    return *_frame_of(found, sample), FrameKind.PANDAS


def _holds_records(X: Any) -> bool:
    return is_record(X) or (isinstance(X, list | tuple) and len(X) > 0 and is_record(X[0]))


def _name_of(model: Any) -> str:
    model = model.unwrap_python_model() if isinstance_by_name(model, "mlflow.PyFuncModel") else model
    while isinstance(model, partial):
        model = model.func
    return str(getattr(model, "__qualname__", type(model).__qualname__)).rpartition("<locals>.")[2]


def _of_mlflow(model: Any) -> Callable[..., Any]:
    """MLflow wraps `predict` in code that validates its input."""
    context, params = None, None
    if isinstance_by_name(model, "mlflow.PyFuncModel"):
        params = {each.name: each.default for each in model.metadata.get_params_schema() or ()} or None
        model, context = model.unwrap_python_model(), model._model_impl.context
    predict = MethodType(inspect.unwrap(type(model).predict, stop=is_own_function), model)
    parameters = inspect.signature(predict).parameters
    needs_params = "params" in parameters and (params or parameters["params"].default is inspect.Parameter.empty)
    has_context = len(parameters.keys() - {"params"}) > 1
    return partial(predict, *[context] * has_context, **({"params": params} if needs_params else {}))


def _way_of_calling(found: ScoringFunction, sample: Any) -> Takes:
    if isinstance(sample, pd.Series) and len(sample) and all(isinstance(each, str) for each in sample.index):
        return Takes.SERIES
    is_flat = isinstance(sample, list | tuple) and not is_record(sample) and not any(map(_is_container, sample))
    if is_flat and not all(isinstance(each, str) for each in sample):
        return Takes.LIST
    if isinstance(sample, np.ndarray) and sample.ndim == 1 and len(sample) > 1 and sample.dtype.kind in "biuf":
        return Takes.TABLE if _gives_a_row_for_each(found, sample) else Takes.ARRAY
    if isinstance(sample, str | int | float):
        return Takes.KEYWORDS
    if not _holds_records(sample):
        return Takes.TABLE
    first = sample if is_record(sample) else sample[0]
    if isinstance(first, Mapping) and _takes_keywords(found.function, first):
        return Takes.KEYWORDS
    if first is sample:
        return Takes.RECORD
    hint = annotations_of(found.function).get(next((each.name for each in parameters_of(found.function)), ""))
    if (typing.get_origin(hint) or hint) in (list, Sequence, dict, Mapping) or is_record_class(hint):
        return Takes.RECORDS if (typing.get_origin(hint) or hint) in (list, Sequence) else Takes.RECORD
    return Takes.RECORDS if _gives_a_row_for_each(found, list(sample)) else Takes.RECORD


def _is_container(value: Any) -> bool:
    return is_record(value) or pd.api.types.is_list_like(value)


def _takes_keywords(function: Callable[..., Any], record: Mapping[Any, Any]) -> bool:
    required = required_names(function)
    if len(required) > 1 and (absent := [name for name in required if name not in record]):
        raise InputError(
            f"The function has the parameter {absent[0]!r}, which is no key of the sample. Add that key, or bind a "
            "fixed argument such as the model with `functools.partial`."
        )
    return all(name in record for name in required) and bool(keywords_of(function, record))


def _gives_a_row_for_each(found: ScoringFunction, sample: Any) -> bool:
    """A list can be several rows or several samples, and a vector can be a column or a row. One call tells."""
    with side_effects_undone(found), quiet(), suppress(Exception):  # the user's code can raise anything
        twice = copy.deepcopy(sample) + copy.deepcopy(sample) if isinstance(sample, list) else np.tile(sample, 2)
        result = completed(found.function(twice))
        parts = list((fields_of(result) or {"": result}).values())
        return any(pd.api.types.is_list_like(each) and len(each) == len(twice) for each in parts)
    return False


def annotations_of(owner: Any) -> dict[str, Any]:
    owner = owner.func if isinstance(owner, partial) else owner
    with suppress(Exception):  # a name in an annotation may be local, or only imported for type checkers
        return typing.get_type_hints(owner if isinstance(owner, type) or inspect.isroutine(owner) else owner.__call__)
    return {}


def _frame_of(found: ScoringFunction, sample: Any) -> tuple[ScoringFunction, Any]:
    parameters, hints = parameters_of(found.function), annotations_of(found.function)
    if isinstance(sample, str | int | float):
        sample = {parameters[0].name: sample}
    records = [sample] if is_record(sample) or isinstance(sample, pd.Series) else sample
    cls = hints.get(parameters[0].name) if parameters and found.takes is not Takes.KEYWORDS else None
    cls = next(iter(typing.get_args(cls)), None) if found.takes is Takes.RECORDS else cls
    if not isinstance(records, list | tuple):
        return replace(found, record_class=cls if is_record_class(cls) else None), read_sample(records)[0]
    cls = type(records[0]) if is_record_class(type(records[0])) else cls if is_record_class(cls) else None
    rows = [dict(_flattened(each.to_dict() if isinstance(each, pd.Series) else each)) for each in records]
    if other := next((each for each in rows if each.keys() != rows[0].keys()), None):
        key = min(map(_column_name, other.keys() ^ rows[0].keys()))
        raise InputError(f"Only some of the records have the key {key!r}. Give each the same keys.")
    if not rows[0]:
        raise InputError("The sample has no values. Give a record with all that the function reads.")
    hints = annotations_of(cls) if cls else hints if found.takes is Takes.KEYWORDS else {}
    values = {path: [row[path] for row in rows] for path in rows[0]}
    columns = {_column_name(path): _column(path, each, hints.get(path[0])) for path, each in values.items()}
    named = dict(zip(columns, values.values(), strict=True))
    numbers = [name for name, column in columns.items() if column.dtype.kind == "f"]
    special = [(name, each) for name, own in named.items() for each in own if isinstance(each, datetime.date | Enum)]
    return replace(
        found,
        record_class=cls,
        paths=dict(zip(columns, values, strict=True)),
        value_classes={name: type(each) for name, each in special if each is not pd.NaT},
        nan_columns={name for name in numbers for each in named[name] if each != each},
    ), pd.DataFrame(columns)


def _flattened(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if not _is_container(value):
        yield path, value
        return
    fields = fields_of(value) if is_record(value) else dict(enumerate(value))
    aliases = {name: each.alias for name, each in type(value).model_fields.items()} if is_pydantic(type(value)) else {}
    for key, each in (fields or {}).items():
        yield from _flattened(each, (*path, aliases.get(key) or key))


def _column_name(path: Sequence[Any]) -> Any:
    return path[0] if len(path) == 1 else ".".join(map(str, path))


def _column(path: Sequence[Any], values: list[Any], annotation: Any) -> pd.Series:
    """An integer stays one, unless its annotation says that it may be a float or None."""
    allowed = set(typing.get_args(annotation) or [annotation]) if len(path) == 1 else set()
    values = [each.value if isinstance(each, Enum) else each for each in values]
    present = [each for each in values if not pd.isna(each)]
    if not present and all(each is None for each in values) and not allowed & {float, int, bool, str}:
        raise InputError(
            f"{_column_name(path)!r} is None in the sample, so its type is not known. Give it a number or a text."
        )
    if any(isinstance(each, str) for each in present) or (not present and str in allowed):
        return pd.Series(values, dtype=object)
    if any(isinstance(each, datetime.date) for each in present):
        return pd.to_datetime(pd.Series(values, dtype=object))
    if not present or (float in allowed and not isinstance(present[0], bool)):
        return pd.Series(values, dtype=float)
    column = pd.Series(present)
    if column.dtype.kind in "biu" and (type(None) in allowed or len(present) < len(values)):
        return pd.Series(values, dtype=column.convert_dtypes().dtype)
    return pd.Series(values, dtype=column.dtype)
