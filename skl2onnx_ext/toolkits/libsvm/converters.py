"""The converters of libsvm's models."""

from functools import partial
from typing import Any

import numpy as np

from ...frontend.context import Context
from ...frontend.outputs import emit_outlier_outputs, emit_outputs
from ...frontend.scores import emit_class_index
from ...frontend.support_vectors import emit_classifier, emit_classifier_outputs, emit_decisions
from ...ir.table import Table
from ...program.predictions import Classification, ModelOutputs
from ...registry.entry import Entry
from ...utils.arrays import I64
from .models import INLIER_PROBABILITIES, SvmClassifier, SvmOneClass, SvmRegressor

_OWN_READING = "The file was compared with skl2onnx_ext's own reading of the model's file, and not with libsvm."


def _emit_one_class(context: Context, model: SvmOneClass, table: Table) -> Classification:
    decision, probabilities = emit_decisions(context, model, table), None
    if model.marks is not None:
        n_reached = (decision >= model.marks).cast(I64).sum().ravel()
        probabilities = n_reached.gather_from(np.c_[1 - INLIER_PROBABILITIES, INLIER_PROBABILITIES], decision.dtype)
    return Classification(model.classes_, emit_class_index(decision), probabilities, lambda: decision)


def _emit_one_class_outputs(context: Context, model: SvmOneClass, table: Table) -> ModelOutputs:
    """Without probabilities it has the outputs of a OneClassSVM."""
    prediction = _emit_one_class(context, model, table)
    return (emit_outlier_outputs if model.marks is None else emit_outputs)(context, prediction)


_entry = partial(Entry, needs_fit=False, compared_with=lambda model: _OWN_READING if model.native is None else None)
ENTRIES: dict[Any, Entry] = {
    SvmRegressor: _entry(predict=emit_decisions),
    SvmClassifier: _entry(predict=emit_classifier, outputs=emit_classifier_outputs),
    SvmOneClass: _entry(predict=_emit_one_class, outputs=_emit_one_class_outputs),
}
