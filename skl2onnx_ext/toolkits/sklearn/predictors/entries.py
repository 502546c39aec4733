"""The entries of scikit-learn's predictors and meta-estimators, other than its tree models."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ....registry.entry import Combination, Combines, Entry, Rounding
from ....registry.sub_estimators import in_attributes, in_named_estimators
from .. import counterparts, ties
from . import (
    adaboost,
    calibration,
    centroids,
    combinations,
    constant,
    ensembles,
    gaussian_processes,
    gaussians,
    isotonic,
    kernel_machines,
    linear,
    multioutput,
    naive_bayes,
    neighbours,
    neural_networks,
    projections,
    target_transforms,
)
from .converters import predictor_entry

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
_by_neighbours = partial(predictor_entry, rounding=Rounding(tied_rows=ties.equidistant_neighbours))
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
        predict=multioutput.emit_one_vs_one,
        outputs=multioutput.emit_one_vs_one_outputs,
        counterparts=counterparts.ONE_VS_ONE,
        sub_estimators=_CLONES,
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
        combination=_combined(Combines.MEAN, is_linear=False),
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
        outputs=target_transforms.emit_cast_regressor_outputs,
        combination=_combined(Combines.LAST),
        sub_estimators=_WRAPPED,
        needs_fit=False,
    ),
    "sklearn.RANSACRegressor": Entry(
        predict=ensembles.emit_consensus_regressor,
        predicts_a_matrix=lambda context, model: context.predicts_a_matrix(model.estimator_),
        sub_estimators=_REFITTED,
    ),
    # Linear models
    **dict.fromkeys(("sklearn.LinearModel", "sklearn.BaseSGDRegressor"), predictor_entry(linear.emit_linear_regressor)),
    **dict.fromkeys(
        ("sklearn.BayesianRidge", "sklearn.ARDRegression"),
        predictor_entry(
            linear.emit_linear_regressor, linear.emit_bayesian_outputs, counterparts=counterparts.BAYESIAN_REGRESSOR
        ),
    ),
    "sklearn._GeneralizedLinearRegressor": predictor_entry(linear.emit_generalized_linear),
    "sklearn.LinearClassifierMixin": predictor_entry(linear.emit_linear_classifier),
    **dict.fromkeys(
        ("sklearn.LinearSVC", "sklearn.RidgeClassifier", "sklearn.RidgeClassifierCV"),
        predictor_entry(linear.emit_linear_classifier, linear.emit_margin_classifier_outputs),
    ),
    "sklearn.SGDOneClassSVM": predictor_entry(linear.emit_linear_one_class, linear.emit_linear_one_class_outputs),
    "sklearn.LinearDiscriminantAnalysis": predictor_entry(
        linear.emit_linear_classifier, transform=projections.emit_discriminant_scores
    ),
    "sklearn._PLS": predictor_entry(
        projections.emit_partial_least_squares,
        transform=projections.emit_partial_least_squares_scores,
        predicts_a_matrix=lambda context, model: not getattr(model, "_predict_1d", False),
    ),
    **dict.fromkeys(("sklearn.MultinomialNB", "sklearn.ComplementNB"), predictor_entry(naive_bayes.emit_multinomial)),
    "sklearn.BernoulliNB": predictor_entry(naive_bayes.emit_bernoulli),
    "sklearn.CategoricalNB": predictor_entry(naive_bayes.emit_categorical),
    # Kernels
    **dict.fromkeys(("sklearn.SVR", "sklearn.NuSVR"), predictor_entry(kernel_machines.emit_support_vector_regressor)),
    "sklearn.BaseSVC": predictor_entry(
        kernel_machines.emit_support_vector_classifier, kernel_machines.emit_support_vector_outputs
    ),
    "sklearn.OneClassSVM": predictor_entry(kernel_machines.emit_one_class, kernel_machines.emit_one_class_outputs),
    "sklearn.KernelRidge": predictor_entry(
        kernel_machines.emit_kernel_ridge, predicts_a_matrix=lambda context, model: model.dual_coef_.ndim == 2
    ),
    "sklearn.GaussianProcessRegressor": predictor_entry(
        gaussian_processes.emit_process_regressor,
        gaussian_processes.emit_process_regressor_outputs,
        needs_fit=False,
        counterparts=counterparts.GAUSSIAN_PROCESS,
    ),
    "sklearn.GaussianProcessClassifier": predictor_entry(
        gaussian_processes.emit_process_classifier, sub_estimators=in_attributes(estimator="base_estimator_")
    ),
    "sklearn._BinaryGaussianProcessClassifierLaplace": predictor_entry(
        gaussian_processes.emit_binary_process_classifier
    ),
    # Distances
    **dict.fromkeys(
        ("sklearn.KNeighborsRegressor", "sklearn.RadiusNeighborsRegressor"),
        _by_neighbours(
            neighbours.emit_neighbours_regressor, predicts_a_matrix=lambda context, model: model._y.ndim == 2
        ),
    ),
    **dict.fromkeys(
        ("sklearn.KNeighborsClassifier", "sklearn.RadiusNeighborsClassifier"),
        _by_neighbours(neighbours.emit_neighbours_classifier, neighbours.emit_neighbours_classifier_outputs),
    ),
    "sklearn.LocalOutlierFactor": _by_neighbours(
        neighbours.emit_local_outlier_factor, neighbours.emit_local_outlier_factor_outputs
    ),
    "sklearn.NearestNeighbors": _by_neighbours(
        None, neighbours.emit_nearest_neighbours_outputs, counterparts=counterparts.NEAREST_NEIGHBOURS
    ),
    "sklearn.KNeighborsTransformer": _by_neighbours(None, transform=neighbours.emit_neighbours_graph),
    "sklearn.NearestCentroid": predictor_entry(centroids.emit_nearest_centroid),
    **dict.fromkeys(
        ("sklearn.KMeans", "sklearn.MiniBatchKMeans"),
        predictor_entry(
            centroids.emit_k_means,
            centroids.emit_k_means_outputs,
            centroids.emit_k_means_distances,
            counterparts=counterparts.K_MEANS,
        ),
    ),
    "sklearn.GaussianNB": predictor_entry(gaussians.emit_gaussian_naive_bayes),
    "sklearn.QuadraticDiscriminantAnalysis": predictor_entry(gaussians.emit_quadratic_discriminant),
    **dict.fromkeys(
        ("sklearn.GaussianMixture", "sklearn.BayesianGaussianMixture"),
        predictor_entry(gaussians.emit_mixture, gaussians.emit_mixture_outputs),
    ),
    # Others
    "sklearn.MLPRegressor": predictor_entry(neural_networks.emit_perceptron_regressor),
    "sklearn.MLPClassifier": predictor_entry(neural_networks.emit_perceptron_classifier),
    "sklearn.IsotonicRegression": predictor_entry(
        isotonic.emit_isotonic, transform=isotonic.emit_isotonic_column, rounding=Rounding(is_steep=lambda model: True)
    ),
    **dict.fromkeys(
        ("sklearn.DummyRegressor", "sklearn.DummyClassifier", "sklearn._ConstantPredictor"),
        Entry(predict=constant.emit_constant),
    ),
}
