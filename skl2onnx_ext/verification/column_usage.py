"""The thresholds and categories that a model uses for each input column, found by a dry run of its export."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx import helper

from ..converters.model import options_of
from ..ir.column_ops import Lookup
from ..ir.ctr import Ctr
from ..ir.ensemble import Ensemble
from ..ir.table import Column
from ..onnx_utils.builder import Graph
from ..passes.folding.bisection import preimage_thresholds
from ..plugin.callback import make_context
from ..plugin.export import dry_run
from ..request.inputs import GraphInput, initial_types_of
from ..request.opsets import default_target
from ..request.skl2onnx_api import Request
from ..utils.arrays import OBJECT, Array


@dataclass
class ColumnUsage:
    #: For each threshold, the greatest input value that lies below it, in the column's own dtype.
    cuts: list[Array] = field(default_factory=list)
    #: The keys serve as an ordered set.
    categories: dict[Any, None] = field(default_factory=dict)
    is_categorical: bool = False


@dataclass(frozen=True)
class ModelUsage:
    #: By position. A column that no tree reads is absent.
    columns: Mapping[int, ColumnUsage]
    #: See `Ensemble.categories_by_column`.
    categories_by_column: Mapping[str, Sequence[Any] | None]


def column_usage(model: Any, sample: Any, categories: Mapping[Any, Sequence[Any]]) -> ModelUsage:
    """Reads the tree models even if the user has registered other converters for them."""
    request = Request(model, initial_types_of(sample))
    inputs = [
        GraphInput(name, helper.make_value_info(f"x{i}", declared.to_onnx_type()), declared)
        for i, (name, declared) in enumerate(request.initial_types)
    ]
    context = make_context(request, options_of(request), Graph.scratch(default_target()), inputs)
    table, log = dry_run(replace(context, use_custom_converters=False), sample, categories)
    position = {column.source: i for i, column in enumerate(table.columns)}
    usage: dict[int, ColumnUsage] = {}
    for ensemble in log.ensembles:
        for column, thresholds, codes in _conditions_by_column(ensemble):
            if column.source in position:
                _add_usage(usage.setdefault(position[column.source], ColumnUsage()), column, thresholds, codes)
    return ModelUsage(
        usage, {name: each for model in log.ensembles for name, each in model.categories_by_column.items()}
    )


def _conditions_by_column(ensemble: Ensemble) -> Iterator[tuple[Column, Array | None, Sequence[int]]]:
    """Each column that the trees read, its thresholds (None for an element of a CTR), and the codes in its sets."""
    splits, codes = ensemble.splits, dict[int, set[int]]()
    for split, members in splits.sets.items():
        codes.setdefault(int(splits.feature[split]), set()).update(members.tolist())
    for index in np.unique(splits.feature).tolist():
        column = ensemble.columns[index]
        if not isinstance(column, Ctr):
            yield column, np.unique(splits.threshold[splits.feature == index]), sorted(codes.get(index, ()))
    for tables in dict.fromkeys(column.tables for column in ensemble.columns if isinstance(column, Ctr)):
        yield from ((element, None, ()) for element in tables.elements)


def _add_usage(usage: ColumnUsage, column: Column, thresholds: Array | None, codes: Sequence[int]) -> None:
    lookup = next((op for op in column.ops if op.is_discrete), None)
    if isinstance(lookup, Lookup) and (lookup.values or column.source.dtype == OBJECT):
        usage.categories.update(dict.fromkeys(lookup.values))
        usage.is_categorical = True
    elif codes:
        usage.categories.update(dict.fromkeys(codes))
        usage.is_categorical = True
    else:
        usage.cuts.append(preimage_thresholds(column, thresholds)[0])
