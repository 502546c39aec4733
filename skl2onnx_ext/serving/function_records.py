"""The records of a scoring function.

A file was traced on one shape of record. The function may have defaults for other shapes, and may tell None from NaN,
so a record is passed on only if the file is known to answer as the function does.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..errors import InputError
from ..onnx_utils.contract import ColumnKind
from ..utils.arrays import OBJECT, Array, group_by
from ..utils.loaded import is_instance
from .bad_values import UnreadableRowsError
from .signature import Signature
from .tables import NamedColumns

#: For each key or position of a container: the shape of that part, or the column that takes its value.
_Shape = dict[Any, "_Shape | int"]
_SCALARS = (str, int, float, np.generic, type(None))


class FunctionRecords:
    """For the file of a function that takes records, and not a table. `facts` is the metadata's `function`."""

    def __init__(self, signature: Signature, facts: Mapping[str, Any]) -> None:
        self._is_positional = facts["takes"] in ("list", "array")
        self._width = len(signature.contract)
        #: What `plain` gives is indexed by these.
        self.keys: Sequence[Any] = (not self._is_positional and signature.column_names) or range(self._width)
        paths = facts["keys"] or [[key] for key in self.keys]
        if len(paths) != self._width:
            raise InputError("The file's inputs do not match the keys in its metadata. Export the function again.")
        self._flat_shape: _Shape = {key: i for i, key in enumerate(self.keys)}
        self._shape, self._is_nested = _shape_of(list(enumerate(paths))), facts["keys"] is not None
        self._absent = frozenset(facts["absent_keys"])
        self._absent_if_flat = self._absent.difference(self.keys)
        columns = dict(zip(self.keys, signature.contract, strict=True))
        self._unused = [key for key, each in columns.items() if not each.used]
        numbers = [key for key, each in columns.items() if each.used and each.kind is ColumnKind.NUMBER]
        self._never_none = [key for key in numbers if key not in facts["none_for_nan"]]
        self._never_nan = [key for key in numbers if key in facts["none_only"]]

    def plain(self, X: Any) -> Any:
        """One record as a flat dict or list, of which `RecordReader` tests the rest. None for anything else."""
        if self._is_positional:
            X = X.tolist() if type(X) is np.ndarray and X.ndim == 1 and X.dtype.kind in "biuf" else X
            if type(X) not in (list, tuple) or len(X) != self._width:
                return None
        elif type(X) is not dict or self._is_nested:
            try:
                return dict(zip(self.keys, self._values(X), strict=True)) if self._is_record(X) else None
            except ValueError:
                return None
        elif self._absent_if_flat and not self._absent_if_flat.isdisjoint(X):
            return None
        try:
            for key in self._unused:
                X[key]
            self._check_missing(X)
        except (KeyError, TypeError, ValueError):
            return None
        return X

    def records_in(self, X: Any) -> Sequence[Any]:
        """Empty unless `X` is one record or a list of them."""
        if self._is_record(X):
            return [X]
        return X if isinstance(X, list | tuple) and any(map(self._is_record, X)) else []

    def as_object_array(self, records: Sequence[Any]) -> Array:
        table, causes = np.empty((len(records), self._width), OBJECT), dict[int, str]()
        for row, record in enumerate(records):
            try:
                table[row] = self._values(record)
            except ValueError as error:
                causes[row] = str(error)
        if causes:
            raise UnreadableRowsError(np.array(list(causes)), list(causes.values()).__getitem__)
        return table

    def check_header(self, names: Iterable[Any]) -> None:
        for name in self._absent_if_flat.intersection(names):
            raise InputError(f"The data has the column {name!r}. {_ABSENT_KEY}")

    def _is_record(self, X: Any) -> bool:
        if type(X) is NamedColumns:
            return False
        if self._is_positional:
            is_list = _is_list(X) or is_instance(X, "pandas", "Series")
            return is_list and len(X) > 0 and isinstance(next(iter(X)), _SCALARS) and (len(X) == 1 or self._width > 1)
        if is_instance(X, "pandas", "Series"):
            return bool(X.index.inferred_type == "string" and (self._width > 1 or self.keys[0] in X.index))
        return _fields_of(X) is not None or (self._width == 1 and isinstance(X, _SCALARS))

    def _values(self, record: Any) -> list[Any]:
        """For each column. Raises a ValueError with the cause."""
        values: list[Any] = [None] * self._width
        if self._is_positional and is_instance(record, "pandas", "Series"):
            record = record.tolist()
        elif self._width == 1 and isinstance(record, _SCALARS):
            record = [record] if self._is_positional else {self.keys[0]: record}
        is_flattened = self._is_nested and isinstance(record, Mapping) and all(key in record for key in self.keys)
        self._collect(record, self._flat_shape if is_flattened else self._shape, (), values)
        self._check_missing(dict(zip(self.keys, values, strict=True)))
        return values

    def _collect(self, value: Any, shape: _Shape, path: tuple[Any, ...], values: list[Any]) -> None:
        fields: Any = value if type(value) is dict else _fields_of(value, shape)
        if is_list := 0 in shape and _is_list(value):
            if len(fields := value) != len(shape):
                raise ValueError(
                    f"{_place(path)} has {len(value)} values, and the file takes {len(shape)}, as the sample had."
                )
        elif fields is None:
            form = f"a list of {len(shape)} values" if 0 in shape else f"a record with the keys {list(shape)}"
            raise ValueError(f"{_place(path)} is {value!r:.60}, and must be {form}, as in the sample.")
        else:
            for key in (key for key in self._absent if key in fields and key not in shape):
                raise ValueError(f"{_place(path)} has the key {key!r}. {_ABSENT_KEY}")
        for key, part in shape.items():
            if not is_list and key not in fields:
                raise ValueError(
                    f"{_place(path)} has no key {key!r}, and the file does not know what the function does without "
                    "it. Add the key, with the function's default if it has one."
                )
            each = fields[key]
            if isinstance(part, dict):
                self._collect(each, part, (*path, key), values)
            elif isinstance(each, Enum):
                values[part] = each.value
            elif isinstance(each, list | tuple | dict | np.ndarray):
                raise ValueError(
                    f"{_place((*path, key))} is a {type(each).__name__}. Give one value, or give a table of rows."
                )
            else:
                values[part] = each

    def _check_missing(self, record: Any) -> None:
        for key in self._never_none:
            if record[key] is None:
                raise ValueError(_OTHER_MISSING.format(key=key, given="None", known="NaN"))
        for key in self._never_nan:
            if isinstance(value := record[key], float | np.floating) and value != value:
                raise ValueError(_OTHER_MISSING.format(key=key, given="NaN", known="None"))


