"""The methods of text: those of pandas' `.str`, and Python's own on a single value."""

from __future__ import annotations

import dis
import re
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from ...ir.expressions.expr import EMPTY, FALSE, NAN, Expr, constant, where
from ...ir.expressions.text import Case, Pattern, whitespace
from ...utils.arrays import BOOL, F64, I64, OBJECT
from ..broadcasting import cell_of, elementwise
from ..cells import TEXT_DTYPE, Cell, as_text, choose, concat, literal, number, placeholders_for_join, text
from ..paths import decide
from ..patterns import extract_group, pattern_of
from ..proxies import Accessor, Frame, Proxy, Scalar, Series
from ..registry import attribute, rule
from ..session import refuse, refused_value, traced_frames
from .characters import Characters
from .regexes import count_in_cell, flags_for, search_cell, substitute_cell

_MAX_UNPACKED_PARTS = 16
#: The limit of `rsplit(n=1)`.
_LAST_ONLY = -2


@attribute("Series.str")
def accessor(X: Series) -> Accessor:
    as_text(X.cell_)
    return Accessor("str", X)


def _changed(X: Any, change: Callable[[Expr], Expr]) -> Any:
    """For a function that leaves empty text empty."""
    cell = as_text(X.cell_)
    return X.with_cells_([Cell(change(cell.expr), TEXT_DTYPE if cell.is_categorical else cell.dtype, cell.missing)])


def _measured(X: Any, value: Expr, na: Any = None, cell: Cell | None = None) -> Any:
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
    return _measured(
        X, search_cell(cell, pat, flags_for(cell, pat, flags, case) if isinstance(pat, str) else 0, kind), na
    )


rule("str.match")(partial(_test, "match"))
rule("str.fullmatch")(partial(_test, "fullmatch"))


@rule("str.contains")
def contains(X: Any, pat: Any, case: bool = True, flags: int = 0, na: Any = None, regex: bool = True) -> Any:
    return _test("search", X, pat if regex else re.escape(pat), case, flags, na)


@rule("str.__contains__")
def is_in_text(X: Scalar, part: Any) -> Any:
    if X.cell_.parts:
        whole, separator, _ = X.cell_.parts
        edge = r"\s" if separator is None else re.escape(separator)
        return _test("search", Scalar(whole), rf"(?:\A|{edge}){re.escape(part)}(?:{edge}|\Z)")
    if not isinstance(part, str):
        refuse("one column is searched for in another", "Compare them with `==`.")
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
    return _measured(X, count_in_cell(cell, pattern, flags_for(cell, pattern, flags)))


@rule("str.find")
def find(X: Any, sub: str) -> Any:
    before = as_text(X.cell_).expr.apply("part", parameter=(sub, 1, 0))
    return _measured(X, where(search_cell(X.cell_, re.escape(sub)), before.apply("length", dtype=I64), -1))


@rule("str.len")
def length(X: Any) -> Any:
    if X.cell_.parts:
        return _measured(X, _count_parts(X.cell_), cell=X.cell_.parts[0])
    return _measured(X, as_text(X.cell_).expr.apply("length", dtype=I64))


@rule("str.zfill")
def zfill(X: Any, width: int) -> Any:
    cell = as_text(X.cell_)
    padding = constant("", OBJECT)
    for size in range(width):
        padding = where(search_cell(cell, rf"(?s)\A.{{{size}}}\Z"), "0" * (width - size), padding)
    padded = padding + cell.expr
    for sign in "+-":
        signed = constant(sign, OBJECT) + padding + cell.expr.apply("part", parameter=(sign, 1, 1))
        padded = where(search_cell(cell, rf"\A\{sign}"), signed, padded)
    return X.with_cells_([text(padded, cell.missing, cell.dtype)])


@rule("str.slice")
def slice_text(X: Any, start: int | None = None, stop: int | None = None) -> Any:
    return _changed(X, lambda x: x.apply("slice", parameter=(start, stop)))


