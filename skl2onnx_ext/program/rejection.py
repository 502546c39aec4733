"""The rows for which Python gives no answer."""

from __future__ import annotations

from dataclasses import dataclass

from ..ir.expressions.expr import Expr


@dataclass(frozen=True, eq=False)
class Rejection:
    #: True for such a row. Its inputs are columns, so it can be evaluated in numpy as well as emitted.
    condition: Expr
    #: The label of the estimator that rejects it.
    step: str
    #: What is wrong with the row. It names the columns.
    message: str
    #: Python drops the row and scores the others, where it would otherwise raise.
    drops_row: bool = False
