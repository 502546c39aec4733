"""The converter for each kind of estimator. What is not here, or among the readers, goes to skl2onnx."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..lowering.features.scalers import SCALERS
from .predictors import adaboost as boosting
from .predictors import calibration, linear, trees
from .predictors import ensembles as meta
from .predictors import multioutput as several_targets
from .transformers import compose, encoders, imputers, polynomial, text
from .transformers import elementwise as monotone

Converters = dict[str, Callable[..., Any]]

#: These hand their table to one inner estimator, whose answer is theirs.
WRAPPERS: Converters = {
    "sklearn.Pipeline": compose.before_last_step,
    "imblearn.Pipeline": compose.before_last_step,
    "sklearn.BaseSearchCV": compose.best_estimator,
    "sklearn.FrozenEstimator": compose.frozen_estimator,
}

TRANSFORMERS: Converters = {
    **{name: compose.transformed_by(unwrap) for name, unwrap in WRAPPERS.items()},
    "sklearn.ColumnTransformer": compose.column_transformer,
    "sklearn.FeatureUnion": compose.feature_union,
    "sklearn.SelectorMixin": compose.selector,
    **{f"sklearn.{name}": monotone.scaler(name) for name in SCALERS},
    "sklearn.Binarizer": monotone.binarizer,
    "sklearn.KBinsDiscretizer": monotone.discretizer,
    "sklearn.FunctionTransformer": monotone.function_transformer,
    "skl2onnx.CastTransformer": monotone.cast,
    "skl2onnx_ext.RoundToFloat": monotone.round_to_float,
    "sklearn.SimpleImputer": imputers.simple_imputer,
    "sklearn.MissingIndicator": imputers.missing_indicator,
    "sklearn.OneHotEncoder": encoders.one_hot,
    "sklearn.OrdinalEncoder": encoders.ordinal,
    "sklearn.TargetEncoder": encoders.target,
    "sklearn.RandomTreesEmbedding": trees.embedding,
    "sklearn.PolynomialFeatures": polynomial.products,
    "sklearn.CountVectorizer": text.word_counts,
    "sklearn.TfidfVectorizer": text.weighted_word_counts,
    "sklearn.TfidfTransformer": text.weighted_counts,
    "sklearn.StackingRegressor": meta.stacked,
    "sklearn.StackingClassifier": meta.stacked,
}

PREDICTORS: Converters = {
    "sklearn.MultiOutputRegressor": several_targets.multi_output_regressor,
    "sklearn.MultiOutputClassifier": several_targets.multi_output_classifier,
    "sklearn.RegressorChain": several_targets.regressor_chain,
    "sklearn.ClassifierChain": several_targets.classifier_chain,
    "sklearn.OneVsRestClassifier": several_targets.one_vs_rest,
    "sklearn.VotingRegressor": meta.voting_regressor,
    "sklearn.VotingClassifier": meta.voting_classifier,
    "sklearn.StackingRegressor": meta.stacking,
    "sklearn.StackingClassifier": meta.stacking,
    "sklearn.BaggingRegressor": meta.bagging_regressor,
    "sklearn.BaggingClassifier": meta.bagging_classifier,
    "sklearn.TransformedTargetRegressor": monotone.transformed_target,
    "skl2onnx.CastRegressor": monotone.cast_regressor,
    "sklearn.AdaBoostRegressor": boosting.adaboost_regressor,
    "sklearn.AdaBoostClassifier": boosting.adaboost_classifier,
    "sklearn.CalibratedClassifierCV": calibration.calibrated,
    "sklearn.FixedThresholdClassifier": calibration.thresholded,
    "sklearn.TunedThresholdClassifierCV": calibration.thresholded,
    **dict.fromkeys(linear.CLASSIFIERS, linear.classifier),
    **dict.fromkeys(
        ("sklearn.DummyRegressor", "sklearn.DummyClassifier", "sklearn._ConstantPredictor"), linear.constant
    ),
}

#: These need no `fit`, or leave it to their members.
STATELESS = (
    *("sklearn.Pipeline", "sklearn.FeatureUnion", "sklearn.FrozenEstimator", "sklearn.FixedThresholdClassifier"),
    *("sklearn.FunctionTransformer", "sklearn.Binarizer", "skl2onnx.CastTransformer", "skl2onnx.CastRegressor"),
)
