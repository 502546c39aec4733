"""Finds the constants that traced code compares each input with, so that values beside them can be tried."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..ir.expressions.expr import Expr, in_order
from ..ir.expressions.text import Pattern
from ..ir.missing_text import EMPTY_TEXT, RESERVED
from ..probing.values import MAX_EXAMPLES_PER_KIND, Examples, number_examples, text_examples
from ..utils.arrays import BOOL
from ..utils.dates import from_milliseconds, to_milliseconds
from .cells import Cell
from .inputs import sample_of
from .patterns import example_texts
from .session import current


def find_examples(
    cells: Mapping[Expr, Cell], roots: Sequence[Expr], date_texts: Mapping[Expr, list[str]]
) -> dict[Expr, Examples]:
    """`cells` has the cell of each input expression, and `roots` are all that the code computes."""
    constants: dict[Expr, dict[Any, None]] = {each: {} for each in cells}
    categories: dict[Expr, dict[Any, None]] = {each: {} for each in cells}
    depends_on: dict[Expr, list[Expr]] = {}
    leaf_of = {cell.expr: leaf for leaf, cell in cells.items()}
    for expr in in_order(roots):
        inputs = [expr] if expr in cells else [leaf for each in expr.operands for leaf in depends_on[each]]
        depends_on[expr] = list(dict.fromkeys(inputs))[:MAX_EXAMPLES_PER_KIND]
        found = dict.fromkeys(each for each in _constants_of(expr) if each not in (*RESERVED, "nan"))
        for each in depends_on[expr] if found else ():
            constants[each].update(found)
        if expr.op == "lookup" and expr.operands[0] in leaf_of and (expr.operands[0].is_text or expr.dtype != BOOL):
            categories[leaf_of[expr.operands[0]]].update(dict.fromkeys(expr.parameter[0]))
    rng, examples = np.random.default_rng(0), {}
    for leaf, cell in cells.items():
        sample, named = sample_of(leaf.parameter), list(constants[leaf])
        if leaf.is_text:
            ordinary, dirty = text_examples(sample, named, date_texts.get(leaf), rng)
            dirty = dirty if cell.is_categorical else np.append(dirty, EMPTY_TEXT)
        else:
            ordinary, dirty = number_examples(sample.astype(leaf.dtype), cell.dtype, named, rng)
        if cell.is_temporal:  # the dtype may hold only days, and a zone skips an hour
            ordinary, dirty = (to_milliseconds(from_milliseconds(each, cell.dtype)) for each in (ordinary, dirty))
        compared = [each for each in categories[leaf] if each != ""]
        examples[leaf] = Examples(ordinary, dirty, compared, leaf in date_texts, leaf in current().compared_with_text)
    return examples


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
