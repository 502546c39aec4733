"""The input contract of a `Program`: what the file takes in each column, so that it reads what Python would."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ..ir.column_ops import Lookup
from ..ir.date_use import DateUse
from ..ir.expressions.expr import inputs_of
from ..ir.missing_text import RESERVED, Respell
from ..ir.table import Column, Source
from ..onnx_utils.contract import ColumnContract, ColumnKind
from ..onnx_utils.input_columns import texts_looked_up, values_read
from ..program.program import Program
from ..utils.arrays import OBJECT
from ..utils.class_names import isinstance_by_name
from ..utils.dates import zone_name
from .missing_texts import missing_texts
from .sparse_contract import sparse_values


def contract_of(program: Program) -> list[ColumnContract]:
    """For each input column. The trees must have been lowered."""
    used, categories, dates = _used_columns(program), _categories(program), _date_uses(program)
    contract, texts = [], missing_texts(program)
    absent_entry, stored_zero = sparse_values(program)
    common = ColumnContract(absent_entry=absent_entry, stored_zero=stored_zero)
    for i, column in enumerate(program.inputs.table.columns):
        source = column.source
        each = replace(common, kind=_kind_of(column, i in program.inputs.objects), used=i in used)
        use = dates.get(source, DateUse())
        if column.is_text and each.used:
            known = categories[source] - {"", *RESERVED}
            if use.formats:  # the parser looks up the words for a missing date
                known = {text for text in known if text.lower() not in ("nat", "nan")}
            date_format = min(use.formats) if len(use.formats) == 1 else None
            each = replace(each, categories=tuple(sorted(known)), missing=texts[source], date_format=date_format)
        elif each.kind is ColumnKind.DATE and each.used:
            each = _with_zone(each, zone_name(source.sample_dtype), use)
        contract.append(each)
    return contract


def _kind_of(column: Column, holds_objects: bool) -> ColumnKind:
    if holds_objects:
        return ColumnKind.ANY
    if column.is_text:
        return ColumnKind.TEXT
    kinds = {"dates": ColumnKind.DATE, "durations": ColumnKind.DURATION}
    return kinds.get(column.unsupported_dtype or "", ColumnKind.NUMBER)


def _with_zone(contract: ColumnContract, zone: str | None, use: DateUse) -> ColumnContract:
    if use == DateUse(assumes_utc=True):
        return replace(contract, zone="UTC", reads_instant=True, assumes_utc=True)
    return replace(contract, zone=zone, reads_clock=use.reads_clock, reads_instant=use.reads_instant or use.assumes_utc)


def _used_columns(program: Program) -> set[int]:
    """Those that the graph reads, and those that reach a tree model, even if it never splits on them."""
    columns = [column for call in program.trees for column in call.input.columns]
    columns += [leaf.parameter for leaf in inputs_of([each.condition for each in program.rejections])]
    sources = _with_origins(column.source for column in columns)
    tensors = [getattr(source.tensor, "name", "") for source in sources if source.derived_from is None]
    roots = [*(each.value.name for each in program.outputs), *tensors]
    read = values_read(program.graph.live_nodes(roots)[0], roots)
    used = {i for name, positions in program.inputs.positions.items() if name in read for i in positions}
    return used | {i for i, column in enumerate(program.inputs.table.columns) if column.source in sources}


def _with_origins(sources: Iterable[Source]) -> set[Source]:
    found, pending = set[Source](), list(sources)
    while pending:
        if (source := pending.pop()) not in found:
            found.add(source)
            pending += source.derived_from or ()
    return found


def _categories(program: Program) -> dict[Source, set[str]]:
    """Also those that the file treats like unseen text, so that a reader of a CSV can tell NA from a missing value."""
    inputs, found = program.inputs.table.columns, defaultdict[Source, set[str]](set)
    if not any(column.is_text for column in inputs):
        return found

    def add(column: Column, values: Iterable[object]) -> None:
        """What a function makes of the text is no category of the input, but the input may well hold it unchanged."""
        texts = [each for each in values if isinstance(each, str)]
        for source in _with_origins([column.source]) if texts else ():
            found[source].update(texts)

    for column in [*inputs, *program.columns]:
        if column.source.dtype == OBJECT:
            add(column, next((op.values for op in column.ops if isinstance(op, Lookup)), ()))
            add(column, (old for op in column.ops if isinstance(op, Respell) for old in op.new if old != "nan"))
    for column in inputs:
        add(column, () if column.categories is None else column.categories)
    for column, examples in (pair for code in program.traced_code for pair in code.examples.items()):
        add(column, examples.categories)
    for step in program.steps:
        if isinstance_by_name(model := step.node.model, "sklearn.OneHotEncoder"):
            for column, known in zip(step.input.aligned_with(model).columns, model.categories_, strict=False):
                add(column, known)  # it has no output for a category that it drops
    if program.delegated:
        graph, positions = program.graph, program.inputs.positions
        texts = {name: each for name, each in positions.items() if inputs[each[0]].source.tensor.dtype == OBJECT}
        for i, keys in texts_looked_up(*graph.live_nodes([each.value.name for each in program.outputs]), texts).items():
            add(inputs[i], keys)
    return found


def _date_uses(program: Program) -> dict[Source, DateUse]:
    uses = defaultdict[Source, DateUse](DateUse)
    for column, use in (pair for code in program.traced_code for pair in code.date_uses.items()):
        uses[column.source] = uses[column.source].joined(use)
    return uses
