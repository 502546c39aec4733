"""`replace`, in all the forms of its arguments."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ...ir.categories import is_missing
from ...ir.expressions.expr import FALSE
from ..broadcasting import elementwise
from ..cells import Cell, as_text, literal, overwrite
from ..lookups import contains, look_up
from ..proxies import Frame, has_proxy
from ..registry import of_pandas, rule
from ..session import refuse
from .common import by_column, returned
from .regexes import search_cell, substitute_cell

_UNSET: Any = object()


@rule(*of_pandas("replace"))
def replace_values(
    X: Any, to_replace: Any = None, value: Any = _UNSET, *, inplace: bool = False, regex: Any = False
) -> Any:
    if not isinstance(regex, bool):
        to_replace, regex = regex, True
    is_mapping = isinstance(to_replace, Mapping | pd.Series)
    if isinstance(X, Frame) and is_mapping and value is not _UNSET:
        values = value if isinstance(value, Mapping) else dict.fromkeys(to_replace, value)
        settings = {label: (old, values[label]) for label, old in to_replace.items() if label in values}
        return returned(X, by_column(X, settings, lambda s, pair: replace_values(s, *pair, regex=regex)), inplace)
    if isinstance(X, Frame) and is_mapping and any(isinstance(each, Mapping) for _, each in to_replace.items()):
        return returned(X, by_column(X, to_replace, lambda s, own: replace_values(s, own, regex=regex)), inplace)
    if is_mapping:
        pairs = list(to_replace.items())
    elif value is _UNSET or has_proxy([to_replace, value]):
        refuse("`replace` needs a fixed value to put in", "Use `where` or `fillna`.")
    else:
        olds = list(to_replace) if pd.api.types.is_list_like(to_replace) else [to_replace]
        pairs = list(zip(olds, value if pd.api.types.is_list_like(value) else [value] * len(olds), strict=True))
    return returned(X, elementwise(lambda cell: (_replaced_by_regex if regex else _replaced)(cell, pairs), X), inplace)


def _replaced(cell: Cell, pairs: list[tuple[Any, Any]]) -> Cell:
    """Every pair is matched against the original values. Pairs that give the same type are looked up together."""
    result = cell
    for kind in dict.fromkeys(_kind_of(new) for _, new in pairs):
        keys, values = zip(*(pair for pair in pairs if _kind_of(pair[1]) == kind), strict=True)
        new = literal(values[0]) if len(set(values)) == 1 else look_up(keys, values, [cell], default=values[0])
        if (is_hit := contains(keys, [cell])) is not FALSE:
            result = overwrite(is_hit, new, result.with_dtype(pd.CategoricalDtype()) if cell.is_categorical else result)
    return result


def _kind_of(value: Any) -> int:
    return 0 if is_missing(value) else 1 if isinstance(value, str) else 2


def _replaced_by_regex(cell: Cell, pairs: list[tuple[Any, Any]]) -> Cell:
    """Text takes the place of each match. Any other value takes the place of the whole cell."""
    result = _replaced(cell, [pair for pair in pairs if not isinstance(pair[0], str | re.Pattern)])
    for pattern, new in pairs if cell.is_text else ():
        if isinstance(pattern, str | re.Pattern):
            is_hit = search_cell(cell, pattern) & ~cell.missing
            changed = substitute_cell(as_text(result), pattern, new) if isinstance(new, str) else literal(new)
            result = changed if len(pairs) == 1 and isinstance(new, str) else overwrite(is_hit, changed, result)
    return result
