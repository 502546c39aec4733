"""A MOJO as a model with scikit-learn's methods for predicting. They restate H2O's scoring in numpy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin

from ...utils.arrays import OBJECT, Array
from .columns import Columns
from .links import Function
from .margins import MojoNetwork, MojoTrees


@dataclass(frozen=True, eq=False, repr=False)
class MojoStack:
    """Gives the scores of its metalearner."""

    #: None for one that the metalearner does not use. It then gets zeros.
    members: Sequence[Mojo | None]
    #: From the scores of a member to its `width` columns of the metalearner's input.
    transform: Function
    width: int
    metalearner: Mojo

    def predict(self, X: pd.DataFrame) -> Array:
        zeros, meta = np.zeros((len(X), self.width)), self.metalearner
        scores = [zeros if each is None else self.transform.compute(each.scores(X)) for each in self.members]
        offset = [] if meta.offset is None else [meta.offset.coded_matrix(X)]
        return meta.scores(pd.DataFrame(np.hstack([*scores, *offset]), columns=meta.columns.names))


@dataclass(frozen=True, eq=False, repr=False)
class Mojo:
    #: The features, and then the offset.
    columns: Columns
    margin: MojoTrees | MojoNetwork | MojoStack
    link: Function
    #: The one column that is added to the margin.
    offset: Columns | None

    @property
    def feature_names_in_(self) -> Array:
        return np.array(self.columns.names, OBJECT)

    @property
    def n_features_in_(self) -> int:
        return len(self.columns.names)

    def scores(self, X: Any) -> Array:
        """`[rows, classes]` before any calibration, or one column."""
        frame = self.columns.named_frame(X)
        offset = 0 if self.offset is None else self.offset.coded_matrix(frame)
        if not np.isfinite(offset).all():
            raise ValueError("An offset is missing or infinite.")
        with np.errstate(all="ignore"):
            return self.link.compute(self.margin.predict(frame) + offset)


class MojoRegressor(RegressorMixin, Mojo):
    """Also an Isolation Forest that gives only its score."""

    def predict(self, X: Any) -> Array:
        return self.scores(X)[:, 0]


@dataclass(frozen=True, eq=False, repr=False)
class MojoClassifier(ClassifierMixin, Mojo):
    classes_: Array
    #: With two classes, the second wins if its score reaches this.
    threshold: float
    #: From the scores to the probabilities. The label does not depend on it.
    calibration: Function

    def predict_proba(self, X: Any) -> Array:
        return self.calibration.compute(self.scores(X))

    def predict(self, X: Any) -> Array:
        scores = self.scores(X)
        return self.classes_[scores.argmax(axis=1) if scores.shape[1] > 2 else 1 * (scores[:, 1] >= self.threshold)]


@dataclass(frozen=True, eq=False, repr=False)
class MojoAnomalyDetector(ClassifierMixin, Mojo):
    threshold: float

    classes_ = np.array([0, 1])

    def predict(self, X: Any) -> Array:
        return 1 * (self.scores(X)[:, 0] >= self.threshold)
