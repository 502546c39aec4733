"""Records: mappings from a column's name to its value. A single one gets a path of its own, for its latency."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ..errors import InputError
from ..onnx_utils.contract import ColumnContract, ColumnKind
from ..utils.arrays import I64, OBJECT, Array, group_by
from ..utils.column_names import find_each_column
from ..utils.loaded import is_instance
from .bad_values import UnreadableRowsError
from .dates import time_of
from .signature import InputSpec, Signature, respelling_missing
from .tensors import NUMBER_TYPES, UNSEEN_CODE, filler_for
from .text import RESPELLED, text_of

Record = Mapping[Any, Any]
#: Its key, the input that it is converted for, and its contract.
_Field = tuple[Any, InputSpec, ColumnContract]
_TEXT_TYPES = frozenset({str})
_CONTAINERS = frozenset({list, tuple, dict, np.ndarray})
_INTEGER_TYPES = frozenset({int, np.int64})


def as_record(row: Any, names: Sequence[str] | None) -> Record | None:
    """From a mapping. If the file has `names`, also from a named tuple, a row of Spark or a row of a pandas frame."""
    if isinstance(row, Mapping):
        return row
    if not names:
        return None
    if is_instance(row, "pandas", "Series"):
        is_row = row.index.inferred_type == "string" and (len(names) > 1 or names[0] in row.index)
        return dict(row.items()) if is_row else None
    if not isinstance(row, tuple) or not (keys := getattr(row, "_fields", None) or getattr(row, "__fields__", None)):
        return None
    # `itertuples` numbers a column whose name is no identifier.
    if len(keys) == len(names) and all(
        key == name or re.fullmatch(r"_\d+", key) for key, name in zip(keys, names, strict=True)
    ):
        keys = names
    return dict(zip(keys, row, strict=True))


def as_object_array(records: Sequence[Record], signature: Signature) -> Array:
    """A row for each record, with the file's columns. Those that are not used hold None."""
    names = signature.column_names
    if names is None and any(len(record) != 1 for record in records):
        raise InputError("The file has no column names, so it cannot take records. Give an array in training order.")
    keys = _keys_in(records[0], names) if names else list(records[0])
    table = np.empty((len(records), len(keys)), OBJECT)
    for i, key in enumerate(keys):
        if names and len(names) == len(signature.contract) and not signature.contract[i].used:
            continue
        try:
            table[:, i] = np.fromiter(map(itemgetter(key), records), OBJECT, len(records))
        except KeyError:
            row = next(row for row, record in enumerate(records) if key not in record)
            raise InputError(f"Record {row} has no key {key!r}. Give None for a missing value.") from None
    if not _CONTAINERS.isdisjoint(map(type, table.flat)):
        is_container = np.reshape([type(each) in _CONTAINERS for each in table.flat], table.shape)
        rows, columns = np.flatnonzero(is_container.any(axis=1)), is_container.argmax(axis=1)

        def cause_at(i: int) -> str:
            key, kind = keys[columns[rows[i]]], type(table[rows[i], columns[rows[i]]]).__name__
            return f"Column {key!r} holds a {kind}. Give one value for each key, or give a DataFrame."

        raise UnreadableRowsError(rows, cause_at)
    return table


def _keys_in(record: Record, names: Sequence[str]) -> list[Any]:
    if all(name in record for name in names):
        return list(names)
    own = set(names)
    keys = [key for key in record if key not in own]  # one column cannot stand in for another
    found = find_each_column(names, [str(key) for key in keys])
    return [name if name in record or i is None else keys[i] for name, i in zip(names, found, strict=True)]


def specs_for_records(specs: Sequence[InputSpec]) -> list[InputSpec]:
    """JSON has one spelling for a missing value, so None and NaN in a record are nulls."""
    return respelling_missing(specs, lambda missing: missing._replace(nan=missing.null, none=missing.null))


