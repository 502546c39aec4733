"""What a model makes of each of its input columns: its categories, its vocabulary, and the steps that read it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..converters.context import ConversionLog
from ..ir.categories import is_missing
from ..ir.column_ops import Cast, Function, Lookup, MissingTextIs, Op, Replace
from ..ir.ctr import Ctr
from ..ir.ensemble import Ensemble
from ..ir.table import Column, Source, Table
from .conversion import Conversion


@dataclass
class ColumnUsage:
    #: The keys serve as an ordered set.
    categories: dict[Any, None] = field(default_factory=dict)
    #: The terms of the text vectorizers that read it.
    vocabulary: Sequence[str] = ()
    #: How Python spells a missing value of this column.
    missing: Any = np.nan
    #: The paths of the steps that read it. Columns with the same steps mostly accept the same values.
    steps: dict[str, None] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelUsage:
    #: One for each input column.
    columns: Sequence[ColumnUsage]
    position: Mapping[Source, int] = field(default_factory=dict)
    ensembles: Sequence[Ensemble] = ()

    @property
    def categories_by_column(self) -> dict[str, Sequence[Any] | None]:
        """See `Ensemble.categories_by_column`."""
        return {name: each for ensemble in self.ensembles for name, each in ensemble.categories_by_column.items()}


def usage_of(conversion: Conversion) -> ModelUsage:
    log, table = conversion.context.log, conversion.table
    position = {column.source: i for i, column in enumerate(table.columns)}
    usage = {source: ColumnUsage(vocabulary=log.vocabularies.get(source, ())) for source in position}
    for column in table.columns:
        usage[column.source].categories.update(dict.fromkeys(_as_file_categories(column)))
    for step in log.steps:
        for source in {column.source for column in step.input.columns} & usage.keys():
            usage[source].steps[step.node.path] = None
    for column in _all_columns(log):
        if (each := usage.get(column.source)) is not None:
            each.categories.update(dict.fromkeys(categories_of(column)))
            each.missing = next((op.marker for op in column.ops if isinstance(op, MissingTextIs)), each.missing)
    for ensemble in log.ensembles.values():
        for column, codes in _codes_in_sets(ensemble):
            if column.source in usage and not any(op.is_discrete for op in column.ops):
                usage[column.source].categories.update(dict.fromkeys(codes))
    for each in usage.values():
        each.categories.pop("", None)
    return ModelUsage(list(usage.values()), position, list(log.ensembles.values()))


def categories_of(column: Column) -> list[Any]:
    """The source values that the column looks up, if it does so before any arithmetic."""
    first = next((op for op in column.ops if not _keeps_whole_numbers(op)), None)
    return list(first.values) if isinstance(first, Lookup) else []


def _keeps_whole_numbers(op: Op) -> bool:
    return isinstance(op, Cast | Replace | MissingTextIs) or (isinstance(op, Function) and op.function is np.floor)


def _as_file_categories(column: Column) -> list[Any]:
    """Those of an input column's `category` dtype or of the option, as the file takes them."""
    present = [each for each in column.categories or () if not is_missing(each)]
    return (
        [str(each) for each in present] if column.is_text else [each for each in present if not isinstance(each, str)]
    )


def _all_columns(log: ConversionLog) -> Iterator[Column]:
    for step in log.steps:
        yield from step.result.columns if isinstance(step.result, Table) else ()
    for ensemble in log.ensembles.values():
        yield from (column for column in ensemble.columns if isinstance(column, Column))
        for tables in dict.fromkeys(column.tables for column in ensemble.columns if isinstance(column, Ctr)):
            yield from tables.elements


def _codes_in_sets(ensemble: Ensemble) -> Iterator[tuple[Column, list[int]]]:
    codes: dict[int, set[int]] = {}
    for split, members in ensemble.splits.sets.items():
        codes.setdefault(int(ensemble.splits.feature[split]), set()).update(members.tolist())
    for feature, members_of_feature in codes.items():
        if isinstance(column := ensemble.columns[feature], Column):
            yield column, sorted(members_of_feature)
