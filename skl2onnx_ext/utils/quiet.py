"""Silences the warnings of one thread, and leaves the process's filters as they were.

`warnings.catch_warnings` replaces a global list. Where two threads overlap, the one that ends last puts back the
filters of the other, for good. pandas and scikit-learn use it too, so its use here is shared among the threads.
"""

from __future__ import annotations

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import joblib
import numpy as np

_is_quiet = ContextVar("is_quiet", default=False)
_lock, _saved_filters, _n_users = threading.Lock(), ExitStack(), 0


class _MatchesWhileQuiet(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or _is_quiet.get()


class _InQuietThread(Warning, metaclass=_MatchesWhileQuiet):
    """As the category of a filter, it matches every warning of a quiet thread, and none of the other threads."""


@contextmanager
def filters_restored() -> Iterator[None]:
    """The first thread to enter saves the filters, and the last to leave puts them back."""
    global _n_users
    with _lock:
        if not _n_users:
            _saved_filters.enter_context(warnings.catch_warnings())
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if not _n_users:
                _saved_filters.close()


@contextmanager
def quiet() -> Iterator[None]:
    """For calls of a model on rows of our choice. They stay in this thread, and so start no worker either."""
    token = _is_quiet.set(True)
    try:
        with filters_restored(), np.errstate(all="ignore"), joblib.parallel_config(backend="sequential"):
            warnings.simplefilter("ignore", _InQuietThread)
            yield
    finally:
        _is_quiet.reset(token)


@contextmanager
def without_logs(package: str) -> Iterator[None]:
    logger = logging.getLogger(package)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
