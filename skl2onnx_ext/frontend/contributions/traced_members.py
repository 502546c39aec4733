"""Which of the models that traced code calls make up its score, and with what weights.

Each expression gets the blend of models that it is a function of. Sums and constant factors change a blend, and any
other operation keeps it. An operation on different blends, such as the product of two models, has none.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...ir.expressions.expr import Expr, in_order

_TRANSFORMS = ("transform", "inverse_transform")


@dataclass(frozen=True)
class _Blend:
    #: By the id of each model. Empty where there is no one blend.
    weights: Mapping[int, float]
    #: A hash of the other operations since the call. Only results that have been treated alike can be averaged.
    treatment: Hashable = None

    @property
    def shares(self) -> frozenset[tuple[int, float]]:
        total = sum(self.weights.values())
        has_one_sign = all(each * total > 0 for each in self.weights.values())
        return frozenset((key, round(each / total, 12)) for key, each in self.weights.items() if has_one_sign)

    def times(self, factor: float) -> _Blend:
        return replace(self, weights={key: each * factor for key, each in self.weights.items()})


def members_of_code(results: Sequence[Expr]) -> list[tuple[Any, float]]:
    """Each model with its weight. Empty unless those results that blend all its models do so in one way."""
    blends, models, reads_inputs = dict[Expr, _Blend](), dict[int, Any](), set[Expr]()
    for expr in in_order(results):
        has_inputs = expr.op == "input" or not reads_inputs.isdisjoint(expr.operands)
        # A model that is given only the results of others, as a calibrator is, is a function of their score.
        if expr.op == "call" and has_inputs and expr.parameter.method not in _TRANSFORMS:
            models[id(expr.parameter.estimator)] = expr.parameter.estimator
            blends[expr] = _Blend({id(expr.parameter.estimator): 1})
            continue
        if has_inputs:
            reads_inputs.add(expr)
        is_zero = expr.op == "multiply" and any(each.is_constant and not each.parameter for each in expr.operands)
        if not is_zero and not blends.keys().isdisjoint(expr.operands):
            blends[expr] = _blend_of(expr, blends)
    found = [blends[each] for each in results if each in blends]
    used = {key for each in found for key in each.weights} if all(each.weights for each in found) else set(models)
    complete = {each.shares: each for each in found if each.shares and each.weights.keys() == used}
    return [(models[key], each) for key, each in complete.popitem()[1].weights.items()] if len(complete) == 1 else []


def _blend_of(expr: Expr, blends: Mapping[Expr, _Blend]) -> _Blend:
    """At least one operand has a blend."""
    given = [blends[each] for each in expr.operands if each in blends]
    last, constants = given[-1], [each.parameter for each in expr.operands if each.is_constant]
    if expr.op == "cast" or (expr.op == "add" and constants):
        return last
    if expr.op == "multiply" and constants:
        return last.times(constants[0])
    if expr.op == "divide" and expr.operands[1].is_constant and constants[0]:
        return last.times(1 / constants[0])
    if expr.op == "add" and len(given) == 2 and all(e.weights and e.treatment == last.treatment for e in given):
        keys = dict.fromkeys([*given[0].weights, *last.weights])
        return replace(last, weights={key: sum(each.weights.get(key, 0) for each in given) for key in keys})
    if len({each.shares for each in given}) > 1 or not last.shares:
        return _Blend({})
    if expr.op == "where" and expr.operands[0] in blends:  # as where a sum skips missing values
        return last
    total, others = sum(last.weights.values()), tuple(None if each in blends else each for each in expr.operands)
    return replace(last.times(1 / total), treatment=hash((expr.op, _setting_of(expr), others, total, last.treatment)))


def _setting_of(expr: Expr) -> Hashable:
    """Each fold may have its own calibrator, and a booster's only result is the last one of `predict_proba`."""
    if expr.op == "result":
        return len(expr.operands[0].parameter.results) - expr.parameter
    return None if expr.op == "call" else expr.parameter
