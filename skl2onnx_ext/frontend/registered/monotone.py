"""A step that was registered as monotone. Trees fold it by calling its `transform`, so its code is never read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ...errors import UnsupportedModelError, short_message
from ...ir.column_ops import Cast, Opaque
from ...ir.conditions import input_of
from ...ir.expressions.expr import FALSE, Expr
from ...ir.table import Column, Table
from ...probing.data import series_of
from ...tracing.inputs import sample_of
from ...utils.arrays import BOOL, F32, F64, Array, DType, astype_quiet, next_after
from ...utils.frames import as_pandas
from ..context import Context
from ..python_step import PythonStep, as_frame_table, input_of_step

#: Where the claim that the step is monotone is tested, with both signs.
_MAGNITUDES = np.geomspace(1e-6, 1e9, 600)
#: Relative to the largest result nearby, a change against the trend of up to this many epsilons is rounding.
_ROUNDING = 64


def transform_monotone(
    breakpoints: Callable[[Any], Iterable[float]] | None, context: Context, model: Any, table: Table
) -> Table:
    python = PythonStep(model, table := input_of_step(model, table))
    points = np.unique(np.array([] if breakpoints is None else list(breakpoints(model)), F64))
    try:
        example = python.transform({})
    except Exception as error:  # each library has its own exception classes
        raise UnsupportedModelError(
            f"its `transform` rejects the sample ({short_message(error)}). Give a sample that `predict` takes."
        ) from error
    results = series_of(output := as_pandas(example))
    if len(results) != len(table):
        raise UnsupportedModelError(
            f"it is registered as elementwise, but gives {len(results)} columns for {len(table)}. "
            "Register it with a `formula`; see docs/extending.md."
        )
    columns = [
        column
        if _passes_through(column)
        else _transformed(context, python, i, points, F32 if result.dtype == F32 else F64)
        for i, (column, result) in enumerate(zip(table.columns, results, strict=True))
    ]
    if not hasattr(output, "columns"):
        return Table(columns, is_object_array=any(each.is_text for each in columns), is_vector=np.ndim(output) == 1)
    return as_frame_table(columns, list(output.columns), example)


def _passes_through(column: Column) -> bool:
    return column.is_text or column.categories is not None or column.unsupported_dtype is not None


def _transformed(context: Context, python: PythonStep, position: int, points: Array, dtype: DType) -> Column:
    column = python.table.columns[position]
    function = _ColumnFunction(python, position, points, dtype)
    _require_monotone(function)
    context.reject_values(column, function.is_rejected(input_of(column)), "holds a value")
    if (x := input_of(column)).dtype.kind == "f":
        context.cannot_read(column, (x < -_largest(x.dtype)) | (x > _largest(x.dtype)), "is infinite or huge")
    return column.then(Opaque(function, points.tolist(), type(python.step).__name__), dtype)


@dataclass(frozen=True, eq=False)
class _ColumnFunction:
    """One column of the step, for any value.

    The breakpoints cut the numbers into regions: each breakpoint, and each interval between two. Python is taken to
    accept all of a region or none of it. A rejected value gets the result of the nearest accepted one, which keeps the
    function monotone.
    """

    python: PythonStep
    position: int
    points: Array
    dtype: DType

    @property
    def column(self) -> Column:
        return self.python.table.columns[self.position]

    def __call__(self, x: Array) -> Array:
        if x.dtype.kind == "f":
            x = np.clip(x, -_largest(x.dtype), _largest(x.dtype))
        accepted = self._accepted.astype(x.dtype)
        nearest = accepted[np.minimum(np.searchsorted(accepted, x), len(accepted) - 1)]
        is_kept = np.isin(self.region_of(x), self.region_of(accepted)) | ((x != x) & self._accepts_nan)
        result = self._call(np.where(is_kept, x, nearest)) if len(x) else np.zeros(0, self.dtype)
        return np.where((x != x) & ~is_kept, self.dtype.type(np.nan), result)

    def region_of(self, x: Array) -> Array:
        """Odd for a breakpoint, even for an interval, and -1 for NaN."""
        number = np.searchsorted(self.points, x, "left") + np.searchsorted(self.points, x, "right")
        return np.where(x == x, number, -1)

    def is_rejected(self, x: Expr) -> Expr:
        accepted, value = set(self.region_of(self._accepted).tolist()), x.cast(F64)
        condition = FALSE if self._accepts_nan else x.is_nan()
        bounds = [-np.inf, *self.points.tolist(), np.inf]
        for i, (low, high) in enumerate(pairwise(bounds)):
            if 2 * i not in accepted:
                condition |= (value > low) & (value < high)
            if 2 * i + 1 not in accepted and high < np.inf:
                condition |= value.equals(high)
        return condition

    @cached_property
    def _accepted(self) -> Array:
        """Sorted values of the regions that Python accepts, among them their ends."""
        ends = astype_quiet(self.points, F64 if self.column.dtype == BOOL else self.column.dtype)
        given = sample_of(self.column, 1)
        tried = np.unique([*ends, *next_after(ends, -1), *next_after(ends, 1), given[0] if given[0] == given[0] else 1])
        accepted = [each for each in tried if self._accepts(np.array([each], self.column.dtype))]
        if not accepted:
            raise _breakpoints_error(self.column, "raises")
        return np.array(accepted)

    @cached_property
    def _accepts_nan(self) -> bool:
        return self.column.dtype.kind == "f" and self._accepts(np.array([np.nan], self.column.dtype))

    def _accepts(self, x: Array) -> bool:
        try:
            self._call(x)
        except UnsupportedModelError:
            return False
        return True

    def _call(self, x: Array) -> Array:
        try:
            output = as_pandas(self.python.transform({self.position: x}))
        except Exception as error:  # each library has its own exception classes
            raise _breakpoints_error(self.column, f"raises ({short_message(error)})") from error
        return astype_quiet(series_of(output)[self.position].to_numpy(F64, na_value=np.nan), self.dtype)


def _largest(dtype: DType) -> Any:
    """Beyond this a square overflows, after which few formulas stay monotone."""
    return np.sqrt(np.finfo(dtype).max) / 2**10


def _require_monotone(function: _ColumnFunction) -> None:
    """Tests the claim on the sample, near it, and at many magnitudes. The export's check tests the result again."""
    column = function.column
    given = sample_of(column).astype(F64)
    near = np.outer(given[np.isfinite(given)][:20], np.linspace(0, 2, 41)).ravel()
    between = [np.linspace(low, high, 20) for low, high in pairwise(function.points)]
    values = np.concatenate([given, near, _MAGNITUDES, -_MAGNITUDES, *between])
    x = np.unique(Cast(column.dtype)(values[np.isfinite(values)]))
    y, region = function(x).astype(F64), function.region_of(x)
    for each in np.unique(region):
        if (turn := _first_turn(y[region == each], function.dtype)) is not None:
            raise _breakpoints_error(column, f"is not monotone near {x[region == each][turn]:.6g}")


def _first_turn(y: Array, dtype: DType) -> int | None:
    """The position at which the values first go against their trend, or become or stop being NaN."""
    with np.errstate(invalid="ignore"):
        change = np.diff(y)
        noise = _ROUNDING * np.finfo(dtype).eps * np.nan_to_num(np.maximum(np.abs(y[1:]), np.abs(y[:-1])), posinf=0)
        trend = np.sign(change) * (np.abs(change) > noise)
    directions: Sequence[float] = trend[np.abs(trend) == 1].tolist()
    is_turn = np.diff(np.isnan(y)) | (trend == -directions[0] if directions else False)
    return int(is_turn.argmax()) if is_turn.any() else None


def _breakpoints_error(column: Column, problem: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"it is registered as elementwise, but for some values of column {column.name!r} its `transform` {problem}. "
        "List in `breakpoints` each value at which it turns, jumps or starts to raise, or register it with a "
        "`formula`; see docs/extending.md."
    )
