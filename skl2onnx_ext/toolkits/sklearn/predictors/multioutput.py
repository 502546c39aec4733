"""Meta-estimators with a member for each target, class or pair of classes."""

from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.multiclass import OneVsRestClassifier

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.outputs import emit_outputs, tensor_output
from ....frontend.scores import emit_concat, emit_normalized, emit_with_complement
from ....ir.table import Container, Table, hstack
from ....lowering.one_vs_one import emit_votes_with_confidence
from ....onnx_utils.builder import Value
from ....program.predictions import Classification, ModelOutputs, MultiTargetClassification
from ....utils.arrays import F32, F64, I64
from ....utils.class_names import isinstance_by_name
from ....utils.quiet import quiet


def emit_multi_output_regressor(context: Context, model: Any, table: Table) -> Value:
    return emit_concat([context.emit_regression(member, table) for member in model.estimators_])


def emit_multi_output_classifier(context: Context, model: Any, table: Table) -> MultiTargetClassification:
    targets = [context.emit_classification(member, table) for member in model.estimators_]
    return MultiTargetClassification(targets, as_sequence=True)


def emit_regressor_chain(context: Context, model: Any, table: Table) -> Value:
    extended, predictions = table.aligned_with(model).cast(F64), []
    for member in model.estimators_:
        upstream = context.upstream_of_trees(member is not model.estimators_[-1])
        predictions.append(upstream.emit_regression(member, extended))
        extended = _with_prediction(extended, member, predictions[-1])
    return emit_concat([predictions[i] for i in np.argsort(model.order_)])


def emit_classifier_chain(context: Context, model: Any, table: Table) -> Classification:
    """A multilabel result, whose columns are put back from the chain's order into that of the labels."""
    method = getattr(model, "chain_method_", "predict")
    extended, predictions = table.aligned_with(model).cast(F64), []
    for member in model.estimators_:
        predictions.append(context.upstream_of_trees(method != "predict").emit_classification(member, extended))
        extended = _with_prediction(extended, member, predictions[-1].emit_positive_response(method))
    ordered = [predictions[i] for i in np.argsort(model.order_)]

    def emit_responses(name: str) -> Value:
        responses = [prediction.emit_positive_response(name) for prediction in ordered]
        return emit_concat(responses, I64 if name == "predict" else context.dtype)

    return Classification(
        np.arange(len(ordered)),
        emit_responses("predict"),
        emit_responses("predict_proba") if hasattr(model, "predict_proba") else None,
        (lambda: emit_responses("decision_function")) if hasattr(model, "decision_function") else None,
        multilabel=True,
    )


def _with_prediction(table: Table, member: Any, prediction: Value) -> Table:
    """Each member of a chain gets the input columns and the predictions of all earlier members, as float64."""
    earlier = Table.from_tensor(prediction if prediction.dtype == F64 else prediction.cast(F32), type(member).__name__)
    return hstack([table, earlier], Container.SPARSE if table.is_sparse else Container.ARRAY)


def emit_one_vs_rest(context: Context, model: Any, table: Table) -> Classification:
    """Member `k` scores class `k`. The highest score wins, or for multilabel each score above its threshold.

    The probabilities are the members' positive ones, normalized to sum to 1 unless the model is multilabel.
    """
    members = model.estimators_
    predictions = [context.emit_prediction(member, table) for member in members]
    scores = emit_concat([*map(_emit_binary_score, members, predictions)])
    if model.label_binarizer_.y_type_ == "multiclass":
        index = scores.argmax(last=_last_class_wins_ties())
    else:
        index = (scores > _binary_threshold(members[0])).cast(I64)
    positives = [
        each.emit_positive_response("predict_proba")
        for each in predictions
        if isinstance(each, Classification) and each.probabilities
    ]
    probabilities = emit_concat(positives) if len(positives) == len(members) else None
    if probabilities is not None and not model.multilabel_:
        probabilities = (
            emit_with_complement(probabilities)
            if len(members) == 1
            else emit_normalized(probabilities, _probability_of_zeros())
        )
    return Classification(np.asarray(model.classes_), index, probabilities, lambda: scores, model.multilabel_)


def _emit_binary_score(member: Any, prediction: Any) -> Value:
    """How sure a member that was fitted on two classes is of the second."""
    if isinstance(prediction, Value):
        return prediction
    method = "decision_function" if hasattr(member, "decision_function") else "predict_proba"
    return prediction.emit_positive_response(method)


def _binary_threshold(member: Any) -> float:
    """Above this `_emit_binary_score`, the second class wins."""
    is_constant = isinstance_by_name(member, "sklearn._ConstantPredictor")
    return 0 if hasattr(member, "decision_function") and not is_regressor(member) and not is_constant else 0.5


@cache
def _last_class_wins_ties() -> bool:
    """It depends on the release of scikit-learn, so this asks a model whose three classes tie."""
    X = np.zeros((3, 1))
    return bool(OneVsRestClassifier(DummyClassifier()).fit(X, [0, 1, 2]).predict(X)[0] == 2)


def _probability_of_zeros() -> float:
    """Where every member gives zero, older releases of scikit-learn divide by it."""
    X = np.zeros((3, 1))
    with quiet():
        model = OneVsRestClassifier(DummyClassifier(strategy="most_frequent")).fit(X, [0, 1, 2])
        return float(model.predict_proba(X)[0, 0])


def emit_one_vs_one(context: Context, model: Any, table: Table) -> Classification:
    """skl2onnx's converter gives the position of a class in place of its label."""
    scores = _emit_class_scores(context, model, table)
    if scores.width > 2:
        return Classification(np.asarray(model.classes_), scores.argmax(), None, lambda: scores)
    index = (scores.take([1]) > _binary_threshold(model.estimators_[0])).cast(I64)
    return Classification(np.asarray(model.classes_), index, None, lambda: scores.take([1]))


def emit_one_vs_one_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    """In skl2onnx's layout for this class: the label is a column, and two classes have a score each."""
    prediction = emit_one_vs_one(context, model, table)
    scores = prediction.emit_response("decision_function")
    both = context.graph.concat([1 - scores, scores]) if scores.width == 1 else scores
    result = emit_outputs(context, replace(prediction, emit_margin=lambda: both))
    label, *others = result.outputs
    return replace(result, outputs=[tensor_output(label.name, label.value.reshape(-1, 1)), *others])


def _emit_class_scores(context: Context, model: Any, table: Table) -> Value:
    """`[rows, classes]`: the pairs that a class wins, plus its summed confidence squeezed into (-1/3, 1/3)."""
    if model.pairwise_indices_ is not None:
        raise UnsupportedModelError("its members take a precomputed kernel. Refit them with a built-in kernel.")
    table = table.aligned_with(model)
    table = table.numbers() if table.dtype.kind == "O" else table.validated()
    predictions: list[Any] = [context.emit_prediction(member, table) for member in model.estimators_]
    confidence = emit_concat([*map(_emit_binary_score, model.estimators_, predictions)])
    labels = [each.emit_response("predict") if isinstance(each, Classification) else each for each in predictions]
    label = emit_concat(labels, confidence.dtype)
    first, second = np.eye(len(model.classes_))[np.array([*combinations(range(len(model.classes_)), 2)]).T]
    votes = label.equal(0).cast(label.dtype) @ first + label.equal(1).cast(label.dtype) @ second
    return emit_votes_with_confidence(votes, -confidence)
