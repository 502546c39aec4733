"""The methods of text: those of pandas' `.str`, and Python's own on a single value."""

import re
import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from ...ir.expressions.expr import EMPTY, FALSE, NAN, Expr, constant, where
from ...ir.expressions.text import Case, whitespace
from ...utils.arrays import BOOL, F64, I64, OBJECT
from ..broadcasting import cell_of, elementwise
from ..cells import TEXT_DTYPE, Cell, as_text, choose, concat, literal, number, text
from ..formatting import padded
from ..paths import decide
from ..proxies import Accessor, Frame, Scalar, Series
from ..registry import attribute, rule
from ..session import python_raises_if, refuse
from .item_lists import has_item
from .regexes import count_in_cell, flags_for, search_cell, substitute_cell


@attribute("Series.str")
def accessor(X: Series) -> Accessor:
    as_text(X.cell_)
    return Accessor("str", X)


def _changed(X: Any, change: Callable[[Expr], Expr]) -> Any:
    """For a function that leaves empty text empty."""
    cell = as_text(X.cell_)
    return X.with_cells_([Cell(change(cell.expr), TEXT_DTYPE if cell.is_categorical else cell.dtype, cell.missing)])


def measured(X: Any, value: Expr, na: Any = None, cell: Cell | None = None) -> Any:
    """A number or a truth value. What missing text gives depends on the dtype."""
    cell = cell or as_text(X.cell_)
    if na is None and value.dtype == BOOL and isinstance(cell.dtype, pd.StringDtype) and not cell.is_nullable:
        na = False
    if cell.missing is FALSE or not pd.isna(na):
        return X.with_cells_([number(where(cell.missing, na or 0, value))])
    dtype = pd.array(np.ones(1, value.dtype)).dtype if cell.is_nullable else value.dtype
    return X.with_cells_([Cell(where(cell.missing, NAN, value.cast(F64)), dtype)])


def _case_of(X: Any, method: str) -> Case:
    is_arrow = isinstance(X, Series) and getattr(X.cell_.dtype, "storage", None) == "pyarrow"
    return Case(method, is_arrow)


for _method in ("lower", "upper", "casefold", "title"):
    rule(f"str.{_method}")(
        lambda X, method=_method: _changed(X, lambda x: x.apply("case", parameter=_case_of(X, method)))
    )


@rule("str.capitalize")
def capitalize(X: Any) -> Any:
    def change(x: Expr) -> Expr:
        first, rest = (x.apply("slice", parameter=bounds) for bounds in ((None, 1), (1, None)))
        return first.apply("case", parameter=_case_of(X, "title")) + rest.apply("case", parameter=_case_of(X, "lower"))

    return _changed(X, change)


def _strip(left: bool, right: bool, X: Any, to_strip: str | None = None) -> Any:
    characters = whitespace() if to_strip is None else to_strip
    return _changed(X, lambda x: x.apply("strip", parameter=(characters, left, right)) if characters else x)


for _method, _sides in {"strip": (True, True), "lstrip": (True, False), "rstrip": (False, True)}.items():
    rule(f"str.{_method}")(partial(_strip, *_sides))


@rule("str.replace")
def replace(X: Any, pat: Any, repl: Any, *, case: bool | None = None, flags: int = 0, regex: bool = False) -> Any:
    if not pat:
        refuse("empty text is replaced")
    if not regex and case is not False and isinstance(repl, str):
        return _changed(X, lambda x: x.apply("replace", parameter=(pat, repl)))
    cell, pattern = as_text(X.cell_), pat if regex else re.escape(pat)
    return X.with_cells_([substitute_cell(cell, pattern, repl, flags_for(cell, pattern, flags, case is not False))])


def _test(kind: str, X: Any, pat: Any, case: bool = True, flags: int = 0, na: Any = None) -> Any:
    cell = as_text(X.cell_)
    flags = flags_for(cell, pat, flags, case) if isinstance(pat, str) else 0
    return measured(X, search_cell(cell, pat, flags, kind), na)


rule("str.match")(partial(_test, "match"))
rule("str.fullmatch")(partial(_test, "fullmatch"))


@rule("str.contains")
def contains(X: Any, pat: Any, case: bool = True, flags: int = 0, na: Any = None, regex: bool = True) -> Any:
    return _test("search", X, pat if regex else re.escape(pat), case, flags, na)


@rule("str.__contains__")
def is_in_text(X: Scalar, part: Any) -> Any:
    if not isinstance(part, str):
        refuse("one column is searched for in another", "Compare them with `==`.")
    if X.cell_.parts or X.cell_.has_item:
        return Scalar(number(has_item(X.cell_, part)))
    return contains(X, part, regex=False)


def _affixes(affix: Any) -> str:
    return "(?:" + "|".join(map(re.escape, affix if isinstance(affix, tuple) else [affix])) + ")"


