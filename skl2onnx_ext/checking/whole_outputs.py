"""Checks, on a few rows, the outputs that cost too much for all: the contributions, and those for pairs of rows."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from ..onnx_utils.builder import Value
from ..probing.data import take_rows
from ..program.program import Program
from ..program.reference import Reference
from .batches import Batch
from .evaluation import evaluate_values
from .onnx_model import IncomparableError, LayoutError, OnnxModel
from .tolerance import absolute_error

_MAX_ROWS = 32
#: Relative to the largest term of any row. It allows for float32 sums over many trees.
_TOLERANCE = 1e-4


def require_additive(program: Program, margin: Value, file: OnnxModel, X: Any) -> None:
    """SHAP values add up to the margin, which is in the graph of `program`."""
    X = _some_rows(X, file)
    expected = evaluate_values(program, [margin], X)[margin.name]
    terms = file.run_whole(X, file.proto.graph.output[-1].name).reshape(*expected.shape, -1)
    leaves = (np.abs(each.trees.values).max(initial=0) for each in program.ensembles.values())
    size = max(np.abs(terms[np.isfinite(terms)]).max(initial=0), *leaves)
    if not (is_close := np.isclose(terms.sum(axis=2), expected, rtol=0, atol=_TOLERANCE * size)).all():
        raise IncomparableError(
            f"the contributions of a row add up to {terms.sum(axis=2)[~is_close][0]}, "
            f"but its margin is {expected[~is_close][0]}."
        )


def require_same_pairs(python: Reference, file: OnnxModel, batches: Sequence[Batch], relative: float) -> None:
    """Such an output is a covariance of predictions, so its errors are relative to their squares too."""
    for (role, name), batch in product(file.pairwise.items(), batches):
        X = _some_rows(batch.X, file)
        expected, actual = python.predict_pairwise(role, X), file.run_whole(X, name)
        if actual.shape[:2] != (X.shape[0],) * 2 or actual.size != expected.size:
            raise LayoutError(f"for {X.shape[0]} rows, the file's {name!r} has the shape {list(actual.shape)}.")
        size = max(np.abs(expected).max(), *(np.abs(each).max() ** 2 for each in batch.python.numbers.values()))
        if (error := absolute_error(expected, actual.reshape(expected.shape)).max()) > relative * size:
            raise IncomparableError(f"the file's {name!r} differs from the model's, by up to {error:.3g}.")


def _some_rows(X: Any, file: OnnxModel) -> Any:
    count = file.specs[0].shape[0] or min(X.shape[0], _MAX_ROWS)
    return take_rows(X, np.linspace(0, X.shape[0] - 1, count).astype(int))
