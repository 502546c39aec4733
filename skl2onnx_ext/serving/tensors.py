"""From an array or a frame to a tensor for each `InputSpec`."""

import reprlib
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from itertools import compress, repeat
from typing import Any, TypeVar

import numpy as np

from ..errors import InputError
from ..onnx_utils.contract import ColumnContract, ColumnKind
from ..utils.arrays import F64, OBJECT, Array, astype_quiet, offsets
from ..utils.column_names import find_columns
from ..utils.dates import scalar_to_milliseconds, to_milliseconds
from ..utils.loaded import is_sparse, isna
from .bad_values import BadValues, UnreadableRowsError, convert_each, refuse_where
from .coded import Coded, expanded, map_values, reshaped
from .dates import to_times
from .signature import InputSpec, Signature, names_of
from .sparse import to_dense
from .tables import NamedColumns, as_array, as_table
from .text import to_text
from .threads import map_on_threads

UNSEEN_CODE = -1.0
ABSENT = -1
#: numpy reads None as NaN, and raises for it in an array of integers.
NUMBER_TYPES = frozenset({float, int, bool, type(None), *(np.dtype(code).type for code in "?bhilqBHIfd")})
_TIMES = (date, timedelta, np.datetime64, np.timedelta64)


Tensor = TypeVar("Tensor", bound=Array | Coded)
#: `positions_among` for some specs.
FindPositions = Callable[[tuple[Any, ...] | None, int], list[list[int]]]


def tensors_for(specs: Sequence[InputSpec], X: Any) -> dict[str, Array]:
    return all_expanded(coded_tensors_for(specs, X, partial(positions_among, specs)))


def with_flat_rows(specs: Sequence[InputSpec], X: Any) -> Any:
    """See `InputSpec.row_shape`."""
    if not (row_shape := specs[0].row_shape) or not isinstance(X, np.ndarray) or X.ndim <= 2:
        return X
    if X.shape[1:] != row_shape:
        raise InputError(f"The file takes rows of the shape {row_shape}, but the data has {X.shape[1:]}.")
    return X.reshape(len(X), specs[0].width or -1)


def all_expanded(tensors: Mapping[str, Array | Coded]) -> dict[str, Array]:
    return {name: expanded(each) for name, each in tensors.items()}


def coded_tensors_for(
    specs: Sequence[InputSpec], X: Any, find: FindPositions, threads: int = 1
) -> dict[str, Array | Coded]:
    """An input that takes one column of text may be `Coded`."""
    data = to_dense(X, specs[0].contract[0]) if is_sparse(X) else as_table(with_flat_rows(specs, X))
    if isinstance(data, np.ndarray) and data.ndim < 2:
        takes_texts = specs[0].width is None and specs[0].dtype == OBJECT and len(specs[0].contract) == 1
        if len(specs) > 1 or not (specs[0].width == 1 or takes_texts):
            axes = "one axis" if data.ndim else "no axis"
            raise InputError(f"X has {axes}. Give rows and columns, such as X.reshape(1, -1) for one row.")
        data = data.reshape(-1, 1)
    wanted = list(zip(specs, find(*header_of(data)), strict=True))
    threads = threads if threads > 1 and any(spec.dtype == OBJECT for spec in specs) else 1
    tensors = map_on_threads(partial(_tensor_for, data, len(specs) == 1), wanted, threads, _known_texts)
    return {spec.name: tensor for spec, tensor in zip(specs, tensors, strict=True)}


def _tensor_for(data: Array | NamedColumns, takes_all: bool, wanted: tuple[InputSpec, list[int]]) -> Array | Coded:
    spec, positions = wanted
    if not isinstance(data, NamedColumns):
        tensor = _from_array(data if takes_all else data[:, positions], spec, positions)
        return reshaped(tensor, ()) if len(spec.shape) == 1 else tensor
    if len(positions) == 1:
        tensor = _from_column(data, positions[0], spec, 0)
        return tensor if len(spec.shape) == 1 else reshaped(tensor, (1,))
    return np.column_stack([expanded(_from_column(data, position, spec, i)) for i, position in enumerate(positions)])


def _known_texts(wanted: tuple[InputSpec, list[int]]) -> int:
    """The more a column has, the longer it takes to read. One that has none may well be all distinct."""
    spec = wanted[0]
    return len(spec.contract[0].categories) or sys.maxsize if spec.dtype == OBJECT else 0


