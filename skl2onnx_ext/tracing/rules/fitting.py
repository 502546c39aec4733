"""Encoders and scalers that a function of one record fits on that record.

That is a common bug: each value is then the only category, or the mean. The file copies it, and the export warns.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ...ir.expressions.expr import constant, evaluate, where
from ...utils.arrays import I64
from ..broadcasting import as_array
from ..cells import literal, number
from ..cross_row import FITS
from ..proxies import ONE_ROW, Array, Frame, Proxy, Series
from ..real_data import exprs_of, to_real
from ..registry import RULES, rule
from ..session import current, note_likely_bug, refuse

_BUG = "`{}` learns from the one record, and so gives every record the same values"


@rule("estimator.fit_transform_")
def fit_transform(estimator: Any, X: Any) -> Any:
    """Only a new estimator, because the checks would refit the user's own. They show if the result is no constant."""
    state, data = current().function, X if isinstance(X, Frame | Series) else as_array(X)
    is_one_row = data.rows_.is_single and (not isinstance(data, Array) or len(data.slots_) == 1)
    if state is None or id(estimator) not in state.made or not is_one_row:
        refuse(f"`fit_transform` {FITS[0]}", FITS[1])
    first = [each[:1] for each in evaluate(exprs_of(data.cells_), current().example_rows)]
    result = np.asarray(clone(estimator).fit_transform(to_real(data, first, None)))
    if result.dtype.kind not in "iuf" or not np.isin(result, (0, 1)).all():
        refuse(f"`fit_transform` {FITS[0]}", FITS[1])
    note_likely_bug(_BUG.format("fit_transform"))
    return Array.of([replace(literal(each), literal=None) for each in result.flat], result.shape, rows=ONE_ROW)


@rule("cat.codes", for_one_row=True, is_attribute=True)
def codes(X: Series) -> Any:
    if X.cell_.dtype.categories is not None:
        return RULES["cat.codes"].function(X)
    note_likely_bug(_BUG.format("astype('category')"))
    return _only_code(X).astype(np.int8)


@rule("pandas.factorize", "Series.factorize", for_one_row=True)
def factorize(values: Series) -> tuple[Array, Array]:
    note_likely_bug(_BUG.format("factorize"))
    return as_array(_only_code(values)), as_array(values)


def _only_code(X: Proxy) -> Any:
    return X.with_cells_([number(where(each.is_missing, -1, constant(0, I64))) for each in X.cells_])
