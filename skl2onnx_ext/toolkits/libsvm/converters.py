"""The converters of libsvm's models."""

from functools import partial
from typing import Any

import numpy as np

from ...frontend.context import Context
from ...frontend.outputs import emit_outlier_outputs, emit_outputs, emit_outputs_without_zipmap
from ...frontend.scores import emit_class_index
from ...frontend.support_vectors import emit_classification, emit_decisions
from ...ir.table import Table
from ...onnx_utils.builder import Value
from ...program.predictions import Classification, ModelOutputs
from ...registry.entry import Entry
from ...utils.arrays import I64
from .models import INLIER_PROBABILITIES, Svm, SvmClassifier, SvmOneClass, SvmRegressor

_OWN_READING = "The file was compared with skl2onnx_ext's own reading of the model's file, and not with libsvm."


def _emit_decisions(context: Context, model: Svm, table: Table) -> Value:
    return emit_decisions(context, model.machine, table.numbers().columns)


def _emit_classifier(context: Context, model: SvmClassifier, table: Table) -> Classification:
    return emit_classification(model.machine, _emit_decisions(context, model, table))


def _emit_one_class(context: Context, model: SvmOneClass, table: Table) -> Classification:
    decision, probabilities = _emit_decisions(context, model, table), None
    if model.marks is not None:
        n_reached = (decision >= model.marks).cast(I64).sum().ravel()
        probabilities = n_reached.gather_from(np.c_[1 - INLIER_PROBABILITIES, INLIER_PROBABILITIES], decision.dtype)
    return Classification(model.classes_, emit_class_index(decision), probabilities, lambda: decision)


def _emit_classifier_outputs(context: Context, model: SvmClassifier, table: Table) -> ModelOutputs:
    """Without probabilities it has no ZipMap, like an SVC."""
    emit = emit_outputs_without_zipmap if model.machine.sigmoids is None else emit_outputs
    return emit(context, _emit_classifier(context, model, table))


def _emit_one_class_outputs(context: Context, model: SvmOneClass, table: Table) -> ModelOutputs:
    """Without probabilities it has the outputs of a OneClassSVM."""
    prediction = _emit_one_class(context, model, table)
    return (emit_outlier_outputs if model.marks is None else emit_outputs)(context, prediction)


_entry = partial(Entry, needs_fit=False, compared_with=lambda model: _OWN_READING if model.native is None else None)
ENTRIES: dict[Any, Entry] = {
    SvmRegressor: _entry(predict=_emit_decisions),
    SvmClassifier: _entry(predict=_emit_classifier, outputs=_emit_classifier_outputs),
    SvmOneClass: _entry(predict=_emit_one_class, outputs=_emit_one_class_outputs),
}