def _from_column(data: NamedColumns, position: int, spec: InputSpec, column: int) -> Array | Coded:
    if not (contract := spec.contract_of(column)).used:
        return np.full(data.shape[0], filler_for(spec), spec.dtype)
    values, name = data.columns[position], data.names[position]
    if type(values) is np.ndarray and values.dtype == spec.dtype != OBJECT:
        return np.ascontiguousarray(values)
    if not isinstance(name, str) and spec.columns and column < len(spec.columns):
        name = spec.columns[column]
    return to_tensor(values, spec, contract, [name])


def _from_array(array: Array, spec: InputSpec, positions: Sequence[int]) -> Array | Coded:
    """The columns with the same contract are converted together, because there may be thousands."""
    names = spec.columns if spec.columns and len(spec.columns) == len(positions) else positions
    if len(spec.contract) == 1 and spec.contract[0].used:
        return to_tensor(array, spec, spec.contract[0], names)
    if array.dtype == spec.dtype != OBJECT:
        return np.ascontiguousarray(array)
    tensor = np.full(array.shape, filler_for(spec), spec.dtype)
    for contract, columns in spec.columns_by_contract.items():
        if contract.used:
            tensor[:, columns] = expanded(to_tensor(array[:, columns], spec, contract, [names[i] for i in columns]))
    return tensor


def filler_for(spec: InputSpec) -> Any:
    """For a column that is not used."""
    return "" if spec.dtype == OBJECT else 0


def made_up_rows(signature: Signature) -> NamedColumns:
    """Of zeros and known categories. There is one, unless the file takes a fixed number."""
    count = next(iter(signature.specs[0].shape), None) or 1
    values = [max(spec.contract[0].categories, default=filler_for(spec)) for _, spec in signature.columns]
    return NamedColumns(
        [key for key, _ in signature.columns], [np.full(count, each) for each in values], are_cells=True
    )


def positions_for(specs: Sequence[InputSpec], X: Any) -> list[list[int]]:
    return positions_among(specs, *header_of(X if is_sparse(X) else as_table(X)))


def header_of(data: Any) -> tuple[tuple[Any, ...] | None, int]:
    """The names of its columns, if they have any, and their number."""
    return (tuple(data.names), len(data.columns)) if isinstance(data, NamedColumns) else (None, data.shape[1])


def positions_among(specs: Sequence[InputSpec], header: tuple[Any, ...] | None, n_columns: int) -> list[list[int]]:
    """The columns of the data that each input takes: by name where both have names, else in order.

    A column that is not used may be absent, and then has the position `ABSENT`.
    """
    widths, positions = [spec.width or n_columns for spec in specs], None
    if header is not None and (names := names_of(specs)) and len(names) == sum(widths):
        available = [str(name) for name in header]
        positions = find_columns(names, available)
        if positions is None and available != [str(i) for i in range(len(available))]:
            used = [spec.contract_of(i).used for spec, width in zip(specs, widths, strict=True) for i in range(width)]
            found = iter(_find_all(list(compress(names, used)), available))
            positions = [next(found) if each else ABSENT for each in used]
    if positions is None and sum(widths) != n_columns:
        raise InputError(f"The file takes {sum(widths)} columns, but the data has {n_columns}.")
    order = positions or list(range(sum(widths)))
    return [order[start : start + width] for start, width in zip(offsets(widths).tolist(), widths, strict=True)]


def _find_all(names: Sequence[str], available: Sequence[str]) -> list[int]:
    if (positions := find_columns(names, available)) is None:
        absent = next((name for name in names if find_columns([name], available) is None), names[0])
        raise InputError(f"The data must have one column named {absent!r}, and has {available.count(absent)}.")
    return positions


def as_inputs(signature: Signature, tensors: Mapping[str, Tensor]) -> dict[str, Tensor | Array]:
    """The file's own inputs, from a tensor for each of its `specs`."""
    if row_shape := signature.specs[0].row_shape:
        return {name: expanded(each).reshape(-1, *row_shape) for name, each in tensors.items()}
    if signature.matrix is None:
        return dict(tensors)
    matrix = np.empty((len(next(iter(tensors.values()))), len(tensors)), signature.matrix.dtype)
    for i, (spec, tensor) in enumerate(zip(signature.specs, tensors.values(), strict=True)):
        column = reshaped(tensor, ())
        values = expanded(map_values(partial(_codes_of, spec), column) if spec.dtype == OBJECT else column)
        matrix[:, i] = values
        if spec.dtype.kind in "iu" and (lost := astype_quiet(matrix[:, i], spec.dtype) != values).any():
            cause = f"which a matrix of {matrix.dtype} would round. Export the model with inputs='columns'."
            raise _naming_rows(BadValues(lost, values[lost], [cause]), len(lost), spec.columns or [i])
    return {signature.matrix.name: matrix}


