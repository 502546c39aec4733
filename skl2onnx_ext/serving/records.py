"""Records: mappings from a column's name to its value. A single one gets a path of its own, for its latency."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from ..errors import InputError
from ..utils.arrays import OBJECT, Array, group_by
from ..utils.column_names import find_each_column
from ..utils.dates import scalar_to_milliseconds
from .signature import InputSpec, Signature
from .tensors import UNSEEN_CODE

Record = Mapping[Any, Any]

#: numpy reads None as NaN, and raises for it in an array of integers.
_NUMBER_TYPES = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32, np.bool_})


def as_object_array(records: Sequence[Record], names: Sequence[str] | None) -> Array:
    """A row for each record, with the columns `names`."""
    if names is None and any(len(record) != 1 for record in records):
        raise InputError("The file has no column names, so it cannot take records. Give an array in training order.")
    keys = _keys_in(records[0], names) if names else list(records[0])
    table = np.empty((len(records), len(keys)), OBJECT)
    for i, key in enumerate(keys):
        try:
            table[:, i] = np.fromiter(map(itemgetter(key), records), OBJECT, len(records))
        except KeyError:
            row = next(row for row, record in enumerate(records) if key not in record)
            raise InputError(f"Record {row} has no key {key!r}. Give None for a missing value.") from None
    if kinds := set(map(type, table.flat)) & {list, tuple, dict, np.ndarray}:
        raise InputError(f"A record holds a {kinds.pop().__name__}. Give one value for each key, or give a DataFrame.")
    return table


def _keys_in(record: Record, names: Sequence[str]) -> list[Any]:
    keys = list(record)
    found = find_each_column(names, [str(key) for key in keys])
    return [name if name in record or i is None else keys[i] for name, i in zip(names, found, strict=True)]


class RecordReader:
    """Builds a file's inputs from one record of plain values. Any other record is left to the general path.

    The inputs of one dtype are views of one array, because creating an array costs more than running a small tree.
    """

    def __init__(self, signature: Signature) -> None:
        specs, names = signature.specs, signature.column_names or []
        self._groups: list[_Group] = []
        if not names or any(spec.width is None for spec in specs):
            return
        remaining = iter(names)
        columns = {spec.name: [(next(remaining), spec) for _ in range(spec.width or 1)] for spec in specs}
        if signature.matrix is not None:
            self._groups = [_Group([signature.matrix], [each for spec in specs for each in columns[spec.name]])]
            return
        for inputs in group_by(specs, lambda spec: (spec.dtype, *spec.shape[1:])).values():
            self._groups.append(_Group(inputs, [each for spec in inputs for each in columns[spec.name]]))

    def read(self, record: Record) -> dict[str, Array] | None:
        inputs: dict[str, Array] = {}
        try:
            for group in self._groups:
                inputs.update(zip(group.names, group.read(record), strict=False))
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        return inputs or None


class _Group:
    """Inputs of one dtype and shape. `columns` has the key and the spec of each of their columns."""

    def __init__(self, inputs: Sequence[InputSpec], columns: Sequence[tuple[str, InputSpec]]) -> None:
        self.names = [each.name for each in inputs]
        self._keys = [key for key, _ in columns]
        self._dtype, self._shape = inputs[0].dtype, (len(inputs), 1, *(each or 1 for each in inputs[0].shape[1:]))
        self._is_text = self._dtype == OBJECT
        self._converters = [(i, each) for i, (_, spec) in enumerate(columns) if (each := _converter(spec, self._dtype))]

    def read(self, record: Record) -> Array:
        """`[inputs, 1, ...]`. Raises for a value that needs the general path."""
        values = [record[key] for key in self._keys]
        if self._is_text:
            values = [value if type(value) is str else _as_text(value) for value in values]
        else:
            for i, convert in self._converters:
                values[i] = convert(values[i])
            if not _NUMBER_TYPES.issuperset(map(type, values)):
                raise TypeError
        return np.array(values, self._dtype).reshape(self._shape)


def _converter(spec: InputSpec, dtype: np.dtype[Any]) -> Callable[[Any], Any] | None:
    """For a column in an input of `dtype`."""
    if spec.is_date:
        return scalar_to_milliseconds
    if spec.categories is not None:
        code_of = spec.codes.get
        return lambda value: code_of(value if type(value) is str else _as_text(value), UNSEEN_CODE)
    if spec.dtype.kind not in "biu":
        return None
    low, high = (0, 1) if spec.dtype.kind == "b" else (int(np.iinfo(spec.dtype).min), int(np.iinfo(spec.dtype).max))
    if dtype.kind == "f":
        exact = 2 ** (np.finfo(dtype).nmant + 1)
        low, high = max(low, -exact), min(high, exact)

    def checked(value: Any) -> Any:
        if not low <= value <= high or value % 1:
            raise ValueError
        return value

    return checked


def _as_text(value: Any) -> str:
    if value is None or (type(value) is float and value != value):
        return ""
    raise TypeError
