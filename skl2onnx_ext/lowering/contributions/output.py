"""Puts the SHAP values of a score's tree models and linear models together."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ...ir.table import Column
from ...onnx_utils.builder import Value
from ...program.contributions import Contributions
from ...program.parts import TreeCall
from ...utils.arrays import Array
from ..linear import emit_linear
from ..trees import LoweredTrees
from .call import emit_shap_values
from .forests import ShapForest


def emit_contributions(contributions: Contributions, lowered: Sequence[LoweredTrees]) -> Value:
    """`[rows, outputs * (columns + 1)]`"""
    dtype, constants = contributions.values.dtype, np.zeros((contributions.total.width, len(contributions.names) + 1))
    parts = _emit_trees(contributions, lowered, constants[:, -1])
    if contributions.linear is not None:
        parts.append(contributions.linear.values)
        constants += contributions.linear.shift
    for first, term in contributions.terms:
        if isinstance(call := term.call, TreeCall) and call.offset is not None:
            assert call.ensemble.default_offset is not None
            outputs = first + np.arange(call.offset.width)
            constants[outputs, -1] -= call.ensemble.default_offset * term.weight
            placed = np.zeros((call.offset.width, *constants.shape))
            placed[outputs - first, outputs, -1] = term.weight
            is_base, repeated = placed.any(axis=0).ravel(), call.offset.take(placed.argmax(axis=0).ravel())
            parts.append(repeated.graph.where(repeated.graph.constant(is_base), repeated * term.weight, 0))
    widest = np.result_type(dtype, *(each.dtype for each in parts))
    return (reduce(Value.__add__, (each.cast(widest) for each in parts)) + constants.ravel()).cast(dtype)


def _emit_trees(contributions: Contributions, lowered: Sequence[LoweredTrees], base: Array) -> list[Value]:
    """Their values, unless there are no trees. Their expected values are added to `base`."""
    width = len(contributions.names) + 1
    targets: dict[tuple[int, ...], int] = {(i,): i for i in range(width)}

    def target_of(feature: Sequence[Column]) -> int:
        """The base value also takes the zeros of a constant feature."""
        return targets.setdefault(
            tuple(contributions.column_of.get(e.source, width - 1) for e in feature), len(targets)
        )

    of_call = {each.call: each for each in lowered}
    forests = [
        ShapForest.of(of_call[term.call].folded, term.weight, first, target_of)
        for first, term in contributions.terms
        if isinstance(term.call, TreeCall)
    ]
    if not forests:
        return []
    for each in forests:
        base[each.first_output : each.first_output + len(each.base)] += each.base
    values = emit_shap_values(forests, len(base), len(targets))
    if len(targets) > width:  # a feature that joins several columns is shared equally among them
        shares = np.array([np.bincount(each, minlength=width) / len(each) for each in targets])
        values = emit_linear(values.reshape(-1, len(targets)), shares).reshape(-1, len(base) * width)
    return [values]
