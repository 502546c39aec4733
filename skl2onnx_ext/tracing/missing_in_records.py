"""What a function of one record makes of a missing value, which may be None or NaN. A file has only NaN for a number.

The trace gives such values no paths of their own. So the real function gets each of the two in each column, and the
file rejects a missing value wherever the function then raises or differs from the trace.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..ir.expressions.expr import Expr, inputs_of
from .check import Check, TrialRows
from .estimator_calls import RejectedRowsError
from .missing_spellings import ordinary_rows
from .proxies import Frame

_AGREES, _RAISES, _DIFFERS = range(3)


@dataclass
class MissingNumbers:
    #: The columns in which None gets the trace's answer for a missing value, and those of them in which NaN does not.
    takes_none: set[Any] = field(default_factory=set)
    none_only: set[Any] = field(default_factory=set)

    def compare(self, check: Check) -> None:
        """The real function must get None in `none_only`."""
        argument, session, rows = check.argument, check.session, ordinary_rows(check)
        labels = argument.labels_ if isinstance(argument, Frame) else range(len(argument.cells_))
        for label, cell in zip(labels, argument.cells_, strict=True) if len(rows[0]) else ():
            if cell.expr.dtype.kind != "f":
                continue
            (leaf,) = inputs_of([cell.expr])
            with_nan = _outcome(check, rows, leaf)
            self.none_only.add(label)
            with_none = with_nan if cell.is_temporal else _outcome(check, rows, leaf)
            self.takes_none.update([label] * (with_none == _AGREES))
            if with_nan == _AGREES or with_none != _AGREES:
                self.none_only.discard(label)
            if with_nan == with_none == _RAISES:
                session.raises.setdefault(cell.is_missing, "the function raises for a missing value")
            elif _AGREES not in (with_nan, with_none):
                session.unreadable.setdefault(
                    cell.is_missing, "the file cannot follow the function for a missing value"
                )


def _outcome(check: Check, rows: TrialRows, leaf: Expr) -> int:
    tried = [
        np.full_like(each, np.nan) if own is leaf else each for own, each in zip(check.examples, rows, strict=True)
    ]
    found = set()
    for i in range(len(tried[0])):
        row = [each[[i]] for each in tried]
        output = check.real_output(row, check.session.missing_text)
        is_rejected = check.any_holds([*check.session.raises, *check.session.unreadable], row)[0]
        try:
            differs = output is not None and not is_rejected and check.difference(row, output) is not None
        except RejectedRowsError:
            output = None
        found.add(_RAISES if output is None else _DIFFERS if differs else _AGREES)
    return _DIFFERS if _DIFFERS in found else min(found)
