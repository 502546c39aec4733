"""The outputs `reasons` and `reason_values`: the largest contributions of each row, by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import OptionError
from ...onnx_utils.builder import Value
from ...onnx_utils.control_flow import emit_never_empty, emit_smallest
from ...program.contributions import Contributions, Reasons
from ...program.program import Program
from ...utils.arrays import I32, I64, OBJECT
from ..segment_sum import emit_zero_columns

_DIRECTIONS = {"higher": 1, "lower": -1}


def define_reasons(program: Program, contributions: Contributions, reasons: Reasons) -> None:
    """A contribution of zero is no reason, so a row may end in "" and 0."""
    graph, count, width = reasons.values.graph, reasons.values.width, len(contributions.names)
    values, direction = _emit_explained_output(program, contributions, reasons.toward)
    values = emit_zero_columns(values.take(range(width)), 0, max(count - width, 0))
    sizes = values * direction if direction else values.emit("Abs")
    sizes = graph.where(sizes > 0, -sizes, 0)  # also for the NaN of a rejected row, which TopK cannot sort
    position = emit_never_empty(sizes, lambda rows: emit_smallest(rows, count)[1])
    is_reason = -sizes.gather_elements(position, axis=1) > 0
    names = np.array([*contributions.names, ""], OBJECT)
    graph.define(reasons.names, lambda: graph.where(is_reason, position, width).gather_from(names))
    graph.define(reasons.values, lambda: graph.where(is_reason, values.gather_elements(position, axis=1), 0))


def _emit_explained_output(program: Program, contributions: Contributions, toward: Any) -> tuple[Value, int]:
    """`[rows, columns + 1]` of the one output that gives the reasons, and the sign of those to keep, or 0 for all."""
    scores, n_outputs, width = contributions.scores, contributions.total.width, len(contributions.names) + 1
    classes = list(scores[0].classes) if len(scores) == 1 else [label for each in scores for label in each.favoured]
    known = [each for each in dict.fromkeys(classes) if each is not None]
    if n_outputs > 1 and len(classes if len(scores) == 1 else known) != n_outputs:
        raise OptionError(
            "it has a score for each of several targets, and the option 'reasons' needs one. Give that option to one "
            "target's model, as in options={id(model): {'reasons': 3}}, or use the option 'contributions'."
        )

    def emit_output(number: int) -> Value:
        return contributions.values.take(number * width + np.arange(width))

    toward = {str(each): each for each in known}.get(toward, toward)  # the command line has only text
    if toward in known:
        number = classes.index(toward)
        return (contributions.values, 1 if number else -1) if n_outputs == 1 else (emit_output(number), 1)
    if toward is not None and (toward not in _DIRECTIONS or n_outputs > 2):
        known += _DIRECTIONS if n_outputs <= 2 else ()
        raise OptionError(f"reasons_for={toward!r} is unknown for its score. Use one of {', '.join(map(repr, known))}.")
    if n_outputs <= 2:  # of two classes the second, as with a single margin
        return emit_output(n_outputs - 1), _DIRECTIONS.get(toward, 0)
    if program.label is not None and set(known) == set(np.asarray(program.classes).tolist()):
        predicted = _emit_position(program.label, classes)
    else:
        predicted = contributions.total.argmax()
    return contributions.values.gather_elements(predicted * width + np.arange(width), axis=1), 0


def _emit_position(label: Value, classes: Sequence[Any]) -> Value:
    column = label.reshape(-1, 1)
    if label.dtype == OBJECT:
        return label.graph.emit_string_codes(column, [str(each) for each in classes])
    return column.cast(I64).equal(np.array(classes, I64)).cast(I32).argmax()
