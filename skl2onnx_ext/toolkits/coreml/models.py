"""Core ML's linear models and support vector machines, in numpy and as nodes. They read one matrix of doubles."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from ...frontend import support_vectors
from ...frontend.context import Context
from ...frontend.scores import emit_class_index, emit_with_complement
from ...ir.ensemble import Link
from ...ir.table import Table
from ...lowering.linear import emit_linear_of_columns
from ...lowering.links import LINKS, emit_binary_probabilities, emit_sigmoid, emit_softmax
from ...onnx_utils.builder import Value
from ...program.predictions import Classification
from ...utils.arrays import F32, F64, Array


class Fitted(BaseEstimator):
    """What a Pipeline asks of its steps."""

    def fit(self, X: Any, y: Any = None) -> None:
        raise NotImplementedError("A Core ML model cannot be fitted again.")

    def __sklearn_is_fitted__(self) -> bool:
        return True


@dataclass(eq=False, repr=False)
class Glm(Fitted):
    #: `[columns, outputs]`
    weights: Array
    offsets: Array
    #: "one_vs_rest" divides the sigmoids by their sum.
    link: Literal["identity", "logit", "probit", "softmax", "one_vs_rest"]

    def _margin(self, X: Array) -> Array:
        return np.asarray_chkfinite(X) @ self.weights + self.offsets

    def _linked(self, z: Array) -> Array:
        if self.link in ("softmax", "one_vs_rest"):
            return special.softmax(z if self.link == "softmax" else special.log_expit(z), axis=1)
        return special.expit(z) if self.link == "logit" else special.ndtr(z) if self.link == "probit" else z


class GlmRegressor(RegressorMixin, Glm):
    def predict(self, X: Array) -> Array:
        y = self._linked(self._margin(X))
        return y[:, 0] if y.shape[1] == 1 else y


@dataclass(eq=False, repr=False)
class GlmClassifier(ClassifierMixin, Glm):
    classes_: Array

    def decision_function(self, X: Array) -> Array:
        z = self._margin(X)
        return z[:, 0] if z.shape[1] == 1 else z

    def predict_proba(self, X: Array) -> Array:
        z = self._margin(X)
        return self._linked(np.hstack([-z, z]) if z.shape[1] == 1 else z)

    def predict(self, X: Array) -> Array:
        z = self._margin(X)
        return self.classes_[(z[:, 0] > 0).astype(int) if z.shape[1] == 1 else z.argmax(axis=1)]


def _emit_margin(context: Context, model: Glm, table: Table) -> Value:
    dtype = context.precision.working_dtype(F64)
    return emit_linear_of_columns(table.columns, model.weights, model.offsets, dtype, context.emit_columns)


def _emit_linked(model: Glm, z: Value) -> Value:
    if model.link == "probit":  # onnxruntime 1.18 has no Erf of doubles
        return ((z / math.sqrt(2)).cast(F32).emit("Erf").cast(z.dtype) + 1) / 2
    if model.link in ("softmax", "one_vs_rest"):
        return emit_softmax(z if model.link == "softmax" else -LINKS[Link.SOFTPLUS](-z))
    return emit_sigmoid(z) if model.link == "logit" else z


def emit_glm_regressor(context: Context, model: GlmRegressor, table: Table) -> Value:
    return _emit_linked(model, _emit_margin(context, model, table))


def emit_glm_classifier(context: Context, model: GlmClassifier, table: Table) -> Classification:
    z = _emit_margin(context, model, table)
    probabilities = emit_binary_probabilities(z) if model.link == "logit" else _emit_linked(model, z)
    probabilities = emit_with_complement(probabilities) if probabilities.width == 1 else probabilities
    return Classification(model.classes_, emit_class_index(z), probabilities, lambda: z)


@dataclass(eq=False, repr=False)
class Svm(Fitted):
    machine: support_vectors.SupportVectorMachine

    def _decisions(self, X: Array) -> Array:
        return self.machine.decisions(np.asarray_chkfinite(X))


class SupportVectorRegressor(RegressorMixin, Svm):
    def predict(self, X: Array) -> Array:
        return self._decisions(X)[:, 0]


class SupportVectorClassifier(ClassifierMixin, Svm):
    @property
    def classes_(self) -> Array:
        return self.machine.classes

    def decision_function(self, X: Array) -> Array:
        return self.machine.scores(self._decisions(X))

    @available_if(lambda self: self.machine.sigmoids is not None)
    def predict_proba(self, X: Array) -> Array:
        return self.machine.probabilities(self._decisions(X))[:, self.machine.order]

    def predict(self, X: Array) -> Array:
        return self.machine.predict_labels(self._decisions(X))
