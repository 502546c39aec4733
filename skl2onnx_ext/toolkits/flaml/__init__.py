"""FLAML."""

from __future__ import annotations

from ...frontend.registered.entries import formula_entry
from ...registry.entry import Combination, Combines, Entry
from ...registry.sub_estimators import in_attributes
from ...registry.toolkit import Toolkit
from . import automl, preprocessing

_ENTRIES = {
    "flaml.AutoML": Entry(
        predict=automl.emit_automl,
        combination=lambda model: Combination(Combines.LAST),
        sub_estimators=automl.in_automl,
        needs_fit=False,
        hides_columns=automl.is_on_frames,
        is_classifier=lambda model: bool(model._state.task.is_classification()),  # it always has `predict_proba`
    ),
    "flaml.BaseEstimator": Entry(
        unwrap=automl.unwrap_learner, sub_estimators=in_attributes(estimator="_model"), needs_fit=False
    ),
    "flaml.DataTransformer": formula_entry(preprocessing.preprocess),
}
TOOLKIT = Toolkit("FLAML", "flaml", _ENTRIES)
