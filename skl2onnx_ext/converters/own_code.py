"""The user's own functions, transformers and wrappers. Their code is traced, and the result becomes ordinary columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import OptionError, UnsupportedModelError
from ..ir.categories import map_categories
from ..ir.column_ops import EMPTY_TEXT, TracedText
from ..ir.expressions.expr import FALSE, Expr, evaluate, in_order, inputs_of, lookup, substitute, where
from ..ir.expressions.operations import OPERATIONS
from ..ir.table import Column, Container, Table
from ..lowering.features.computed_columns import ColumnMaker
from ..lowering.features.materialize import emit_columns
from ..onnx_utils.builder import Value
from ..tracing.cells import Cell
from ..tracing.estimator_calls import EstimatorCall
from ..tracing.inputs import cell_of_column, input_of, sample_of
from ..tracing.proxies import Array as ArrayProxy
from ..tracing.proxies import Frame, Proxy, Series, SparseMatrix
from ..tracing.trace import Trace, trace
from ..utils.arrays import F64, I64, OBJECT, Array
from ..utils.class_names import isinstance_by_name, require_no_instance_methods
from .context import Context
from .predictions import Classification, Prediction
from .set_output import outputs_frames


def emit_own_transform(context: Context, model: Any, table: Table) -> Table:
    require_no_instance_methods(model)
    result = _TracedStep(context, table).run(model, "transform")
    if outputs_frames(model) and hasattr(model, "get_feature_names_out") and not result.is_sparse:
        return Table(result.columns, Container.FRAME)
    return result


def emit_own_function(context: Context, function: Any, keywords: Mapping[str, Any] | None, table: Table) -> Table:
    return _TracedStep(context, table).run(function, None, keywords)


def emit_own_inverse(
    context: Context, owner: Any, y: Value, method: str | None = "inverse_transform", keywords: Any = None
) -> Value:
    result = _TracedStep(context, Table.from_tensor(y, "target")).run(owner, method, keywords)
    return emit_columns(result.numbers().columns, y.dtype)


def emit_own_prediction(context: Context, model: Any, table: Table) -> Prediction:
    """A classifier's label and probabilities are traced apart, and share the estimators that both call."""
    require_no_instance_methods(model)
    step = _TracedStep(context, table)

    def emit_scores(method: str) -> Value:
        return emit_columns(step.run(model, method).numbers().columns, context.dtype)

    predicted = step.run(model, "predict")
    has_probabilities = hasattr(model, "predict_proba")
    has_classes = hasattr(model, "classes_") and not isinstance_by_name(model, "sklearn.RegressorMixin")
    if not (has_probabilities or has_classes or predicted.columns[0].is_text):
        return emit_columns(predicted.numbers().columns, context.dtype)
    if len(predicted) > 1:
        raise UnsupportedModelError(
            "its `predict` gives several labels for a row. Export each target's model by itself."
        )
    probabilities = emit_scores("predict_proba") if has_probabilities else None
    label = predicted.columns[0]
    classes = _classes_of(model, step, label, probabilities)
    keys = [str(each) if label.is_text else each for each in classes.tolist()]
    index = emit_columns([map_categories(label, keys, range(len(keys)), 0)], I64)
    emit_margin = (lambda: emit_scores("decision_function")) if hasattr(model, "decision_function") else None
    if probabilities is None and emit_margin is None:
        probabilities = index.equal(np.arange(len(classes))).cast(context.dtype)
    return Classification(classes, index, probabilities, emit_margin)


def _classes_of(model: Any, step: _TracedStep, label: Column, probabilities: Value | None) -> Array:
    """Its `classes_`, those of a classifier that it calls, or positions: the first that has its labels and width."""
    inner = [each.classes for each in step.predictions.values() if isinstance(each, Classification)]
    own = [np.asarray(model.classes_)] if hasattr(model, "classes_") else []
    positions = [] if probabilities is None else [np.arange(probabilities.width)]
    seen = set(sample_of(label).tolist())
    for classes in (*own, *inner, *positions):
        keys = {str(each) if label.is_text else each for each in classes.tolist()}
        if seen <= keys and (probabilities is None or probabilities.width == len(classes)):
            return classes
    raise UnsupportedModelError(
        "its classes are not known, or `predict_proba` does not give a column for each. "
        "Give it an attribute `classes_` with the labels that `predict` returns, in the order of those columns."
    )


