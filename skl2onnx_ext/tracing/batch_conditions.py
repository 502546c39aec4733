"""Code that asks whether any row of the batch meets a condition, as in `if X.isna().any():`.

The file answers for each row alone. That is Python's result only if the branch changes nothing for the other rows, or
raises, which rejects the rows that meet the condition.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..ir.expressions.expr import Expr, evaluator, in_order
from ..utils.arrays import Array
from .paths import decide
from .session import current


def decide_for_batch(condition: Expr) -> bool:
    """On the path where some row meets it, this row may not, so that stays open."""
    if condition.is_constant:
        return decide(condition)
    if not (is_met := decide(condition.apply("in_batch"))):
        inner, holds = (~condition, True) if condition.op == "logical_not" else (condition, False)
        current().paths[-1].facts.setdefault(inner, holds)
        current().paths[-1].ahead.discard(inner)
    return is_met


def values_in_other_batches(
    roots: Sequence[Expr], leaves: Sequence[Expr], rows: Sequence[Array]
) -> Iterator[list[Array]]:
    """For each condition on the batch: the values of `roots` if some other row meets it."""
    for condition in (each for each in in_order(roots) if each.op == "in_batch"):
        yield evaluator(roots, [*leaves, condition])([*rows, np.ones(len(rows[0]), bool)])
