"""What a model asks of each column of its input, found by following an export as far as the trees."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import helper

from ..converters.context import Context
from ..ir.column_ops import Lookup
from ..ir.ctr import Ctr
from ..ir.ensemble import Ensemble
from ..ir.table import Column
from ..onnx_utils.builder import Graph, Target
from ..passes.folding.bisection import preimage_thresholds
from ..request.inputs import GraphInput, emit_input_table, initial_types_of
from ..request.opsets import opset_limits
from ..request.options import Policy
from ..request.skl2onnx_api import Request
from ..utils.arrays import Array


@dataclass
class ColumnUsage:
    #: The greatest value on the low side of each threshold, in the column's own type.
    cuts: list[Array] = field(default_factory=list)
    levels: dict[Any, None] = field(default_factory=dict)
    is_categorical: bool = False


@dataclass(frozen=True)
class ModelUsage:
    #: By the position of the column.
    asked: Mapping[int, ColumnUsage]
    #: See `Ensemble.dtypes`.
    dtypes: Mapping[str, Sequence[Any] | None]


def column_usage(model: Any, sample: Any, categories: Mapping[Any, Sequence[Any]]) -> ModelUsage:
    names, types = (f"v{i}" for i in itertools.count()), initial_types_of(sample)
    graph = Graph(Target(*opset_limits(None), lambda op_type: True), lambda seed: next(names))
    inputs = [GraphInput(n, helper.make_value_info(f"x{i}", t.to_onnx_type()), t) for i, (n, t) in enumerate(types)]
    table = emit_input_table(graph, inputs, model, sample, categories)
    policy = Policy(model, None, lambda model: None)
    context = Context(graph, policy, Request(model, types), inputs, heeds_users=False)
    context.outputs(table)
    position = {column.source: i for i, column in enumerate(table.columns)}
    asked: dict[int, ColumnUsage] = {}
    for ensemble in context.ensembles:
        for column, edges, codes in _questions(ensemble):
            if column.source in position:
                _note(asked.setdefault(position[column.source], ColumnUsage()), column, edges, codes)
    return ModelUsage(asked, {name: levels for each in context.ensembles for name, levels in each.dtypes.items()})


def _questions(ensemble: Ensemble) -> list[tuple[Column, Array | None, Sequence[int]]]:
    tests, found = ensemble.tests, list[tuple[Column, Array | None, Sequence[int]]]()
    codes: dict[int, set[int]] = {}
    for split, members in tests.sets.items():
        codes.setdefault(int(tests.feature[split]), set()).update(members.tolist())
    for index in np.unique(tests.feature).tolist():
        column = ensemble.columns[index]
        if not isinstance(column, Ctr):
            found.append((column, np.unique(tests.threshold[tests.feature == index]), sorted(codes.get(index, ()))))
    tables = dict.fromkeys(column.counters for column in ensemble.columns if isinstance(column, Ctr))
    return found + [(element, None, ()) for counters in tables for element in counters.elements]


def _note(asked: ColumnUsage, column: Column, edges: Array | None, codes: Sequence[int]) -> None:
    lookup = next((op for op in column.ops if op.is_discrete), None)
    if isinstance(lookup, Lookup) and (lookup.values or column.source.dtype == object):
        asked.levels.update(dict.fromkeys(lookup.values))
        asked.is_categorical = True
    elif codes:
        asked.levels.update(dict.fromkeys(codes))
        asked.is_categorical = True
    else:
        asked.cuts.append(preimage_thresholds(column, edges)[0])
