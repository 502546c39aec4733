"""What a converter is given, and how it converts the estimators inside its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from ..errors import UnsupportedModelError
from ..ir.conditions import holds_no_value, is_unseen
from ..ir.expressions.expr import FALSE, Expr
from ..ir.precision import Arithmetic, Precision
from ..ir.table import Column, Table
from ..onnx_utils import skl2onnx_api
from ..onnx_utils.builder import Graph, Value
from ..onnx_utils.skl2onnx_api import Request
from ..program.estimator_tree import EstimatorNode
from ..program.parts import Rejection, Step, TracedCode, TreeCall
from ..program.predictions import Classification, Prediction
from ..registry.entry import Converter, Entry
from ..registry.fitted import require_convertible
from ..registry.lookup import entry_of
from ..registry.structure import final_estimator
from ..registry.table import FALLBACK, entries
from ..utils.arrays import DType
from ..utils.class_names import isinstance_by_name
from .inputs import GraphInput
from .options import ResolvedOptions
from .set_output import with_output_labels


@dataclass
class Parts:
    """Those of the `Program` that the converters have found so far."""

    steps: list[Step] = field(default_factory=list)
    trees: list[TreeCall] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    traced_code: list[TracedCode] = field(default_factory=list)
    delegated: list[Any] = field(default_factory=list)
    #: The ids of the traced predictors whose `predict` gives two axes.
    predict_matrices: set[int] = field(default_factory=set)


@dataclass(eq=False)
class Context:
    """Each estimator gets its own copy. The copies share `graph` and `parts`, which converters add to."""

    request: Request
    options: ResolvedOptions
    graph: Graph
    inputs: Sequence[GraphInput]
    #: The estimator being converted.
    node: EstimatorNode
    parts: Parts = field(default_factory=Parts)
    #: Later trees split on this estimator's result, so it must be computed as Python computes it.
    feeds_splits: bool = False
    #: Its input has already been rounded to float32.
    is_rounded: bool = False
    use_custom_converters: bool = True
    #: The sample's index is 0, 1, 2 and so on, or it has none.
    has_default_index: bool = True

    @property
    def precision(self) -> Precision:
        return self.node.precision

    @property
    def dtype(self) -> DType:
        """The dtype of this estimator's prediction."""
        return self.precision.output_dtype(self._has_float64_input, self.feeds_splits)

    def tree_arithmetic(self, library_sums_in_float32: bool) -> Arithmetic:
        return self.precision.tree_arithmetic(self._has_float64_input, self.feeds_splits, library_sums_in_float32)

    @property
    def _has_float64_input(self) -> bool:
        return any(each.declared.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE for each in self.inputs)

    def upstream_of_trees(self, is_upstream: bool) -> Context:
        """The context for a sub-estimator, where `is_upstream` says that trees will split on its result."""
        return replace(self, feeds_splits=self.feeds_splits or is_upstream)

    def has_custom_converter(self, model: Any) -> bool:
        return skl2onnx_api.has_custom_converter(model, self.request)

    def entry_of(self, model: Any) -> Entry:
        """Empty for an unknown class, and for a model whose converter the user has registered."""
        if model is None or (self.use_custom_converters and self.has_custom_converter(model)):
            return Entry()
        return entry_of(model)

    def calls_of(self, model: Any) -> list[TreeCall]:
        return [call for call in self.parts.trees if call.node.model is model]

    def predicts_a_matrix(self, model: Any) -> bool:
        """Whether Python gives a single value for each row as `[rows, 1]`, and not as `[rows]`."""
        model = final_estimator(model)
        if not hasattr(model, "predict"):
            return True
        if tell := entry_of(model).predicts_a_matrix:
            return tell(self, model)
        return isinstance_by_name(model, "sklearn.RegressorMixin") and np.ndim(getattr(model, "coef_", 0)) == 2

    def reject(self, condition: Expr, message: str, drops_row: bool = False) -> None:
        """Records that this estimator raises on the rows that meet `condition`, or drops them."""
        if condition is not FALSE:
            self.parts.rejections.append(Rejection(condition, self.node.label, message, drops_row))

    def reject_categories(self, column: Column, keys: Sequence[Any], unseen: bool, missing: bool) -> None:
        """`reject` for an encoder that knows `keys`, and raises on an `unseen` or on a `missing` value."""
        if unseen:
            self.reject(is_unseen(column, keys), f"column {column.name!r} holds a category that it has not seen")
        if missing:
            self.reject(holds_no_value(column), f"column {column.name!r} is missing")

    def emit_transform(self, model: Any, table: Table) -> Table:
        """`model` may be None or "passthrough"."""
        if model is None or isinstance(model, str):
            return table
        with self.at_final_step(model, table, to_transform=True) as (context, final, table):
            if final is None:
                return table
            return with_output_labels(final, context.convert(final, table, lambda entry: entry.transform))

    def emit_inverse_transform(self, model: Any, y: Value) -> Value:
        """`model` may be None or "passthrough"."""
        if model is None or isinstance(model, str):
            return y
        if (inverse := entry_of(model).inverse) is None:
            raise UnsupportedModelError(
                f"the inverse of {type(model).__name__} is unknown. Use a scaler or a function for the target, "
                "or export `regressor_` and undo the transform when serving."
            )
        require_convertible(model)
        return inverse(self, model, y)

    def emit_prediction(self, model: Any, table: Table) -> Prediction:
        with self.at_final_step(model, table) as (context, final, table):
            return context.convert(final, table, lambda entry: entry.predict)

    def emit_regression(self, model: Any, table: Table) -> Value:
        """What `predict` gives, as numbers."""
        prediction = self.emit_prediction(model, table)
        if isinstance(prediction, Classification):
            return prediction.emit_response("predict").cast(self.dtype)
        if not isinstance(prediction, Value):
            raise UnsupportedModelError(
                "a member has several targets where one is needed. Export the members separately."
            )
        return prediction

    def emit_classification(self, model: Any, table: Table) -> Classification:
        prediction = self.emit_prediction(model, table)
        if not isinstance(prediction, Classification):
            raise UnsupportedModelError(
                f"its member {type(model).__name__} does not give the probabilities of one target. "
                "Refit it with a built-in classification objective, or export the members separately."
            )
        return prediction

    def convert(self, model: Any, table: Table, role: Callable[[Entry], Converter | None]) -> Any:
        """Runs the model's converter for one role, such as `lambda entry: entry.predict`, or else the fallback's."""
        entry = self.entry_of(model)
        converter = role(entry)
        if converter is not None:
            require_convertible(model)
        converter = converter or role(entries()[FALLBACK])
        assert converter is not None
        result = converter(self, model, table)
        self.parts.steps.append(
            Step(self.node, entry, table, result if isinstance(result, Table | Prediction) else None)
        )
        return result

    @contextmanager
    def at_final_step(
        self, model: Any, table: Table, to_transform: bool = False
    ) -> Iterator[tuple[Context, Any, Table]]:
        """Enters `model`, and goes through its pipelines and wrappers to the estimator that gives their result.

        Yields that estimator's context, the estimator (None for "passthrough") and its input.
        """
        node = self.options.node_of(model, self.node)
        context = replace(self, node=node, is_rounded=node.precision.float32_only)
        with node.named_in_errors():
            if context.is_rounded and not self.is_rounded:
                table = table.rounded_to_float()
            inner, entry = model, self.entry_of(model)
            if entry.unwrap and not (to_transform and entry.transform):
                require_convertible(model)
                inner, table = entry.unwrap(context, model, table)
            if inner is model or inner is None:
                yield context, inner, table
            else:
                with context.at_final_step(inner, table, to_transform) as final:
                    yield final