rule("str.startswith")(lambda X, pat, na=None: _test("search", X, r"\A" + _affixes(pat), na=na))
rule("str.endswith")(lambda X, pat, na=None: _test("search", X, _affixes(pat) + r"\Z", na=na))


@rule("str.removeprefix")
def removeprefix(X: Any, prefix: str) -> Any:
    has_prefix = search_cell(X.cell_, r"\A" + re.escape(prefix))
    return _changed(X, lambda x: where(has_prefix, x.apply("part", parameter=(prefix, 1, 1)), x))


@rule("str.removesuffix")
def removesuffix(X: Any, suffix: str) -> Any:
    has_suffix = search_cell(X.cell_, re.escape(suffix) + r"\Z")
    return _changed(X, lambda x: where(has_suffix, x.apply("slice", parameter=(None, -len(suffix))), x))


@rule("str.count")
def count(X: Any, pat: Any, flags: int = 0) -> Any:
    cell, pattern = as_text(X.cell_), re.escape(pat) if isinstance(X, Scalar) else pat
    return measured(X, count_in_cell(cell, pattern, flags_for(cell, pattern, flags)))


@rule("str.find")
def find(X: Any, sub: str) -> Any:
    before = as_text(X.cell_).expr.apply("part", parameter=(sub, 1, 0))
    return measured(X, where(search_cell(X.cell_, re.escape(sub)), before.apply("length", dtype=I64), -1))


@rule("str.rfind")
def rfind(X: Any, sub: str) -> Any:
    if any(sub.startswith(sub[start:]) for start in range(1, len(sub))):  # a split would pass over its last occurrence
        refuse(f"`rfind` cannot be traced for {sub!r}, which can overlap itself")
    whole = as_text(X.cell_).expr
    after = whole.apply("part", parameter=(sub, -1, -1))
    position = whole.apply("length", dtype=I64) - after.apply("length", dtype=I64) - len(sub)
    return measured(X, where(search_cell(X.cell_, re.escape(sub)), position, -1))


def _index(find: Callable[[Any, str], Any], X: Any, sub: str) -> Any:
    is_absent = ~search_cell(X.cell_, re.escape(sub)) & ~X.cell_.is_missing
    if isinstance(X, Scalar) and decide(is_absent):
        raise ValueError("substring not found")
    if not isinstance(X, Scalar):
        python_raises_if(is_absent, f"text lacks {sub!r}")
    return find(X, sub)


rule("str.index")(partial(_index, find))
rule("str.rindex")(partial(_index, rfind))


@rule("str.zfill")
def zfill(X: Any, width: int) -> Any:
    cell = as_text(X.cell_)
    padding = constant("", OBJECT)
    for size in range(width):
        padding = where(search_cell(cell, rf"(?s)\A.{{{size}}}\Z"), "0" * (width - size), padding)
    filled = padding + cell.expr
    for sign in "+-":
        signed = constant(sign, OBJECT) + padding + cell.expr.apply("part", parameter=(sign, 1, 1))
        filled = where(search_cell(cell, rf"\A\{sign}"), signed, filled)
    return X.with_cells_([text(filled, cell.missing, cell.dtype)])


def _justified(align: str, X: Any, width: int, fillchar: str = " ") -> Any:
    cell = as_text(X.cell_)
    return X.with_cells_([text(padded(EMPTY, cell.expr, width, fillchar, align), cell.missing, cell.dtype)])


rule("str.ljust")(partial(_justified, "<"))
rule("str.rjust")(partial(_justified, ">"))


@rule("str.slice")
def slice_text(X: Any, start: Any = None, stop: Any = None) -> Any:
    if not any(isinstance(each, Scalar) for each in (start, stop)):
        return _changed(X, lambda x: x.apply("slice", parameter=(start, stop)))
    bounds = cell_of(0 if start is None else start), cell_of(sys.maxsize // 2 if stop is None else stop)
    if any(each.is_text or each.number_dtype.kind == "f" for each in bounds):
        raise TypeError("slice indices must be integers")
    return _changed(X, lambda x: x.apply("slice_at", *(each.expr.cast(I64) for each in bounds)))


@rule("str.cat")
def cat(X: Series, others: Any, sep: str = "", na_rep: str | None = None) -> Any:
    if isinstance(others, Frame):
        others = [column for _, column in others.items()]

    def joined(*cells: Cell) -> Cell:
        cells = tuple(
            as_text(each) if na_rep is None else choose(each.is_missing, literal(na_rep), each) for each in cells
        )
        result = reduce(lambda a, b: concat(concat(a, cell_of(sep).expr), b), [each.expr for each in cells])
        return text(result, reduce(Expr.__or__, [each.missing for each in cells]))

    return elementwise(joined, X, *(others if isinstance(others, list) else [others]))
