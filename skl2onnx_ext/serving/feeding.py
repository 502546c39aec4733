"""`feeds`: from the data that `predict` takes to the tensors that a file takes."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..errors import InputError
from ..onnx_utils.runtime import is_session
from ..utils.arrays import OBJECT, Array
from ..utils.loaded import is_sparse
from .bad_values import UnreadableRowsError
from .coded import Coded, expanded
from .function_records import function_records
from .records import Record, RecordReader, as_object_array, as_record, specs_for_records
from .signature import InputSpec, Signature, respelling_missing, signature_of
from .tables import NamedColumns, as_array, as_table, first_value, opened, take_rows
from .tensors import all_expanded, as_inputs, coded_tensors_for, header_of, positions_among, to_tensor

_CACHED_HEADERS = 8


class Feeder:
    """`feeds` for one file."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self._function = function = function_records(signature)
        # A function gets its records as they are, and so can tell None from NaN.
        self._record_specs = signature.specs if function else specs_for_records(signature.specs)
        keys = function.keys if function else signature.column_names or []
        self._record_reader = RecordReader(signature, self._record_specs, keys)
        self._find = lru_cache(_CACHED_HEADERS)(partial(positions_among, signature.specs))

    @cached_property
    def _cell_specs(self) -> list[InputSpec]:
        return respelling_missing(self.signature.specs, lambda missing: missing._replace(empty=""))

    def feeds(self, X: Any, offset: Any = None) -> dict[str, Array]:
        X = opened(X)
        return (offset is None and self.single_row(X)) or all_expanded(self.inputs(X, offset))

    def single_row(self, X: Any, reuses: bool = False) -> dict[str, Array] | None:
        """A short way for one row of plain values, in a record or an `opened` table. None for anything else."""
        if self.signature.offset is not None or self.signature.specs[0].row_shape:
            return None
        if type(X) is NamedColumns:
            record = self._only_record(X)
        else:
            record = X[0] if type(X) is list and len(X) == 1 and type(X[0]) in (dict, list) else X
            record = self._function.plain(record) if self._function else record if type(record) is dict else None
        return None if record is None else self._record_reader.read(record, reuses)

    def _only_record(self, table: NamedColumns) -> Record | None:
        if table.shape[0] != 1 or table.are_cells or not self._record_reader.reads_tables:
            return None
        if self._function:
            self._function.check_header(table.names)
        positions = [i for each in self._find(*header_of(table)) for i in each]
        return self._record_reader.record_in(table.columns, positions)

    def inputs(self, X: Any, offset: Any, threads: int = 1) -> dict[str, Array | Coded]:
        inputs: dict[str, Array | Coded] = {}
        is_plain = type(X) is dict and not self._function
        inputs.update((is_plain and self._record_reader.read(X)) or self._inputs_for(X, threads))
        if (spec := self.signature.offset) is not None:
            inputs[spec.name] = _offset_tensor(offset, spec, len(next(iter(inputs.values()))))
        elif offset is not None:
            raise InputError("The file takes no offset. Export the model with options={'offset': True}.")
        return inputs

    def offset_of_rows(self, offset: Any, n_rows: int, rows: slice | Array) -> Any:
        """The part of an `offset` for `n_rows` rows that belongs to some of them."""
        spec = self.signature.offset
        return offset if spec is None else _offset_tensor(offset, spec, n_rows)[rows]

    def values_in_row(self, X: Any, row: int) -> dict[str, Any]:
        columns = self.columns_as_given(self.rows_of(X)[1](np.array([row])))
        return {name: first_value(each) for name, each in columns.items()}

    def columns_as_given(self, data: Any) -> dict[str, Any]:
        """By the name or else the position of each column that is used."""
        contract = self.signature.contract
        if records := self._as_records(data):
            data = self._as_object_array(records)
        elif is_sparse(data) or isinstance(data, list | tuple):
            data = data.toarray() if is_sparse(data) else np.array(data, OBJECT)
        if isinstance(data := as_table(data), np.ndarray):
            matrix = data.reshape(len(data), math.prod(data.shape[1:]))
            data = NamedColumns(range(matrix.shape[1]), list(matrix.T))
        positions = [i for each in self._find(*header_of(data)) for i in each]
        names = self.signature.column_names or map(str, range(len(positions)))
        return {
            name: data.columns[position]
            for i, (name, position) in enumerate(zip(names, positions, strict=True))
            if contract[min(i, len(contract) - 1)].used
        }

    def inputs_of_readable(
        self, X: Any, offset: Any, error: UnreadableRowsError
    ) -> tuple[dict[str, Array | Coded], Array]:
        """The inputs for the rows that can be converted, and a mask of those. `inputs` has raised `error` for `X`."""
        count, take = self.rows_of(X)
        is_kept = np.ones(count, bool)
        while True:
            is_kept[np.flatnonzero(is_kept)[error.rows]] = False
            rows = np.flatnonzero(is_kept)
            try:
                return self.inputs(take(rows), self.offset_of_rows(offset, count, rows)), is_kept
            except UnreadableRowsError as further:
                error = further

    def rows_of(self, X: Any) -> tuple[int, Callable[[Array | slice], Any]]:
        """How many it has, and a function that gives some of them in a form that `feeds` takes."""
        if listed := self._as_records(X) or (X if isinstance(X, list | tuple) else None):
            return len(listed), lambda rows: listed[rows] if isinstance(rows, slice) else [listed[i] for i in rows]
        if is_sparse(X):
            return X.shape[0], X.tocsr().__getitem__
        table = as_table(X)
        return table.shape[0], partial(take_rows, table)

    def _inputs_for(self, X: Any, threads: int) -> dict[str, Array | Coded]:
        signature = self.signature
        if records := self._as_records(X):
            table = self._as_object_array(records)
            return as_inputs(signature, coded_tensors_for(self._record_specs, table, self._find))
        if self._function and isinstance(X, NamedColumns):
            self._function.check_header(X.names)
        if isinstance(X, list | tuple):
            X = np.array(X, OBJECT) if X else np.empty((0, len(signature.contract)), OBJECT)
        has_text = any(spec.dtype == OBJECT for spec in signature.specs)
        if signature.matrix and has_text and isinstance(X, np.ndarray) and X.dtype.kind == "f":
            matrix = [signature.matrix]  # it holds the codes already
            return coded_tensors_for(matrix, X, partial(positions_among, matrix))
        specs = self._cell_specs if isinstance(X, NamedColumns) and X.are_cells else signature.specs
        return as_inputs(signature, coded_tensors_for(specs, X, self._find, threads))

    def _as_object_array(self, records: Sequence[Any]) -> Array:
        return self._function.as_object_array(records) if self._function else as_object_array(records, self.signature)

    def _as_records(self, X: Any) -> Sequence[Any]:
        """Empty unless `X` is one row with names, or a list of such rows."""
        if self._function:
            return self._function.records_in(X)
        names = self.signature.column_names
        if (record := as_record(X, names)) is not None:
            return [record]
        rows = (
            [each if type(each) is dict else as_record(each, names) for each in X]
            if isinstance(X, list | tuple)
            else []
        )
        records = [each for each in rows if each is not None]
        if 0 < len(records) < len(rows):
            raise InputError(f"Row {rows.index(None)} has no names, and other rows have. Give all rows in one form.")
        return records


