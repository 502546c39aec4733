"""Which scores a CalibratedClassifierCV reads. Its converter and the checks both need to know."""

from typing import Any

from ...utils.versions import is_at_least

#: Since scikit-learn 1.10, `predict_proba` is preferred, and only an isotonic curve reads it as it is.
READS_LOGITS = is_at_least("sklearn", 1, 10)


def calibrated_method(estimator: Any) -> str:
    """For the estimator of one fold."""
    methods = ("predict_proba", "decision_function") if READS_LOGITS else ("decision_function", "predict_proba")
    return next((name for name in methods if hasattr(estimator, name)), methods[-1])
