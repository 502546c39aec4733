"""Declares the outputs, once the whole model has been converted."""

from typing import Any

import numpy as np

from ...errors import OptionError
from ...program.contributions import Contributions, Reasons
from ...program.estimator_tree import EstimatorNode
from ...program.inputs import ModelInputs
from ...program.predictions import Output
from ...utils.arrays import OBJECT
from ..context import Context
from ..outputs import tensor_output
from ..scores import emit_concat, emit_weighted_sum
from .linear import emit_linear_contributions
from .origins import Origins
from .scores import EXPLAINING_OPTIONS, scores_of


def declare_contributions(context: Context, inputs: ModelInputs) -> tuple[Contributions | None, list[Output]]:
    """Nothing if no option asks for them."""
    count, toward = int(_setting(context, "reasons") or 0), _setting(context, "reasons_for")
    if toward is not None and not count:
        raise OptionError("the option 'reasons_for' needs the option 'reasons', such as 3. Add that.")
    if (explained := _explained_node(context.options.root)) is None:
        return None, []
    graph, scores, origins = (
        context.graph,
        scores_of(context, explained.model),
        Origins(inputs.table, context.parts.steps),
    )
    read = [column.source for score in scores for term in score.terms for column in term.call.input.columns]
    sources = dict.fromkeys([*(column.source for column in inputs.table.columns), *map(origins.of, read)])
    listed = [source for source in sources if source.derived_from != ()]  # a constant explains nothing
    position = {source: i for i, source in enumerate(listed)}
    column_of = {source: position[origins.of(source)] for source in read if origins.of(source) in position}
    sums = [emit_weighted_sum([t.call.margin for t in s.terms], np.array([t.weight for t in s.terms])) for s in scores]
    total, width, outputs, reasons = emit_concat(sums), len(listed) + 1, [], None
    values = graph.declare(context.dtype, total.width * width)
    if any(node.options.get("contributions") for node in context.options.nodes):
        shape = [width] if total.width == 1 else [total.width, width]
        outputs.append(tensor_output("contributions", values.reshape(-1, *shape), [None, *shape]))
    if count:
        reasons = Reasons(toward, graph.declare(OBJECT, count), graph.declare(context.dtype, count))
        outputs += [tensor_output("reasons", reasons.names), tensor_output("reason_values", reasons.values)]
    names = origins.names(inputs.column_names, listed[inputs.width :])
    linear = emit_linear_contributions(context, scores, column_of, width)
    return Contributions(scores, total, names, column_of, values, linear, reasons), outputs


def _setting(context: Context, name: str) -> Any:
    """The innermost."""
    return next(
        (each for node in reversed(context.options.nodes) if (each := node.explicit.get(name)) is not None), None
    )


def _explained_node(node: EstimatorNode) -> EstimatorNode | None:
    """The innermost that holds all estimators to which the user has given one of the options."""
    below = [found for child in node.children if (found := _explained_node(child))]
    if len(below) == 1:
        return below[0]
    return node if below or any(map(node.explicit.get, EXPLAINING_OPTIONS)) else None