class RecordReader:
    """Builds a file's inputs from one record of plain values. Any other record is left to the general path.

    The inputs of one dtype are views of one array, because creating an array costs more than running a small tree.
    """

    def __init__(self, signature: Signature, specs: Sequence[InputSpec], names: Sequence[Any]) -> None:
        """`specs` stand for those of the signature, and `names` are the keys or positions that a record has."""
        self._groups: list[_Group] = []
        self._of_thread = threading.local()
        #: Whether `record_in` applies. The dates of a table carry more than those of a record.
        self.reads_tables = False
        self._plain_types: list[tuple[str, frozenset[object] | None]] = []
        has_numbers_in_text = any(
            spec.dtype == OBJECT and each.kind is ColumnKind.NUMBER for spec in specs for each in spec.contract
        )
        if not names or has_numbers_in_text or any(spec.width is None for spec in specs):
            return
        remaining = iter(names)
        columns = {
            spec.name: [(next(remaining), spec, spec.contract_of(i)) for i in range(spec.width or 1)] for spec in specs
        }
        self.reads_tables = not any(each.holds_times for each in signature.contract)
        self._plain_types = [
            (key, (_TEXT_TYPES if spec.dtype == OBJECT else NUMBER_TYPES) if contract.used else None)
            for fields in columns.values()
            for key, spec, contract in fields
        ]
        if signature.matrix is not None:
            self._groups = [_Group([signature.matrix], [each for spec in specs for each in columns[spec.name]])]
            return
        for inputs in group_by(specs, lambda spec: (spec.dtype, *spec.shape[1:])).values():
            self._groups.append(_Group(inputs, [each for spec in inputs for each in columns[spec.name]]))

    def record_in(self, columns: Sequence[Any], positions: Sequence[int]) -> Record | None:
        """A table's first row, unless it has a value that a record would read in another way, such as missing text."""
        record = {}
        for (key, types), position in zip(self._plain_types, positions, strict=True):
            if types is not None:
                value = columns[position][0]
                if type(value) not in types and not (hasattr(value, "as_py") and type(value := value.as_py()) in types):
                    return None
                record[key] = value
        return record

    def read(self, record: Record, reuses: bool = False) -> dict[str, Array] | None:
        """If it `reuses` them, the tensors hold the record only until this thread reads the next one."""
        if not reuses:
            arrays, inputs = self._allocate()
        elif (kept := getattr(self._of_thread, "tensors", None)) is None:
            arrays, inputs = self._of_thread.tensors = self._allocate()
        else:
            arrays, inputs = kept
        try:
            for group, array in arrays:
                array[:] = group.read(record)
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        return inputs or None

    def _allocate(self) -> tuple[list[tuple["_Group", Array]], dict[str, Array]]:
        arrays, inputs = [], dict[str, Array]()
        for group in self._groups:
            tensors = np.empty(group.shape, group.dtype)
            arrays.append((group, tensors.ravel()))
            inputs.update(zip(group.names, tensors, strict=False))
        return arrays, inputs


class _Group:
    """Inputs of one dtype and shape, with all their `columns`."""

    def __init__(self, inputs: Sequence[InputSpec], columns: Sequence[_Field]) -> None:
        self.names = [each.name for each in inputs]
        self.dtype, self.shape = inputs[0].dtype, (len(inputs), 1, *(each or 1 for each in inputs[0].shape[1:]))
        self._is_text = self.dtype == OBJECT
        used = [(key, spec, contract) for key, spec, contract in columns if contract.used]
        self._keys = [key for key, _, _ in used]
        self._takes_any_int = self.dtype == I64 and not any(contract.holds_times for _, _, contract in used)
        converters = (_converter(spec, contract, self.dtype) for _, spec, contract in used)
        self._converters = [(i, each) for i, each in enumerate(converters) if each]
        self._unused = [i for i, (_, _, contract) in enumerate(columns) if not contract.used]
        self._filler = filler_for(inputs[0])

    def read(self, record: Record) -> list[Any]:
        """A value for each column. Raises for a value that needs the general path."""
        values = [*map(record.__getitem__, self._keys)]
        if self._is_text:
            for value in values:
                if not (type(value) is str and value.isascii() and value not in RESPELLED):
                    values = [convert(values[i]) for i, convert in self._converters]
                    break
        elif not (self._takes_any_int and _INTEGER_TYPES.issuperset(map(type, values))):  # numpy checks their range
            for i, convert in self._converters:
                values[i] = convert(values[i])
            if not NUMBER_TYPES.issuperset(map(type, values)):
                raise TypeError
        for i in self._unused:
            values.insert(i, self._filler)
        return values


def _converter(spec: InputSpec, contract: ColumnContract, dtype: np.dtype[Any]) -> Callable[[Any], Any] | None:
    """For a column in an input of `dtype`."""
    if spec.dtype == OBJECT:
        as_text = partial(text_of, contract, contract.missing)
        if spec.categories is None:
            return lambda value: (
                value if type(value) is str and value.isascii() and value not in RESPELLED else as_text(value)
            )
        code_of = spec.codes.get
        return lambda value: code_of(
            value if type(value) is str and value.isascii() and value not in RESPELLED else as_text(value), UNSEEN_CODE
        )
    if contract.holds_times:
        return partial(time_of, contract)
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
