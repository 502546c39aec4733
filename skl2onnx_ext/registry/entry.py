"""The registry's types: for each class, how it is converted and which estimators it holds. `builtin.py` fills it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ..frontend.predictions import ModelOutputs, Prediction
from ..ir.table import Table
from ..onnx_utils.builder import Value
from ..program.estimator_tree import SubEstimators
from ..registrations import Registration, registered_base, registration_of
from ..utils.class_names import find_base, isinstance_by_name, qualified_name, require_inherited_behaviour
from .fitted import UnfittedModelError
from .lookup import is_tree_model
from .own_code import is_own_class, is_own_estimator, runs_own_code
from .sub_estimators import FindSubEstimators, by_reflection
from .toolkit import Library

#: Always `Context`, which holds a registry and so cannot be imported here.
C = TypeVar("C")


@dataclass(frozen=True)
class Entry(Generic[C]):
    """How one class is converted, and which estimators it holds.

    A converter takes the context, the fitted estimator and its input. Where one is None, skl2onnx's runs.
    """

    transform: Callable[[C, Any, Table], Table] | None = None
    predict: Callable[[C, Any, Table], Prediction] | None = None
    #: Its `inverse_transform`, of a matrix of targets.
    inverse: Callable[[C, Any, Value], Value] | None = None
    #: As the last step of the model, if it has other outputs than its prediction.
    outputs: Callable[[C, Any, Table], ModelOutputs] | None = None
    #: For a wrapper whose result is that of one inner estimator. Returns that estimator and its input. If the class
    #: also has a `transform`, as a selector does, that estimator serves only its predictions.
    unwrap: Callable[[C, Any, Table], tuple[Any, Table]] | None = None
    #: None for a class that holds no estimator.
    sub_estimators: FindSubEstimators | None = None
    needs_fit: bool = True
    #: The library that reads its trees.
    library: Library | None = None


@dataclass(frozen=True, eq=False)
class Registry(Generic[C]):
    #: By "package.Class". An entry also serves subclasses.
    entries: Mapping[str, Entry[C]]
    #: The converters that delegate to skl2onnx.
    fallback: Entry[C]
    #: The converters that trace a class's own code.
    own_code: Entry[C]
    #: The entry of a class that was registered through the extension API.
    for_registration: Callable[[Registration], Entry[C]]

    def _base_of(self, model: Any) -> type | None:
        """The nearest class in the model's MRO that is registered, or that has an entry."""
        known = registered_base(type(model)), find_base(type(model), self.entries)
        return min(filter(None, known), key=type(model).__mro__.index, default=None)

    def entry_of(self, model: Any) -> Entry[C]:
        """An empty entry for an unknown class."""
        base, entry = self._base_of(model), Entry[C]()
        if base is registered_base(type(model)) and (registration := registration_of(model)) is not None:
            entry = self.for_registration(registration)
        elif base is not None:
            entry = self.entries[qualified_name(base)]
        if not is_own_estimator(model):
            return entry
        return replace(
            self.own_code,
            transform=self.own_code.transform if hasattr(model, "transform") else None,
            predict=self.own_code.predict if hasattr(model, "predict") else None,
            sub_estimators=entry.sub_estimators,
            needs_fit=base is not None and entry.needs_fit,
            library=entry.library,
        )

    def sub_estimators(self, model: Any) -> SubEstimators:
        find = self.entry_of(model).sub_estimators
        if find is None:  # a subclass may hold estimators although its base does not
            return [] if qualified_name(type(model)) in self.entries else by_reflection(model)
        declared = find(model)
        return by_reflection(model) if declared is None else declared

    def sub_estimators_in_use(self) -> Callable[[Any], SubEstimators]:
        """`sub_estimators` for one walk down a model, without the estimator of a selector that only transforms."""
        only_transforms: set[int] = set()

        def find(model: Any) -> SubEstimators:
            entry, inner = self.entry_of(model), self.sub_estimators(model)
            if entry.unwrap and entry.transform:
                return [] if id(model) in only_transforms else inner
            if entry.unwrap:
                only_transforms.update(id(each) for _, each in (inner if id(model) in only_transforms else inner[:-1]))
            elif entry.transform and not entry.predict:
                only_transforms.update(id(each) for _, each in inner)
            return inner

        return find

    def descendants(self, model: Any) -> Iterator[Any]:
        """The model and every estimator that it uses, depth first and each once."""
        seen, waiting, sub_estimators = set(), [model], self.sub_estimators_in_use()
        while waiting:
            current = waiting.pop()
            if id(current) not in seen:
                seen.add(id(current))
                yield current
                waiting += [each for _, each in reversed(sub_estimators(current))]

    def final_estimator(self, model: Any) -> Any:
        """The one that gives the result of a pipeline or wrapper."""
        while self.entry_of(model).unwrap and (inner := self.sub_estimators(model)):
            model = inner[-1][1]
        return model

    def is_classifier(self, model: Any) -> bool:
        """For a fitted model. FLAML's classes have `predict_proba` for every task."""
        final = self.final_estimator(model)
        if isinstance_by_name(final, "flaml.AutoML"):
            return bool(final._state.task.is_classification())
        return hasattr(final, "predict_proba") and not isinstance_by_name(final, "sklearn.RegressorMixin")

    def holds_trees(self, model: Any) -> bool:
        return any(map(is_tree_model, self.descendants(model)))

    def holds_own_code(self, model: Any) -> bool:
        return any(map(runs_own_code, self.descendants(model)))

    def require_convertible(self, model: Any) -> None:
        """Refuses a registered model that is not fitted, or whose subclass changes it in a way that is not traced."""
        if (base := self._base_of(model)) is not None and not is_own_estimator(model):
            require_inherited_behaviour(model, base)
        self.require_fitted(model)

    def require_fitted(self, model: Any) -> None:
        entry = self.entry_of(model)
        # Users' classes and some wrappers do not follow the convention by which scikit-learn tells a fitted estimator.
        if registration_of(model) is not None and (
            is_own_class(type(model)) or any(_is_fitted(each, None) for _, each in by_reflection(model))
        ):
            return
        if entry.needs_fit and not _is_fitted(model, entry.library):
            raise UnfittedModelError("it is not fitted. Call `fit` before the export.")


def _is_fitted(model: Any, library: Library | None) -> bool:
    if library is not None and (is_fitted := library.is_fitted(model)) is not None:
        return is_fitted
    try:
        if hasattr(model, "__sklearn_is_fitted__"):
            return bool(model.__sklearn_is_fitted__())
        if hasattr(model, "get_params") and hasattr(model, "fit"):  # another class gives no way to tell
            check_is_fitted(model)
    except NotFittedError:
        return False
    return True
