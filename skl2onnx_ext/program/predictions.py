"""What converters return. A regressor's prediction is a plain `Value`, with a column for each target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from ..errors import UnsupportedModelError
from ..ir.expressions.expr import Expr
from ..onnx_utils.builder import Value
from ..utils.arrays import I64, Array


@dataclass(frozen=True, eq=False)
class Classification:
    classes: Array
    #: The position of the label among `classes`. For multilabel: the labels themselves, a column for each.
    index: Value
    probabilities: Value | None
    #: Gives `decision_function`, with one column for two classes. Few callers need it.
    emit_margin: Callable[[], Value] | None = None
    multilabel: bool = False

    def emit_response(self, method: str) -> Value:
        """What the scikit-learn method of this name gives, as numbers."""
        if method == "predict":
            return self.index if self.multilabel else self.index.gather_from(self.classes.astype(I64))
        if method == "decision_function" and self.emit_margin is not None:
            return self.emit_margin()
        if method == "predict_proba" and self.probabilities is not None:
            return self.probabilities
        if method == "predict_log_proba":
            return self.emit_response("predict_proba").emit("Log")
        raise UnsupportedModelError(
            f"it has no `{method}` to export. Use a classifier that has one, or a different method."
        )

    def emit_positive_response(self, method: str) -> Value:
        """The response for the second of two classes."""
        scores = self.emit_response(method)
        return scores.take([1]) if scores.width == 2 and not self.multilabel else scores


@dataclass(frozen=True, eq=False)
class MultiTargetClassification:
    targets: Sequence[Classification]
    #: skl2onnx gives a forest's probabilities as one tensor, and MultiOutputClassifier's as a sequence.
    as_sequence: bool


Prediction = Value | Classification | MultiTargetClassification


@dataclass(frozen=True, eq=False)
class Output:
    """One output of the graph."""

    name: str
    value: Value
    type: onnx.TypeProto
    #: Whether its only axis of unknown length counts the rows.
    has_rows: bool = True
    #: Its name in skl2onnx's layout, if `final_types` has given it another.
    standard_name: str | None = None

    @property
    def role(self) -> str:
        return self.standard_name or self.name


@dataclass(frozen=True, eq=False)
class FunctionFacts:
    """What tracing has shown about a scoring function."""

    #: The metadata's field `function`.
    fields: Mapping[str, Any]
    #: By the role of each output: its columns, as expressions of the inputs in which the real estimators are called.
    exprs: Mapping[str, Sequence[Expr]]
    #: It has a `try`, so it may answer a row for which an estimator raises.
    catches_errors: bool


@dataclass(frozen=True, eq=False)
class ModelOutputs:
    outputs: Sequence[Output]
    #: For the metadata: the labels in the order of the probabilities, or a list of such lists for several targets.
    classes: Any = None
    #: For a scoring function.
    function: FunctionFacts | None = None
