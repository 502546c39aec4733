"""The registry of every class that the package converts itself. Any other class goes to skl2onnx."""

from __future__ import annotations

from functools import partial
from typing import Any, NoReturn

from ...errors import UnsupportedModelError
from ...frontend import trees
from ...frontend.context import Context
from ...frontend.fallback import delegate
from ...frontend.own_code.roles import emit_own_inverse, emit_own_prediction, emit_own_transform
from ...frontend.registered import trees as registered
from ...frontend.registered.encoder import tabulate_encoder
from ...frontend.registered.formula import emit_formula
from ...frontend.registered.monotone import transform_monotone
from ...lowering.features.scalers import SCALERS
from ...registrations import EncoderStep, FormulaStep, MonotoneStep, RefusedStep, Registration
from ...registry.entry import Entry, Registry
from ...registry.lookup import LIBRARIES, library_named
from ...registry.sub_estimators import (
    in_attributes,
    in_calibrated_folds,
    in_fitted_attributes,
    in_named_estimators,
    in_named_models,
    in_named_steps,
)
from ...registry.toolkit import Library
from ..flaml import automl
from ..spark.pipeline import TUNING_RESULTS, named_stages
from ..spark.stages import sequence as spark
from .predictors import (
    adaboost,
    calibration,
    combinations,
    ensembles,
    linear,
    multioutput,
    one_vs_one,
    target_transforms,
)
from .text import vectorizers
from .transformers import (
    compose,
    elementwise,
    encoders,
    feature_extraction,
    imputers,
    iterative_imputer,
    knn_imputer,
    normalizer,
    polynomial,
    splines,
    tree_embedding,
)

_CLONES = in_attributes(estimator="estimators_")
_WRAPPED = in_attributes(estimator="estimator")
_REFITTED = in_attributes(estimator="estimator_")


def _tree_entry(library: Library) -> Entry[Context]:
    return Entry(
        predict=trees.emit_tree_prediction,
        outputs=trees.emit_tree_outputs,
        sub_estimators=library.sub_estimators,
        library=library,
    )


def _registered_entry(registration: Registration) -> Entry[Context]:
    match registration:
        case FormulaStep(formula):
            return Entry(transform=partial(emit_formula, formula), sub_estimators=in_fitted_attributes)
        case MonotoneStep(breakpoints):
            return Entry(transform=partial(transform_monotone, breakpoints), sub_estimators=in_attributes())
        case EncoderStep(categories):
            return Entry(transform=partial(tabulate_encoder, categories), sub_estimators=in_attributes())
        case RefusedStep(message):
            return Entry(transform=partial(_refuse, message), sub_estimators=in_attributes())
    return _tree_entry(registered.LIBRARY)


def _refuse(message: str, *arguments: Any) -> NoReturn:
    raise UnsupportedModelError(message)