@rule("str.__getitem__", "str.get")
def get_item(X: Any, key: Any) -> Any:
    """pandas gives NaN for an item that is not there, and Python raises."""
    if (
        isinstance(key, slice)
        and key.step is None
        and not X.cell_.parts
        and not any(isinstance(each, Proxy) for each in (key.start, key.stop))
    ):
        return slice_text(X, key.start, key.stop)
    if not isinstance(key, int):
        refuse("text and its parts can be indexed only by a fixed position", "Use `split`, or `extract`.")
    if X.cell_.parts:
        whole, separator, limit = X.cell_.parts
        found = _part(whole, separator, limit, key)
        is_certain = isinstance(separator, str) and key in (0, -1)
        is_absent = FALSE if is_certain else _count_parts(X.cell_) <= (key if key >= 0 else -key - 1)
    else:
        whole = as_text(X.cell_)
        found = whole.expr.apply("slice", parameter=(key, key + 1 or None))
        is_absent = (
            ~search_cell(whole, rf"(?s)\A.{{{key + 1 if key >= 0 else -key}}}")
            if key not in (0, -1)
            else whole.expr.equals("")
        )
        found = where(is_absent, "", found) if key < -1 else found
    if isinstance(X, Scalar) and decide(is_absent):
        raise IndexError("index out of range")
    dtype = OBJECT if X.cell_.parts else TEXT_DTYPE if whole.is_categorical else whole.dtype
    return X.with_cells_([Cell(found, dtype, FALSE if isinstance(X, Scalar) else whole.missing | is_absent)])


def _part(whole: Cell, separator: Any, limit: int, position: int) -> Expr:
    """Empty if there is none."""
    if isinstance(separator, Pattern):
        if position or separator.compiled.groups > 1:
            refuse("only the first item of `findall` can be traced")
        found = extract_group(whole.expr, separator, separator.compiled.groups)
        return where(search_cell(whole, separator.compiled), found, "")
    if limit != _LAST_ONLY:
        return whole.expr.apply("part", parameter=(separator, limit, position))
    escaped, last = re.escape(separator), _part(whole, separator, -1, -1)
    head = substitute_cell(whole, rf"{escaped}[^{escaped}]*\Z", "").expr
    if_cut = {0: head, -1: last, 1: last, -2: head}.get(position, EMPTY)
    return if_cut if position in (0, -1) else where(search_cell(whole, escaped), if_cut, "")


def _count_parts(cell: Cell) -> Expr:
    assert cell.parts is not None
    whole, separator, limit = cell.parts
    if isinstance(separator, Pattern):
        return count_in_cell(whole, separator.compiled)
    return whole.expr.apply("count_parts", dtype=I64, parameter=(separator, 1 if limit == _LAST_ONLY else limit))


@rule("str.split")
def split(
    X: Any,
    pat: str | None = None,
    n: int = -1,
    *,
    expand: bool = False,
    regex: bool | None = None,
    sep: Any = None,
    maxsplit: int = -1,
) -> Any:
    separator, limit = sep or pat, max(n or -1, maxsplit)
    is_regex = regex or (regex is None and isinstance(X, Series) and len(separator or "") > 1)
    if is_regex and separator is not None:
        if not re.fullmatch(r"(?:[^\\.^$*+?{}\[\]|()]|\\\W)+", separator):
            refuse("text is split at a regular expression", "Split at fixed text, or use `extract`.")
        separator = re.sub(r"\\(.)", r"\1", separator)
    if separator is None and limit >= 0:
        refuse("text is split at whitespace a limited number of times", "Name the separator, as in `split(' ', n=1)`.")
    parts = _as_parts(X, separator, limit)
    return _expanded(parts, limit) if expand else parts


def _as_parts(X: Any, separator: Any, limit: int) -> Any:
    unusable = refused_value(OBJECT, "a list of parts is used as a value", "Take one part of it, or its length.")
    return X.with_cells_([Cell(unusable, OBJECT, parts=(as_text(X.cell_), separator, limit))])


