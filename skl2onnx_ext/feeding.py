"""`feeds`: from the data that `predict` takes to the tensors that a file takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import helper
from scipy import sparse

from .errors import InputError
from .ir.table import find_columns
from .onnx_utils import metadata
from .onnx_utils.files import read_onnx
from .request.sample import require_sample
from .utils.arrays import F64, OBJECT, Array, DType, astype_quiet
from .utils.dates import to_milliseconds
from .utils.frames import read_sample

_ELEMENT_TYPES = {f"tensor({name.lower()})": number for name, number in onnx.TensorProto.DataType.items()}


@dataclass(frozen=True)
class InputSpec:
    """One input of a file."""

    name: str
    dtype: DType
    shape: Sequence[int | None]
    #: The original names of its columns, where the file records them. Empty to take the columns by position.
    columns: Sequence[str] | None

    @property
    def width(self) -> int | None:
        return 1 if len(self.shape) == 1 else self.shape[1] if len(self.shape) == 2 else None


def feeds(onx: Any, X: Any) -> dict[str, Array]:
    """The input dict for `InferenceSession.run`, from an array or from a table with its columns in any order.

    `onx` is a proto, its bytes, a path, or the session itself, which is fastest.
    """
    return tensors_for(input_specs(onx), read_sample(X)[0])


def tensors_for(specs: Sequence[InputSpec], X: Any) -> dict[str, Array]:
    require_sample(X)
    data = X.toarray() if sparse.issparse(X) else X if isinstance(X, pd.DataFrame) else np.asarray(X)
    if data.ndim == 1 and (len(specs) > 1 or specs[0].width != 1):
        raise InputError("X has one axis. Give rows and columns, such as X.reshape(1, -1) for one row.")
    data = data.reshape(-1, 1) if data.ndim == 1 else data
    tensors, columns = {}, list(data.items()) if isinstance(data, pd.DataFrame) else []
    for spec, positions in zip(specs, positions_for(specs, data), strict=True):
        if isinstance(data, pd.DataFrame):
            parts = [_to_tensor(columns[i][1], spec, f"Column {columns[i][0]!r}") for i in positions]
            tensor = np.column_stack(parts)
        else:
            tensor = _to_tensor(data if len(specs) == 1 else data[:, positions], spec, "X")
        tensors[spec.name] = tensor[:, 0] if len(spec.shape) == 1 else tensor
    return tensors


def input_specs(onx: Any) -> list[InputSpec]:
    if hasattr(onx, "get_modelmeta"):
        text = onx.get_modelmeta().custom_metadata_map.get(metadata.KEY)
        fields = {} if text is None else metadata.parse(text)
        inputs = [(each.name, _ELEMENT_TYPES.get(each.type, 0), each.shape) for each in onx.get_inputs()]
    else:
        model = read_onnx(onx)
        fields, constants = metadata.read(model), {each.name for each in model.graph.initializer}
        tensors = [(each.name, each.type.tensor_type) for each in model.graph.input if each.name not in constants]
        inputs = [(name, tensor.elem_type, [dim.dim_value for dim in tensor.shape.dim]) for name, tensor in tensors]
    columns = {entry["name"]: entry["columns"] for entry in fields.get("inputs", ())}
    if not inputs or not all(0 < element <= onnx.TensorProto.UINT64 for _, element, _ in inputs):
        raise InputError("The file's inputs are not all tensors of numbers or text, so a table cannot feed it.")
    return [
        InputSpec(
            name,
            helper.tensor_dtype_to_np_dtype(element),
            [dim if isinstance(dim, int) and dim > 0 else None for dim in shape],
            columns.get(name),
        )
        for name, element, shape in inputs
    ]


def positions_for(specs: Sequence[InputSpec], data: Any) -> list[list[int]]:
    """The columns of `data` that each input takes: by name where both have names, else in order."""
    widths = [spec.width or data.shape[1] for spec in specs]
    own_names = [[spec.name] * (len(specs) > 1) if spec.columns is None else spec.columns for spec in specs]
    names = [name for each in own_names for name in each]
    positions = None
    if isinstance(data, pd.DataFrame) and len(names) == sum(widths):
        available = [str(name) for name in data.columns]
        positions = find_columns(names, available)
        if positions is None and available != [str(i) for i in range(len(available))]:
            absent = [name for name in names if find_columns([name], available) is None] or names
            raise InputError(
                f"The data must have one column named {absent[0]!r}, and has {available.count(absent[0])}."
            )
    if positions is None and sum(widths) != data.shape[1]:
        raise InputError(f"The file takes {sum(widths)} columns, but the data has {data.shape[1]}.")
    order = np.arange(sum(widths)) if positions is None else np.array(positions)
    return [part.tolist() for part in np.split(order, np.cumsum(widths)[:-1])]


def _to_tensor(values: Any, spec: InputSpec, label: str) -> Array:
    """Missing text becomes "" and a missing number NaN, and dates milliseconds.

    Refuses a value that an integer input cannot hold.
    """
    if values.dtype.kind in "mM" and spec.dtype == F64:
        return to_milliseconds(values)
    array = np.asarray(values if isinstance(values.dtype, np.dtype) else values.astype(object))
    if array.dtype == spec.dtype != OBJECT:
        return np.ascontiguousarray(array)
    missing = np.asarray(pd.isna(array))
    if spec.dtype == OBJECT:
        text = ["" if absent else str(value) for value, absent in zip(array.flat, missing.flat, strict=True)]
        return np.array(text, OBJECT).reshape(array.shape)
    if array.dtype.kind not in "biuf":
        wrong = next((value for value in array[~missing] if isinstance(value, str | bytes)), None)
        try:
            numbers = np.where(missing, np.nan, array).astype(F64) if array.dtype == OBJECT and wrong is None else None
        except (TypeError, ValueError):
            numbers = None
        if numbers is None:
            held = array.dtype if wrong is None else repr(wrong)
            raise InputError(f"{label} holds {held}, but input {spec.name!r} takes numbers.")
        array = numbers if spec.dtype.kind == "f" or missing.any() else np.array(array.tolist())
    tensor = astype_quiet(array, spec.dtype)
    if spec.dtype.kind != "f" and (lost := tensor != array).any():
        raise InputError(
            f"{label} holds {array[lost][0]}, which input {spec.name!r} cannot take as {spec.dtype}. "
            "Export the model from a sample in which that column is float, or has a nullable dtype."
        )
    return tensor