_ENTRIES: dict[str, Entry[Context]] = {
    # Tree models
    **{name: _tree_entry(library) for library in LIBRARIES for name in library.model_classes},
    "sklearn.RandomTreesEmbedding": Entry(
        transform=tree_embedding.emit_tree_embedding, sub_estimators=_CLONES, library=library_named("sklearn")
    ),
    # Wrappers, and estimators that route columns
    **dict.fromkeys(
        ("sklearn.Pipeline", "imblearn.Pipeline"),
        Entry(
            unwrap=compose.emit_pipeline_steps,
            inverse=compose.emit_pipeline_inverse,
            sub_estimators=in_named_steps,
            needs_fit=False,
        ),
    ),
    "sklearn.BaseSearchCV": Entry(
        unwrap=compose.unwrap_search, sub_estimators=in_attributes(estimator="best_estimator_")
    ),
    "pyspark.PipelineModel": Entry(unwrap=spark.emit_stages, sub_estimators=named_stages, needs_fit=False),
    **dict.fromkeys(
        TUNING_RESULTS,
        Entry(
            unwrap=spark.unwrap_best_model,
            sub_estimators=lambda model: [("bestModel", model.bestModel)],
            needs_fit=False,
        ),
    ),
    "sklearn.FrozenEstimator": Entry(unwrap=compose.unwrap_frozen, sub_estimators=_WRAPPED, needs_fit=False),
    "sklearn.ColumnTransformer": Entry(transform=compose.emit_column_transformer, sub_estimators=in_named_steps),
    "sklearn.FeatureUnion": Entry(transform=compose.emit_feature_union, sub_estimators=in_named_steps, needs_fit=False),
    "sklearn.SelectorMixin": Entry(transform=compose.select_features, sub_estimators=in_attributes()),
    "sklearn.RFE": Entry(transform=compose.select_features, unwrap=compose.unwrap_selector, sub_estimators=_REFITTED),
    # Transformers that work column by column
    **{
        f"sklearn.{name}": Entry(
            transform=partial(elementwise.scale, name), inverse=partial(elementwise.emit_scaler_inverse, name)
        )
        for name in SCALERS
    },
    "sklearn.Binarizer": Entry(transform=elementwise.binarize, needs_fit=False),
    "sklearn.KBinsDiscretizer": Entry(transform=elementwise.discretize),
    "sklearn.FunctionTransformer": Entry(
        transform=elementwise.emit_function_transformer, inverse=elementwise.emit_function_inverse, needs_fit=False
    ),
    "skl2onnx.CastTransformer": Entry(transform=elementwise.cast, needs_fit=False),
    "skl2onnx_ext.RoundToFloat": Entry(transform=elementwise.round_to_float, needs_fit=False),
    "sklearn.SimpleImputer": Entry(transform=imputers.impute),
    "sklearn.MissingIndicator": Entry(transform=imputers.indicate_missing),
    "sklearn.OneHotEncoder": Entry(transform=encoders.encode_one_hot),
    "sklearn.OrdinalEncoder": Entry(transform=encoders.encode_ordinal),
    "sklearn.TargetEncoder": Entry(transform=encoders.encode_target),
    # Transformers that mix columns
    "sklearn.PolynomialFeatures": Entry(transform=polynomial.emit_polynomial_features),
    "sklearn.SplineTransformer": Entry(transform=splines.emit_splines),
    "sklearn.IterativeImputer": Entry(
        transform=iterative_imputer.emit_iterative_imputer, sub_estimators=iterative_imputer.in_imputation_sequence
    ),
    "sklearn.Normalizer": Entry(transform=normalizer.emit_normalizer, needs_fit=False),
    "sklearn.KNNImputer": Entry(transform=knn_imputer.emit_knn_imputer),
    "sklearn.FeatureHasher": Entry(
        transform=feature_extraction.emit_feature_hasher, outputs=delegate.emit_outputs, needs_fit=False
    ),
    "sklearn.DictVectorizer": Entry(
        transform=feature_extraction.emit_dict_vectorizer, outputs=feature_extraction.emit_dict_vectorizer_outputs
    ),
    "sklearn.CountVectorizer": Entry(transform=vectorizers.emit_count_vectorizer),
    "sklearn.TfidfVectorizer": Entry(transform=vectorizers.emit_tfidf_vectorizer),
    "sklearn.TfidfTransformer": Entry(transform=vectorizers.emit_tfidf_transformer),
    # Meta-estimators
    "sklearn.MultiOutputRegressor": Entry(predict=multioutput.emit_multi_output_regressor, sub_estimators=_CLONES),
    "sklearn.MultiOutputClassifier": Entry(predict=multioutput.emit_multi_output_classifier, sub_estimators=_CLONES),
    "sklearn.RegressorChain": Entry(predict=multioutput.emit_regressor_chain, sub_estimators=_CLONES),
    "sklearn.ClassifierChain": Entry(predict=multioutput.emit_classifier_chain, sub_estimators=_CLONES),
    "sklearn.OneVsRestClassifier": Entry(predict=multioutput.emit_one_vs_rest, sub_estimators=_CLONES),
    "sklearn.OneVsOneClassifier": Entry(
        predict=one_vs_one.emit_one_vs_one, outputs=one_vs_one.emit_one_vs_one_outputs, sub_estimators=_CLONES
    ),
    "sklearn.VotingRegressor": Entry(predict=ensembles.emit_voting_regressor, sub_estimators=in_named_estimators),
    "sklearn.VotingClassifier": Entry(predict=ensembles.emit_voting_classifier, sub_estimators=in_named_estimators),
    **dict.fromkeys(
        ("sklearn.StackingRegressor", "sklearn.StackingClassifier"),
        Entry(
            transform=ensembles.emit_stacking_features,
            predict=ensembles.emit_stacking,
            sub_estimators=in_named_estimators,
        ),
    ),
    "sklearn.BaggingRegressor": Entry(predict=ensembles.emit_bagging_regressor, sub_estimators=_CLONES),
    "sklearn.BaggingClassifier": Entry(predict=ensembles.emit_bagging_classifier, sub_estimators=_CLONES),
    "sklearn.AdaBoostRegressor": Entry(predict=adaboost.emit_adaboost_regressor, sub_estimators=_CLONES),
    "sklearn.AdaBoostClassifier": Entry(predict=adaboost.emit_adaboost_classifier, sub_estimators=_CLONES),
    "sklearn.CalibratedClassifierCV": Entry(predict=calibration.emit_calibrated, sub_estimators=in_calibrated_folds),
    "sklearn.FixedThresholdClassifier": Entry(
        predict=calibration.emit_thresholded, sub_estimators=_REFITTED, needs_fit=False
    ),
    "sklearn.TunedThresholdClassifierCV": Entry(predict=calibration.emit_thresholded, sub_estimators=_REFITTED),
    "sklearn.TransformedTargetRegressor": Entry(
        predict=target_transforms.emit_transformed_target,
        sub_estimators=in_attributes(transformer="transformer_", regressor="regressor_"),
    ),
    "skl2onnx_ext.Average": Entry(predict=combinations.emit_average_of_models, sub_estimators=in_named_models),
    "skl2onnx_ext.MultiOutput": Entry(predict=combinations.emit_multi_output, sub_estimators=in_named_models),
    "flaml.AutoML": Entry(predict=automl.emit_automl, sub_estimators=automl.in_automl, needs_fit=False),
    "flaml.BaseEstimator": Entry(
        unwrap=automl.unwrap_learner, sub_estimators=in_attributes(estimator="_model"), needs_fit=False
    ),
    "skl2onnx.CastRegressor": Entry(
        predict=target_transforms.emit_cast_regressor, sub_estimators=_WRAPPED, needs_fit=False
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
}

REGISTRY: Registry[Context] = Registry(
    _ENTRIES,
    fallback=Entry(transform=delegate.emit_transform, predict=delegate.emit_prediction, outputs=delegate.emit_outputs),
    own_code=Entry(transform=emit_own_transform, predict=emit_own_prediction, inverse=emit_own_inverse),
    for_registration=_registered_entry,
)
