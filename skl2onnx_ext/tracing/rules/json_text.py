"""`json.dumps`. The real function lays out the text, with a marker for each value of the row."""

import json
import re
from functools import reduce
from typing import Any

from ...ir.conditions import is_full_match, is_infinite, possible_values
from ...ir.expressions.expr import Expr, constant, lookup, where
from ...utils.arrays import BOOL, OBJECT
from ..broadcasting import cell_of
from ..cells import Cell, concat, has_placeholder
from ..formatting import formatted
from ..proxies import Proxy, Scalar
from ..registry import rule
from ..session import refuse, unreadable_if_used

_MARKER = "<skl2onnx_ext value {}>"


@rule("json.dumps")
def dumps(
    obj: Any, *, indent: Any = None, separators: Any = None, sort_keys: bool = False, ensure_ascii: bool = True
) -> Scalar:
    texts: list[Expr] = []

    def marked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: marked(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(marked, value))
        if not isinstance(value, Proxy) and not has_placeholder(value):
            return value
        texts.append(_encoded(value if isinstance(value, Proxy) else Scalar(cell_of(value)), ensure_ascii))
        return _MARKER.format(len(texts) - 1)

    laid_out = json.dumps(
        marked(obj), indent=indent, separators=separators, sort_keys=sort_keys, ensure_ascii=ensure_ascii
    )
    parts = re.split('"' + _MARKER.format(r"(\d+)") + '"', laid_out)
    exprs = [texts[int(each)] if i % 2 else constant(each, OBJECT) for i, each in enumerate(parts)]
    return Scalar(Cell(reduce(concat, exprs), OBJECT))


def _encoded(value: Proxy, ensure_ascii: bool) -> Expr:
    if not isinstance(value, Scalar) or not isinstance(value.example_(), str | int | float):
        raise TypeError(f"Object of type {type(value.example_()).__name__} is not JSON serializable")
    cell = value.cell_
    if cell.alternative:
        refuse("`json.dumps` gets a value that is text for some rows and a number for others")
    if cell.is_text:
        text = _quoted(cell.expr, ensure_ascii)
    elif cell.number_dtype == BOOL:
        text = where(cell.expr.cast(BOOL), constant("true", OBJECT), "false")
    else:
        infinity = where(cell.expr < 0, constant("-Infinity", OBJECT), "Infinity")
        text = where(is_infinite(cell.expr), infinity, formatted(cell, ""))
    return where(cell.is_missing, "null" if value.may_be_none_ else "NaN", text)


def _quoted(text: Expr, ensure_ascii: bool) -> Expr:
    if (known := possible_values(text)) is not None:
        return lookup(text, {each: json.dumps(each, ensure_ascii=ensure_ascii) for each in known}, "", OBJECT)
    is_plain = is_full_match(text, r"[ !#-\[\]-~]*" if ensure_ascii else r'[^\x00-\x1f"\\]*')
    return constant('"', OBJECT) + unreadable_if_used(text, ~is_plain, "text needs an escape in JSON") + '"'
