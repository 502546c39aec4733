"""Puts the SHAP values of a model's tree models together."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..ir.ensemble import Ensemble
from ..ir.table import Column
from ..onnx_utils.builder import Value
from ..program.parts import Contributions, Term
from ..utils.arrays import I64, Array
from .folded_ensemble import FoldedEnsemble
from .tree_shap import emit_tree_shap
from .trees import LoweredTrees


def emit_contributions(contributions: Contributions, lowered: Sequence[LoweredTrees]) -> Value:
    folded = {each.call: each.folded for each in lowered if not each.call.plans}
    parts = [
        reduce(Value.__add__, (_emit_term(term, folded[term.trees], contributions) for term in terms))
        for terms in contributions.terms
    ]
    return contributions.values.graph.concat(parts)


def _emit_term(term: Term, folded: FoldedEnsemble, contributions: Contributions) -> Value:
    """`[rows, outputs * (columns + 1)]`"""
    trees, width, dtype = term.trees, len(contributions.names) + 1, contributions.values.dtype
    feature_of_column, features = _features_of(trees.ensemble)
    base_column = width - 1  # also takes the zeros of a constant feature
    columns = [tuple(contributions.column_of.get(each.source, base_column) for each in feature) for feature in features]
    if all(len(each) == 1 for each in columns):
        values, base = emit_tree_shap(folded, feature_of_column, np.array(columns, I64).ravel(), width)
    else:  # a feature that joins several columns is shared equally among them
        distinct = {each: i for i, each in enumerate(dict.fromkeys(columns))}
        target = np.array([distinct[each] for each in columns])
        values, base = emit_tree_shap(folded, feature_of_column, target, len(distinct))
        values = values @ np.array([np.bincount(each, minlength=width) / len(each) for each in distinct])
    last = np.arange(len(base) * width) % width == base_column
    result = values.cast(dtype).reshape(-1, len(last))
    if trees.offset is not None:
        base, repeated = base - trees.ensemble.default_offset, trees.offset.take(np.arange(len(last)) // width)
        result = result + result.graph.where(result.graph.constant(last), repeated.cast(dtype), 0)
    return (result + np.where(last, np.repeat(base, width), 0)) * float(term.weight)


def _features_of(ensemble: Ensemble) -> tuple[Array, list[list[Column]]]:
    """The feature of each of the ensemble's columns, and the library's input columns that each feature stands for."""
    library_columns = ensemble.library_columns or [
        {i: column} for i, column in enumerate(ensemble.columns) if isinstance(column, Column)
    ]
    features = {frozenset(each): list(each.values()) for each in library_columns}
    number = {key: i for i, key in enumerate(features)}
    return np.array([number[frozenset(each)] for each in library_columns]), list(features.values())
