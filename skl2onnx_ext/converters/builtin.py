"""The converter for each kind of estimator. What is not here, or among the readers, goes to skl2onnx."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..lowering.features.scalers import SCALERS
from .predictors import adaboost, calibration, ensembles, linear, multioutput, trees
from .transformers import compose, elementwise, encoders, imputers, polynomial, text

Converters = dict[str, Callable[..., Any]]

#: These hand their table to one inner estimator, whose answer is theirs.
WRAPPERS: Converters = {
    "sklearn.Pipeline": compose.emit_pipeline_steps,
    "imblearn.Pipeline": compose.emit_pipeline_steps,
    "sklearn.BaseSearchCV": compose.unwrap_search,
    "sklearn.FrozenEstimator": compose.unwrap_frozen,
}

TRANSFORMERS: Converters = {
    **{name: compose.transformed_by(unwrap) for name, unwrap in WRAPPERS.items()},
    "sklearn.ColumnTransformer": compose.emit_column_transformer,
    "sklearn.FeatureUnion": compose.emit_feature_union,
    "sklearn.SelectorMixin": compose.select_features,
    **{f"sklearn.{name}": elementwise.scaler(name) for name in SCALERS},
    "sklearn.Binarizer": elementwise.binarizer,
    "sklearn.KBinsDiscretizer": elementwise.discretizer,
    "sklearn.FunctionTransformer": elementwise.function_transformer,
    "skl2onnx.CastTransformer": elementwise.cast,
    "skl2onnx_ext.RoundToFloat": elementwise.round_to_float,
    "sklearn.SimpleImputer": imputers.impute,
    "sklearn.MissingIndicator": imputers.indicate_missing,
    "sklearn.OneHotEncoder": encoders.encode_one_hot,
    "sklearn.OrdinalEncoder": encoders.encode_ordinal,
    "sklearn.TargetEncoder": encoders.encode_target,
    "sklearn.RandomTreesEmbedding": trees.embedding,
    "sklearn.PolynomialFeatures": polynomial.emit_polynomial_features,
    "sklearn.CountVectorizer": text.emit_count_vectorizer,
    "sklearn.TfidfVectorizer": text.emit_tfidf_vectorizer,
    "sklearn.TfidfTransformer": text.emit_tfidf_transformer,
    "sklearn.StackingRegressor": ensembles.emit_stacking_features,
    "sklearn.StackingClassifier": ensembles.emit_stacking_features,
}

PREDICTORS: Converters = {
    "sklearn.MultiOutputRegressor": multioutput.emit_multi_output_regressor,
    "sklearn.MultiOutputClassifier": multioutput.emit_multi_output_classifier,
    "sklearn.RegressorChain": multioutput.emit_regressor_chain,
    "sklearn.ClassifierChain": multioutput.emit_classifier_chain,
    "sklearn.OneVsRestClassifier": multioutput.emit_one_vs_rest,
    "sklearn.VotingRegressor": ensembles.emit_voting_regressor,
    "sklearn.VotingClassifier": ensembles.emit_voting_classifier,
    "sklearn.StackingRegressor": ensembles.emit_stacking,
    "sklearn.StackingClassifier": ensembles.emit_stacking,
    "sklearn.BaggingRegressor": ensembles.emit_bagging_regressor,
    "sklearn.BaggingClassifier": ensembles.emit_bagging_classifier,
    "sklearn.TransformedTargetRegressor": elementwise.transformed_target,
    "skl2onnx.CastRegressor": elementwise.cast_regressor,
    "sklearn.AdaBoostRegressor": adaboost.emit_adaboost_regressor,
    "sklearn.AdaBoostClassifier": adaboost.emit_adaboost_classifier,
    "sklearn.CalibratedClassifierCV": calibration.emit_calibrated,
    "sklearn.FixedThresholdClassifier": calibration.emit_thresholded,
    "sklearn.TunedThresholdClassifierCV": calibration.emit_thresholded,
    **dict.fromkeys(linear.CLASSIFIERS, linear.emit_linear_classifier),
    **dict.fromkeys(
        ("sklearn.DummyRegressor", "sklearn.DummyClassifier", "sklearn._ConstantPredictor"), linear.emit_constant
    ),
}

#: These need no `fit`, or leave it to their members.
STATELESS = (
    *("sklearn.Pipeline", "sklearn.FeatureUnion", "sklearn.FrozenEstimator", "sklearn.FixedThresholdClassifier"),
    *("sklearn.FunctionTransformer", "sklearn.Binarizer", "skl2onnx.CastTransformer", "skl2onnx.CastRegressor"),
)
