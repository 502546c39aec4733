"""Between the arrays of Arrow and of numpy, by their buffers: `pyarrow.array` and `to_numpy` import pandas."""

import re
import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import BOOL, I32, I64, OBJECT, U8, Array, DType

_FIXED_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)")
_NUMBERS = {pa.from_numpy_dtype(each).id: each for each in map(np.dtype, "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split())}  # noqa: SIM905


def to_numpy(column: Any) -> Array:
    """Numbers with nulls become doubles with NaN, and times are on their own clock. Other types give objects."""
    array, kind = contiguous(column), column.type
    if (dtype := _NUMBERS.get(kind.id)) is not None:
        return _with_nan(_view(array, dtype), array)
    if pa.types.is_dictionary(kind):
        return to_numpy(array.dictionary_decode())
    if pa.types.is_decimal(kind):
        return to_numpy(array.cast(pa.float64()))
    if pa.types.is_date(kind):
        return to_numpy(array.cast(pa.timestamp("ms")))
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        times = _view(array, np.dtype(f"m8[{kind.unit}]")) if pa.types.is_duration(kind) else _local_times(array)
        return np.where(_is_null(array), np.array("NaT", times.dtype), times)
    if pa.types.is_boolean(kind):
        return _with_nan(_view(array.cast(pa.uint8()), BOOL), array)
    return to_objects(array)


def _with_nan(numbers: Array, array: Any) -> Array:
    return np.where(_is_null(array), np.nan, numbers) if array.null_count else numbers


def to_utc(column: Any) -> tuple[Array, str] | None:
    """For times with a zone: those in UTC, and the zone."""
    if pa.types.is_dictionary(column.type):
        return to_utc(contiguous(column).dictionary_decode())
    zone = getattr(column.type, "tz", None)
    return None if zone is None else (to_numpy(column.cast(pa.timestamp(column.type.unit))), zone)


def is_coded(column: Any) -> bool:
    return bool(pa.types.is_dictionary(column.type))


def is_nested(column: Any) -> bool:
    return bool(pa.types.is_nested(column.type))


def with_plain_layout(column: Any) -> Any:
    """Most functions of Arrow do not take views of strings, which polars makes."""
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def encode(column: Any) -> tuple[Array, Any]:
    """A code for each row, with -1 for a null, and the column as one array with a dictionary."""
    array = contiguous(column if is_coded(column) else column.dictionary_encode())
    codes = _view(array.indices.cast(pa.int64()), I64)
    return np.where(_is_null(array), -1, codes) if array.null_count else codes, array


def distinct_texts(column: Any) -> tuple[Array, Any]:
    """The position of each row among the distinct strings, and those. A null is one of them. There must be rows."""
    coded = column.dictionary_encode(null_encoding="encode")
    chunks = getattr(coded, "chunks", [coded])  # they share one dictionary
    return np.concatenate([_view(each.indices, I32) for each in chunks], dtype=I64), chunks[-1].dictionary


def factorize(column: Any) -> tuple[Array, list[Any]]:
    """The position of each row among the distinct values, with -1 for a null, and those values."""
    codes, array = encode(column)
    return codes, to_objects(array.dictionary).tolist()


def decoded(column: Any) -> Any:
    """As one array without a dictionary."""
    array = contiguous(column)
    return array.dictionary_decode() if is_coded(array) else array


def to_objects(column: Any) -> Array:
    """With None for a null. A float keeps its width."""
    array = decoded(column)
    if pa.types.is_floating(array.type):
        return np.where(_is_null(array), np.array(None), np.fromiter(to_numpy(array), OBJECT, len(array)))
    if is_text(array) and "pandas" in sys.modules:  # far quicker in older releases
        return np.asarray(array.to_numpy(zero_copy_only=False))
    return np.fromiter(array.to_pylist(), OBJECT, len(array))


def from_numpy(values: Array) -> Any:
    """From numbers, booleans or text, with one axis."""
    if values.dtype.kind in "OU":
        return from_texts(values.tolist())
    data = np.packbits(values, bitorder="little") if values.dtype == BOOL else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def from_texts(texts: Collection[str]) -> Any:
    encoded = list(map(str.encode, texts))
    bounds = np.cumsum([0, *map(len, encoded)], dtype=I64)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers).cast(pa.string())


def from_string_objects(values: Array) -> Any:
    """With nulls for what pandas takes as missing. None if another value is no valid str. It imports pandas."""
    if not isinstance(next((each for each in values if each is not None and type(each) is not float), None), str):
        return None
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        return None
    return array if isinstance(array, pa.StringArray) else None


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())


def text_buffers(texts: Any) -> tuple[Array, Array]:
    """The bytes of all the strings, in place, and the offsets in those at which they start and the last one ends."""
    if not len(array := contiguous(texts)):
        return np.empty(0, U8), np.zeros(1, I64)
    _, offsets, data = array.buffers()
    dtype = I64 if array.type == pa.large_string() else I32
    bounds = np.frombuffer(offsets, dtype, len(array) + 1, array.offset * dtype.itemsize)
    return np.frombuffer(data, U8)[bounds[0] : bounds[-1]], np.subtract(bounds, bounds[0], dtype=I64)


def text_bytes(texts: Any) -> bytes:
    return text_buffers(texts)[0].tobytes()


def replace_texts(array: Any, null: str, texts: Mapping[str, str]) -> Any:
    """All at once, so that no replacement is replaced again."""
    masks = [(pc.equal(array, from_texts([old]).cast(array.type)[0]), new) for old, new in texts.items()]
    for mask, new in [*masks, (array.is_null(), null)]:
        if mask.true_count:
            array = pc.if_else(mask, from_texts([new]).cast(array.type)[0], array)
    return array


def with_nulls(array: Any, is_null: Array) -> Any:
    return pc.if_else(from_numpy(is_null), pa.nulls(len(array), array.type), array)


def contiguous(column: Any) -> Any:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)])


def _view(array: Any, dtype: DType) -> Array:
    """The values of an array of fixed width. Those of its nulls are arbitrary."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _is_null(array: Any) -> Array:
    return _view(array.is_null().cast(pa.uint8()), BOOL)


def _local_times(array: Any) -> Array:
    dtype = np.dtype(f"M8[{array.type.unit}]")
    if fixed := _FIXED_OFFSET.fullmatch(array.type.tz or ""):  # pyarrow 17 knows only the zones that have a name
        sign, hours, minutes = fixed.groups()
        return _view(array, dtype) + np.timedelta64(60 * int(sign + hours) + int(sign + minutes), "m")
    return _view(pc.local_timestamp(array) if array.type.tz else array, dtype)
