"""The values of a text input. One is passed on only if Python would read it as that text."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import repeat
from operator import is_not
from typing import Any

import numpy as np

from ..onnx_utils.contract import ColumnContract, ColumnKind, MissingTexts
from ..utils.arrays import OBJECT, Array
from ..utils.loaded import isna
from .bad_values import BadValues, convert_each
from .coded import Coded, expanded, map_values
from .dates import date_as_text
from .tables import as_objects
from .utf8 import ArrowTexts

#: The plain texts that may travel as others.
RESPELLED = frozenset({"", "nan"})
_SURROGATE = re.compile("[\ud800-\udfff]")
_RESERVED = re.compile("[\ufdd0-\ufdef]")
_RESERVED_START = "\ufdd0".encode()[:2]
_SUSPECT = re.compile("[\ud800-\udfff\ufdd0-\ufdef]")


def to_text(column: Any, contract: ColumnContract) -> Array | Coded:
    """With one axis. A value that many rows hold is converted once."""
    objects, has_nulls = as_objects(column)
    missing = contract.missing._replace(none=contract.missing.null) if has_nulls else contract.missing
    if isinstance(objects, Coded) and isinstance(objects.values, ArrowTexts):
        with suppress(ValueError):  # the way below finds the rows, if any hold what cannot be sent
            return Coded(_converted_in_arrow(objects.values, contract, missing), objects.positions)
    convert = partial(_converted, contract=contract, missing=missing)
    try:
        return map_values(convert, objects)
    except BadValues:
        convert(expanded(objects))  # raises with the rows
        raise


def _converted_in_arrow(values: ArrowTexts, contract: ColumnContract, missing: MissingTexts) -> ArrowTexts:
    """`_converted` without Python objects. Raises a ValueError where that has to look at each."""
    if values.may_hold(_RESERVED_START):
        raise ValueError
    null = text_of(contract, missing, values.null) if values.array.null_count else ""
    sent = {text: text_of(contract, missing, text) for text in RESPELLED}
    return values.respelled(null, {text: new for text, new in sent.items() if new != text})


def _converted(values: Array, contract: ColumnContract, missing: MissingTexts) -> Array:
    """Plain strings pass as they are, so only the other values cost a call each."""
    plain = values.tolist()
    if {str}.issuperset(map(type, plain)):
        is_special = np.zeros(len(values), bool)
    else:
        is_special = np.fromiter(map(is_not, map(type, values), repeat(str)), bool, len(values))
        plain = values[~is_special].tolist()
    if not (joined := "".join(plain)).isascii() and _SUSPECT.search(joined):
        is_special[:] = True
    for text, sent in (("", missing.empty), ("nan", missing.nan_text)):
        if sent != text and text in plain:
            is_special[~is_special] = values[~is_special] == text
    if not is_special.any():
        return np.ascontiguousarray(values)
    return convert_each(partial(text_of, contract, missing), values, is_special, np.array(values, OBJECT))


def text_of(contract: ColumnContract, missing: MissingTexts, value: Any) -> str:
    """Raises a ValueError with the cause."""
    if value is None:
        return _readable(missing.none)
    if isinstance(value, float | np.floating) and value != value:
        return _readable(missing.nan)
    if isinstance(value, str):
        text = str.__str__(value)  # `str` would give the name of an enum's member
    elif (is_missing := isna(value)).ndim == 0 and is_missing:
        return _readable(missing.null)
    elif contract.date_format and isinstance(value, date | np.datetime64):
        return date_as_text(value, contract.date_format)
    elif contract.kind is ColumnKind.ANY:
        text = str(value)
    else:
        raise ValueError(
            "but takes text. Give a str, spelled as in training. For codes in a CSV, pass `dtype=str` to `read_csv`."
        )
    if _SURROGATE.search(text):
        raise ValueError(
            "which has a lone surrogate, and so is no valid Unicode. Decode the data with its own encoding."
        )
    if text in RESPELLED:
        return _readable(missing.nan_text if text else missing.empty)
    if text in contract.missing or (contract.kind is ColumnKind.TEXT and _RESERVED.fullmatch(text)):
        raise ValueError("which the file reserves for missing or empty text. Remove it from the data.")
    return text


def _readable(text: str | None) -> str:
    if text is None:
        raise ValueError("which the file cannot tell from the missing values of training. Spell it as those were.")
    return text
