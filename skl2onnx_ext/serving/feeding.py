"""`feeds`: from the data that `predict` takes to the tensors that a file takes."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..errors import InputError
from ..onnx_utils.runtime import is_session
from ..utils.arrays import OBJECT, Array
from ..utils.loaded import is_instance
from .records import RecordReader, as_object_array
from .signature import InputSpec, Signature, signature_of
from .tables import NamedColumns, as_array, as_table
from .tensors import as_inputs, tensors_for, to_tensor


class Feeder:
    """`feeds` for one file."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self._record_reader = RecordReader(signature)

    def feeds(self, X: Any, offset: Any = None) -> dict[str, Array]:
        record = X[0] if type(X) is list and len(X) == 1 else X
        inputs = (type(record) is dict and self._record_reader.read(record)) or self._inputs_for(X)
        if (spec := self.signature.offset) is not None:
            inputs[spec.name] = _offset_tensor(offset, spec, len(next(iter(inputs.values()))))
        elif offset is not None:
            raise InputError("The file takes no offset. Export the model with options={'offset': True}.")
        return inputs

    def _inputs_for(self, X: Any) -> dict[str, Array]:
        signature, data = self.signature, self._as_table(X)
        has_text = any(spec.dtype == OBJECT for spec in signature.specs)
        if signature.matrix and has_text and isinstance(data, np.ndarray) and data.dtype.kind == "f":
            return tensors_for([signature.matrix], data)  # it holds the codes already
        return as_inputs(signature, tensors_for(signature.specs, data))

    def _as_table(self, X: Any) -> Any:
        """Records and lists become an array. Anything else stays as it is."""
        names, width = self.signature.column_names, sum(spec.width or 0 for spec in self.signature.specs)
        if is_instance(X, "pandas", "Series") and width > 1 and X.index.inferred_type == "string":  # a row of a frame
            X = X.to_dict()
        rows = [X] if isinstance(X, Mapping) else X
        if not isinstance(rows, list | tuple):
            return X
        if not rows:
            return np.empty((0, width), OBJECT)
        if all(isinstance(row, Mapping) for row in rows):
            return as_object_array(rows, names)
        return np.array(rows, OBJECT)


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
    return to_tensor(values.reshape(shape[: len(spec.shape)]), spec, "`offset`")
