"""Whether a model is fitted."""

from __future__ import annotations

from sklearn.exceptions import NotFittedError

from ..errors import ExportError


class UnfittedModelError(ExportError, NotFittedError):
    """The model has not been fitted."""
