"""Splits an expression into a part that the graph must compute, and a function of that part that trees can fold.

For example, `log1p(a / b)` is `log1p` of the variable `a / b`, and `where(x < 50, x - 18, 32)` is a function of `x`.

Folding needs the points between which a function is monotone. An operation keeps that property if at most one of its
operands varies between the points of all of them. It adds the points at which that operand crosses one of the
operation's own breakpoints, and bisection finds those. Any other operation, such as `x % 7`, becomes the variable.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from ...ir.expressions.expr import Expr, in_order, node, substitute
from ...ir.expressions.formula import Formula
from ...ir.expressions.operations import OPERATIONS, WRAPPING_OPERATIONS
from ...ir.table import Column, Source
from ...utils.arrays import BOOL, I64, DType
from .bisection import preimage_thresholds, thresholds_around

_COMPARISONS = ("less", "less_equal", "equal")
#: With an infinite or zero operand these give NaN, as in `inf - inf` and `0 * inf`.
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "floor_divide")


def with_formula(column: Column, function: Callable[[Expr], Expr]) -> Column:
    """The column with a piecewise-monotone function applied last, such as `lambda x: x * 2`."""
    formula = formula_of(function, column.dtype)
    return column.then(formula, formula.expr.dtype)


@lru_cache(maxsize=32)  # the columns of a wide table mostly get the same function
def formula_of(function: Callable[[Expr], Expr], dtype: DType) -> Formula:
    x = node("variable", (), dtype)
    variable, formula = FormulaFinder().split(function(x))
    if variable is not x or formula is None:
        raise ValueError(f"{function} is not a piecewise-monotone formula of a {dtype}")
    return formula


def floor(x: Expr) -> Expr:
    return x.apply("floor")


@dataclass
class FormulaFinder:
    """Remembers what it has learnt about each expression."""

    _variable: dict[Expr, Expr] = field(default_factory=dict)
    _is_discrete: dict[Expr, bool] = field(default_factory=dict)
    _points: dict[Expr, dict[Any, None]] = field(default_factory=dict)

    def split(self, expr: Expr) -> tuple[Expr, Formula | None]:
        """The variable, and the formula that gives `expr` from it. That is None if `expr` is the variable."""
        for each in in_order([expr], self._variable):
            self._variable[each], self._is_discrete[each] = self._classify(each)
        variable = self._variable[expr]
        if variable is expr:
            return expr, None
        self._points[variable] = dict.fromkeys([0, 1] if variable.dtype == BOOL else [])
        for each in in_order([expr], {variable}):
            if each.operands and each not in self._points:
                self._points[each] = self._find_points(each, variable)
        return variable, self._formula(expr, variable)

    def _varying(self, expr: Expr) -> list[Expr]:
        return [each for each in expr.operands if not self._is_discrete[each]]

    def _classify(self, expr: Expr) -> tuple[Expr, bool]:
        """Its variable, and whether it is a piecewise-constant function of that."""
        variables = {self._variable[each] for each in expr.operands if not each.is_constant}
        varying = self._varying(expr)
        if len(variables) != 1 or expr.op in ("call", "result") or (varying and not _is_monotone(expr, varying)):
            return expr, expr.is_constant or expr.dtype == BOOL
        return variables.pop(), not varying or expr.dtype == BOOL or expr.op in ("lookup", "count_below")

    def _find_points(self, expr: Expr, variable: Expr) -> dict[Any, None]:
        points = {point: None for each in expr.operands for point in self._points.get(each, ())}
        for operand in self._varying(expr):
            own = [point for point in _breakpoints(expr, operand) if point == point]
            points.update(dict.fromkeys(self._preimage(operand, variable, own) if own else ()))
        return points

    def _preimage(self, operand: Expr, variable: Expr, points: Sequence[Any]) -> Sequence[Any]:
        """Values of the variable that include every place where `operand` crosses one of `points`."""
        if operand is variable or variable.is_text:
            return points
        x = Column(Source(_Unused(variable.dtype), 0, variable.dtype, "x"), variable.dtype)
        column = x.then(self._formula(operand, variable), operand.dtype)
        return list(preimage_thresholds(column, thresholds_around(points, operand.dtype))[0].tolist())

    def _formula(self, expr: Expr, variable: Expr) -> Formula:
        placeholder = node("variable", (), variable.dtype)
        (function,) = substitute([expr], {variable: placeholder})
        return Formula(function, placeholder, list(self._points[expr]), self._is_discrete[expr])


@dataclass(frozen=True)
class _Unused:
    """The tensor of a source that is only evaluated."""

    dtype: DType
    width: int = 1


def _is_monotone(expr: Expr, varying: Sequence[Expr]) -> bool:
    """Whether it is monotone between its breakpoints, while only the operands `varying` change."""
    if expr.op in ("where", "lookup"):
        return True
    if OPERATIONS[expr.op].breakpoints is None or len(varying) > 1 or varying[0].is_text:
        return False
    if expr.op in _COMPARISONS:
        return any(each.is_constant for each in expr.operands)
    if expr.op == "cast":
        is_clipped = varying[0].dtype.kind == "f" and expr.dtype.itemsize >= 4
        return expr.dtype.kind == "f" or is_clipped or np.can_cast(varying[0].dtype, expr.dtype)
    if expr.dtype.kind in "iu" and (expr.dtype != I64 or expr.op in WRAPPING_OPERATIONS):
        return False
    if len(expr.operands) == 1 or varying[0] is expr.operands[0]:
        return True
    if expr.op == "power":
        return expr.operands[0].is_constant and expr.operands[0].parameter > 0
    return expr.op in ("add", "subtract", "multiply") or (expr.op == "divide" and _has_no_negative_zero(varying[0]))


def _has_no_negative_zero(expr: Expr) -> bool:
    """A division tells -0.0 from 0.0, and no threshold can."""
    if expr.op == "cast":
        return expr.operands[0].dtype.kind != "f"
    return expr.op in ("add", "subtract") and any(each.is_constant and each.parameter for each in expr.operands)


def _breakpoints(expr: Expr, operand: Expr) -> list[Any]:
    """The values of `operand` at which `expr` may turn, jump or become NaN."""
    if expr.op == "lookup":
        return list(expr.parameter[0])
    if expr.op == "count_below":
        return list(expr.parameter)
    others = [each for each in expr.operands if each is not operand]
    if expr.op in _COMPARISONS:
        return [others[0].parameter]
    points = list(OPERATIONS[expr.op].breakpoints or ())
    if operand.dtype.kind != "f":
        return points
    largest = float(np.finfo(operand.dtype).max)
    if expr.op in ("floor_divide", "power"):
        return [-largest, 0, largest]
    if expr.op in _ARITHMETIC:
        is_finite = others[0].is_constant and abs(others[0].parameter) < np.inf
        if not is_finite or (others[0].parameter == 0 and expr.op in ("multiply", "divide")):
            return [-largest, 0, largest]
    return [0] if expr.op == "divide" and operand is expr.operands[1] else points