@dataclass(eq=False)
class _TracedStep:
    context: Context
    table: Table
    #: By the estimator and its input.
    predictions: dict[Any, Prediction] = field(default_factory=dict)
    #: For each result of an estimator: an input expression for the column that the estimator's converter gave.
    _results: dict[Expr, Expr] = field(default_factory=dict)
    #: The reverse, for every expression that was rewritten.
    _traced: dict[Expr, Expr] = field(default_factory=dict)

    def __post_init__(self) -> None:
        widest = self.context.precision.working_dtype(F64)
        self._maker = ColumnMaker(self.table.columns[0], widest, self.context.node.label, self._sample_of)
        self._inputs = {cell_of_column(column).expr: column for column in self.table.columns}

    def run(self, owner: Any, method: str | None, keywords: Mapping[str, Any] | None = None) -> Table:
        context = self.context
        traced = trace(owner, method, self.table, keywords, context.has_default_index)
        if traced.changes_input:
            _require_private_input(context)
        exprs = in_order(expr for cell in traced.result.cells_ for expr in (cell.expr, cell.missing))
        has_jumps = any(each.operands and OPERATIONS[each.op].has_jumps for each in exprs)
        for call in (each.parameter for each in exprs if each.op == "call"):
            self._emit_call(context.upstream_of_trees(has_jumps), call, traced)
        result = self._table_of(traced.result, traced)
        context.log.traces.append(traced)
        return result

    def _emit_call(self, context: Context, call: EstimatorCall, traced: Trace) -> None:
        model, key = call.estimator, (call.identity, *(each.expr for each in call.argument.cells_))
        table = self._table_of(call.argument, traced)
        if call.method == "transform":
            leaves = [input_of(each) for each in context.emit_transform(model, table).columns]
        elif call.method == "inverse_transform":
            y = emit_columns(table.numbers().columns, context.dtype)
            leaves = _leaves_of(context.emit_inverse_transform(model, y), model)
        elif isinstance_by_name(context.registry.final_estimator(model), "sklearn.IsolationForest"):
            leaves = _emit_outlier_response(context, call, table)
        else:
            if key not in self.predictions:
                self.predictions[key] = context.emit_prediction(model, table)
            leaves = _response(self.predictions[key], call)
        if len(leaves) != len(call.results) or any(
            a.is_text != b.is_text for a, b in zip(leaves, call.results, strict=True)
        ):
            raise UnsupportedModelError(
                f"its code calls `{type(model).__name__}.{call.method}`, whose columns are not those of its converter. "
                "Make that estimator a step of a Pipeline."
            )
        self._results.update(
            {result: leaf.cast(result.dtype) for result, leaf in zip(call.results, leaves, strict=True)}
        )
        self._traced.update({leaf: result for result, leaf in self._results.items()})

    def _table_of(self, proxy: Proxy, traced: Trace) -> Table:
        labels = proxy.labels_ if isinstance(proxy, Frame) else [proxy.name] if isinstance(proxy, Series) else None
        names = [str(each) for each in labels or range(len(proxy.cells_))]
        columns = [self._column_of(cell, name, traced) for cell, name in zip(proxy.cells_, names, strict=True)]
        if isinstance(proxy, ArrayProxy):
            is_objects = any(cell.dtype == OBJECT or cell.is_text for cell in proxy.cells_)
            table = Table(columns, is_object_array=is_objects, is_vector=proxy.slots_.ndim == 1)
            return table.sparse() if isinstance(proxy, SparseMatrix) else table
        has_names = (
            isinstance(proxy, Frame)
            and len(set(names)) == len(names)
            and all(isinstance(each, str) for each in labels or ())
        )
        return Table(
            columns, Container.FRAME, names if has_names else None, labels=labels, is_vector=isinstance(proxy, Series)
        )

    def _column_of(self, cell: Cell, name: str, traced: Trace) -> Column:
        original = self._inputs.get(cell.expr)
        if original is not None and cell.missing is cell_of_column(original).missing:
            if cell.dtype is cell_of_column(original).dtype:
                return original
            column = original
        else:
            column = self._computed_column(cell, name, traced)
        self.context.log.recoded.add(column.name)
        is_plain = isinstance(cell.dtype, np.dtype) and cell.dtype.kind in "biuf"
        categories = cell.dtype.categories if cell.is_categorical else None
        return replace(
            column,
            categories=(column.categories or ())
            if cell.is_categorical and categories is None
            else None
            if categories is None
            else list(categories),
            is_extension_dtype=not is_plain,
            pandas_dtype=None
            if is_plain or (cell.dtype.kind in "OU" and isinstance(cell.dtype, np.dtype))
            else cell.dtype,
        )

    def _computed_column(self, cell: Cell, name: str, traced: Trace) -> Column:
        may_be_empty = cell.is_text and _may_be_empty(cell)
        expr = where(cell.expr.equals("") & ~cell.missing, EMPTY_TEXT, cell.expr) if may_be_empty else cell.expr
        (emitted,) = substitute([expr], self._results)
        inputs = [each.parameter for each in inputs_of([emitted])]
        dates = [each for each in inputs if each.unsupported_dtype]
        if dates and self.context.precision.float32_only:
            raise OptionError(f"a float cannot hold the dates of column {dates[0].name!r}. Use precision='auto'.")
        self.context.log.dates_read.update(each.source for each in dates)
        column = self._maker.column(emitted, name, may_fold=not cell.is_temporal)
        if cell.is_temporal:
            held = "dates" if cell.dtype.kind == "M" else "durations"
            return replace(column, source=replace(column.source, unsupported_dtype=held))
        if not cell.is_text:
            return column
        self.context.log.text_inputs.setdefault(column.source, [each.source for each in inputs if each.is_text])
        signs = [traced.warning_signs[each] for each in in_order([expr]) if each in traced.warning_signs]
        signs += [sign for each in inputs for op in each.ops if isinstance(op, TracedText) for sign in op.warning_signs]
        return column.then(TracedText(may_be_empty, tuple(dict.fromkeys(signs))))

    def _sample_of(self, emitted: Expr) -> Array | None:
        """Where it depends on an estimator's result, that estimator itself gives the values."""
        (expr,) = substitute([emitted], self._traced)
        given = {each: sample_of(each.parameter) for each in inputs_of([expr])}
        count = max(map(len, given.values()))
        return evaluate([expr], {each: np.resize(values, count) for each, values in given.items()})[0]


