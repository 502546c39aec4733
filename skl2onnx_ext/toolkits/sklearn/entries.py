"""The entries of scikit-learn's classes other than its tree models. Any class without a converter goes to skl2onnx."""

from functools import partial

from ...frontend.fallback import delegate
from ...registry.entry import Entry, Rounding
from ...registry.sub_estimators import in_attributes, in_named_steps
from . import ties
from .predictors.entries import PREDICTORS
from .text import vectorizers
from .transformers import (
    compose,
    elementwise,
    encoders,
    feature_extraction,
    imputers,
    iterative_imputer,
    kernel_pca,
    knn_imputer,
    labels,
    row_arithmetic,
    splines,
)
from .transformers.scalers import SCALERS

_CLONES = in_attributes(estimator="estimators_")
_WRAPPED = in_attributes(estimator="estimator")
_REFITTED = in_attributes(estimator="estimator_")

ENTRIES: dict[str, Entry] = {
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
    "sklearn.FrozenEstimator": Entry(unwrap=compose.unwrap_frozen, sub_estimators=_WRAPPED, needs_fit=False),
    "sklearn.ColumnTransformer": Entry(
        transform=compose.emit_column_transformer, sub_estimators=in_named_steps, validates_input=False
    ),
    "sklearn.FeatureUnion": Entry(
        transform=compose.emit_feature_union, sub_estimators=in_named_steps, needs_fit=False, shares_input=True
    ),
    "sklearn.SelectorMixin": Entry(
        transform=compose.select_features, sub_estimators=in_attributes(), validates_input=True
    ),
    "sklearn.RFE": Entry(
        transform=compose.select_features,
        unwrap=compose.unwrap_selector,
        sub_estimators=_REFITTED,
        validates_input=True,
    ),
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
        transform=elementwise.emit_function_transformer,
        inverse=elementwise.emit_function_inverse,
        sub_estimators=elementwise.in_functions,
        needs_fit=False,
        is_traced=elementwise.is_traced,
    ),
    "skl2onnx.CastTransformer": Entry(transform=elementwise.cast, needs_fit=False),
    "skl2onnx_ext.RoundToFloat": Entry(transform=elementwise.round_to_float, needs_fit=False),
    "sklearn.SimpleImputer": Entry(transform=imputers.impute),
    "sklearn.MissingIndicator": Entry(transform=imputers.indicate_missing, validates_input=False),
    "sklearn.OneHotEncoder": Entry(transform=encoders.encode_one_hot, validates_input=False),
    "sklearn.OrdinalEncoder": Entry(transform=encoders.encode_ordinal, validates_input=False),
    "sklearn.TargetEncoder": Entry(transform=encoders.encode_target, validates_input=False),
    "sklearn.LabelEncoder": Entry(
        transform=labels.encode_labels,
        outputs=labels.emit_label_encoder_outputs,
        predicts_a_matrix=lambda context, model: False,
        validates_input=False,
        takes="vector",
    ),
    "sklearn.LabelBinarizer": Entry(transform=labels.binarize_labels, validates_input=False, takes="vector"),
    # Transformers that mix columns
    "sklearn.RandomTreesEmbedding": Entry(
        transform=encoders.emit_tree_embedding, sub_estimators=_CLONES, validates_input=True
    ),
    "sklearn.KernelPCA": Entry(transform=kernel_pca.emit_kernel_pca),
    "sklearn.PolynomialFeatures": Entry(transform=row_arithmetic.emit_polynomial_features),
    "sklearn.SplineTransformer": Entry(transform=splines.emit_splines, validates_input=False),
    "sklearn.IterativeImputer": Entry(
        transform=iterative_imputer.emit_iterative_imputer,
        sub_estimators=iterative_imputer.in_imputation_sequence,
        validates_input=True,
    ),
    "sklearn.Normalizer": Entry(transform=row_arithmetic.emit_normalizer, needs_fit=False),
    "sklearn.KNNImputer": Entry(
        transform=knn_imputer.emit_knn_imputer,
        rounding=Rounding(
            tied_rows=ties.equidistant_donors,
            tied_results=ties.results_at_tied_donors,
            way_out="Refit with skl2onnx_ext.StableKNNImputer, which takes the same arguments.",
            loses_digits=lambda model: model.weights == "distance",
        ),
    ),
    "skl2onnx_ext.StableKNNImputer": Entry(transform=partial(knn_imputer.emit_knn_imputer, is_stable=True)),
    "sklearn.FeatureHasher": Entry(
        transform=feature_extraction.emit_feature_hasher,
        outputs=delegate.emit_outputs,
        needs_fit=False,
        takes="lists",
    ),
    "sklearn.DictVectorizer": Entry(
        transform=feature_extraction.emit_dict_vectorizer,
        outputs=feature_extraction.emit_dict_vectorizer_outputs,
        takes="records",
        validates_input=False,
    ),
    "sklearn.CountVectorizer": Entry(
        transform=vectorizers.emit_count_vectorizer,
        takes="texts",
        vocabulary=vectorizers.terms_of,
        validates_input=False,
    ),
    "sklearn.TfidfVectorizer": Entry(
        transform=vectorizers.emit_tfidf_vectorizer,
        takes="texts",
        vocabulary=vectorizers.terms_of,
        validates_input=False,
    ),
    "sklearn.TfidfTransformer": Entry(transform=vectorizers.emit_tfidf_transformer),
    # Converted by skl2onnx or traced, and listed for the checks
    "sklearn.PCA": Entry(
        rounding=Rounding(
            trains_on_other_bits=lambda model: getattr(model, "_fit_svd_solver", None) != "covariance_eigh",
            way_out="Refit on float64, or with svd_solver='covariance_eigh' of scikit-learn 1.5.",
        ),
        needs_fit=False,
    ),
    **PREDICTORS,
}
