"""What a function of one record makes of a missing value, which may be None or NaN. A file has only NaN for a number.

The trace gives such values no paths of their own. So the real function gets each of the two in each column, and the
file rejects a missing value wherever the function then raises or differs from the trace.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..ir.expressions.expr import Expr, inputs_of
from .check import Check, TrialRows
from .estimator_calls import RejectedRowsError
from .missing_spellings import ordinary_rows
from .proxies import Frame

_AGREES, _RAISES, _DIFFERS = range(3)


def settle_missing_numbers(check: Check, shown: Mapping[Any, Any], none_columns: set[Any]) -> None:
    """Adds to `none_columns` those in which NaN stands for None. `shown` says which the sample has, if any."""
    argument, session = check.argument, check.session
    labels = argument.labels_ if isinstance(argument, Frame) else range(len(argument.cells_))
    rows = ordinary_rows(check)
    for label, cell in zip(labels, argument.cells_, strict=True) if len(rows[0]) else ():
        if cell.expr.dtype.kind != "f":
            continue
        (leaf,) = inputs_of([cell.expr])
        outcomes = {}
        for is_none in (False,) if cell.is_temporal else (False, True):
            none_columns.update([label] * is_none)
            outcomes[is_none] = _outcome(check, rows, leaf)
        is_none = (
            shown[label] is None if label in shown and True in outcomes else min(outcomes, key=outcomes.__getitem__)
        )
        if not is_none:
            none_columns.discard(label)
        if outcomes[is_none] == _DIFFERS or (label not in shown and _DIFFERS in outcomes.values()):
            cause = "the function gives None and NaN different answers. Export from a sample with the one that you send"
            session.unreadable.setdefault(cell.is_missing, cause)
        elif outcomes[is_none] == _RAISES:
            session.raises.setdefault(cell.is_missing, "the function raises for a missing value")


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
