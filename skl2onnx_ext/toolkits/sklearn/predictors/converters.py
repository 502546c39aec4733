"""The entries and outputs of predictors that compute with weights or with stored rows.

Their converters keep the dtype in which Python computes, and only the outputs are rounded. Where they cannot serve,
skl2onnx's converter is tried.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ....errors import ExportError, MismatchError, UnsupportedModelError
from ....frontend.context import Context
from ....frontend.fallback import delegate
from ....frontend.outputs import emit_outputs
from ....ir.table import Table
from ....onnx_utils.builder import Value
from ....program.predictions import Classification, ModelOutputs
from ....registry.entry import Converter, Entry
from ....utils.arrays import I64


def predictor_entry(
    predict: Converter | None, outputs: Converter | None = None, transform: Converter | None = None, **fields: Any
) -> Entry:
    """Without `outputs`, those of a last step are its prediction."""

    def emit_usual_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
        assert predict is not None
        return emit_outputs(context, predict(context, model, table))

    return Entry(
        predict=predict and partial(_emit_or_delegate, predict, delegate.emit_prediction),
        outputs=(predict or outputs)
        and partial(_emit_or_delegate, outputs or emit_usual_outputs, delegate.emit_outputs),
        transform=transform and partial(_emit_or_delegate, transform, delegate.emit_transform),
        **fields,
    )


def outlier_prediction(is_inlier: Value, decision: Value) -> Classification:
    return Classification(np.array([-1, 1]), is_inlier.cast(I64), None, lambda: decision)


def _emit_or_delegate(own: Converter, fallback: Converter, context: Context, model: Any, table: Table) -> Any:
    try:
        return own(context, model, table)
    except MismatchError:  # no file can match it
        raise
    except UnsupportedModelError:
        with suppress(ExportError):
            return fallback(context, model, table)
        raise