def _may_be_empty(cell: Cell) -> bool:
    """False if every text that it can be is the input's, or a constant that is empty only where it is missing."""
    waiting, seen = [cell.expr], set()
    for each in waiting:
        if each in seen or each.op in ("input", "result", "to_text"):
            continue
        seen.add(each)
        if each.op == "where":
            waiting += each.operands[1:]
        elif each.op == "lookup" and "" not in each.parameter[1]:
            continue
        elif not (each.is_constant and each.parameter):
            return True
    return cell.missing is FALSE and any(
        each.op == "input" and each.parameter.source.has_empty_text for each in waiting
    )


def _leaves_of(value: Value, model: Any) -> list[Expr]:
    return [input_of(each) for each in Table.from_tensor(value, type(model).__name__).columns]


def _response(prediction: Prediction, call: EstimatorCall) -> list[Expr]:
    if isinstance(prediction, Value):
        return _leaves_of(prediction, call.estimator)
    if not isinstance(prediction, Classification):
        raise UnsupportedModelError("its code calls a classifier of several targets. Call one for each target.")
    if call.method != "predict" or prediction.multilabel:
        return _leaves_of(prediction.emit_response(call.method), call.estimator)
    (index,), result = _leaves_of(prediction.index, call.estimator), call.results[0]
    labels = [str(each) if result.is_text else each for each in prediction.classes.tolist()]
    return [lookup(index, dict(enumerate(labels)), labels[0], result.dtype)]


def _emit_outlier_response(context: Context, call: EstimatorCall, table: Table) -> list[Expr]:
    with context.at_final_step(call.estimator, table) as (context, forest, table):
        label, scores = (each.value for each in context.convert(forest, table, lambda entry: entry.outputs).outputs[:2])
    responses = {"predict": label, "decision_function": scores, "score_samples": scores + forest.offset_}
    return _leaves_of(responses[call.method], forest)


def _require_private_input(context: Context) -> None:
    """The members of a FeatureUnion all get the same object."""
    node = context.node
    while (
        node.parent is not None
        and isinstance_by_name(node.parent.model, "sklearn.Pipeline")
        and node is node.parent.children[0]
    ):
        node = node.parent
    if (
        node.parent is not None
        and isinstance_by_name(node.parent.model, "sklearn.FeatureUnion")
        and node is not node.parent.children[-1]
    ):
        raise UnsupportedModelError(
            "it writes into its input, and so changes what the later members of its FeatureUnion get. "
            "Start it with `X = X.copy()`, and refit."
        )
