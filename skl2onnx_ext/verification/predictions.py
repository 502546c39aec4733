"""The predictions of the Python model and of the file, brought to one shape."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..feeding import feeds, input_specs
from ..readers import library_of
from ..utils.arrays import F64, Array
from ..utils.class_names import isinstance_by_name

_MAX_SINGLE_ROWS = 250


@dataclass(frozen=True, eq=False)
class Predictions:
    """`scores` and `labels` are matrices with a row for each row of the data."""

    scores: Array | None
    labels: Array | None = None
    are_probabilities: bool = False


def predict_python(model: Any, X: Any, options: Mapping[str, Any]) -> Predictions:
    rows, X = X.shape[0], X.copy()  # a step with copy=False would change the data

    if not hasattr(model, "predict"):
        return Predictions(_scores(model.transform(X), rows))
    library = library_of(model)
    predicted = model.predict(X.copy()) if library is None else library.predict(model, X.copy())
    predicted = predicted.toarray() if sparse.issparse(predicted) else np.asarray(predicted)
    method = next((name for name in ("predict_proba", "decision_function") if hasattr(model, name)), None)
    if method is None or isinstance_by_name(_last_step(model), "sklearn.RegressorMixin"):
        is_classifier = np.size(getattr(model, "classes_", ())) > 0 and predicted.dtype.kind != "f"
        return (
            Predictions(None, predicted.reshape(rows, -1)) if is_classifier else Predictions(_scores(predicted, rows))
        )
    scores = _raw_scores(model, X) if options.get("raw_scores") else getattr(model, method)(X)
    if predicted.dtype.kind == "f" and np.array_equal(
        predicted, scores
    ):  # a classifier with a custom objective may give margins for both
        return Predictions(_scores(scores, rows))
    if options.get("nocl") and predicted.size == rows:
        predicted = (predicted.reshape(-1, 1) == np.asarray(model.classes_)).argmax(axis=1)
    are_probabilities = method == "predict_proba" and not options.get("raw_scores")
    return Predictions(_scores(scores, rows), predicted.reshape(rows, -1), are_probabilities)


def _last_step(model: Any) -> Any:
    return model.steps[-1][1] if hasattr(model, "steps") else model


def _raw_scores(model: Any, X: Any) -> Any:
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    final = _last_step(model)
    library = library_of(final)
    if library is None:
        raise ValueError(f"{type(final).__name__} has no decision_function to compare the raw scores with")
    return library.predict_margin(model, X)


def _scores(values: Any, rows: int) -> Array:
    values = np.hstack(values) if isinstance(values, list) else values.toarray() if sparse.issparse(values) else values
    return np.asarray(values, F64).reshape(rows, -1)


def fixed_batch(session: Any) -> int | None:
    """The number of rows that the file takes, if it is fixed."""
    return next(iter(input_specs(session)[0].shape), None)


def predict_onnx(session: Any, model: Any, X: Any, python: Predictions) -> Predictions:
    tensors, rows = feeds(session, X), X.shape[0]
    batch = fixed_batch(session) or rows
    parts = []
    for start in range(0, rows, batch):
        picked = np.minimum(np.arange(start, start + batch), rows - 1)  # a file may take one batch size only
        parts.append(
            _read_outputs(session.run(None, {name: x[picked] for name, x in tensors.items()}), model, python, batch)
        )
    scores, labels = (None if each[0] is None else np.vstack(each)[:rows] for each in zip(*parts, strict=True))
    return Predictions(scores, labels)


def repredict_single_rows(session: Any, model: Any, X: Any, got: Predictions, python: Predictions) -> Predictions:
    """`got`, with some of its rows predicted again, one row per call."""
    tensors, rows = feeds(session, X), X.shape[0]
    scores, labels = (None if each is None else each.copy() for each in (got.scores, got.labels))
    for i in np.random.default_rng(0).permutation(rows)[:_MAX_SINGLE_ROWS]:
        alone = _read_outputs(session.run(None, {name: x[i : i + 1] for name, x in tensors.items()}), model, python, 1)
        for whole, each in zip((scores, labels), alone, strict=True):
            if whole is not None:
                whole[i] = each[0]
    return Predictions(scores, labels)


def _read_outputs(outputs: Sequence[Any], model: Any, python: Predictions, rows: int) -> tuple[Any, Any]:
    """The scores and labels in any converter's outputs. `python` tells which of the two to expect."""
    starts_with_label = len(outputs) > 1 and np.asarray(outputs[0]).dtype.kind != "f"
    labels = (
        np.reshape(outputs[0], (rows, -1))
        if python.labels is not None and (starts_with_label or python.scores is None)
        else None
    )
    if python.scores is None:
        return None, labels
    scores = outputs[1] if starts_with_label else outputs[0]
    classes = getattr(model, "classes_", ())
    if isinstance(scores, list) and isinstance(scores[0], dict):
        keys = {str(key): key for key in scores[0]}
        named = [keys.get(str(label), label) for label in np.ravel(classes).tolist()]
        order = named if len(named) == len(keys) and all(key in scores[0] for key in named) else sorted(scores[0])
        scores = np.array([[row[key] for key in order] for row in scores])
    elif not isinstance(scores, list) and scores.ndim == 3:  # a forest with several targets, padded to the widest
        scores = [target[:, : len(each)] for target, each in zip(scores, classes, strict=True)]
    elif starts_with_label and len(outputs) > 2 and np.ndim(scores) == 1:  # zipmap="columns"
        scores = np.column_stack([each for each in outputs[1:] if np.ndim(each) == 1])
    found = _scores(scores, rows)
    return found[:, 1:] if found.shape[1] == 2 and python.scores.shape[1] == 1 else found, labels
