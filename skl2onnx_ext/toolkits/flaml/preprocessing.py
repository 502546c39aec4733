"""The preprocessing of FLAML's `AutoML`."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ...errors import UnsupportedModelError
from ..formulas import day_numbers

_MISSING = "__NAN__"
_DATE_FIELDS = ("year", "month", "day", "hour", "minute", "second", "dayofweek", "dayofyear", "quarter")


def preprocess(step: Any, X: Any) -> pd.DataFrame:
    """Categories first, with one for missing and unseen values. Then numbers and fields of dates, with medians."""
    if not isinstance(X, pd.DataFrame):
        raise UnsupportedModelError("it was fitted on a DataFrame. Give a DataFrame as the sample.")
    numbers = dict(X.items())
    for name in step._datetime_columns:
        numbers = {**{f"{field}_{name}": getattr(X[name].dt, field) for field in _DATE_FIELDS}, **numbers}
        numbers[name] = day_numbers(X[name])
    columns = {}
    for name, known in zip(step._cat_columns, _categories(step), strict=True):
        spelled = X[name].map({each: str(each) for each in known}).astype(object).fillna(_MISSING)
        categories = {str(each): each for each in [*known, _MISSING]}
        columns[name] = pd.Series(pd.Categorical(spelled, list(categories)), X.index).cat.rename_categories(categories)
    if step._num_columns:
        given = pd.DataFrame({name: numbers[name] for name in step._num_columns})
        filled = step.transformer.transform(given.set_axis(range(given.shape[1]), axis=1) if step._drop else given)
        columns.update({name: filled[:, i] for i, name in enumerate(step._num_columns)})
    return pd.DataFrame(columns, index=X.index)


def _categories(step: Any) -> list[list[Any]]:
    if not step._cat_columns:
        return []
    if hasattr(step, "_ordinal_encoder"):
        return [list(each) for each in step._ordinal_encoder.categories_]
    raise UnsupportedModelError(
        "this release of FLAML does not store the categories, so their codes depend on the batch. "
        "Upgrade FLAML and refit, or encode the text columns ahead of AutoML."
    )
