"""The nodes that give a row no answer where Python gives none.

    is_clean = a test of the whole batch, which is cheap and may raise a false alarm
    outputs = If(is_clean, the outputs as they are,
                 else test each row, fail with the cause, and give the rejected rows no answer)

See `onnx_utils/rejections.py` for how a node fails. The model's own nodes run for every row, so they must not fail.
The extra outputs get an If of their own, so that a caller who drops those also drops the nodes that compute them.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial, reduce

import numpy as np
from onnx import helper

from ...ir.expressions.expr import Expr
from ...onnx_utils.builder import Value
from ...onnx_utils.control_flow import emit_branches
from ...onnx_utils.rejections import BY_INDEX, PREFIX, all_labels
from ...passes.guards import Guard, fold_rejections
from ...program.parts import Rejection
from ...program.predictions import Output
from ...program.program import Program
from ...serving.outputs import EXTRA_OUTPUTS
from ...utils.arrays import F32, F64, I64, Array, group_by
from ..features.computed_columns import ColumnMaker
from .outputs import Shape, emit_unanswered, tensors_with_rows, with_tensors
from .row_tests import emit_row_tests

_MAX_NAMED_COLUMNS = 32


def emit_guarded_outputs(program: Program, rejections: Sequence[Rejection]) -> Sequence[Output]:
    """The program's outputs themselves if no row can meet any of the conditions."""
    if not (guards := _guards_of(program, rejections)):
        return program.outputs
    graph, labels = program.graph, all_labels(program.classes)
    main = tensors_with_rows([each for each in program.outputs if each.role not in EXTRA_OUTPUTS])
    names = [each.name for each in main]
    extra = {value: shape for value, shape in tensors_with_rows(program.outputs).items() if value.name not in names}
    tests = emit_row_tests(guards, names, program.root.precision.working_dtype(F64))

    def emit_checked(shapes: Mapping[Value, Shape]) -> list[Value]:
        flags = graph.concat([test.emit_flags() for test in tests])
        is_rejected = _emit_rejected(program, flags, [guard for test in tests for guard in test.guards]) > 0
        return [emit_unanswered(value, shape, is_rejected, labels) for value, shape in shapes.items()]

    if graph.target.allows("If"):
        is_clean, results = reduce(Value.__and__, [test.is_clean for test in tests]), []
        for own in filter(None, (main, extra)):
            results += emit_branches(is_clean, partial(list, own), partial(emit_checked, own), list(own.values()))
    else:
        results = emit_checked(main | extra)
    outputs = with_tensors(program.outputs, {old.name: new for old, new in zip(main | extra, results, strict=True)})
    graph.sort_nodes()
    return outputs


def _guards_of(program: Program, rejections: Sequence[Rejection]) -> list[Guard]:
    def no_sample(expr: Expr, n_rows: int | None) -> Array:
        return np.zeros(0, expr.dtype)

    if not rejections:
        return []
    widest = program.root.precision.working_dtype(F64)
    maker = ColumnMaker(program.inputs.table.columns[0], widest, program.root.label, no_sample)
    columns = [maker.column(each.condition, "condition") for each in rejections]
    return fold_rejections(
        (column, each.message, each.drops_row) for column, each in zip(columns, rejections, strict=True)
    )


def _emit_rejected(program: Program, flags: Value, guards: Sequence[Guard]) -> Value:
    """`[rows, 1]`, positive for a rejected row. `flags` has a column of zeros and ones for each guard."""
    graph, dropping = flags.graph, [i for i, guard in enumerate(guards) if guard.drops_row]
    total = flags.sum()
    if program.root.options.get("on_invalid") == "nan" or len(dropping) == len(guards):
        return total
    if dropping:  # a row that Python has dropped cannot make it raise
        flags = graph.where(flags.take(dropping).sum() > 0, 0, flags)
    results = []
    for cause, positions in _by_cause(guards).items():
        own = flags.take(positions)
        if BY_INDEX in cause:
            own = own * np.array([guards[i].source.index + 1 for i in positions])
        index = (own if len(positions) == 1 else own.max()).cast(I64)
        names = [graph.constant([0], I64).name, index.name]
        results.append(graph.append(helper.make_node("Gather", names, [graph.name()], PREFIX + cause), I64, 1))
    # A runtime that does not check its indices goes on, and still gives the row no answer.
    return total + graph.concat(results).cast(F32).sum()


def _by_cause(guards: Sequence[Guard]) -> Mapping[str, list[int]]:
    """The positions of the guards that fail the run. Many columns without names share a cause, and so a node."""
    causes = {i: "; or ".join(dict.fromkeys(each.causes)) for i, each in enumerate(guards) if not each.drops_row}
    shared = {i: cause.replace(f"column '{guards[i].source.index}'", BY_INDEX) for i, cause in causes.items()}
    counts = Counter(shared.values())
    return group_by(causes, lambda i: shared[i] if counts[shared[i]] > _MAX_NAMED_COLUMNS else causes[i])
