"""What a fitted model remembers of its training columns. The outermost estimator that knows is the one that counts.

Both functions take the model and all estimators in it, depth first.
"""

from collections.abc import Iterable
from typing import Any

from .own_code import runs_own_code
from .table import declared_entry, toolkits


def column_names(estimators: Iterable[Any]) -> list[str] | None:
    """None if the training data had no names, even where a library then numbered its columns."""
    for estimator in estimators:
        if declared_entry(estimator).hides_columns(estimator):
            return None
        for attribute in ("feature_names_in_", *(name for each in toolkits() for name in each.column_name_attributes)):
            try:
                names = getattr(estimator, attribute)
                names = [str(name) for name in (names() if callable(names) else names)]
            except (AttributeError, TypeError, ValueError):
                continue
            prefixes = {each.default_column_prefix for each in toolkits()}
            are_numbered = any(names == [f"{prefix}{i}" for i in range(len(names))] for prefix in prefixes)
            return None if are_numbered else names
        if "n_features_in_" in getattr(estimator, "__dict__", ()) or runs_own_code(estimator):
            return None
    return None


def column_count(estimators: Iterable[Any]) -> int | None:
    for estimator in estimators:
        if declared_entry(estimator).hides_columns(estimator):
            return None
        for attribute in ("n_features_in_", *(name for each in toolkits() for name in each.column_count_attributes)):
            found = getattr(estimator, attribute, None)
            if count := found() if callable(found) else len(found) if isinstance(found, list) else found:
                return int(count)
        if hasattr(estimator, "vocabulary_"):  # a text vectorizer
            return 1
        if runs_own_code(estimator):  # the estimators after it may get other columns
            return None
    return None
