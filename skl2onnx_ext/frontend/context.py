"""What a converter is given, and how it converts the estimators inside its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from ..errors import UnsupportedModelError
from ..ir.expressions.expr import FALSE, TRUE, Expr, inputs_of
from ..ir.precision import Arithmetic, Precision
from ..ir.table import Column, Source, Table, Tensor
from ..lowering.features.materialize import emit_columns
from ..onnx_utils import skl2onnx_api
from ..onnx_utils.builder import Graph, Value
from ..onnx_utils.skl2onnx_api import Request
from ..program.estimator_tree import EstimatorNode
from ..program.parts import LinearCall, Rejection, Step, TracedCode, TreeCall
from ..program.predictions import Classification, Prediction
from ..registry.entry import Converter, Entry
from ..registry.fitted import require_convertible
from ..registry.lookup import entry_of
from ..registry.own_code import runs_own_code
from ..registry.structure import final_estimator
from ..registry.table import FALLBACK, entries
from ..utils.arrays import F64, DType
from ..utils.class_names import isinstance_by_name
from .inputs import GraphInput
from .options import ResolvedOptions
from .rejected_values import is_finite, rejected_values
from .set_output import with_output_labels

_MAX_COLUMNS_NAMED = 8


@dataclass
class Parts:
    """Those of the `Program` that the converters have found so far."""

    steps: list[Step] = field(default_factory=list)
    trees: list[TreeCall] = field(default_factory=list)
    linear: list[LinearCall] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    traced_code: list[TracedCode] = field(default_factory=list)
    #: For each estimator whose code has been traced: what its methods give.
    traced_results: dict[EstimatorNode, list[Expr]] = field(default_factory=dict)
    delegated: list[Any] = field(default_factory=list)
    inner_columns: list[Column] = field(default_factory=list)
    #: The ids of the traced predictors whose `predict` gives two axes.
    predict_matrices: set[int] = field(default_factory=set)
    #: By the id of a traced predictor whose `predict` gives a frame: the names of its columns.
    result_names: dict[int, Sequence[str]] = field(default_factory=dict)
    #: The input of the step that computed each tensor.
    computed_from: dict[Tensor, Table] = field(default_factory=dict)
    #: Those that hold no NaN and no large number, such as a vectorizer's.
    finite: set[Tensor] = field(default_factory=set)
    #: What calling the steps has shown them to reject, as a source and a word such as "missing".
    problems: list[tuple[Source, str]] = field(default_factory=list)

    def note_finite(self, given: Table, result: Table) -> None:
        """A step that mixes columns keeps them finite."""
        made = {column.source.tensor for column in result.columns if column.source.derived_from is None}
        made -= {column.source.tensor for column in given.columns}
        if made and all(column.is_text or is_finite(column, self.finite) for column in given.columns):
            self.finite |= made

    def add_step(self, step: Step) -> None:
        self.steps.append(step)
        given = {column.source.tensor for column in step.input.columns}
        for column in step.result.columns if isinstance(step.result, Table) else ():
            if column.source.tensor not in given:
                self.computed_from.setdefault(column.source.tensor, step.input)

    def origins_of(self, sources: Iterable[Source]) -> list[Source]:
        """The sources that no step has computed, and that go into these."""
        found, origins = list(sources), []
        seen: set[Any] = set(found)
        for source in found:
            table = self.computed_from.get(source.tensor)
            if (parents := source.derived_from) is None and table is None:
                origins.append(source)
            elif parents is None and table is not None and table not in seen:
                parents = [column.source for column in table.columns]
                seen.add(table)
            found += [each for each in dict.fromkeys(parents or ()) if each not in seen]
            seen.update(parents or ())
        return list(dict.fromkeys(origins))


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
    #: The outputs that plain skl2onnx declares, if the file keeps them. See `interface.py`.
    declared_outputs: Sequence[onnx.ValueInfoProto] = ()
    #: Later trees split on this estimator's result, so it must be computed as Python computes it.
    feeds_splits: bool = False
    #: Its input has already been rounded to float32.
    is_rounded: bool = False
    use_custom_converters: bool = True
    #: The sample's index is 0, 1, 2 and so on, or it has none.
    has_default_index: bool = True
    #: The rows that Python gives this estimator. The graph gives it all, also where traced code has a mask.
    is_reached: Expr = TRUE

    @property
    def precision(self) -> Precision:
        return self.node.precision

    @property
    def dtype(self) -> DType:
        """The dtype of this estimator's prediction."""
        return self.precision.output_dtype(self._is_float64, self.feeds_splits)

    def tree_arithmetic(self, library_sums_in_float32: bool) -> Arithmetic:
        return self.precision.tree_arithmetic(self._is_float64, self.feeds_splits, library_sums_in_float32)

    @property
    def _is_float64(self) -> bool:
        declared = [*(each.declared for each in self.inputs), *self.declared_outputs]
        return any(each.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE for each in declared)

    def working_dtype(self, table: Table) -> DType:
        """The dtype in which to compute from this input. It is float64 for integers, whatever the outputs are."""
        return F64 if self.dtype == F64 else self.precision.working_dtype(table.float_dtype)

    def emit_columns(self, columns: Sequence[Column], dtype: DType) -> Value:
        """As a matrix of `dtype`. Only the result is rounded to that, because the steps so far may cancel digits."""
        is_float32 = all(each.declared.type.tensor_type.elem_type == onnx.TensorProto.FLOAT for each in self.inputs)
        return emit_columns(columns, dtype, None if is_float32 else self.precision.working_dtype(F64))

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
        if tell := entry_of(model).predicts_a_matrix:
            return tell(self, model)
        if not hasattr(model, "predict"):
            return True
        return isinstance_by_name(model, "sklearn.RegressorMixin") and np.ndim(getattr(model, "coef_", 0)) == 2

    def reject(self, condition: Expr, message: str, drops_row: bool = False, is_unreadable: bool = False) -> None:
        """Records that this estimator raises on the rows that meet `condition`, or drops them.

        The input columns that go into the condition are added to `message`, unless it names them.
        """
        if (condition := condition & self.is_reached) is not FALSE:
            origins = self.parts.origins_of(each.parameter.source for each in inputs_of([condition]))
            names = [repr(each.name) for each in origins if repr(each.name) not in message]
            listed = ", ".join(names[:_MAX_COLUMNS_NAMED]) + ", ..." * (len(names) > _MAX_COLUMNS_NAMED)
            message += f", for the value{'s' * (len(names) > 1)} of {listed}" if names else ""
            self.parts.rejections.append(Rejection(condition, self.node.label, message, drops_row, is_unreadable))

    def reject_values(self, column: Column, condition: Expr, problem: str) -> None:
        """`reject` for one column of the estimator's input, with a `problem` such as "is missing"."""
        self.reject(
            condition, f"column {column.name!r} {problem}, which {type(self.node.model).__name__} does not take"
        )

    def cannot_read(self, column: Column, condition: Expr, problem: str) -> None:
        """As `reject_values`, for values that Python may take, but for which the graph would not give its result."""
        message = (
            f"column {column.name!r} {problem}, for which the file cannot compute {type(self.node.model).__name__}"
        )
        self.reject(condition, message, is_unreadable=True)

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
        n_known = len(self.parts.problems)
        result = converter(self, model, table)
        self.parts.add_step(Step(self.node, entry, table, result if isinstance(result, Table | Prediction) else None))
        self._reject_what_it_rejects(entry, table, isinstance(result, Table) or not hasattr(model, "predict"), n_known)
        if isinstance(result, Table) and not self.node.children and not runs_own_code(model):
            self.parts.note_finite(table, result)
        return result

    def reject_what_transform_rejects(self, table: Table) -> None:
        """For a wrapper that calls its own `transform` ahead of its inner estimator."""
        self._reject_what_it_rejects(self.entry_of(self.node.model), table, to_transform=True, n_known=0)

    def _reject_what_it_rejects(self, entry: Entry, table: Table, to_transform: bool, n_known: int) -> None:
        """The first `n_known` of `Parts.problems` were found before this estimator's members were converted."""
        model, problems, is_called = self.node.model, self.parts.problems, entry.validates_input
        if is_called is None:
            only_routes = self.node.children and to_transform and entry.transform
            is_traced = runs_own_code(model) and not self.has_custom_converter(model)
            is_called = entry.is_registered or not (is_traced or only_routes)
        of_members = set(problems[n_known:]) if self.node.children and not to_transform else None
        found = rejected_values(model, table, to_transform, self.parts.finite, of_members) if is_called else ()
        for column, condition, (*others, last) in found:
            self.reject_values(column, condition, f"is {', '.join(others)} or {last}" if others else f"is {last}")
            problems += [(column.source, each) for each in (*others, last)]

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
