"""libsvm's models, with scikit-learn's methods for predicting."""

from ctypes import c_double
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if

from ...frontend.support_vectors import SupportVectorMachine
from ...ir.forest import unreadable_model_error
from ...utils.arrays import F64, Array

N_MARKS = 10
#: Of an inlier, by the number of marks that its decision has reached.
INLIER_PROBABILITIES = np.r_[0.001, np.arange(1, N_MARKS) / N_MARKS, 0.999]


@dataclass(frozen=True, eq=False, repr=False)
class Svm:
    machine: SupportVectorMachine
    #: The `svm_model`, which then gives every prediction. None for a file.
    native: Any

    def _decisions(self, X: Any) -> Array:
        if self.native is None:
            return self.machine.decisions(_finite_rows(X))
        return self._call("svm_predict_values", X, len(self.machine.rho))[1]

    def _call(self, function: str, X: Any, width: int) -> tuple[Array, Array]:
        """The labels and the values. `svmutil.svm_predict` overruns its buffer for a nu-SVC with three classes."""
        svm, buffer = import_module("libsvm.svm"), (c_double * width)()
        call = getattr(svm.libsvm, function)
        found = np.array(
            [[call(self.native, svm.gen_svm_nodearray(row)[0], buffer), *buffer] for row in _finite_rows(X)]
        )
        return found[:, 0].astype(int), found[:, 1:]


def _finite_rows(X: Any) -> Array:
    """libsvm has no missing values. What it makes of NaN depends on which entries its vectors happen to store."""
    rows = check_array(X, accept_sparse=True, dtype=F64)
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


class SvmRegressor(RegressorMixin, Svm):
    def predict(self, X: Any) -> Array:
        return self._decisions(X)[:, 0]


class SvmClassifier(ClassifierMixin, Svm):
    @property
    def classes_(self) -> Array:
        return self.machine.classes

    def decision_function(self, X: Any) -> Array:
        return self.machine.scores(self._decisions(X))

    @available_if(lambda self: self.machine.sigmoids is not None)
    def predict_proba(self, X: Any) -> Array:
        if self.native is None:
            return self.machine.probabilities(self._decisions(X))[:, self.machine.order]
        return self._call("svm_predict_probability", X, len(self.classes_))[1][:, self.machine.order]

    def predict(self, X: Any) -> Array:
        if self.native is None:
            return self.machine.predict_labels(self._decisions(X))
        return self._call("svm_predict_probability", X, len(self.classes_))[0]


@dataclass(frozen=True, eq=False, repr=False)
class SvmOneClass(ClassifierMixin, Svm):
    #: The decisions at which the probability steps up, if it was trained to give one.
    marks: Array | None = None

    classes_ = np.array([-1, 1])

    def __post_init__(self) -> None:
        if self.marks is not None and not (self.marks.shape == (N_MARKS,) and (np.diff(self.marks) >= 0).all()):
            raise unreadable_model_error(f"its prob_density_marks are not {N_MARKS} ascending numbers")

    def decision_function(self, X: Any) -> Array:
        return self._decisions(X)[:, 0]

    @available_if(lambda self: self.marks is not None)
    def predict_proba(self, X: Any) -> Array:
        assert self.marks is not None
        inlier = INLIER_PROBABILITIES[(self._decisions(X) >= self.marks).sum(axis=1)]
        return np.column_stack([1 - inlier, inlier])

    def predict(self, X: Any) -> Array:
        return np.where(self.decision_function(X) > 0, 1, -1)