_ABSENT_KEY = (
    "The function looks for it, but the sample lacked it, so the file holds the function's default. "
    "Export again from a sample that has it, or leave it out."
)
_OTHER_MISSING = (
    "Column {key!r} holds {given}, for which the file does not have the function's answer. Give a number, or {known} "
    "if the function takes that for a missing value. If it takes {given}, export from a sample that has that too."
)


def function_records(signature: Signature) -> FunctionRecords | None:
    facts = signature.function
    return FunctionRecords(signature, facts) if facts and facts["takes"] != "table" else None


def _shape_of(paths: Sequence[tuple[int, Sequence[Any]]]) -> _Shape:
    return {
        key: _shape_of([(column, path[1:]) for column, path in own if path[1:]]) if own[0][1][1:] else own[0][0]
        for key, own in group_by(paths, lambda each: each[1][0]).items()
    }


def _place(path: Sequence[Any]) -> str:
    return repr(".".join(map(str, path))) if path else "The record"


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _fields_of(value: Any, wanted: Collection[Any] | None = None) -> Mapping[Any, Any] | None:
    """None for what is no record. With `wanted`, an instance's other fields count only if they are not the defaults."""
    if isinstance(value, Mapping):
        return value
    if is_instance(value, "pandas", "Series") or isinstance(value, SimpleNamespace):
        return dict(vars(value) if isinstance(value, SimpleNamespace) else value.items())
    cls: Any = type(value)
    if isinstance(value, tuple) and (names := getattr(value, "_fields", None) or getattr(value, "__fields__", None)):
        fields, defaults = dict(zip(names, value, strict=True)), getattr(cls, "_field_defaults", {})
    elif dataclasses.is_dataclass(cls):
        fields = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(cls)}
        defaults = {each.name: each.default for each in dataclasses.fields(cls)}
        if wanted is not None and hasattr(cls, "__post_init__"):
            _require_unchanged(value, dataclasses.replace(value))
    elif is_instance(value, "pydantic.main", "BaseModel"):
        fields = {each.alias or name: getattr(value, name) for name, each in cls.model_fields.items()}
        defaults = {each.alias or name: each.default for name, each in cls.model_fields.items()}
        own = cls.__pydantic_decorators__
        if wanted is not None and (own.validators or own.field_validators or own.model_validators):
            _require_unchanged(value, cls(**fields))
    else:
        return None
    return {
        key: each
        for key, each in fields.items()
        if wanted is None or key in wanted or key not in defaults or repr(each) != repr(defaults[key])
    }


def _require_unchanged(instance: Any, rebuilt: Any) -> None:
    """The file builds the instance itself, so it takes the values from before the class has converted them."""
    if repr(instance) != repr(rebuilt):
        raise ValueError(
            f"{type(instance).__name__} changes its values when it is built, and the file would change them again. "
            "Give the dict that it was built from."
        )
