"""A fitted estimator that traced code calls. The call becomes one node, which that estimator's converter emits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import short_message
from ..ir.expressions.expr import FALSE, Expr, evaluate, in_order, node
from ..ir.missing_text import MISSING, spelled
from ..probing.data import series_of
from ..registry.lookup import entry_of, is_tree_model, respond
from ..registry.structure import descendants, first_estimator
from ..utils.arrays import F64, OBJECT, Array, astype_quiet
from ..utils.class_names import isinstance_by_name
from ..utils.frames import FrameKind, as_kind, as_pandas
from ..utils.quiet import quiet
from .broadcasting import as_array, is_row_list
from .cells import Cell
from .inputs import text_cell
from .lookups import contains, interpolate, look_up
from .paths import decide
from .proxies import Array as ArrayProxy
from .proxies import Frame, Proxy, Series, SparseMatrix
from .real_data import exprs_of, from_real, to_real
from .registry import Display, call
from .session import (
    conditions_met,
    current,
    current_place,
    is_met_by_sample,
    python_raises_if,
    refuse,
    require_usable,
    where_reached,
)


class RejectedRowsError(ValueError):
    """A trace gives an estimator every row, also those that the real code keeps from it with a mask."""


@dataclass(eq=False)
class EstimatorCall:
    estimator: Any
    #: Equal for the calls of one estimator, even where `estimator` is a copy. It starts with the original's id.
    identity: Any
    method: str
    #: Its cells stand for the operands of the node.
    argument: Proxy
    missing_text: Any
    frame_kind: FrameKind
    results: list[Expr] = field(default_factory=list)
    #: The rows that the real code gives the estimator.
    is_reached: Expr = FALSE
    #: The runs through the whole code that have made this call.
    runs: set[int] = field(default_factory=set)

    def data(self, arrays: Sequence[Array]) -> Any:
        return as_kind(to_real(self.argument, arrays, self.missing_text), self.frame_kind)

    def run(self, arrays: Sequence[Array]) -> Any:
        with quiet():  # about unseen categories, column names and the like
            return as_pandas(respond(self.estimator, self.method, self.data(arrays)))

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        """The values of `results`."""
        try:
            output = self.run(arrays)
        except Exception as error:  # each library has its own exception classes
            raise RejectedRowsError(short_message(error)) from error
        columns = [from_real(each, expr.is_text) for each, expr in zip(series_of(output), self.results, strict=True)]
        return [
            np.array(list(map(spelled, each)), OBJECT) if expr.is_text else astype_quiet(each, expr.dtype)
            for each, expr in zip(columns, self.results, strict=True)
        ]


def call_estimator(estimator: Any, identity: Any, method: str, X: Any) -> Any:
    records = [X] if isinstance(X, Mapping) else X
    if isinstance(records, list) and len(records) == 1 and isinstance(records[0], Mapping):
        X = call("pandas.DataFrame", records if is_row_list(records) else Display(records))
    X = X if isinstance(X, Frame | Series) else as_array(X)
    if isinstance_by_name(estimator, "sklearn.LabelEncoder"):
        return _encode_labels(estimator.classes_, method == "inverse_transform", X)
    if not isinstance(X, ArrayProxy) or X.axis_ is not None or X.slots_.shape[:1] == (1,):
        return _call_on_rows(estimator, identity, method, X)
    if X.slots_.ndim == 1 and is_tree_model(estimator):  # CatBoost takes one row as a vector
        return _call_on_rows(estimator, identity, method, X[None, :])[0]
    return np.concatenate([_call_on_rows(estimator, identity, method, X[i : i + 1]) for i in range(len(X.slots_))])


def _call_on_rows(estimator: Any, identity: Any, method: str, X: Any) -> Any:
    """The estimator runs on the example rows, which shows the type, labels and dtypes of its result."""
    session = current()
    if isinstance_by_name(estimator, "sklearn.IsotonicRegression"):
        session.has_inexact_sum, outside = True, None if estimator.out_of_bounds == "clip" else np.nan
        array, curve = as_array(X), (estimator.X_thresholds_, estimator.y_thresholds_)
        return ArrayProxy.of([interpolate(array.cells_[0], *curve, outside, outside)], (1,), rows=array.rows_)
    argument = X.with_cells_(X.cells_)
    session.has_inexact_sum |= argument.rows_.is_single  # the check calls it on batches, which may round otherwise
    if any(entry_of(each).rounding.depends_on_batch for each in descendants(estimator)):
        session.has_inexact_sum = session.has_float32_sum = True
    operands = exprs_of(argument.cells_)
    require_usable(operands)
    if isinstance(argument, ArrayProxy) and argument.axis_:
        refuse(f"`{method}` gets the rows as columns", "Transpose its argument.")
    key = identity, method, argument.kind_, *operands
    if key not in session.calls:
        takes_records = entry_of(first_estimator(estimator)).takes == "records"
        frame_kind = FrameKind.RECORDS if takes_records else session.frame_kind
        made = EstimatorCall(estimator, identity, method, argument, session.missing_text, frame_kind)
        try:
            example = made.run(evaluate(operands, session.example_rows))
        except Exception as error:  # each library has its own exception classes
            problem = f"`{type(estimator).__name__}.{method}` fails on the sample ({short_message(error)})"
            refusal = problem, "Give a sample with rows that `predict` takes.", current_place()
            if session.function is None or is_met_by_sample(conditions_met(session.paths)):
                refuse(*refusal)
            session.failed_calls.setdefault((identity, method), refusal)
            raise ValueError(short_message(error)) from None
        session.calls[key] = made, example, _result_cells(made, node("call", operands, OBJECT, made), example)
    made, example, cells = session.calls[key]
    is_reached = where_reached(argument.rows_.mask)
    if not any(each.parameter is made for each in in_order([is_reached])):  # else this path has made the call before
        made.is_reached |= is_reached
    made.runs.add(session.run)
    if isinstance(example, pd.DataFrame):
        return Frame(example.columns, cells, replace(argument.rows_, index=argument.rows_.index or "default"))
    kind = SparseMatrix if sparse.issparse(example) else ArrayProxy
    return kind.of(cells, (1, *example.shape[1:]), rows=argument.rows_)


def require_some_call_to_work() -> None:
    """An estimator may fail on some paths, as for text that was left in a column of codes, but not on all."""
    working = {key[:2] for key in current().calls}
    for refusal in (each for key, each in current().failed_calls.items() if key not in working):
        refuse(*refusal)


def _encode_labels(classes: Array, is_inverse: bool, X: Any) -> Proxy:
    """A LabelEncoder is only a lookup, and no step of a pipeline."""
    array, codes, cells = as_array(X), list(range(len(classes))), []
    keys, values = (codes, classes.tolist()) if is_inverse else (classes.tolist(), codes)
    for cell in array.cells_:
        is_unseen = array.rows_.mask & ~contains(keys, [cell])
        if array.rows_.is_single and current().handlers and decide(is_unseen):
            raise ValueError("y contains previously unseen labels")
        if not (array.rows_.is_single and current().handlers):
            python_raises_if(is_unseen, "a LabelEncoder has not seen the value")
        found = look_up(keys, values, [cell], default=values[0] if is_inverse else -1)
        cells.append(found.with_dtype(classes.dtype) if found.is_text else found)
    return ArrayProxy.of(cells, (len(cells),), rows=array.rows_)


def _result_cells(call: EstimatorCall, call_node: Expr, example: Any) -> list[Cell]:
    if not hasattr(example, "shape"):
        refuse(f"`{call.method}` returns a {type(example).__name__}", "Call the estimator of each target by itself.")
    cells = []
    for position, column in enumerate(series_of(example)):
        is_text = column.dtype.kind == "O" and any(isinstance(each, str) for each in column)
        is_number = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
        dtype = OBJECT if is_text else column.dtype if is_number else F64
        call.results.append(expr := node("result", [call_node], dtype, position))
        cells.append(text_cell(expr, column.dtype, ["", *MISSING]) if is_text else Cell(expr, column.dtype))
    return cells
