"""Finds out which numbers and missing values a fitted step rejects, by calling it.

Input validation differs between classes, settings and releases, so no table could list it. Most steps are called a few
times: with all special values at once, and if that raises, with each kind alone.
"""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import ExportError
from ..ir.column_ops import Cast, Lookup, OnStoredEntries, Sparsify
from ..ir.conditions import holds_no_value, input_of, is_beyond_float32, is_infinite
from ..ir.expressions.expr import FALSE, Expr
from ..ir.missing_text import NAN_TEXT, NONE_TEXT, resolved
from ..ir.table import Column, Table, Tensor
from ..lowering.features.materialize import EmittingOp
from ..probing.data import as_series
from ..registry.lookup import predict
from ..registry.own_code import disposable_copy
from ..registry.structure import sub_estimators
from ..utils.arrays import F64, OBJECT
from ..utils.class_names import package_of
from ..utils.quiet import quiet
from .python_step import PythonStep, input_of_step


@dataclass(frozen=True)
class _Kind:
    """Values that a step is taken to accept or reject as a whole."""

    problem: str
    example: Any
    condition: Callable[[Column], Expr]
    can_occur: Callable[[Column], bool]


def _is_number(column: Column) -> bool:
    kinds = column.dtype.kind + getattr(column.pandas_dtype, "kind", "f")
    return set(kinds) <= set("iuf") and column.categories is None and not column.unsupported_dtype


def _is_float(column: Column) -> bool:
    return _is_number(column) and getattr(column.pandas_dtype, "kind", "f") == "f" and column.dtype.kind == "f"


def _is_plain_text(column: Column) -> bool:
    return column.is_text and column.categories is None


def _is_nan(column: Column) -> Expr:
    return input_of(resolved(column)).equals(NAN_TEXT) if _is_plain_text(column) else holds_no_value(column)


_MISSING = _Kind("missing", np.nan, _is_nan, lambda column: column.dtype.kind in "fO")
_NONE = _Kind("None", None, lambda column: input_of(resolved(column)).equals(NONE_TEXT), _is_plain_text)
_INFINITE = _Kind("infinite", np.inf, lambda column: is_infinite(input_of(column)), _is_float)
_LARGE = _Kind(
    "too large for a float32",
    1e39,
    lambda column: is_beyond_float32(input_of(column)),
    lambda column: _is_float(column) and column.dtype == F64,
)
_SIGNS = (
    _Kind("negative", -1e-6, lambda c: input_of(c) < 0, lambda c: _is_number(c) and c.dtype.kind != "u"),
    _Kind("zero", 0, lambda column: input_of(column).equals(0), _is_number),
)


def rejected_values(
    model: Any, table: Table, to_transform: bool, finite: Container[Tensor], of_members: Container[Any] | None
) -> Iterator[tuple[Column, Expr, list[str]]]:
    """Each column with the condition on which the step raises, and the problems that this stands for.

    `finite` is as in `is_finite`. For a meta-estimator, `of_members` has each pair of a source and a problem that its
    members reject. It is then only asked whether it validates the numbers itself.
    """
    try:
        table = input_of_step(model, table)
    except ExportError:  # its converter matches the columns in some other way
        return
    is_meta = of_members is not None
    columns = {i: column for i, column in enumerate(table.columns) if not (is_meta and column.is_text)}
    doubtful = {i: column for i, column in columns.items() if not is_finite(column, finite)}
    tried = {}
    for kind in (_MISSING, _NONE, _INFINITE, _LARGE, *(() if table.is_sparse or is_meta else _SIGNS)):
        candidates = (columns if kind in _SIGNS else doubtful).items()
        known = of_members or ()
        if positions := [i for i, c in candidates if kind.can_occur(c) and (c.source, kind.problem) not in known]:
            tried[kind] = positions
    step = _Step(model, table, to_transform)
    if not tried or step.accepts(tried) or not step.accepts({}):
        return
    found: dict[int, list[_Kind]] = {}
    for kind, positions in tried.items():
        for i in _rejecting_columns(step, kind, positions, is_meta):
            found.setdefault(i, []).append(kind)
    for i, kinds in sorted(found.items()):
        column, condition = table.columns[i], FALSE
        if _NONE not in kinds:  # then that is the missing value which the empty string can stand for
            column = resolved(column, [None])
        for kind in (each for each in kinds if not (each is _INFINITE and _LARGE in kinds)):
            condition |= kind.condition(column)
        yield column, condition, [kind.problem for kind in kinds]


