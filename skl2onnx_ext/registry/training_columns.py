"""What a fitted model remembers of its training columns. The outermost estimator that knows is the one that counts.

Both functions take the model and all estimators in it, depth first.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..utils.class_names import isinstance_by_name
from .lookup import LIBRARIES
from .own_code import runs_own_code

_NAME_ATTRIBUTES = ("feature_names_in_", *(name for each in LIBRARIES for name in each.column_name_attributes))
_COUNT_ATTRIBUTES = ("n_features_in_", *(name for each in LIBRARIES for name in each.column_count_attributes))
_DEFAULT_PREFIXES = {library.default_column_prefix for library in LIBRARIES}


def column_names(estimators: Iterable[Any]) -> list[str] | None:
    """None if the training data had no names, even where a library then numbered its columns."""
    for estimator in estimators:
        if is_automl_on_frames(estimator):
            return None
        for attribute in _NAME_ATTRIBUTES:
            try:
                names = getattr(estimator, attribute)
                names = [str(name) for name in (names() if callable(names) else names)]
            except (AttributeError, TypeError, ValueError):
                continue
            are_numbered = any(names == [f"{prefix}{i}" for i in range(len(names))] for prefix in _DEFAULT_PREFIXES)
            return None if are_numbered else names
        if "n_features_in_" in getattr(estimator, "__dict__", ()) or runs_own_code(estimator):
            return None
    return None


def is_automl_on_frames(estimator: Any) -> bool:
    """FLAML's AutoML preprocesses a frame but not an array, and records the columns only after that."""
    return isinstance_by_name(estimator, "flaml.AutoML") and hasattr(
        vars(estimator).get("_transformer"), "_num_columns"
    )


def column_count(estimators: Iterable[Any]) -> int | None:
    for estimator in estimators:
        if is_automl_on_frames(estimator):
            return None
        for attribute in _COUNT_ATTRIBUTES:
            found = getattr(estimator, attribute, None)
            if count := found() if callable(found) else len(found) if isinstance(found, list) else found:
                return int(count)
        if hasattr(estimator, "vocabulary_"):  # a text vectorizer
            return 1
        if runs_own_code(estimator):  # the estimators after it may get other columns
            return None
    return None
