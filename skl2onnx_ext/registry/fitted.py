"""Whether a model is fitted, and behaves as its class does."""

from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ..errors import ExportError
from ..utils.class_names import require_inherited_behaviour
from .lookup import entry_of, tree_toolkit_of
from .own_code import is_own_class, is_own_estimator
from .sub_estimators import by_reflection
from .table import known_bases, registered_base


class UnfittedModelError(ExportError, NotFittedError):
    """The model has not been fitted."""


def require_convertible(model: Any) -> None:
    """Refuses a known model that is not fitted, or whose subclass changes it in a way that is not traced."""
    if (known := next(known_bases(type(model)), None)) and not is_own_estimator(model):
        require_inherited_behaviour(model, known[0])
    require_fitted(model)


def require_fitted(model: Any) -> None:
    # Users' classes and some wrappers do not follow the convention by which scikit-learn tells a fitted estimator.
    if registered_base(type(model)) and (
        is_own_class(type(model)) or any(is_fitted(each) for _, each in by_reflection(model))
    ):
        return
    if entry_of(model).needs_fit and not is_fitted(model):
        raise UnfittedModelError("it is not fitted. Call `fit` before the export.")


def is_fitted(model: Any) -> bool:
    if (toolkit := tree_toolkit_of(model)) and (told := toolkit.is_fitted(model)) is not None:
        return told
    try:
        if hasattr(model, "__sklearn_is_fitted__"):
            return bool(model.__sklearn_is_fitted__())
        if hasattr(model, "get_params") and hasattr(model, "fit"):  # another class gives no way to tell
            check_is_fitted(model)
    except NotFittedError:
        return False
    return True