def is_finite(column: Column, finite: Container[Tensor]) -> bool:
    """Whether it is sure to hold no NaN and no large number. `finite` has the tensors of which that is known."""
    for op in reversed(column.ops):
        if isinstance(op, Lookup):
            values = [*op.values.values(), op.default, op.missing]
            return bool((np.abs(values) < 1e15).all())
        is_scaler = isinstance(op, EmittingOp) and not op.monotone_up_to_rounding
        if not (is_scaler or isinstance(op, Cast | Sparsify | OnStoredEntries)):
            return False
    return column.source.tensor in finite or column.source.dtype.kind in "biu"


@dataclass(frozen=True, eq=False)
class _Step:
    model: Any
    table: Table
    to_transform: bool

    def accepts(self, changes: Mapping[_Kind, Sequence[int]]) -> bool:
        """An ordinary row, and one for each kind, which has its example in the columns at the given positions."""
        model = disposable_copy(self.model)
        try:
            with quiet():
                X = self._array(changes) if self._is_plain else self._objects(changes)
        except (TypeError, ValueError):  # a dtype cannot hold the value, so the step never gets it
            return True
        try:
            with quiet():
                model.transform(X) if self.to_transform else predict(model, X)
        except Exception:  # each library has its own exception classes
            return False
        return True

    @property
    def takes_one_array(self) -> bool:
        has_categories = getattr(self.model, "is_categorical_", None) is not None
        return package_of(type(self.model)) == "sklearn" and self.table.dtype != OBJECT and not has_categories

    @property
    def _is_plain(self) -> bool:
        """An array is quicker to build than a frame. A step with named members may select columns by name."""
        is_enough = not self.table.is_frame or (self.takes_one_array and not sub_estimators(self.model))
        return is_enough and self.table.dtype != OBJECT

    def _array(self, changes: Mapping[_Kind, Sequence[int]]) -> Any:
        X = np.ones((1 + len(changes), len(self.table)), self.table.dtype)
        for row, (kind, positions) in enumerate(changes.items(), 1):
            X[row, positions] = _example(kind, X.dtype)
        return sparse.csr_matrix(X) if self.table.is_sparse else X[:, 0] if self.table.is_vector else X

    def _objects(self, changes: Mapping[_Kind, Sequence[int]]) -> Any:
        first, columns = self._python.first_row, dict[int, Any]()
        for i, column in enumerate(self.table.columns):
            known = [*(column.categories or ()), "a" if column.is_text else 1]
            ordinary = as_series(known[:1], first[i].dtype) if first[i].isna().any() else first[i]
            ordinary = ordinary.sparse.to_dense() if hasattr(ordinary, "sparse") else ordinary  # to be changed
            columns[i] = ordinary.iloc[np.zeros(1 + len(changes), int)].reset_index(drop=True)
        for row, (kind, positions) in enumerate(changes.items(), 1):
            for i in positions:
                if kind is _NONE:
                    columns[i] = columns[i].astype(OBJECT)
                    columns[i].iloc[row] = None
                else:
                    value = np.nan if kind is _MISSING else _example(kind, first[i].dtype)
                    columns[i] = columns[i].mask(columns[i].index == row, value)
        return self._python.input_with(columns)

    @cached_property
    def _python(self) -> PythonStep:
        return PythonStep(self.model, self.table)


def _example(kind: _Kind, dtype: Any) -> Any:
    whole = int(np.floor(kind.example)) if dtype.kind in "iu" else kind.example
    return max(whole, 0) if dtype.kind == "u" else whole


def _rejecting_columns(step: _Step, kind: _Kind, positions: Sequence[int], is_meta: bool) -> Sequence[int]:
    """scikit-learn validates numbers as a whole. Other libraries may check only the columns that they change."""
    if step.accepts({kind: positions}):
        return []
    if len(positions) == 1 or (step.takes_one_array and not is_meta):
        return positions
    return [i for i in positions if not step.accepts({kind: [i]})]