_feeders: WeakKeyDictionary[Any, Feeder] = WeakKeyDictionary()


def feeds(onx: Any, X: Any, *, offset: Any = None) -> dict[str, Array]:
    """The input dict for `InferenceSession.run`.

    `onx` is a proto, its bytes, a path, or the session itself, which is fastest. `X` is an array, a table of pandas,
    polars or Arrow, a list of records or one record. Columns that have names are found by them, in any order. `offset`
    is for a file that was exported with that option.
    """
    if not is_session(onx):
        return Feeder(signature_of(onx)).feeds(X, offset)
    feeder = _feeders.get(onx) or _feeders.setdefault(onx, Feeder(signature_of(onx)))
    return feeder.feeds(X, offset)


def _offset_tensor(offset: Any, spec: InputSpec, n_rows: int) -> Array:
    if offset is None:
        raise InputError("The file has an input for the offset. Give `offset`, with a value for each row and output.")
    if hasattr(offset, "columns") and isinstance(table := as_table(offset), NamedColumns):
        offset = np.column_stack([as_array(column) for column in table.columns])
    elif hasattr(offset, "null_count"):  # a column of Arrow or polars
        offset = as_array(offset)
    values, shape = np.asarray(offset), (n_rows, spec.width or 1)
    if values.ndim == 0:
        values = np.full(shape, values)
    if values.shape != shape and not (1 in shape and values.shape == (shape[0] * shape[1],)):
        raise InputError(f"`offset` has the shape {values.shape}, and must have {shape}: rows and outputs.")
    return expanded(to_tensor(values.reshape(shape[: len(spec.shape)]), spec, spec.contract[0], ["offset"]))
