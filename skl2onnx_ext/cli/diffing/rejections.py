"""Finds the values that the old file answers and the new one rejects, by trying each in a row that both answer."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice
from typing import Any

import numpy as np

from ...errors import InputError
from ...serving.dates import date_as_text
from ...serving.rejection_causes import CauseFinder
from ...serving.rejections import naming_failures
from ...serving.signature import InputSpec
from ...serving.tables import NamedColumns
from ...utils.arrays import F64, OBJECT, Array, group_by
from .changes import Change, listed
from .version import Version

_UNSEEN = "an unseen category"
_MISSING = "a missing value"
_MAX_CELLS = 2_000_000


def new_rejections(old: Version, new: Version) -> Iterator[Change]:
    columns = {**old.columns, **new.columns}
    shared = [
        key for key, spec in old.columns.items() if key in new.columns and _is_text(spec) == _is_text(columns[key])
    ]
    tried = ((key, each) for key in shared for each in _doubtful_values(old.columns[key], new.columns[key]))
    trials = list(islice(tried, _MAX_CELLS // len(columns)))
    for number in (1, 0):  # a logarithm rejects one, and a category of numbers may reject the other
        try:
            before, after = (_rejected(each, other, trials, number) for each, other in ((old, new), (new, old)))
        except InputError:  # a file without guards fails as a whole
            return
        if not (before[-1] or after[-1]):
            break
    else:
        return
    found = [trials[row] for row in np.flatnonzero(after & ~before)]
    for key, own in group_by(found, lambda trial: trial[0]).items():
        values = [value for _, value in own]
        categories = [each for each in values if each not in (_UNSEEN, _MISSING)]
        parts = [*(each for each in values if each in (_UNSEEN, _MISSING)), *filter(None, [listed(categories)])]
        yield Change("rejections", key, f"The column {key!r} now rejects {', and '.join(parts)}.", True)


def _is_text(spec: InputSpec) -> bool:
    return spec.dtype == OBJECT


def _doubtful_values(old: InputSpec, new: InputSpec) -> list[str]:
    if not _is_text(old):
        return [_MISSING] if old.dtype.kind == "f" else []
    return [_MISSING, _UNSEEN, *sorted(set(old.contract[0].categories) - set(new.contract[0].categories))]


def _rejected(version: Version, other: Version, trials: Sequence[tuple[Any, str]], number: int) -> Array:
    """For a row with each of the `trials`, and last for the row as it is."""
    columns = {}
    for key, spec in version.columns.items():
        usual = _usual_text(spec, other.columns.get(key, spec)) if _is_text(spec) else number
        columns[key] = np.full(len(trials) + 1, usual, OBJECT if _is_text(spec) else F64)
    for row, (key, value) in enumerate(trials):
        columns[key][row] = value if value != _MISSING else "" if _is_text(version.columns[key]) else np.nan
    X = NamedColumns(list(columns), list(columns.values()), are_cells=True)
    offset = 0 if version.predictor.signature.offset else None
    with naming_failures():
        results = version.predictor.named_results(X, offset)
    return CauseFinder(version.model).with_causes(results, X, offset)[0].is_rejected


def _usual_text(spec: InputSpec, other: InputSpec) -> str:
    (contract,) = spec.contract
    if contract.date_format:
        return date_as_text(date(2024, 1, 1), contract.date_format.replace("%z", ""))
    known = set(contract.categories).difference(contract.missing)
    return min(known.intersection(other.contract[0].categories) or known, default="1")
