"""Declares the output, once the whole model has been converted."""

from ...program.inputs import ModelInputs
from ...program.parts import Contributions
from ...program.predictions import Output
from ..context import Context
from ..outputs import tensor_output
from .origins import Origins
from .terms import emit_total, margin_of


def declare_contributions(context: Context, inputs: ModelInputs) -> tuple[Contributions, Output]:
    margin, origins = margin_of(context, context.request.model), Origins(inputs.table, context.parts.steps)
    read = [column.source for terms in margin for term in terms for column in term.trees.input.columns]
    sources = dict.fromkeys([*(column.source for column in inputs.table.columns), *map(origins.of, read)])
    listed = [source for source in sources if source.derived_from != ()]  # no tree splits on a constant
    position = {source: i for i, source in enumerate(listed)}
    column_of = {source: position[origins.of(source)] for source in read if origins.of(source) in position}
    total, width = emit_total(margin), len(listed) + 1
    values = context.graph.declare(context.dtype, total.width * width)
    names = origins.names(inputs.column_names, listed[inputs.width :])
    shape = [width] if total.width == 1 else [total.width, width]
    output = tensor_output("contributions", values.reshape(-1, *shape), [None, *shape])
    return Contributions(margin, total, names, column_of, values), output
