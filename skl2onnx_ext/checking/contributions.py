"""Checks the output `contributions` by the rule that SHAP values add up to the margin."""

from typing import Any

import numpy as np

from ..errors import short_message
from ..onnx_utils.builder import Value
from ..onnx_utils.protos import with_outputs
from ..onnx_utils.runtime import create_session
from ..probing.data import take_rows
from ..program.program import Program
from ..serving.tensors import tensors_for
from .evaluation import evaluate_values
from .onnx_model import IncomparableError, OnnxModel

_MAX_ROWS = 32
#: Relative to the largest term of any row. It allows for float32 sums over many trees.
_TOLERANCE = 1e-4


def require_additive(program: Program, margin: Value, file: OnnxModel, X: Any) -> None:
    """On some rows of `X`. `margin` is in the graph of `program`."""
    X = take_rows(X, np.linspace(0, X.shape[0] - 1, file.specs[0].shape[0] or min(X.shape[0], _MAX_ROWS)).astype(int))
    expected = evaluate_values(program, [margin], X)[margin.name]
    try:
        session = create_session(with_outputs(file.proto, [file.proto.graph.output[-1].name]))
        terms = session.run(None, file.inputs_for(tensors_for(file.specs, X)))[0].reshape(*expected.shape, -1)
    except Exception as error:  # onnxruntime's errors share no base class
        raise IncomparableError(f"the file fails to give its contributions: {short_message(error)}") from error
    leaves = (np.abs(each.trees.values).max(initial=0) for each in program.ensembles.values())
    size = max(np.abs(terms[np.isfinite(terms)]).max(initial=0), *leaves)
    if not (is_close := np.isclose(terms.sum(axis=2), expected, rtol=0, atol=_TOLERANCE * size)).all():
        raise IncomparableError(
            f"the contributions of a row add up to {terms.sum(axis=2)[~is_close][0]}, "
            f"but its margin is {expected[~is_close][0]}."
        )
