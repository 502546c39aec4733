"""Puts the SHAP values of a model's tree models together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..frontend.context import Context
from ..frontend.contributions.origins import Origins
from ..frontend.contributions.terms import Term, emit_total, margin_of
from ..frontend.outputs import tensor_output
from ..ir.ensemble import Ensemble
from ..ir.table import Column, Source, Table
from ..onnx_utils.builder import Value
from ..program.predictions import Output
from ..utils.arrays import I64, Array, DType
from .tree_shap import emit_tree_shap


@dataclass(frozen=True, eq=False)
class Contributions:
    output: Output
    #: Of its columns, without the base value.
    names: Sequence[str]
    #: `[rows, outputs]`: what they add up to.
    margin: Value


def emit_contributions(context: Context, inputs: Table, input_names: Sequence[str]) -> Contributions:
    """For the whole model, after it has been converted on `inputs`."""
    margin, origins = margin_of(context, context.request.model), Origins(inputs, context.log.steps)
    read = (column.source for terms in margin for term in terms for column in term.trees.input.columns)
    sources = dict.fromkeys([*(column.source for column in inputs.columns), *map(origins.of, read)])
    listed = [source for source in sources if source.derived_from != ()]  # no tree splits on a constant
    position = {source: i for i, source in enumerate(listed)}
    parts = [
        reduce(Value.__add__, (_emit_term(term, origins, position, context.dtype) for term in terms))
        for terms in margin
    ]
    total, width = emit_total(margin), len(listed) + 1
    shape = [width] if total.width == 1 else [total.width, width]
    output = tensor_output("contributions", context.graph.concat(parts).reshape(-1, *shape), [None, *shape])
    return Contributions(output, origins.names(input_names, listed[len(inputs) :]), total)


def _emit_term(term: Term, origins: Origins, position: Mapping[Source, int], dtype: DType) -> Value:
    """`[rows, outputs * (columns + 1)]`"""
    trees, width = term.trees, len(position) + 1
    assert trees.folded is not None
    feature_of_column, features = _features_of(trees.ensemble)
    base_column = width - 1  # also takes the zeros of a constant feature
    columns = [tuple(position.get(origins.of(each.source), base_column) for each in feature) for feature in features]
    if all(len(each) == 1 for each in columns):
        values, base = emit_tree_shap(trees.folded, feature_of_column, np.array(columns, I64).ravel(), width)
    else:  # a feature that joins several columns is shared equally among them
        distinct = {each: i for i, each in enumerate(dict.fromkeys(columns))}
        target = np.array([distinct[each] for each in columns])
        values, base = emit_tree_shap(trees.folded, feature_of_column, target, len(distinct))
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
