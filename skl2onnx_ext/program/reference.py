"""`Reference`: what the Python model gives for each output that its file should have."""

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..probing.predictions import Predictions, as_matrix, from_scores, from_values
from ..registry.entry import Counterparts, Method
from ..registry.lookup import entry_of, predict, standalone_toolkit_of, tree_toolkit_of, tree_toolkits_of
from ..registry.own_code import disposable_copy, is_own_estimator
from ..registry.structure import (
    descendants,
    final_estimator,
    first_estimator,
    gives_probabilities,
    holds_own_code,
    sub_estimators,
)
from ..utils.arrays import I64, OBJECT, Array
from ..utils.class_names import isinstance_by_name
from ..utils.frames import FrameKind, as_kind, as_pandas
from ..utils.quiet import quiet


@dataclass(frozen=True, eq=False)
class Reference:
    """For a model with scikit-learn's API. A toolkit with another API has a subclass."""

    #: Whether the model can be copied, and its steps run one by one.
    can_run_steps: ClassVar[bool] = True
    #: Whether it costs little, and prints nothing, when the model raises.
    raises_quietly: ClassVar[bool] = True

    model: Any
    #: skl2onnx's options that change what the outputs mean.
    options: Mapping[str, Any] = field(default_factory=dict)
    #: The names, among the extra outputs, that the file has.
    extras: Collection[str] = ()
    #: From rows as the file takes them to the data that `predict` takes.
    prepare: Callable[[Any], Any] = lambda X: X
    #: The kind of frame that the user gives the model.
    frame_kind: FrameKind = FrameKind.PANDAS
    #: The rows are the user's own, and not synthetic.
    are_rows_given: bool = False
    #: The one method whose result the file gives, if that is not as usual for such a model.
    method: str | None = None

    @property
    def classes(self) -> Any:
        return getattr(self.model, "classes_", None)

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.model, "predict_proba")

    @cached_property
    def counterparts(self) -> Counterparts:
        return entry_of(final_estimator(self.model)).counterparts or Counterparts()

    @property
    def has_main_outputs(self) -> bool:
        return bool(self.counterparts.scores) or hasattr(self.model, "predict") or hasattr(self.model, "transform")

    def input_for(self, X: Any) -> Any:
        """Prepared rows as the model gets them. Each call gets a copy, because a step may change its input."""
        if self._mishandles_null_categories and isinstance(X, pd.DataFrame) and not self.are_rows_given:
            has_null = X.select_dtypes("category").isna().any()
            X = X.astype(dict.fromkeys(has_null.index[has_null], object))
        return as_kind(X.copy(), self._input_kind)

    @cached_property
    def _input_kind(self) -> FrameKind:
        return FrameKind.RECORDS if entry_of(first_estimator(self.model)).takes == "records" else self.frame_kind

    @cached_property
    def _mishandles_null_categories(self) -> bool:
        """Synthetic rows then give such a column as text. Arrow hands numpy its first category in place of a null."""
        if self.frame_kind is not FrameKind.POLARS:
            return self.frame_kind is FrameKind.ARROW
        return any(toolkit.crashes_on_null_categories for toolkit in tree_toolkits_of(descendants(self.model)))

    @cached_property
    def _disposable_model(self) -> Any:
        """The user's own code may change its step, so it runs on a copy."""
        estimators = list(descendants(self.model))
        if not any(map(is_own_estimator, estimators)):
            return self.model
        shared = {
            id(each): disposable_copy(each) for each in estimators if is_own_estimator(each) or not holds_own_code(each)
        }
        return copy.deepcopy(self.model, shared)

    def predict(self, X: Any) -> Predictions:
        return self.predict_prepared(self.prepare(X))

    def predict_prepared(self, X: Any) -> Predictions:
        with quiet():  # about unseen categories, column names and the like
            extras = {name: self._extra_output(name, X) for name in self.extras}
            return replace(self._main_outputs(X), extras=extras)

    def predict_pairwise(self, name: str, X: Any) -> Array:
        with quiet():
            return self._of_final_estimator(self.counterparts.pairwise[name], self.prepare(X))

    def _of_final_estimator(self, method: Method, X: Any) -> Array:
        return as_matrix(method(*_at_final_estimator(self._disposable_model, self.input_for(X))), X.shape[0])

    def _extra_output(self, name: str, X: Any) -> Array:
        if method := self.counterparts.extras.get(name):
            return self._of_final_estimator(method, X)
        return _EXTRAS[name](self.model, self.input_for(X))

    def _own_outputs(self, scores: Method, X: Any) -> Predictions:
        labels = self._of_final_estimator(self.counterparts.labels or predict, X)
        found = from_scores(self._of_final_estimator(scores, X), X.shape[0], labels=self._as_file_labels(labels))
        if are_arbitrary := self.counterparts.has_arbitrary_labels:
            return replace(found, has_arbitrary_labels=self._of_final_estimator(are_arbitrary, X).ravel())
        return found

    def _main_outputs(self, X: Any) -> Predictions:
        model, rows, raw_scores = self._disposable_model, X.shape[0], self.options.get("raw_scores")
        if self.counterparts.scores and not self.method:
            return self._own_outputs(self.counterparts.scores, X)
        if self.method or not hasattr(model, "predict"):
            return from_values(as_pandas(getattr(model, self.method or "transform")(self.input_for(X))), rows)
        if toolkit := tree_toolkit_of(model):
            model = toolkit.local_model(model)
        predicted = as_matrix(predict(model, self.input_for(X)), rows)
        method = next((name for name in ("predict_proba", "decision_function") if hasattr(model, name)), None)
        is_regressor = isinstance_by_name(final_estimator(model), "sklearn.RegressorMixin")
        if is_regressor or (method == "predict_proba" and not gives_probabilities(model)):
            return from_scores(predicted, rows)
        if method is None:
            has_classes = (classes := getattr(model, "classes_", None)) is not None and len(classes) > 0
            has_classes = has_classes or predicted.dtype.kind in "OU"
            if not has_classes:
                return from_scores(predicted, rows)
            return Predictions(None, self._as_file_labels(predicted))
        scores = _raw_scores(model, self.input_for(X)) if raw_scores else getattr(model, method)(self.input_for(X))
        if predicted.dtype.kind == "f" and np.array_equal(predicted, as_matrix(scores, rows)):
            return from_scores(scores, rows)  # a classifier with a custom objective may give margins for both
        are_probabilities = method == "predict_proba" and not raw_scores
        return from_scores(scores, rows, labels=self._as_file_labels(predicted), are_probabilities=are_probabilities)

    def _as_file_labels(self, labels: Array) -> Array:
        classes = getattr(self.model, "classes_", None)
        if not self.options.get("nocl") or classes is None or (labels.shape[1] > 1 and np.ndim(classes[0]) == 0):
            return labels
        by_target = [classes] if labels.shape[1] == 1 and np.ndim(classes[0]) == 0 else classes
        return np.column_stack([(labels[:, [i]] == np.asarray(each)).argmax(1) for i, each in enumerate(by_target)])


