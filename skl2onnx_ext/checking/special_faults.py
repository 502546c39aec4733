"""Special values for which the export's check finds the file wrong, and which the file then rejects.

No description foresees all that other libraries and users' code do with infinity or with a missing value. Such a value
is rare in real rows, so the file loses little by rejecting it, and the model need not be refused.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from ..ir.conditions import input_of, is_infinite
from ..ir.expressions.expr import Expr
from ..ir.missing_text import EMPTY_TEXT, NAN_TEXT, NONE_TEXT, resolved
from ..ir.table import Column
from ..probing.probes import Probe, ProbeKind
from ..program.parts import Rejection
from ..program.program import Program
from ..utils.arrays import Array, group_by
from .rejected_rows import RejectionCheck, SetAside
from .usage import ModelUsage


def _holds(text: str) -> Callable[[Column], Expr]:
    def condition(column: Column) -> Expr:
        x = input_of(resolved(column, [""] * column.source.has_empty_text))
        return x.equals(text) if x.is_text else x.is_nan()

    return condition


#: Kinds of values for which the file may give another answer than Python, and those for which Python may also raise.
_RARE = {
    ProbeKind.NONE: _holds(NONE_TEXT),
    ProbeKind.EMPTY: _holds(EMPTY_TEXT),
    ProbeKind.INFINITE: lambda column: is_infinite(input_of(column)),
}
_CONDITIONS = {**_RARE, ProbeKind.MISSING: _holds(NAN_TEXT), ProbeKind.ZERO: lambda column: input_of(column).equals(0)}


@dataclass(eq=False)
class Faults:
    #: Each is a kind of value and the position of an input column.
    found: dict[tuple[ProbeKind, int], None] = field(default_factory=dict)

    def add_differing(self, probe: Probe | None, rows: Array, usage: ModelUsage) -> None:
        """Also the columns that the same steps read, because the few rows of each may have missed the fault."""
        if probe is not None and probe.kind in _RARE:
            steps = [usage.columns[i].steps for i in probe.column[rows].tolist()]
            self.found |= {(probe.kind, i): None for i in probe.changes if usage.columns[i].steps in steps}

    def add_answered(self, part: SetAside, check: RejectionCheck) -> None:
        """The columns in which Python rejects the batch's kind of value, while the file answers."""
        if (probe := part.probe) is not None and probe.kind in _CONDITIONS:
            for column, rows in group_by(part.answered.tolist(), lambda row: int(probe.column[row])).items():
                if check.wrongly_answered(replace(part, answered=np.array(rows))):
                    self.found[probe.kind, column] = None

    def as_rejections(self, program: Program) -> list[Rejection]:
        return [_rejection(program, *each) for each in self.found]


def with_recorded_rejections(program: Program, unreadable: Collection[str]) -> Program:
    """With those that its export has added, which are among the `unreadable` causes in the file's metadata."""
    pairs = product(_CONDITIONS, range(program.inputs.width) if unreadable else ())
    added = [_rejection(program, kind, i) for kind, i in pairs if _cause(program, kind, i) in unreadable]
    return replace(program, rejections=(*program.rejections, *added)) if added else program


def _cause(program: Program, kind: ProbeKind, position: int) -> str:
    name = program.inputs.table.columns[position].name
    return f"column {name!r} {kind.value}, for which the file cannot give the model's answer"


def _rejection(program: Program, kind: ProbeKind, position: int) -> Rejection:
    condition = _CONDITIONS[kind](program.inputs.table.columns[position])
    return Rejection(condition, program.root.label, _cause(program, kind, position), is_unreadable=True)
