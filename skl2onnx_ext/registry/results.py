"""What a scoring function returns, as a flat list of named values. The real result and the traced one share this."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..utils.class_names import isinstance_by_name
from ..utils.frames import as_pandas

#: The name of a result that has none, as skl2onnx calls a regressor's.
UNNAMED = "variable"
#: The name of a result, and a position in it.
Label = tuple[str, int]
Path = tuple[Any, ...]


def is_pydantic(cls: Any) -> bool:
    return isinstance(cls, type) and any(each.__module__ == "pydantic.main" for each in cls.__mro__)


def is_record_class(cls: Any) -> bool:
    is_named_tuple = isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields")
    return is_named_tuple or is_pydantic(cls) or (isinstance(cls, type) and dataclasses.is_dataclass(cls))


def fields_of(value: Any) -> dict[Any, Any] | None:
    """Those of a dict, a named tuple, a dataclass or a pydantic model. None for anything else."""
    cls = type(value)
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    if not is_record_class(cls):
        return None
    if is_pydantic(cls):
        return {name: getattr(value, name) for name in cls.model_fields}
    names = cls._fields if isinstance(value, tuple) else [each.name for each in dataclasses.fields(value)]
    return {name: getattr(value, name) for name in names}


def _name(path: Path) -> str:
    name = ".".join(map(str, path))
    return f"output_{name}" if path and isinstance(path[0], _Position) else name or UNNAMED


class _Position(int):
    """In a tuple, as opposed to a key that is an integer."""


def _parts(value: Any) -> dict[Any, Any] | None:
    fields = fields_of(value)
    if fields is None and isinstance(value, list | tuple):
        return {_Position(i): each for i, each in enumerate(value)}
    return fields


def record_values(
    value: Any, is_text: Callable[[Any], bool | None], plain: Callable[[Any], Any], path: Path = ()
) -> Iterator[tuple[Label, Any]]:
    """From the result for one row. A list of numbers or of texts is one result. Each other part has its own name.

    `plain` turns arrays and frames into lists and dicts. `is_text` gives None for a missing value.
    """
    value = plain(value)
    while isinstance(value, list) and len(value) == 1 and (not path or isinstance(plain(value[0]), list)):
        value = plain(value[0])
    items = list(map(plain, value)) if isinstance(value, list) else [value]
    if all(_parts(each) is None for each in items) and len(set(map(is_text, items)) - {None}) < 2:
        yield from (((_name(path), i), each) for i, each in enumerate(items))
    else:
        for key, each in (_parts(value) or {}).items():
            yield from record_values(each, is_text, plain, (*path, key))


def plain_value(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        if len(value) != 1:
            raise ValueError(f"the function returns {len(value)} rows for one record")
        return {label: column.iloc[0] for label, column in value.items()}
    if isinstance(value, pd.Series) and (len(value) > 1 or isinstance(value.index[0], str)):
        return dict(value.items()) if not isinstance(value.index, pd.RangeIndex) else value.tolist()
    if isinstance(value, pd.Series | pd.Index | np.ndarray) or sparse.issparse(value):
        return list(np.ravel(value.toarray() if sparse.issparse(value) else value))
    return value.value if isinstance(value, Enum) else float(value) if isinstance(value, Decimal) else value


def _is_real_text(value: Any) -> bool | None:
    return None if pd.isna(value) is True else isinstance(value, str)


def frame_of_records(results: list[Any], path: Path = ()) -> dict[Label, pd.Series]:
    """A value that a row's result lacks is missing."""
    rows = [dict(record_values(each, _is_real_text, plain_value, path)) for each in results]
    labels = dict.fromkeys(label for row in rows for label in row)
    return {label: pd.Series([row.get(label) for row in rows]) for label in labels}


def frame_of_table(value: Any, n_rows: int, path: Path = ()) -> dict[Label, pd.Series]:
    """From the result for a table. A single value is repeated."""
    value = value.toarray() if sparse.issparse(value) else value
    value = as_pandas(value) if isinstance_by_name(value, "polars.DataFrame", "polars.Series") else value
    parts = (
        dict(value.items()) if isinstance(value, pd.DataFrame) else None if isinstance(value, list) else _parts(value)
    )
    if parts is not None:
        columns = (frame_of_table(each, n_rows, (*path, key)) for key, each in parts.items())
        return {label: column for each in columns for label, column in each.items()}
    if not pd.api.types.is_list_like(value):
        return {(_name(path), 0): pd.Series([plain_value(value)] * n_rows)}
    if len(value) != n_rows:
        raise ValueError(f"the function returns {len(value)} values of {_name(path)!r} for {n_rows} rows")
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return {(_name(path), i): pd.Series(each) for i, each in enumerate(value.reshape(n_rows, -1).T)}
    if isinstance(value, list) or value.dtype == object:
        return frame_of_records(list(value), path)
    return {(_name(path), 0): pd.Series(value).reset_index(drop=True)}