def reference_of(model: Any, **fields: Any) -> Reference:
    toolkit = standalone_toolkit_of(model)
    return ((toolkit and toolkit.reference) or Reference)(model, **fields)


def _at_final_estimator(model: Any, X: Any) -> tuple[Any, Any]:
    """The final estimator, with its input."""
    while entry_of(model).unwrap and (inner := sub_estimators(model)):
        selector = [model] if entry_of(model).transform else []
        *steps, model = *selector, *(each for _, each in inner)
        for step in steps:
            X = X if hasattr(step, "fit_resample") else step.transform(X)
    return model, X


def _raw_scores(model: Any, X: Any) -> Any:
    final, X = _at_final_estimator(model, X)
    if hasattr(final, "decision_function"):
        return final.decision_function(X)
    if (toolkit := tree_toolkit_of(final)) is not None:
        return toolkit.predict_margin(toolkit.local_model(final), X)
    if not hasattr(final, "estimators_"):  # skl2onnx ignores the option for a model without margins
        return final.predict_proba(X)
    return [_raw_scores(member, X).reshape(X.shape[0], -1) for member in final.estimators_]


def _decision_leaf(model: Any, X: Any) -> Array:
    final, X = _at_final_estimator(model, X)
    toolkit = tree_toolkit_of(final)
    leaves = final.apply(X) if toolkit is None else toolkit.predict_leaves(toolkit.local_model(final), X)
    return as_matrix(leaves, X.shape[0]).astype(I64)


def _decision_path(model: Any, X: Any) -> Array:
    """For each tree, a string with a digit for each node."""
    final, X = _at_final_estimator(model, X)
    found = final.decision_path(X)
    visited, bounds = found if isinstance(found, tuple) else (found, [0, found.shape[1]])
    digits = visited.astype(np.uint8).toarray() + ord("0")
    return np.array([[row[a:b].tobytes().decode() for a, b in pairwise(bounds)] for row in digits], OBJECT)


def _class_labels(model: Any, X: Any) -> Array:
    classes = model.classes_
    return np.tile(np.concatenate(classes) if np.ndim(classes[0]) else classes, (X.shape[0], 1))


#: The extra outputs that Python can give.
_EXTRAS: dict[str, Callable[[Any, Any], Array]] = {
    "class_labels": _class_labels,
    "score_samples": lambda model, X: as_matrix(model.score_samples(X), X.shape[0]),
    "decision_path": _decision_path,
    "decision_leaf": _decision_leaf,
}
