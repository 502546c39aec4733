"""Checks, on a few rows, the outputs that cost too much for all: the explanations, and those for pairs of rows."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..onnx_utils import metadata
from ..onnx_utils.rejections import has_no_answer
from ..probing.data import take_rows
from ..program.contributions import Contributions
from ..program.program import Program
from ..program.reference import Reference
from ..serving.outputs import expose_explanations
from .batches import Batch
from .evaluation import evaluate_values
from .onnx_model import IncomparableError, LayoutError, OnnxModel
from .tolerance import absolute_error

_MAX_ROWS = 32
#: Relative to the largest term of any row. It allows for float32 sums over many trees.
_TOLERANCE = 1e-4


def contributions_of(program: Program, file: OnnxModel) -> Contributions | None:
    """None unless they are the file's. That records options by path, which cannot name one of several folds."""
    found, recorded = program.contributions, metadata.read(file.proto).get("explained_scores")
    counts = [len(each.terms) for each in found.scores for _ in range(each.width)] if found else []
    return found if recorded is None or counts == [each.get("models") for each in recorded] else None


def require_explained(program: Program, contributions: Contributions, file: OnnxModel, X: Any) -> None:
    """SHAP values add up to the score, which is in the graph of `program`, and the reasons are among them."""
    X, proto = _some_rows(X, file), copy.copy(file.proto)
    expected = evaluate_values(program, [contributions.total], X)[contributions.total.name]
    names, is_finite = expose_explanations(proto), np.isfinite(expected).all(axis=1)
    leaves = max((np.abs(each.trees.values).max(initial=0) for each in program.ensembles.values()), default=0)
    for library in dict.fromkeys([None, file.library]):
        given = dict(zip(names, replace(file, proto=proto).run_whole(X, list(names.values()), library), strict=True))
        is_scored = is_finite & ~has_no_answer(given.get("reason_values", given["contributions"]))
        terms, scores = given["contributions"].reshape(*expected.shape, -1)[is_scored], expected[is_scored]
        tolerance = _TOLERANCE * max(np.abs(terms[np.isfinite(terms)]).max(initial=0), leaves)
        if not (is_close := np.isclose(terms.sum(axis=2), scores, rtol=0, atol=tolerance)).all():
            raise IncomparableError(
                f"the contributions of a row add up to {terms.sum(axis=2)[~is_close][0]}, "
                f"but its margin is {scores[~is_close][0]}."
            )
        if "reasons" in given:
            column = {name: i for i, name in enumerate(contributions.names)}
            rows = zip(terms, given["reasons"][is_scored], given["reason_values"][is_scored], strict=True)
            for own, reasons, values in rows:
                named = own[:, [column.get(each, -1) for each in reasons[values != 0]]]
                if not np.isclose(named, values[values != 0], rtol=0, atol=tolerance).all(axis=1).any():
                    raise IncomparableError(f"the reasons {list(reasons)} of a row are not among its contributions.")


def require_same_pairs(python: Reference, file: OnnxModel, batches: Sequence[Batch], relative: float) -> None:
    """Such an output is a covariance of predictions, so its errors are relative to their squares too."""
    for (role, name), batch in product(file.pairwise.items(), batches):
        X = _some_rows(batch.X, file)
        expected, actual = python.predict_pairwise(role, X), file.run_whole(X, [name])[0]
        if actual.shape[:2] != (X.shape[0],) * 2 or actual.size != expected.size:
            raise LayoutError(f"for {X.shape[0]} rows, the file's {name!r} has the shape {list(actual.shape)}.")
        size = max(np.abs(expected).max(), *(np.abs(each).max() ** 2 for each in batch.python.numbers.values()))
        if (error := absolute_error(expected, actual.reshape(expected.shape)).max()) > relative * size:
            raise IncomparableError(f"the file's {name!r} differs from the model's, by up to {error:.3g}.")


def _some_rows(X: Any, file: OnnxModel) -> Any:
    count = file.specs[0].shape[0] or min(X.shape[0], _MAX_ROWS)
    return take_rows(X, np.linspace(0, X.shape[0] - 1, count).astype(int))
