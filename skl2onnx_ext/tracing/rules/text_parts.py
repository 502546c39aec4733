"""The parts of a text: its characters by position, and the lists that `split` and `findall` give."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from ...ir.expressions.expr import EMPTY, FALSE, Expr, constant, where
from ...ir.expressions.text import Pattern
from ...utils.arrays import I64, OBJECT
from ...utils.regex import pieces
from ..cells import TEXT_DTYPE, Cell, as_text, number
from ..comprehensions import draws_for_list
from ..paths import decide
from ..patterns import extract_group, pattern_of
from ..proxies import Frame, Scalar, Series
from ..registry import rule
from ..session import refuse, refused_value
from .characters import Characters
from .item_lists import any_part
from .regexes import count_in_cell, search_cell, substitute_cell
from .strings import measured, slice_text

_MAX_UNPACKED_PARTS = 16
#: The limit of `rsplit(n=1)`.
_LAST_ONLY = -2


@rule("str.len")
def length(X: Any) -> Any:
    if X.cell_.parts:
        return measured(X, _count_parts(X.cell_), cell=X.cell_.parts[0])
    return measured(X, as_text(X.cell_).expr.apply("length", dtype=I64))


@rule("str.__getitem__", "str.get")
def get_item(X: Any, key: Any) -> Any:
    """pandas gives NaN for an item that is not there, and Python raises."""
    if isinstance(key, slice) and key.step is None and not X.cell_.parts:
        return slice_text(X, key.start, key.stop)
    if isinstance(key, Scalar) and not X.cell_.parts:
        size, position = length(X).cell_.expr, key.cell_.expr.cast(I64)
        if decide((position >= size) | (position + size < 0)):
            raise IndexError("index out of range")
        return slice_text(slice_text(X, key), None, 1)
    if not isinstance(key, int):
        refuse("the parts of a text can be indexed only by a fixed position", "Use `split`, or `extract`.")
    if X.cell_.parts:
        whole, separator, limit = X.cell_.parts
        found = _part(whole, separator, limit, key)
        is_certain = isinstance(separator, str) and key in (0, -1)
        is_absent = FALSE if is_certain else _count_parts(X.cell_) <= (key if key >= 0 else -key - 1)
    else:
        whole = as_text(X.cell_)
        found = whole.expr.apply("slice", parameter=(key, key + 1 or None))
        needed = key + 1 if key >= 0 else -key
        is_absent = whole.expr.equals("") if needed == 1 else ~search_cell(whole, rf"(?s)\A.{{{needed}}}")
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
        X, separator = _with_plain_separator(X, separator, limit)
    if separator is None and limit >= 0:
        refuse("text is split at whitespace a limited number of times", "Name the separator, as in `split(' ', n=1)`.")
    parts = _as_parts(X, separator, limit)
    return _expanded(parts, limit) if expand else parts


def _with_plain_separator(X: Any, pattern: str, limit: int) -> tuple[Any, str]:
    """Every match of a real pattern is first replaced by one character that is itself a match."""
    literals = [each.literal for each in pieces(pattern_of(pattern).text)]
    if all(literals):
        return X, "".join(map(str, literals))
    single = next((each for each in (*pattern, " ") if re.fullmatch(pattern, each)), None)
    if single is None or limit >= 0 or re.compile(pattern).groups:
        refuse("text cannot be split at this regular expression", "Split at fixed text, or use `extract`.")
    return X.with_cells_([substitute_cell(as_text(X.cell_), pattern, single)]), single


def _as_parts(X: Any, separator: Any, limit: int) -> Any:
    unusable = refused_value(OBJECT, "a list of parts is used as a value", "Take one part of it, or its length.")
    return X.with_cells_([Cell(unusable, OBJECT, parts=(as_text(X.cell_), separator, limit))])


def _expanded(parts: Series, limit: int) -> Frame:
    """Without a limit, the batch decides the number of columns. The code must then choose among them."""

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
    return _each_part(X) if X.cell_.parts else Characters(X.cell_)


def _each_part(X: Scalar) -> Iterator[Any]:
    """For unpacking, as in `deck, side = cabin.split("/")`. A list comprehension makes one turn for all parts."""
    if draws_for_list(sys._getframe(1)):
        yield any_part(X.cell_)
        return
    for position in range(_MAX_UNPACKED_PARTS):
        if not decide(_count_parts(X.cell_) > position):
            return
        yield get_item(X, position)
    refuse("the code loops over the words of a text", "Use `count` or `contains` with a regular expression.")