def _codes_of(spec: InputSpec, texts: Array) -> Array:
    return np.fromiter(map(spec.codes.get, texts, repeat(UNSEEN_CODE)), F64, len(texts))


def to_tensor(values: Any, spec: InputSpec, contract: ColumnContract, names: Sequence[Any]) -> Array | Coded:
    """`values` is a column of any library, or an array whose columns have these `names`."""
    shape = values.shape if isinstance(values, np.ndarray) else (len(values),)
    try:
        if spec.dtype == OBJECT and contract.kind is ColumnKind.NUMBER:  # among text, in an array of objects
            numbers = _to_numbers(as_array(values), replace(spec, dtype=F64), contract)
            return np.where(np.isnan(numbers), "", numbers.astype(str)).astype(OBJECT)
        if spec.dtype == OBJECT:
            texts = to_text(values, contract)
            return reshaped(texts, shape[1:]) if len(texts) == shape[0] else expanded(texts).reshape(shape)
        if contract.holds_times:
            values = to_times(values, contract).reshape(shape)
        return _to_numbers(as_array(values), spec, contract)
    except BadValues as bad:
        raise _naming_rows(bad, shape[0], names) from None


def _naming_rows(bad: BadValues, n_rows: int, names: Sequence[Any]) -> UnreadableRowsError:
    rows, columns = np.nonzero(bad.mask.reshape(n_rows, -1))
    rows, firsts = np.unique(rows, return_index=True)

    def cause_at(row: int) -> str:
        i = firsts[row]
        name, value = names[min(columns[i], len(names) - 1)], bad.values[i]
        shown = str(value) if isinstance(value, np.number | date | np.datetime64) else reprlib.repr(value)
        return f"Column {name!r} holds {shown}, {bad.causes[min(i, len(bad.causes) - 1)]}"

    return UnreadableRowsError(rows, cause_at)


def _to_numbers(array: Array, spec: InputSpec, contract: ColumnContract) -> Array:
    """A missing number becomes NaN. Refuses a value that an integer input cannot hold."""
    if array.dtype == spec.dtype:
        return np.ascontiguousarray(array)
    takes_times = contract.kind is ColumnKind.ANY and spec.dtype == F64
    if array.dtype.kind in "mM" and takes_times:
        return to_milliseconds(array)
    numbers = array if array.dtype.kind in "biuf" else _from_objects(array, spec, takes_times)
    if spec.dtype.kind == "f":
        return astype_quiet(numbers, spec.dtype)
    cause = (
        f"which input {spec.name!r} cannot take as {spec.dtype}. "
        "Export the model from a sample in which that column is float, or has a nullable dtype."
    )
    if array.dtype == OBJECT and spec.dtype.kind in "iu" and spec.dtype.itemsize == 8:  # doubles would round them
        refuse_where(numbers != np.floor(numbers), numbers, cause)
        refuse_where((array < np.iinfo(spec.dtype).min) | (array > np.iinfo(spec.dtype).max), array, cause)
        return array.astype(spec.dtype)
    tensor = astype_quiet(numbers, spec.dtype)
    refuse_where(tensor != numbers, numbers, cause)
    return tensor


def _from_objects(array: Array, spec: InputSpec, takes_times: bool) -> Array:
    """As doubles."""

    def number_of(value: Any) -> float:
        if takes_times and isinstance(value, _TIMES):
            return scalar_to_milliseconds(value)
        with suppress(TypeError, ValueError, OverflowError):
            if not isinstance(value, (str, bytes, np.complexfloating, *_TIMES)):
                return float(value)
        raise ValueError(
            f"but input {spec.name!r} takes numbers" + " that a double can hold" * isinstance(value, int) + "."
        )

    values = array.ravel() if array.dtype == OBJECT else np.fromiter(array.flat, OBJECT)
    is_present, numbers = ~isna(values), np.full(len(values), np.nan)
    with suppress(OverflowError):
        if NUMBER_TYPES.issuperset(map(type, values[is_present])):
            numbers[is_present] = values[is_present]
            return numbers.reshape(array.shape)
    return convert_each(number_of, values, is_present, numbers).reshape(array.shape)
