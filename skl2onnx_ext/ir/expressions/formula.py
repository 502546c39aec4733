"""An expression of one variable, as an operation on a column."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...utils.arrays import Array
from ..column_ops import Op
from .expr import Expr, evaluator, in_order
from .operations import OPERATIONS
from .stacking import shapes_of


@dataclass(frozen=True, eq=False)
class Formula(Op):
    """Made by `passes.folding.formulas`, which finds the `points` between which it is monotone."""

    expr: Expr
    #: The only leaf of `expr` that is not a constant.
    variable: Expr
    points: Sequence[Any]
    #: Whether it is also constant between them.
    is_piecewise_constant: bool

    @property
    def breakpoints(self) -> Iterable[Any]:
        return self.points

    @property
    def is_discrete(self) -> bool:
        return self.is_piecewise_constant

    @cached_property
    def monotone_up_to_rounding(self) -> bool:
        return not all(OPERATIONS[each.op].is_correctly_rounded for each in in_order([self.expr]) if each.operands)

    @cached_property
    def shape(self) -> Expr | None:
        """Equal for formulas that can share their nodes. None if it involves text, which works on one column only."""
        return None if any(each.is_text for each in in_order([self.expr])) else shapes_of([self.expr])[0]

    @cached_property
    def _evaluate(self) -> Callable[[Sequence[Array]], list[Array]]:
        return evaluator([self.expr], [self.variable])

    def __call__(self, x: Array) -> Array:
        return self._evaluate([x.astype(self.variable.dtype, copy=False)])[0]
