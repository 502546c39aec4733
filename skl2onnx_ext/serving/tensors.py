"""From an array or a frame to a tensor for each `InputSpec`."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from itertools import repeat
from typing import Any

import numpy as np

from ..errors import InputError
from ..utils.arrays import F64, OBJECT, Array, astype_quiet, offsets
from ..utils.column_names import find_columns
from ..utils.dates import scalar_to_milliseconds, to_milliseconds
from ..utils.loaded import is_sparse, isna
from .signature import InputSpec, Signature, names_of
from .tables import NamedColumns, as_array, as_table, as_text

UNSEEN_CODE = -1.0
_TIMES = (date, timedelta, np.datetime64, np.timedelta64)


def tensors_for(specs: Sequence[InputSpec], X: Any) -> dict[str, Array]:
    data = as_table(X)
    if isinstance(data, np.ndarray) and data.ndim == 1:
        if len(specs) > 1 or specs[0].width != 1:
            raise InputError("X has one axis. Give rows and columns, such as X.reshape(1, -1) for one row.")
        data = data.reshape(-1, 1)
    tensors = {}
    for spec, positions in zip(specs, positions_for(specs, data), strict=True):
        if isinstance(data, NamedColumns):
            parts = [to_tensor(data.columns[i], spec, f"Column {data.names[i]!r}") for i in positions]
            tensor = parts[0][:, None] if len(parts) == 1 else np.column_stack(parts)
        else:
            label = f"Column {spec.columns[0]!r}" if spec.columns and spec.width == 1 else "X"
            tensor = to_tensor(data if len(specs) == 1 else data[:, positions], spec, label)
        tensors[spec.name] = tensor[:, 0] if len(spec.shape) == 1 else tensor
    return tensors


def positions_for(specs: Sequence[InputSpec], X: Any) -> list[list[int]]:
    """The columns of `X` that each input takes: by name where both have names, else in order."""
    data = X if is_sparse(X) else as_table(X)
    widths, positions = [spec.width or data.shape[1] for spec in specs], None
    if isinstance(data, NamedColumns) and (names := names_of(specs)) and len(names) == sum(widths):
        available = [str(name) for name in data.names]
        positions = find_columns(names, available)
        if positions is None and available != [str(i) for i in range(len(available))]:
            absent = next((name for name in names if find_columns([name], available) is None), names[0])
            raise InputError(f"The data must have one column named {absent!r}, and has {available.count(absent)}.")
    if positions is None and sum(widths) != data.shape[1]:
        raise InputError(f"The file takes {sum(widths)} columns, but the data has {data.shape[1]}.")
    order = positions or list(range(sum(widths)))
    return [order[start : start + width] for start, width in zip(offsets(widths).tolist(), widths, strict=True)]


def as_inputs(signature: Signature, tensors: Mapping[str, Array]) -> dict[str, Array]:
    """The file's own inputs, from a tensor for each of its `specs`."""
    if signature.matrix is None:
        return dict(tensors)
    matrix = np.empty((len(next(iter(tensors.values()))), len(tensors)), signature.matrix.dtype)
    for i, (spec, tensor) in enumerate(zip(signature.specs, tensors.values(), strict=True)):
        values = tensor[:, 0]
        if spec.dtype == OBJECT:
            values = np.fromiter(map(spec.codes.get, values, repeat(UNSEEN_CODE)), F64, len(values))
        matrix[:, i] = values
        if spec.dtype.kind in "iu" and (lost := astype_quiet(matrix[:, i], spec.dtype) != values).any():
            raise InputError(
                f"Column {spec.columns[0] if spec.columns else i!r} holds {values[lost][0]}, which a matrix of "
                f"{matrix.dtype} would round. Export the model with inputs='columns'."
            )
    return {signature.matrix.name: matrix}


def to_tensor(values: Any, spec: InputSpec, label: str) -> Array:
    """Missing text becomes "" and a missing number NaN, and dates milliseconds.

    Refuses a value that an integer input cannot hold.
    """
    if spec.dtype == OBJECT:
        return as_text(values)
    array = as_array(values)
    if array.dtype.kind in "mM" and spec.dtype == F64:
        return to_milliseconds(array)
    if array.dtype == spec.dtype:
        return np.ascontiguousarray(array)
    if array.dtype.kind not in "biuf":
        array = _to_numbers(array, spec, label)
    tensor = astype_quiet(array, spec.dtype)
    if spec.dtype.kind != "f" and (lost := tensor != array).any():
        raise InputError(
            f"{label} holds {array[lost][0]}, which input {spec.name!r} cannot take as {spec.dtype}. "
            "Export the model from a sample in which that column is float, or has a nullable dtype."
        )
    return tensor


def _to_numbers(array: Array, spec: InputSpec, label: str) -> Array:
    """From Python objects. Integers stay exact for an input that is not float."""
    missing = isna(array)
    kinds = set(map(type, array[~missing]))
    has_text = any(issubclass(kind, str | bytes) for kind in kinds)
    if (spec.is_date and has_text) or (spec.dtype == F64 and any(issubclass(kind, _TIMES) for kind in kinds)):
        return np.array([_to_time(value, label) for value in array.flat]).reshape(array.shape)
    try:
        numbers = np.where(missing, np.nan, array).astype(F64) if array.dtype == OBJECT and not has_text else None
    except (TypeError, ValueError, OverflowError):
        numbers = None
    if numbers is None:
        held = next((repr(value) for value in array[~missing] if not isinstance(value, int | float)), array.dtype)
        raise InputError(f"{label} holds {held}, but input {spec.name!r} takes numbers.")
    return numbers if spec.dtype.kind == "f" or missing.any() else np.array(array.tolist()).reshape(array.shape)


def _to_time(value: Any, label: str) -> float:
    try:
        return scalar_to_milliseconds(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{label} holds {value!r}, but takes dates. Write them as 2024-12-31T23:59:00.") from error
