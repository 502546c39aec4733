"""What a model makes of each of its input columns: its categories, its vocabulary, and the steps that read it."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..frontend.sample import as_source_values
from ..ir.categories import is_missing
from ..ir.column_ops import Cast, Lookup, Op, Replace
from ..ir.ensemble import Ensemble
from ..ir.expressions.expr import Expr, evaluate, in_order, inputs_of
from ..ir.expressions.formula import Formula
from ..ir.missing_text import EMPTY_TEXT, NAN_TEXT, NONE_TEXT, RESERVED, Respell, spelled
from ..ir.table import Column, Source
from ..lowering.missing_texts import missing_texts
from ..onnx_utils.contract import MissingTexts
from ..probing.data import columns_of
from ..program.program import CategoriesByColumn, Program
from ..utils.arrays import OBJECT, Array
from .evaluation import meets_in_graph


@dataclass
class ColumnUsage:
    #: The keys serve as an ordered set.
    categories: dict[Any, None] = field(default_factory=dict)
    #: The terms of the text vectorizers that read it.
    vocabulary: list[str] = field(default_factory=list)
    #: Other values that the user's own code may treat specially.
    examples: dict[Any, None] = field(default_factory=dict)
    ordinary_examples: Sequence[Any] = ()
    #: How its missing and empty text travel.
    texts: MissingTexts = field(default_factory=MissingTexts)
    #: The paths of the steps that read it. Columns with the same steps mostly accept the same values.
    steps: dict[str, None] = field(default_factory=dict)

    def as_sent(self, values: Any) -> Array:
        """Text as the file gets it."""
        sent = dict(zip((NAN_TEXT, NONE_TEXT, EMPTY_TEXT, "nan"), self.texts, strict=False))
        texts = (self.texts.null if each is pd.NA else sent.get(text := spelled(each), text) for each in values)
        return np.array([each or "" for each in texts], OBJECT)


@dataclass(frozen=True)
class ModelUsage:
    #: One for each input column.
    columns: Sequence[ColumnUsage]
    position: Mapping[Source, int] = field(default_factory=dict)
    ensembles: Sequence[Ensemble] = ()
    #: Conditions on the input columns under which Python rejects a row.
    rejections: Sequence[Expr] = ()
    #: Those under which the file cannot read a row that Python may accept.
    unreadable: Sequence[Expr] = ()
    #: Those under which a row changes the dtype of its batch, and so the results of the other rows.
    changes_batch: Sequence[Expr] = ()
    categories_by_column: CategoriesByColumn = field(default_factory=dict)
    #: The largest integer that the file's matrix holds exactly, if it has one.
    max_integer: int | None = None
    #: `[rows]`: those that a value inside the file shows to be unreadable. It runs the graph, so ask only for few.
    is_found_unreadable: Callable[[Any], Array] = lambda X: np.zeros(X.shape[0], bool)
    #: See `FunctionFacts`.
    catches_errors: bool = False

    def is_incomparable(self, X: Any) -> Array:
        """`[rows]`: those that the file cannot read, or that change the results of other rows."""
        found = [self.meets([*self.unreadable, *self.changes_batch], X)]
        if self.max_integer is not None:
            integers = [np.asarray(each) for each in columns_of(X) if each.dtype.kind in "iu"]
            found += [(each > self.max_integer) | (each < -self.max_integer) for each in integers]
        return np.asarray(np.any(found, axis=0))

    def meets(self, conditions: Sequence[Expr], X: Any) -> Array:
        """`[rows]`: whether any of the conditions holds."""
        found = self.evaluate(conditions, X) if inputs_of(conditions) else []
        return np.asarray(np.any([np.zeros(X.shape[0], bool), *found], axis=0))

    def evaluate(self, exprs: Sequence[Expr], X: Any) -> list[Array]:
        """They read input columns."""
        columns = columns_of(X)

        def values_of(column: Column) -> Array:
            values, dtype = columns[i := self.position[column.source]], column.source.dtype
            return column(self.columns[i].as_sent(values) if dtype == OBJECT else as_source_values(values, dtype))

        return evaluate(exprs, {leaf: values_of(leaf.parameter) for leaf in inputs_of(exprs)})


def usage_of(program: Program) -> ModelUsage:
    table = program.inputs.table
    position = {column.source: i for i, column in enumerate(table.columns)}
    texts = missing_texts(program)
    usage = {source: ColumnUsage(texts=texts.get(source, MissingTexts())) for source in position}
    for column in table.columns:
        usage[column.source].categories.update(dict.fromkeys(_as_file_categories(column)))
    for step in program.steps:
        for source in {column.source for column in step.input.columns} & usage.keys():
            usage[source].steps[step.node.path] = None
            usage[source].vocabulary += step.entry.vocabulary(step.node.model)
    for column in program.columns:
        if (each := usage.get(column.source)) is not None:
            each.categories.update(dict.fromkeys(categories_of(column)))
    for ensemble in program.ensembles.values():
        for column, codes in _codes_in_sets(ensemble):
            if column.source in usage and not any(op.is_discrete for op in column.ops):
                usage[column.source].categories.update(dict.fromkeys(codes))
    _add_traced_values(usage, program, {column.source for column in table.columns if column.categories is not None})
    for each in usage.values():
        for values, special in product((each.categories, each.examples), ("", *RESERVED)):
            values.pop(special, None)
    sources = {column.source for column in program.columns}
    position |= {each: position[each.near_copy_of] for each in sources if each.near_copy_of in position}
    plain = [each for each in program.rejections if _reads_only(each.condition, position)]
    computed = [
        each.condition
        for each in program.rejections
        if each.is_unreadable
        and not _reads_only(each.condition, position)
        and not any(leaf.parameter.source.dtype == OBJECT for leaf in inputs_of([each.condition]))
    ]
    return ModelUsage(
        list(usage.values()),
        position,
        list(program.ensembles.values()),
        rejections=[each.condition for each in plain if not each.is_unreadable],
        unreadable=[each.condition for each in plain if each.is_unreadable],
        changes_batch=[e for code in program.traced_code for e in code.changes_batch if _reads_only(e, position)],
        categories_by_column=program.categories_by_column,
        is_found_unreadable=partial(meets_in_graph, program, computed),
        catches_errors=bool(program.function and program.function.catches_errors),
    )


def _add_traced_values(usage: Mapping[Source, ColumnUsage], program: Program, categorical: Container[Source]) -> None:
    """The categories of text that the code has computed are also tried as the text that it starts from.

    In the `categorical` sources they are only examples, because code that adds a category raises if it is there.
    """
    traced = [pair for code in program.traced_code for pair in code.examples.items()]
    for column, examples in traced:
        if (
            (each := usage.get(column.source)) is None
            or column.unsupported_dtype
            or (column.ops and column.source.dtype != OBJECT)
        ):
            continue
        if column.is_unchanged and examples.categories:
            each.categories.update(dict.fromkeys([*examples.categories, *column.source.observed_categories()]))
        if column.is_text:
            each.ordinary_examples = [text for text in examples.ordinary if EMPTY_TEXT not in text]
            dirty = [text for text in examples.dirty if EMPTY_TEXT not in text]
            each.examples.update(dict.fromkeys([*each.ordinary_examples, *dirty]))
    dates = {column.source for column, examples in traced if examples.is_date}
    made = [pair for code in program.traced_code for pair in code.columns.items()]
    texts_in = {
        column.source: [each.source for each in inputs if each.is_text]
        for column, inputs in reversed(made)
        if column.is_text and inputs
    }
    for column in program.columns:
        keys = [key for op in column.ops if isinstance(op, Lookup) for key in op.values if isinstance(key, str)]
        for source in texts_in.get(column.source, ()):
            if source is column.source and source in usage and source not in categorical:
                usage[source].categories.update(dict.fromkeys(keys))
            elif source in usage and source not in dates:
                usage[source].examples.update(dict.fromkeys([*keys, *map(str.upper, keys[:2])]))


def _reads_only(expr: Expr, sources: Container[Source]) -> bool:
    return all(
        each.parameter.source in sources if each.op == "input" else each.op not in ("call", "refused")
        for each in in_order([expr])
    )


def categories_of(column: Column) -> list[Any]:
    """The source values that the column looks up, if it does so before any arithmetic."""
    first = next((op for op in column.ops if not _keeps_whole_numbers(op)), None)
    return list(first.values) if isinstance(first, Lookup) else []


def _keeps_whole_numbers(op: Op) -> bool:
    is_floor = isinstance(op, Formula) and op.expr.op == "floor" and op.expr.operands == (op.variable,)
    return is_floor or isinstance(op, Cast | Replace | Respell)


def _as_file_categories(column: Column) -> list[Any]:
    """Those of an input column's `category` dtype or of the option, as the file takes them."""
    present = [each for each in column.categories or () if not is_missing(each)]
    return (
        [str(each) for each in present] if column.is_text else [each for each in present if not isinstance(each, str)]
    )


def _codes_in_sets(ensemble: Ensemble) -> Iterator[tuple[Column, list[int]]]:
    codes: dict[int, set[int]] = {}
    for split, members in ensemble.splits.sets.items():
        codes.setdefault(int(ensemble.splits.feature[split]), set()).update(members.tolist())
    for feature, members_of_feature in codes.items():
        if isinstance(column := ensemble.columns[feature], Column):
            yield column, sorted(members_of_feature)