def _expanded(parts: Series, limit: int) -> Frame:
    """Without a limit, the longest text of a batch decides the number of columns. The code must then choose among them."""

    def part(position: int) -> Cell:
        return get_item(parts, position).cell_.with_dtype(TEXT_DTYPE)

    if limit >= 0:
        return Frame(range(limit + 1), [part(i) for i in range(limit + 1)], parts.rows_)
    problem = "the number of columns of `split(expand=True)` depends on the batch"
    unusable = refused_value(OBJECT, problem, "Pass `n`, or select the columns.")
    others = Cell(unusable, OBJECT, open_columns=lambda label: part(label) if isinstance(label, int) else None)
    return Frame([0, "<other parts>"], [part(0), others], parts.rows_)


@rule("str.rsplit")
def rsplit(X: Any, pat: str, n: int = -1, *, expand: bool = False) -> Any:
    """With n=1, only the last part is cut off."""
    if n == -1:
        return split(X, pat, expand=expand, regex=False)
    if n != 1 or len(pat) != 1:
        refuse("`rsplit` can cut off only the last part, at one character", "Use `extract`.")
    parts = _as_parts(X, pat, _LAST_ONLY)
    return Frame([0, 1], [get_item(parts, i).cell_ for i in (0, 1)], X.rows_) if expand else parts


@rule("str.partition")
def partition(X: Any, sep: str = " ") -> Any:
    cell = as_text(X.cell_)
    before, after = (cell.expr.apply("part", parameter=(sep, 1, i)) for i in (0, 1))
    middle = where(search_cell(cell, re.escape(sep)), constant(sep, OBJECT), "")
    cells = [Cell(each, TEXT_DTYPE, cell.missing) for each in (before, middle, after)]
    return tuple(map(Scalar, cells)) if isinstance(X, Scalar) else Frame(range(3), cells, X.rows_)


@rule("str.get_dummies")
def get_dummies(X: Series, sep: str = "|") -> Frame:
    def column(label: Any) -> Cell | None:
        pattern = rf"(?:\A|{re.escape(sep)}){re.escape(str(label))}(?:{re.escape(sep)}|\Z)"
        return number(search_cell(X.cell_, pattern).cast(I64))

    problem = "the columns of `get_dummies` depend on which values the batch holds"
    unusable = refused_value(I64, problem, "Store the columns in `fit`, and use `.reindex(columns=..., fill_value=0)`.")
    return Frame(["<other values>"], [Cell(unusable, I64, open_columns=column)], X.rows_)


@rule("str.findall")
def findall(X: Series, pat: Any, flags: int = 0) -> Any:
    return _as_parts(X, pattern_of(pat, flags), -1)


@rule("str.__iter__")
def iterate(X: Scalar) -> Iterator[Any]:
    if not X.cell_.parts:
        return Characters(X.cell_)
    (whole, separator, limit), frame = X.cell_.parts, traced_frames()[0]
    is_in_call = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith(("CALL", "PRECALL", "CACHE"))
    if not (is_in_call and "join" in frame.f_code.co_names and limit == -1 and not isinstance(separator, Pattern)):
        return _each_part(X)
    if separator is not None:
        return iter(placeholders_for_join(lambda new: whole.expr.apply("replace", parameter=(separator, new))))
    return iter(placeholders_for_join(lambda new: substitute_cell(Scalar(whole).strip().cell_, r"\s+", new).expr))


def _each_part(X: Scalar) -> Iterator[Any]:
    """For unpacking, as in `deck, side = cabin.split("/")`."""
    for position in range(_MAX_UNPACKED_PARTS):
        if not decide(_count_parts(X.cell_) > position):
            return
        yield get_item(X, position)
    refuse("the code loops over the words of a text", "Use `count` or `contains` with a regular expression.")


@rule("str.cat")
def cat(X: Series, others: Any, sep: str = "", na_rep: str | None = None) -> Any:
    listed = (
        [column for _, column in others.items()]
        if isinstance(others, Frame)
        else others
        if isinstance(others, list)
        else [others]
    )

    def joined(*cells: Cell) -> Cell:
        cells = tuple(
            as_text(each) if na_rep is None else choose(each.is_missing, literal(na_rep), each) for each in cells
        )
        result = reduce(lambda a, b: concat(concat(a, cell_of(sep).expr), b), [each.expr for each in cells])
        return text(result, reduce(Expr.__or__, [each.missing for each in cells]))

    return elementwise(joined, X, *listed)
