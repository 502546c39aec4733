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
from .utils.arrays import F64, TEXT, Array, DType, rounded

_ELEMENTS = {f"tensor({name.lower()})": number for name, number in onnx.TensorProto.DataType.items()}


@dataclass(frozen=True)
class Slot:
    """One input of a file."""

    name: str
    dtype: DType
    shape: Sequence[int | None]
    #: The original names of its columns, where the file records them.
    columns: Sequence[str] | None

    @property
    def width(self) -> int | None:
        return 1 if len(self.shape) == 1 else self.shape[1] if len(self.shape) == 2 else None


def feeds(onx: Any, X: Any) -> dict[str, Array]:
    """What `InferenceSession.run` takes for the rows of `X`, an array or a DataFrame with its columns in any order.

    `onx` is a proto, its bytes, a path, or the session itself, which is the quickest.
    """
    return tensors_for(slots_of(onx), X)


def tensors_for(slots: Sequence[Slot], X: Any) -> dict[str, Array]:
    require_sample(X)
    data = X.toarray() if sparse.issparse(X) else X if isinstance(X, pd.DataFrame) else np.asarray(X)
    if data.ndim == 1 and (len(slots) > 1 or slots[0].width != 1):
        raise InputError("X has one axis. Give rows and columns, such as X.reshape(1, -1) for one row.")
    data = data.reshape(-1, 1) if data.ndim == 1 else data
    tensors = {}
    for slot, positions in zip(slots, positions_for(slots, data), strict=True):
        if isinstance(data, pd.DataFrame):
            parts = [_converted(data.iloc[:, i], slot, f"Column {data.columns[i]!r}") for i in positions]
            tensor = np.column_stack(parts)
        else:
            tensor = _converted(data if len(slots) == 1 else data[:, positions], slot, "X")
        tensors[slot.name] = tensor[:, 0] if len(slot.shape) == 1 else tensor
    return tensors


def slots_of(onx: Any) -> list[Slot]:
    if hasattr(onx, "get_modelmeta"):
        text = onx.get_modelmeta().custom_metadata_map.get(metadata.KEY)
        described = {} if text is None else metadata.parse(text)
        inputs = [(each.name, _ELEMENTS.get(each.type, 0), each.shape) for each in onx.get_inputs()]
    else:
        model = read_onnx(onx)
        described, constants = metadata.read(model), {each.name for each in model.graph.initializer}
        tensors = [(each.name, each.type.tensor_type) for each in model.graph.input if each.name not in constants]
        inputs = [(name, kind.elem_type, [dim.dim_value for dim in kind.shape.dim]) for name, kind in tensors]
    columns = {entry["name"]: entry["columns"] for entry in described.get("inputs", ())}
    if not inputs or not all(0 < element <= onnx.TensorProto.UINT64 for _, element, _ in inputs):
        raise InputError("The file's inputs are not all tensors of numbers or text, so a table cannot feed it.")
    return [
        Slot(
            name,
            helper.tensor_dtype_to_np_dtype(element),
            [dim if isinstance(dim, int) and dim > 0 else None for dim in shape],
            columns.get(name),
        )
        for name, element, shape in inputs
    ]


def positions_for(slots: Sequence[Slot], data: Any) -> list[list[int]]:
    """The columns of `data` that each input takes: by name where both have names, else in order."""
    widths = [slot.width or data.shape[1] for slot in slots]
    names = [name for slot in slots for name in slot.columns or ([slot.name] if len(slots) > 1 else [])]
    positions = None
    if isinstance(data, pd.DataFrame) and len(names) == sum(widths):
        own = [str(name) for name in data.columns]
        positions = find_columns(names, own)
        if positions is None and own != [str(i) for i in range(len(own))]:
            absent = [name for name in names if find_columns([name], own) is None] or names
            raise InputError(f"The data must have one column named {absent[0]!r}, and has {own.count(absent[0])}.")
    if positions is None and sum(widths) != data.shape[1]:
        raise InputError(f"The file takes {sum(widths)} columns, but the data has {data.shape[1]}.")
    order = np.arange(sum(widths)) if positions is None else np.array(positions)
    return [part.tolist() for part in np.split(order, np.cumsum(widths)[:-1])]


def _converted(values: Any, slot: Slot, what: str) -> Array:
    array = np.asarray(values if isinstance(values.dtype, np.dtype) else values.astype(object))
    if array.dtype == slot.dtype != TEXT:
        return np.ascontiguousarray(array)
    missing = np.asarray(pd.isna(array))
    if slot.dtype == TEXT:
        text = ["" if absent else str(value) for value, absent in zip(array.flat, missing.flat, strict=True)]
        return np.array(text, TEXT).reshape(array.shape)
    if array.dtype.kind not in "biuf":
        wrong = next((value for value in array[~missing] if isinstance(value, str | bytes)), None)
        try:
            numbers = np.where(missing, np.nan, array).astype(F64) if array.dtype == TEXT and wrong is None else None
        except (TypeError, ValueError):
            numbers = None
        if numbers is None:
            held = array.dtype if wrong is None else repr(wrong)
            raise InputError(f"{what} holds {held}, but input {slot.name!r} takes numbers.")
        array = numbers if slot.dtype.kind == "f" or missing.any() else np.array(array.tolist())
    tensor = rounded(array, slot.dtype)
    if slot.dtype.kind != "f" and (lost := tensor != array).any():
        raise InputError(
            f"{what} holds {array[lost][0]}, which input {slot.name!r} cannot take as {slot.dtype}. "
            "Export the model from a sample in which that column is float, or has a nullable dtype."
        )
    return tensor
