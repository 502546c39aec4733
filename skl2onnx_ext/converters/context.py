"""Sends each estimator to its converter, under the options that reach it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ..errors import ExportError, UnfittedModelError, UnsupportedModelError
from ..ir.ensemble import Ensemble
from ..ir.table import Table
from ..lowering.features.materialize import emit_columns
from ..lowering.planner import Demands
from ..onnx_utils.builder import Graph, Value
from ..readers import READERS
from ..request import skl2onnx_api
from ..request.estimator_tree import is_tree_model
from ..request.inputs import GraphInput
from ..request.options import OUTPUT_OPTIONS, Policy, Site
from ..request.skl2onnx_api import Request
from ..utils.arrays import F32, F64, DType
from ..utils.class_names import dispatch_by_mro, find_base, isinstance_by_name
from . import outputs
from .builtin import PREDICTORS, STATELESS, TRANSFORMERS, WRAPPERS
from .fallback import delegate
from .outputs import Output
from .predictions import Classification, Prediction
from .predictors import trees


@dataclass(frozen=True, eq=False)
class Context:
    graph: Graph
    policy: Policy
    request: Request
    inputs: Sequence[GraphInput]
    #: What is computed now will be compared with thresholds, so it must be in the type that Python uses.
    is_compared: bool = False
    #: The estimators being converted, outermost first.
    stack: list[Site] = field(default_factory=list)
    #: Each tree model that has been read.
    ensembles: list[Ensemble] = field(default_factory=list)
    #: False to read a model whatever the user has registered for it.
    heeds_users: bool = True

    @property
    def site(self) -> Site:
        return self.stack[-1]

    @property
    def dtype(self) -> DType:
        """For the predictions of the current estimator."""
        if self.site.precision != "auto":
            return F32 if self.site.precision == "float" else F64
        has_double = any(each.declared.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE for each in self.inputs)
        return F64 if has_double or self.is_compared else F32

    @property
    def demands(self) -> Demands:
        precision = self.site.precision
        exact = precision == "double" or (self.is_compared and precision == "auto")
        form = self.site.options.get("trees") or "auto"
        return Demands(self.dtype, exact, precision == "float", form, self.policy.tree_models)

    def compared(self, is_compared: bool = True) -> Context:
        return replace(self, is_compared=self.is_compared or is_compared)

    def transform(self, model: Any, table: Table) -> Table:
        if model is None or isinstance(model, str):
            return table
        with self._inside(model, table) as table:
            return (self._converter(model, TRANSFORMERS) or delegate.transformed)(self, model, table)

    def predict(self, model: Any, table: Table) -> Prediction:
        with self._at_final_step(model, table) as (final, table):
            here = replace(self, stack=list(self.stack))  # a margin is built later, when the stack has moved on
            if self._converter(final, READERS):
                return trees.predicted(here, final, table)
            return (self._converter(final, PREDICTORS) or delegate.predicted)(here, final, table)

    def regress(self, model: Any, table: Table) -> Value:
        prediction = self.predict(model, table)
        if isinstance(prediction, Classification):
            return prediction.response("predict").cast(self.dtype)
        if not isinstance(prediction, Value):
            raise UnsupportedModelError("a member has several targets where one is needed. Export the members apart.")
        return prediction

    def classify(self, model: Any, table: Table) -> Classification:
        prediction = self.predict(model, table)
        if not isinstance(prediction, Classification):
            raise UnsupportedModelError(
                f"its member {type(model).__name__} does not give the probabilities of one target. "
                "Refit it with a built-in classification objective, or export the members apart."
            )
        return prediction

    def outputs(self, table: Table) -> tuple[list[Output], Any]:
        """The outputs of the whole model, and its classes."""
        with self._at_final_step(self.request.model, table) as (final, table):
            if self._converter(final, READERS):
                return trees.outputs(self, final, table)
            if converter := self._converter(final, PREDICTORS):
                return outputs.emit_outputs(self, converter(self, final, table))
            if final is None or self._converter(final, TRANSFORMERS):
                return outputs.emit_outputs(
                    self, emit_columns(self.transform(final, table).numbers().columns, self.dtype)
                )
            return delegate.outputs(self, final, table)

    def _converter(self, model: Any, table: dict[str, Any]) -> Callable[..., Any] | None:
        if model is None or (self.heeds_users and skl2onnx_api.has_custom_converter(model, self.request)):
            return None
        converter = dispatch_by_mro(model, table)
        if converter is not None:
            require_fitted(model)
        return converter

    @contextmanager
    def _inside(self, model: Any, table: Table) -> Iterator[Table]:
        site = self.policy.adopt(model, self.site if self.stack else self.policy.root)
        is_rounded = bool(self.stack) and self.site.precision == "float"
        self.stack.append(site)
        try:
            yield table.rounded_to_float() if site.precision == "float" and not is_rounded else table
        except ExportError as error:
            error.step = error.step or site.label
            raise
        finally:
            self.stack.pop()

    @contextmanager
    def _at_final_step(self, model: Any, table: Table) -> Iterator[tuple[Any, Table]]:
        """Goes through pipelines and searches to the estimator that answers, which is None for "passthrough"."""
        with self._inside(model, table) as table:
            unwrap = self._converter(model, WRAPPERS)
            inner, table = unwrap(self, model, table) if unwrap else (model, table)
            if inner is model or inner is None:
                yield inner, table
            else:
                with self._at_final_step(inner, table) as final:
                    yield final


def require_fitted(model: Any) -> None:
    if isinstance_by_name(model, *STATELESS, "lightgbm.Booster", "xgboost.Booster"):
        return
    try:
        if isinstance_by_name(model, "catboost.CatBoost"):
            is_fitted = model.is_fitted()
        elif hasattr(model, "__sklearn_is_fitted__"):
            is_fitted = model.__sklearn_is_fitted__()
        else:
            is_fitted = check_is_fitted(model) is None
    except NotFittedError:
        is_fitted = False
    if not is_fitted:
        raise UnfittedModelError("it is not fitted. Call `fit` before the export.")


def accepted_options(model: Any, request: Request) -> Collection[str] | None:
    """Which of skl2onnx's options this estimator takes; None for any."""
    registered = skl2onnx_api.converter_options(model)
    if registered is None or type(model) in (request.custom_conversion_functions or {}):
        return None
    if skl2onnx_api.has_custom_converter(model, request) or not (
        is_tree_model(model) or find_base(type(model), PREDICTORS)
    ):
        return registered
    names = {*registered, *(["split"] if isinstance_by_name(model, "lightgbm.LGBMModel", "lightgbm.Booster") else [])}
    if isinstance_by_name(model, "sklearn.ClassifierMixin", "catboost.CatBoostClassifier"):
        names |= {"zipmap", "nocl", "output_class_labels", "raw_scores"}
    return names | {name for name in OUTPUT_OPTIONS if name.startswith("decision_") and trees.has_leaf_outputs(model)}
