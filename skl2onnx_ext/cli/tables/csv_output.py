"""Formats batches of columns as the lines of a CSV. Arrow does the work for each cell, so threads can share it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError, short_message
from ...utils.arrays import F64, Array
from ...utils.arrow import from_numpy, from_texts, text_bytes, to_numpy, with_nulls
from .cells import CsvCells

#: Spreadsheets in East Asian locales also take the full-width signs.
_FORMULA = "^(?:[\t\r]|[\\pZ\t-\r\x1c-\x1f\x85]*[-=+@\uff0d\uff1d\uff0b\uff20])"
#: Beyond 15 digits, a spreadsheet would round.
_PLAIN_NUMBER = r"^(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?)?$"
#: Such as -1,5. It starts like a formula, and is none.
_NEGATIVE_NUMBER = r"^-[0-9.,]+(?:[eE][-+]?[0-9]+)?$"
#: Between these, neither Arrow nor Python writes an exponent.
_POSITIONAL = 2e-4, 5e5


def header_line(names: Sequence[str], warn: Callable[[str], None]) -> str:
    return ",".join(_quoted(_escaped("the header", warn, from_texts(names))).to_pylist()) + "\n"


def lines_of(columns: Mapping[str, Any], warn: Callable[[str], None], unescaped: Collection[str] = ()) -> bytes:
    """Text that a spreadsheet would run gets an apostrophe, except in the `unescaped` columns."""
    cells = [
        _as_cells(name, values, _as_they_are if name in unescaped else partial(_escaped, f"column {name!r}", warn))
        for name, values in columns.items()
    ]
    if len(cells) > 1:
        lines = pc.binary_join_element_wise(*cells, _text(","), null_handling="replace")
    else:  # readers skip an empty line
        lines = pc.coalesce(cells[0], _text("")) if cells[0].null_count else cells[0]
        if (is_empty := pc.equal(lines, _text(""))).true_count:
            lines = pc.if_else(is_empty, _text('""'), lines)
    return text_bytes(_concatenated(lines, _text("\n")))


def _as_cells(name: str, values: Any, escape: Callable[..., Any]) -> Any:
    """With a null for a missing value."""
    if isinstance(values, np.ma.MaskedArray):
        return with_nulls(_as_cells(name, values.data, escape), np.ma.getmaskarray(values))
    if isinstance(values, CsvCells):
        is_number = pc.match_substring_regex(values.texts, _PLAIN_NUMBER)
        others = pc.if_else(is_number, _text(""), values.texts)
        return pc.if_else(is_number, values.texts, _quoted(escape(others, _NEGATIVE_NUMBER)))
    if not isinstance(values, np.ndarray):
        texts, is_number = _arrow_as_text(name, values)
        return texts if is_number else _quoted(escape(texts))
    if values.dtype.kind in "OU":
        labels = from_numpy(values).dictionary_encode()
        return _quoted(escape(labels.dictionary)).take(labels.indices)
    if values.dtype.kind == "b":
        return pc.if_else(from_numpy(values), _text("True"), _text("False"))
    return _floats_as_text(values) if values.dtype.kind == "f" else from_numpy(values).cast(pa.string())


def _floats_as_text(values: Array) -> Any:
    """As Python spells them: the shortest digits that read back as the same value of their type."""
    sizes, is_missing = np.abs(values, dtype=F64), np.isnan(values)
    is_plain = ((_POSITIONAL[0] < sizes) & (sizes < _POSITIONAL[1]) | (sizes == 0)) & (values.itemsize > 2)
    texts = from_numpy(values if is_plain.any() else np.zeros(len(values))).cast(pa.string())
    if (is_whole := is_plain & (values == np.floor(values))).any():
        texts = pc.if_else(from_numpy(is_whole), _concatenated(texts, _text(".0")), texts)
    if (is_other := ~is_plain & ~is_missing).any():
        others = values[is_other]
        spelled = list(map(repr, others.tolist())) if values.dtype == F64 else others.astype(str).tolist()
        texts = pc.replace_with_mask(texts, from_numpy(is_other), from_texts(spelled))
    return with_nulls(texts, is_missing) if is_missing.any() else texts


def _as_they_are(texts: Any, harmless: str | None = None) -> Any:
    return texts


def _escaped(where: str, warn: Callable[[str], None], texts: Any, harmless: str | None = None) -> Any:
    is_formula = pc.match_substring_regex(texts, _FORMULA)
    if harmless is not None:
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, harmless))
    if (to_numpy(is_formula) == 1).any():
        warn(f"Text in {where} got an apostrophe in front, so that a spreadsheet does not run it as a formula.")
        texts = pc.if_else(is_formula, _concatenated(_text("'"), texts), texts)
    return texts


def _quoted(texts: Any) -> Any:
    return _concatenated(_text('"'), pc.replace_substring(texts, '"', '""'), _text('"'))


def _arrow_as_text(name: str, values: Any) -> tuple[Any, bool]:
    """The values as text, and whether they are numbers or booleans."""
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    try:
        texts = values.cast(kind).cast(pa.string())
    except pa.ArrowException as error:
        raise InputError(
            f"A CSV cannot hold the column {name!r} of type {kind} ({short_message(error)}). Write Parquet."
        ) from error
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return texts, any(test(kind) for test in tests)


def _concatenated(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, _text(""))


def _text(text: str) -> Any:
    """`pyarrow.scalar` imports pandas."""
    return from_texts([text])[0]
