"""Values worth trying in each input of a trace: the sample's, those beside the code's constants, and dirty ones."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..ir.expressions.expr import Expr, in_order
from ..ir.expressions.text import Pattern
from ..probing.examples import Examples
from ..utils.arrays import BOOL, F64, OBJECT, Array, astype_quiet, next_after
from ..utils.dates import MILLISECONDS_PER_DAY
from .cells import Cell
from .inputs import sample_of
from .patterns import example_texts

_MAX_PER_KIND = 24
_FACTORS = (0.5, 0.77, 0.93, 1.1, 1.3, 2)
_UNSEEN_TEXTS = ("an unseen text", "Größe 日本", "x", " ", "A-1, b/2.5_c")


def find_examples(
    cells: Mapping[Expr, Cell], roots: Sequence[Expr], date_texts: Mapping[Expr, list[str]]
) -> dict[Expr, Examples]:
    """`cells` has the cell of each input expression, and `roots` are all that the code computes."""
    constants: dict[Expr, dict[Any, None]] = {each: {} for each in cells}
    categories: dict[Expr, dict[Any, None]] = {each: {} for each in cells}
    depends_on: dict[Expr, list[Expr]] = {}
    for expr in in_order(roots):
        inputs = [expr] if expr in cells else [leaf for each in expr.operands for leaf in depends_on[each]]
        depends_on[expr] = list(dict.fromkeys(inputs))[:_MAX_PER_KIND]
        found = dict.fromkeys(_constants_of(expr))
        for each in depends_on[expr] if found else ():
            constants[each].update(found)
        if expr.op == "lookup" and expr.operands[0] in cells and (expr.operands[0].is_text or expr.dtype != BOOL):
            categories[expr.operands[0]].update(dict.fromkeys(expr.parameter[0]))
    rng = np.random.default_rng(0)
    return {
        leaf: Examples(
            *(
                _texts(leaf, list(constants[leaf]), date_texts.get(leaf), rng)
                if leaf.is_text
                else _numbers(leaf, cell, list(constants[leaf]), rng)
            ),
            [each for each in categories[leaf] if each != ""],
            leaf in date_texts,
        )
        for leaf, cell in cells.items()
    }


def _constants_of(expr: Expr) -> Iterator[Any]:
    if expr.op == "lookup":
        yield from expr.parameter[0]
    elif expr.op == "count_below":
        yield from expr.parameter
    elif expr.op in ("less", "less_equal", "equal"):
        yield from (each.parameter for each in expr.operands if each.is_constant)
    elif expr.op == "to_number" and not expr.parameter:
        yield from ("12", "-3.5", " 7")
    elif expr.op in ("part", "count_parts", "replace"):
        yield from ((expr.parameter[0] or " ").join(["7", "12", "3", "5"][:count]) for count in (2, 3, 4))
    for each in expr.parameter if isinstance(expr.parameter, tuple) and expr.op != "lookup" else [expr.parameter]:
        if isinstance(each, Pattern):
            texts = example_texts(each)
            yield from [*[text for text in texts if each.compiled.search(text)][:6], *texts[:3]]


def _some(values: Sequence[Any] | Array, rng: np.random.Generator, count: int = _MAX_PER_KIND) -> list[Any]:
    return [values[i] for i in np.sort(rng.permutation(len(values))[:count])]


def _texts(leaf: Expr, constants: list[Any], dates: list[str] | None, rng: np.random.Generator) -> tuple[Array, Array]:
    """Text that is parsed as a date gets no variations, because pandas would guess at them."""
    seen = _some([each for each in dict.fromkeys(sample_of(leaf.parameter).tolist()) if each], rng)
    if dates is not None:
        return np.array([*seen, *dates] or [""], OBJECT), np.array(["", "no date"], OBJECT)
    named = _some([each for each in constants if isinstance(each, str) and each], rng, 4 * _MAX_PER_KIND)
    varied = [change(each) for each in _some([*seen, *named], rng) for change in (str.upper, str.title, " {} ".format)]
    for each in _some(seen, rng, 3):  # a word that the code names, in the place of each word of the sample
        words = re.split(r"(\w+)", each)[:16]
        varied += [
            "".join([*words[:i], new, *words[i + 1 :]]) for i in range(1, len(words), 2) for new in _some(named, rng, 3)
        ]
    return np.array([*seen, *named] or ["a"], OBJECT), np.array(["", "", *_UNSEEN_TEXTS, *_some(varied, rng)], OBJECT)


def _numbers(leaf: Expr, cell: Cell, constants: list[Any], rng: np.random.Generator) -> tuple[Array, Array]:
    dtype, sample = leaf.dtype, sample_of(leaf.parameter)
    seen = np.array(_some(np.unique(sample[sample == sample]), rng) or [1], dtype)
    missing = [np.nan] * 3 if dtype.kind == "f" and (cell.is_widened or cell.dtype.kind != "b") else []
    if cell.number_dtype == BOOL:
        return np.array([0, 1], dtype), np.array([0, 1, *missing], dtype)
    named = np.array(_some([each for each in constants if not isinstance(each, str) and abs(each) < 1e15], rng), F64)
    if cell.is_categorical:
        known = np.array([] if cell.dtype.categories is None else _some(cell.dtype.categories, rng), F64)
        return np.concatenate([seen, known]).astype(dtype), np.array([*seen[:1], *missing], dtype)
    if cell.is_temporal:
        shifts = (
            rng.integers(-3000, 3000, _MAX_PER_KIND) * MILLISECONDS_PER_DAY
            + rng.integers(86_400, size=_MAX_PER_KIND) * 1000
        )
        return np.concatenate([seen, seen[0] + shifts, np.ceil(named[np.abs(named) > 1e9])]), np.array(
            [np.nan, 0, -1000]
        )
    size = np.where(seen == 0, 1, seen).astype(F64)
    ordinary = np.concatenate([seen, _some(np.outer(size, _FACTORS).ravel(), rng), named, named - 1, named + 1])
    dirty = np.array([0, 0, 1, -1, -size[0], size[0] * 1000, size[0] / 1000, *missing])
    if cell.number_dtype.kind != "f":
        limits = np.iinfo(cell.number_dtype)
        low, high = max(limits.min, -(2**62)), min(limits.max, 2**62)
        return tuple(
            np.concatenate([seen[:1], np.clip(np.rint(each), low, high).astype(dtype)]) for each in (ordinary, dirty)
        )  # type: ignore[return-value]
    exact = astype_quiet(named[named != 0], dtype)
    return np.concatenate([astype_quiet(ordinary, dtype), next_after(exact, 1), next_after(exact, -1)]), astype_quiet(
        dirty, dtype
    )
