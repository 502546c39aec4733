"""`Average` and `MultiOutput`: several fitted models as one estimator, and so as one file.

Users' pickles name this module and the attributes of its classes, so those cannot change.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from .errors import InputError, OptionError
from .registry.lookup import fold_models, is_classifier_class, predict, standalone_toolkit_of
from .registry.structure import final_estimator, gives_probabilities
from .utils.arrays import F64, Array


class _Combination(BaseEstimator):
    """The models are already fitted, so `fit` does nothing and a clone shares them."""

    models: Any

    def fit(self, X: Any = None, y: Any = None) -> Any:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Any:
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, RegressorTags  # since scikit-learn 1.6, like this method

        tags = super().__sklearn_tags__()
        tags.estimator_type = self._estimator_type
        if tags.estimator_type == "classifier":
            tags.classifier_tags = ClassifierTags()
        else:
            tags.regressor_tags = RegressorTags()
        return tags

    @property
    def _estimator_type(self) -> str:
        return "regressor"

    @property
    def named_models_(self) -> dict[Any, Any]:
        """By their keys in a dict, or else by their positions."""
        models = fold_models(self.models) or self.models
        if not isinstance(models, Mapping | list | tuple | np.ndarray) or not len(models):
            raise InputError(f"`models` must be a list or a dict of fitted models, not {self.models!r:.80}.")
        named = dict(models) if isinstance(models, Mapping) else dict(enumerate(models))
        for name, model in named.items():
            if toolkit := standalone_toolkit_of(model):
                raise InputError(f"models[{name!r}] is a {toolkit.name} model. Export it by itself.")
            if not hasattr(model, "predict"):
                raise InputError(f"models[{name!r}] is a {type(model).__name__}, which has no `predict`.")
        return named

    def _predictions(self, X: Any) -> list[Array]:
        return [np.asarray(predict(model, X)) for model in self.named_models_.values()]


class Average(_Combination):
    """The weighted mean of fitted models, such as those of the folds of a cross-validation.

    `models` is a list, a dict or a `CVBooster`. Regressors and bare boosters have their `predict` averaged.
    Classifiers have their probabilities averaged, and the likeliest class wins. `weights` has a number for each model.
    """

    def __init__(self, models: Any, weights: Any = None) -> None:
        self.models = models
        self.weights = weights
        _ = self.normalized_weights_, self._estimator_type  # both raise on bad arguments

    @property
    def _estimator_type(self) -> str:
        kinds = {name: gives_probabilities(model) for name, model in self.named_models_.items()}
        for name, model in self.named_models_.items():
            if not kinds[name] and is_classifier_class(type(final_estimator(model))):
                raise InputError(f"models[{name!r}] has no `predict_proba` to average. Calibrate it, or leave it out.")
        if len(set(kinds.values())) > 1:
            other = next(name for name, is_classifier in kinds.items() if not is_classifier)
            raise InputError(
                f"models[{other!r}] is not a classifier, as other models are, so their results have no mean. "
                "Give only classifiers, or only regressors and bare boosters."
            )
        return "classifier" if all(kinds.values()) else "regressor"

    @property
    def normalized_weights_(self) -> Array:
        names, given = list(self.named_models_), self.weights
        if isinstance(given, Mapping):
            given = [given[name] for name in names] if set(given) == set(names) else []
        weights = np.ones(len(names)) if given is None else np.asarray(given)
        is_valid = weights.shape == (len(names),) and weights.dtype.kind in "iuf" and np.isfinite(weights).all()
        if not is_valid or (weights < 0).any() or not weights.any():
            raise OptionError(
                f"`weights` must give each of the {len(names)} models a number from 0 up, and not all 0, "
                f"but is {self.weights!r:.200}."
            )
        return np.asarray(weights / weights.sum(dtype=F64), F64)

    @property
    def classes_(self) -> Array:
        """All that some model has. A fold may have missed a rare one."""
        if self._estimator_type != "classifier":
            raise AttributeError("An Average of regressors or bare boosters has no `classes_`.")
        first, *others = (np.asarray(model.classes_) for model in self.named_models_.values())
        return first if all(np.array_equal(first, each) for each in others) else np.unique(np.hstack([first, *others]))

    @available_if(lambda self: self._estimator_type == "classifier")
    def predict_proba(self, X: Any) -> Array:
        classes = self.classes_
        return self._mean(
            [
                model.predict_proba(X) @ (np.asarray(model.classes_)[:, None] == classes).astype(F64)
                for model in self.named_models_.values()
            ]
        )

    def predict(self, X: Any) -> Array:
        if self._estimator_type == "classifier":
            return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])
        return self._mean(self._predictions(X))

    def _mean(self, results: list[Array]) -> Array:
        if len(sizes := {each.size for each in results}) > 1:
            raise InputError(f"The models give different numbers of values, {sorted(sizes)}, which have no mean.")
        terms = zip(results, self.normalized_weights_, strict=True)
        return np.sum([each.astype(F64).reshape(results[0].shape) * weight for each, weight in terms], axis=0)


class MultiOutput(_Combination):
    """The predictions of fitted models side by side, such as those of one model for each quantile.

    `models` is a list or a dict. `predict` gives `[rows, models]`, in their order.
    """

    def __init__(self, models: Any) -> None:
        self.models = models
        _ = self.named_models_  # raises on a bad argument

    def predict(self, X: Any) -> Array:
        predictions = self._predictions(X)
        if any(each.dtype.kind not in "biuf" for each in predictions):
            raise InputError("A model of this MultiOutput predicts text. Give only models that predict numbers.")
        return np.column_stack(predictions).astype(F64)
