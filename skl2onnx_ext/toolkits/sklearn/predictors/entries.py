"""The entries of scikit-learn's predictors and meta-estimators, other than its tree models."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ....registry.entry import Combination, Combines, Entry, Rounding
from ....registry.sub_estimators import in_attributes, in_named_estimators
from .. import ties
from . import adaboost, calibration, combinations, ensembles, linear, multioutput, target_transforms

_CLONES = in_attributes(estimator="estimators_")
_WRAPPED = in_attributes(estimator="estimator")
_REFITTED = in_attributes(estimator="estimator_")


def _combined(kind: Combines, is_linear: bool = True) -> Callable[[Any], Combination]:
    return lambda model: Combination(kind, is_linear)


_several_targets = partial(Entry, sub_estimators=_CLONES, predicts_a_matrix=lambda context, model: True)
_thresholded = partial(
    Entry,
    predict=calibration.emit_thresholded,
    combination=_combined(Combines.LAST),
    sub_estimators=_REFITTED,
    rounding=Rounding(label_thresholds=ties.chosen_threshold),
)
_voting = partial(Entry, combination=ensembles.combination_of_votes, sub_estimators=in_named_estimators)
_bagging = partial(Entry, combination=_combined(Combines.MEAN), sub_estimators=_CLONES)

PREDICTORS: dict[str, Entry] = {
    # Meta-estimators
    "sklearn.MultiOutputRegressor": _several_targets(
        predict=multioutput.emit_multi_output_regressor, combination=_combined(Combines.SIDE_BY_SIDE)
    ),
    "sklearn.MultiOutputClassifier": _several_targets(
        predict=multioutput.emit_multi_output_classifier, combination=_combined(Combines.SIDE_BY_SIDE)
    ),
    "sklearn.RegressorChain": _several_targets(predict=multioutput.emit_regressor_chain),
    "sklearn.ClassifierChain": _several_targets(predict=multioutput.emit_classifier_chain),
    "sklearn.OneVsRestClassifier": Entry(
        predict=multioutput.emit_one_vs_rest,
        combination=_combined(Combines.SIDE_BY_SIDE, is_linear=False),
        sub_estimators=_CLONES,
    ),
    "sklearn.OneVsOneClassifier": Entry(
        predict=multioutput.emit_one_vs_one, outputs=multioutput.emit_one_vs_one_outputs, sub_estimators=_CLONES
    ),
    "sklearn.VotingRegressor": _voting(predict=ensembles.emit_voting_regressor),
    "sklearn.VotingClassifier": _voting(predict=ensembles.emit_voting_classifier),
    **dict.fromkeys(
        ("sklearn.StackingRegressor", "sklearn.StackingClassifier"),
        Entry(
            transform=ensembles.emit_stacking_features,
            predict=ensembles.emit_stacking,
            sub_estimators=in_named_estimators,
        ),
    ),
    "sklearn.BaggingRegressor": _bagging(predict=ensembles.emit_bagging_regressor),
    "sklearn.BaggingClassifier": _bagging(predict=ensembles.emit_bagging_classifier),
    "sklearn.AdaBoostRegressor": Entry(predict=adaboost.emit_adaboost_regressor, sub_estimators=_CLONES),
    "sklearn.AdaBoostClassifier": Entry(predict=adaboost.emit_adaboost_classifier, sub_estimators=_CLONES),
    "sklearn.CalibratedClassifierCV": Entry(
        predict=calibration.emit_calibrated,
        sub_estimators=calibration.in_calibrated_folds,
        rounding=Rounding(tied_rows=ties.on_steep_parts, is_steep=lambda model: model.method == "isotonic"),
    ),
    "sklearn.FixedThresholdClassifier": _thresholded(needs_fit=False),
    "sklearn.TunedThresholdClassifierCV": _thresholded(),
    "sklearn.TransformedTargetRegressor": Entry(
        predict=target_transforms.emit_transformed_target,
        predicts_a_matrix=lambda context, model: model._training_dim == 2,
        combination=_combined(Combines.LAST, is_linear=False),
        rounding=Rounding(log_scale=target_transforms.logarithm_of_target),
        sub_estimators=in_attributes(transformer="transformer_", regressor="regressor_"),
    ),
    "skl2onnx_ext.Average": Entry(
        predict=combinations.emit_average_of_models,
        predicts_a_matrix=combinations.average_predicts_a_matrix,
        combination=combinations.combination_of_average,
        sub_estimators=combinations.in_named_models,
        shares_input=True,
    ),
    "skl2onnx_ext.MultiOutput": _several_targets(
        predict=combinations.emit_multi_output,
        combination=combinations.combination_of_multi_output,
        sub_estimators=combinations.in_named_models,
        shares_input=True,
    ),
    "skl2onnx.CastRegressor": Entry(
        predict=target_transforms.emit_cast_regressor,
        combination=_combined(Combines.LAST),
        sub_estimators=_WRAPPED,
        needs_fit=False,
    ),
    # Usual members of meta-estimators
    **dict.fromkeys(
        ("sklearn.LogisticRegression", "sklearn.LinearSVC", "sklearn.RidgeClassifier", "sklearn.RidgeClassifierCV"),
        Entry(predict=linear.emit_linear_classifier),
    ),
    **dict.fromkeys(
        ("sklearn.DummyRegressor", "sklearn.DummyClassifier", "sklearn._ConstantPredictor"),
        Entry(predict=linear.emit_constant),
    ),
    # Converted by skl2onnx or traced, and listed for the checks
    "sklearn.KNeighborsMixin": Entry(rounding=Rounding(tied_rows=ties.equidistant_neighbours), needs_fit=False),
    "sklearn.IsotonicRegression": Entry(rounding=Rounding(is_steep=lambda model: True), needs_fit=False),
}
