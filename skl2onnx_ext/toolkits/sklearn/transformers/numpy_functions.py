"""The functions of a FunctionTransformer that are not traced.

Tracing and its check cost time for each column, which a sparse matrix of words cannot afford. These functions need only
one formula for each dtype.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ....errors import UnsupportedModelError
from ....ir.column_ops import OnStoredEntries
from ....ir.expressions.expr import Expr, node
from ....ir.expressions.formula import Formula
from ....ir.expressions.operations import OPERATIONS
from ....ir.table import Column
from ....tracing import arithmetic
from ....utils.arrays import F64, I64, DType

FUNCTIONS = (
    *(np.log, np.log2, np.log10, np.log1p, np.exp, np.expm1, np.exp2, special.expit, special.logit),
    *(np.sqrt, np.cbrt, np.square, np.reciprocal, np.tanh, np.sinh, np.arcsinh, np.arctan),
    *(np.abs, np.fabs, np.negative, np.sign, np.floor, np.ceil, np.trunc, np.rint, np.clip),
)


@dataclass(frozen=True, eq=False)
class NumpyFunction:
    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    _formulas: dict[DType, Formula] = field(default_factory=dict)

    @classmethod
    def of(cls, function: Any, arguments: Mapping[str, Any] | None) -> NumpyFunction | None:
        arguments = arguments or {}
        allowed = {"a_min", "a_max", "min", "max"} if function is np.clip else set()
        is_plain = set(arguments) <= allowed and all(np.ndim(value) == 0 for value in arguments.values())
        return cls(function, arguments) if is_plain and any(function is each for each in FUNCTIONS) else None

    def __call__(self, x: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.function(x, **self.arguments)

    def applied_to(self, column: Column, is_sparse: bool = False) -> Column:
        """A nullable or sparse pandas column comes as float64, but numpy computes in the dtype that it holds."""
        if not column.is_text and not column.is_extension_dtype:
            return self._in_dtype(column, self._result_dtype(column, column.dtype), is_sparse)
        if column.is_text or column.pandas_dtype is None or column.pandas_dtype.kind not in "biuf":
            return self._in_dtype(column, F64)
        held = getattr(column.pandas_dtype, "numpy_dtype", None) or column.pandas_dtype.subtype
        dtype, shown = self._result_dtype(column, held), self(pd.Series([1]).astype(column.pandas_dtype)).dtype
        result = self._in_dtype(column, dtype if dtype.kind == "f" else F64)
        return replace(result, is_extension_dtype=True, pandas_dtype=shown)

    def wraps_around(self, column: Column) -> bool:
        """For the largest values of a wide integer column. `_result_dtype` refuses the narrow ones."""
        name, dtype = self.function.__name__, column.dtype
        return (dtype.kind == "i" and name in ("negative", "absolute")) or (dtype == I64 and name == "square")

    def expression(self, x: Expr) -> Expr:
        if self.function is not np.clip:
            return arithmetic.FUNCTIONS[self.function.__name__](x)
        bounds = (self.arguments.get(key, self.arguments.get(f"a_{key}")) for key in ("min", "max"))
        return x.apply("clip", parameter=tuple(np.asarray(each).item() for each in bounds))

    def _result_dtype(self, column: Column, dtype: DType) -> DType:
        """Integer arithmetic wraps around, and is then not monotone. Where ordinary values do that, this refuses."""
        name = self.function.__name__
        if dtype.kind == "f" or name not in ("square", "reciprocal", "negative", "absolute"):
            return np.dtype(self(np.ones(1, dtype)).dtype)
        wraps = (name == "negative" and dtype.kind != "i") or (name == "square" and dtype.itemsize < 8)
        if wraps or name == "reciprocal":
            raise UnsupportedModelError(
                f"{name} overflows or truncates on column {column.name!r}, of {dtype}. Refit with it as floats."
            )
        return F64

    def _in_dtype(self, column: Column, dtype: DType, is_sparse: bool = False) -> Column:
        formula = self._formulas.get(dtype) or self._formulas.setdefault(dtype, self._formula(dtype))
        return column.cast(dtype).then(OnStoredEntries(formula) if is_sparse else formula)

    def _formula(self, dtype: DType) -> Formula:
        x = node("variable", (), dtype)
        expr = self.expression(x)
        points = () if expr is x else OPERATIONS[expr.op].breakpoints
        return Formula(expr, x, points or (), is_piecewise_constant=False)
