"""Synthetic rows that need no knowledge of the trees: random values, special values, categories and text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..frontend.sample import input_dtype
from ..probing.data import as_floats, can_be_missing, columns_of, dense_dtype
from ..probing.probes import Probe, ProbeKind
from ..probing.values import random_texts, representable, unseen_categories
from ..utils.arrays import OBJECT, Array, group_by
from ..utils.dates import to_milliseconds
from .usage import ColumnUsage, ModelUsage

_MAGNITUDES = (1e-3, 0.1, 10, 1e3)
#: A share of the value. A large whole number moves by a few units instead.
_NEARBY, _MIN_MOVED_INTEGER = 1e-6, 1000

#: From a column's position and its present values in some rows to its new values there.
NewValues = Callable[[int, Array], Array]


def unseen_category(usage: ColumnUsage) -> Any:
    known = usage.categories
    return unseen_categories(known, is_text=not known or any(isinstance(each, str) for each in known))[0]


def random_rows(X: Any, usage: ModelUsage, count: int, rng: np.random.Generator, with_examples: bool) -> Probe:
    """Every column changes: to one of its categories or examples, to new text, or by up to half of its value."""
    base, changes = rng.integers(X.shape[0], size=count), {}
    for i, (column, each) in enumerate(zip(columns_of(X), usage.columns, strict=True)):
        if each.vocabulary:
            values = random_texts(each.vocabulary, count, rng)
        elif each.categories:
            values = rng.choice(np.array(list(each.categories), OBJECT), count)
        elif with_examples and each.ordinary_examples:
            values = rng.choice(np.array(each.ordinary_examples, OBJECT), count)
        elif _is_numeric(column):
            values = representable(_nonzero_numbers(column)[base] * rng.uniform(0.5, 1.5, count), column.dtype)
        else:
            continue
        changes[i] = np.arange(count), values
    return Probe(ProbeKind.RANDOM, base, changes, np.full(count, -1))


def nearby_rows(X: Any, usage: ModelUsage, count: int) -> Probe:
    """Numbers that differ from the given ones in their last digits. So they could be real, but round differently."""
    rng = np.random.default_rng(0)
    base, changes = rng.integers(X.shape[0], size=count), {}
    for i, column in enumerate(columns_of(X)):
        if _is_numeric(column) and column.dtype.kind in "iuf" and not usage.columns[i].categories:
            given = as_floats(column)[base]
            values = np.nan_to_num(given, posinf=0, neginf=0)
            is_whole = (values == np.round(values)) & (np.abs(values) > _MIN_MOVED_INTEGER)
            step = np.where(is_whole, rng.integers(4, size=count), values * rng.uniform(0, _NEARBY, count))
            changes[i] = (
                np.arange(count),
                np.where(np.isfinite(given), representable(values + step, column.dtype), given),
            )
    return Probe(ProbeKind.NEARBY, base, changes, np.full(count, -1))


def special_rows(X: Any, usage: ModelUsage, count: int, with_unseen: bool, rng: np.random.Generator) -> Iterator[Probe]:
    """A probe of about `count` rows for each kind of special value. Each row changes one column, if they suffice."""
    columns, of = columns_of(X), usage.columns
    used = [i for i, each in enumerate(of) if each.steps or not usage.position]
    numeric = {i: _nonzero_numbers(columns[i]) for i in used if _is_numeric(columns[i]) and not of[i].categories}
    categorical = [i for i in used if of[i].categories]
    texts = [i for i in used if input_dtype(columns[i]) == OBJECT and columns[i].dtype.kind in "OU"]

    def scaled(factors: Sequence[float]) -> NewValues:
        return lambda i, base: representable(numeric[i][base] * rng.choice(factors, len(base)), columns[i].dtype)

    def repeated(value_of: Callable[[ColumnUsage], Any]) -> NewValues:
        return lambda i, base: np.array([value_of(of[i])] * len(base), OBJECT)  # `np.full` would copy np.nan

    takes_unseen = [i for i in sorted({*categorical, *texts}) if with_unseen and _has_room(columns[i], of[i])]
    takes_missing = [i for i in used if can_be_missing(columns[i].dtype) and input_dtype(columns[i]).kind in "fO"]
    kinds = {
        ProbeKind.ZERO: (list(numeric), scaled([0])),
        ProbeKind.NEGATED: (list(numeric), scaled([-1, -1, -10, -1e3])),
        ProbeKind.MAGNITUDE: (list(numeric), scaled(_MAGNITUDES)),
        ProbeKind.MISSING: (takes_missing, repeated(lambda each: np.nan)),
        ProbeKind.NONE: ([i for i in texts if columns[i].dtype == OBJECT], repeated(lambda each: None)),
        ProbeKind.EMPTY: ([i for i in texts if with_unseen and _is_plain_text(columns[i])], repeated(lambda each: "")),
        ProbeKind.INFINITE: (
            [i for i in numeric if columns[i].dtype.kind == "f"],
            lambda i, base: rng.choice([-np.inf, np.inf], len(base)),
        ),
        ProbeKind.UNSEEN: (takes_unseen, repeated(unseen_category)),
    }
    for kind, (chosen, new_values) in kinds.items():
        if chosen:
            yield _spread_over_columns(kind, X.shape[0], usage, chosen, count, new_values, rng)


def category_rows(X: Any, usage: ModelUsage, limit: int, rng: np.random.Generator) -> Iterator[Probe]:
    """A row for each category, each term of a vocabulary and each example of each column, up to `limit` of a kind."""
    categories = {i: np.array(list(each.categories), OBJECT) for i, each in enumerate(usage.columns)}
    terms = {i: np.array(each.vocabulary, OBJECT) for i, each in enumerate(usage.columns)}
    examples = {i: np.array(list(each.examples), OBJECT) for i, each in enumerate(usage.columns)}
    for kind, values in ((ProbeKind.CATEGORY, categories), (ProbeKind.TEXT, terms), (ProbeKind.EXAMPLE, examples)):
        if any(map(len, values.values())):
            yield one_value_per_row(kind, X.shape[0], values, limit, rng)


def one_value_per_row(
    kind: ProbeKind, n_given: int, values: Mapping[int, Array], limit: int, rng: np.random.Generator
) -> Probe:
    """Each row gives one column one of its `values`. If there are over `limit`, the columns share it equally."""
    values = {i: each for i, each in values.items() if len(each)}
    share = limit if sum(map(len, values.values())) <= limit else max(limit // len(values), 1)
    chosen = {i: rng.permutation(values[i])[:share] for i in sorted(rng.permutation(list(values))[:limit].tolist())}
    column = np.repeat(list(chosen), [len(each) for each in chosen.values()])
    changes = {i: (np.searchsorted(column, i) + np.arange(len(each)), each) for i, each in chosen.items()}
    return Probe(kind, rng.integers(n_given, size=len(column)), changes, column)


def _spread_over_columns(
    kind: ProbeKind,
    n_given: int,
    usage: ModelUsage,
    columns: Sequence[int],
    count: int,
    new_values: NewValues,
    rng: np.random.Generator,
) -> Probe:
    """Every column changes in some row. Where there are more columns than rows, those of the same steps share a row."""
    groups = list(group_by(columns, lambda i: tuple(usage.columns[i].steps)).values())
    per_group = max(count // len(groups), 1)
    base, changes = rng.integers(n_given, size=per_group * len(groups)), {}
    column = np.empty(len(base), int)
    for number, group in enumerate(groups):
        for place, i in reversed(list(enumerate(group))):
            rows = number * per_group + np.arange(place % per_group, per_group, len(group))
            changes[i], column[rows] = (rows, new_values(i, base[rows])), i
    return Probe(kind, base, changes, column)


def _is_numeric(column: Any) -> bool:
    return input_dtype(column) != OBJECT and not isinstance(column.dtype, pd.CategoricalDtype)


def _is_plain_text(column: Any) -> bool:
    return not isinstance(column.dtype, pd.CategoricalDtype)


def _has_room(column: Any, usage: ColumnUsage) -> bool:
    """Whether the column's dtype can hold a value that is not yet a category."""
    dtype = (
        column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else dense_dtype(column.dtype)
    )
    return dtype.kind != "b" and not (dtype.kind in "iu" and unseen_category(usage) >= 2 ** (8 * dtype.itemsize - 1))


def _nonzero_numbers(column: Any) -> Array:
    """With 1 for the values that a factor would not change."""
    values = to_milliseconds(column) if column.dtype.kind in "mM" else as_floats(column)
    return np.where((values == 0) | ~np.isfinite(values), 1, values)
