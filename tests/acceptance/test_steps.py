"""Preprocessing ahead of trees."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from skl2onnx import to_onnx
from sklearn import compose, decomposition, feature_selection, impute, linear_model
from sklearn import preprocessing as pre
from sklearn.ensemble import RandomTreesEmbedding, VotingRegressor
from sklearn.pipeline import FeatureUnion, make_pipeline
from support import REGRESSORS, cents, exported, lgbm, needs, numbers, operators, shops, xgb

from skl2onnx_ext import UnsupportedModelError
from skl2onnx_ext.toolkits.sklearn.transformers.numpy_functions import FUNCTIONS

MONOTONE = {
    "standard": pre.StandardScaler,
    "unscaled": lambda: pre.StandardScaler(with_std=False),
    "min-max": lambda: pre.MinMaxScaler((-3, 2), clip=True),
    "max-abs": pre.MaxAbsScaler,
    "robust": pre.RobustScaler,
    "quantile": lambda: pre.QuantileTransformer(n_quantiles=40),
    "normal": lambda: pre.QuantileTransformer(n_quantiles=40, output_distribution="normal"),
    "yeo-johnson": pre.PowerTransformer,
    "box-cox": lambda: pre.PowerTransformer("box-cox", standardize=False),
    "bins": lambda: pre.KBinsDiscretizer(7, encode="ordinal"),
    "binary": lambda: pre.Binarizer(threshold=1.2),
    "negative": lambda: pre.FunctionTransformer(np.negative),
    "selection": lambda: feature_selection.SelectKBest(feature_selection.f_regression, k=2),
    "imputer": impute.SimpleImputer,
}
MONOTONE_UP_TO_ROUNDING = ("quantile", "normal", "yeo-johnson", "box-cox")
TEXT, NUMBERS = ["town", "tier"], ["unit price", "staff"]


def with_linear_member(*steps):
    """A linear member needs the values of the steps, where trees need only their order."""
    return make_pipeline(*steps, VotingRegressor([("trees", lgbm()), ("line", linear_model.Ridge())]))


@pytest.mark.parametrize("name", MONOTONE)
@pytest.mark.parametrize(("library", "dtype"), [("lgbm", np.float64), ("xgb", np.float32), ("forest", np.float64)])
def test_monotone_steps_fold_away(name, library, dtype):
    fitted_on, y, X = cents(dtype)
    onx = exported(make_pipeline(MONOTONE[name](), REGRESSORS[library]()).fit(fitted_on, y), np.vstack([X, fitted_on]))
    assert name in MONOTONE_UP_TO_ROUNDING or set(operators(onx)) <= {"TreeEnsembleRegressor", "Cast", "Add", "Div"}


@pytest.mark.parametrize("name", MONOTONE)
def test_monotone_steps_are_computed_for_a_linear_member(name):
    X, y = numbers(np.float64)
    X = np.exp(X / X.std(axis=0))
    exported(with_linear_member(MONOTONE[name]()).fit(X[:200], y[:200]), X, 1e-9, options={"precision": "double"})


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_numpy_functions_fold_also_where_they_are_not_monotone_or_undefined(function):
    X, y = numbers(np.float64)
    step = pre.FunctionTransformer(function, kw_args={"a_min": -1, "a_max": 2} if function is np.clip else None)
    exported(make_pipeline(step, lgbm()).fit(X / 9, y), X / 9)
    if function is not np.arctan:
        unit = 1 / (1 + np.exp(-X / 20))
        exported(with_linear_member(step).fit(unit, y), unit, 1e-9, options={"precision": "double"})


ENCODERS = {
    "one-hot": lambda: pre.OneHotEncoder(handle_unknown="ignore"),
    "dense": lambda: pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False, drop="first", dtype=np.int8),
    "infrequent": lambda: pre.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=4, drop="if_binary"),
    "infrequent dropped": lambda: pre.OneHotEncoder(
        handle_unknown="infrequent_if_exist", min_frequency=11, drop="first"
    ),
    "ordinal": lambda: pre.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    ),
    "imputed": lambda: make_pipeline(
        impute.SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(handle_unknown="ignore")
    ),
    "scaled": lambda: make_pipeline(pre.OneHotEncoder(handle_unknown="ignore"), pre.StandardScaler(with_mean=False)),
    "target": lambda: pre.TargetEncoder(),
    "grouped": lambda: pre.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=9, max_categories=4, encoded_missing_value=7
    ),
}
each_encoder = pytest.mark.parametrize(
    "name", [pytest.param(n, marks=needs(sklearn, "1.3" if n in ("target", "grouped") else "1.2")) for n in ENCODERS]
)


@each_encoder
@pytest.mark.parametrize("library", ["lgbm", "xgb", "cat"])
def test_encoders_on_missing_and_unseen_categories(name, library):
    X, y = shops(9, object, missing=0.1)
    columns = compose.make_column_transformer(
        (ENCODERS[name](), TEXT), (ENCODERS[name](), ["staff"]), remainder="passthrough", sparse_threshold=0.9
    )
    onx = exported(make_pipeline(columns, REGRESSORS[library]()).fit(X, y), shops(12, object, missing=0.1, seed=1)[0])
    assert "OneHotEncoder" not in operators(onx)


@each_encoder
def test_encoders_are_computed_for_a_linear_member(name):
    X, y = shops(9, object, missing=0.1)
    columns = compose.make_column_transformer(
        (ENCODERS[name](), TEXT), (impute.SimpleImputer(add_indicator=True), NUMBERS)
    )
    exported(with_linear_member(columns).fit(X, y), shops(12, object, missing=0.1, seed=1)[0])


def test_none_is_the_missing_value_of_a_column_that_had_it():
    X, y = shops(text=object, missing=0.2)
    X["town"] = pd.Series([None if pd.isna(town) else town for town in X.town], dtype=object)
    steps = make_pipeline(impute.SimpleImputer(strategy="constant", fill_value="?"), pre.OneHotEncoder())
    model = make_pipeline(compose.make_column_transformer((steps, TEXT)), lgbm()).fit(X, y + 5 * X.town.isna())
    exported(model, X)


@pytest.mark.parametrize("library", ["lgbm", "xgb"])
@pytest.mark.parametrize(
    "imputer",
    [
        impute.SimpleImputer(missing_values=-1, strategy="median", add_indicator=True),
        impute.SimpleImputer(missing_values=-1, strategy="constant", fill_value=99),
        impute.MissingIndicator(missing_values=-1, features="all"),
    ],
    ids=str,
)
def test_a_number_as_the_missing_value(library, imputer):
    X, y = numbers(np.int64)
    exported(make_pipeline(imputer, REGRESSORS[library]()).fit(X, y), X)


def test_a_column_without_any_value_is_dropped_by_the_imputer():
    X, y = numbers(missing=0.1)
    X[:, 1] = np.nan
    exported(make_pipeline(impute.SimpleImputer(), lgbm()).fit(X, y), X)


def test_a_zero_that_a_sparse_imputer_stores_is_not_missing_for_xgboost():
    X, y = numbers(missing=0.3)
    X[::3, 0] = 0
    steps = impute.SimpleImputer(strategy="constant"), pre.MaxAbsScaler(), xgb()
    exported(make_pipeline(*steps).fit(sparse.csr_matrix(X), y + 4 * np.isnan(X[:, 0])), sparse.csr_matrix(X))


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_nested_columns_by_name_position_mask_and_slice(output):
    X, y = shops(text=object)
    inner = compose.make_column_transformer((pre.MinMaxScaler(), [1]), remainder="passthrough")
    union = FeatureUnion(
        [("a", inner), ("b", pre.KBinsDiscretizer(3, encode="onehot-dense")), ("c", "drop")],
        transformer_weights={"a": -2},
    )
    columns = compose.ColumnTransformer(
        [
            ("union", union, NUMBERS[::-1]),
            ("mask", pre.OrdinalEncoder(), (X.columns == "tier").tolist()),
            ("slice", "passthrough", slice(3, 4)),
            ("nothing", pre.StandardScaler(), []),
        ],
        transformer_weights={"mask": 0.5},
    )
    model = make_pipeline(columns, "passthrough", make_pipeline(pre.StandardScaler(), xgb())).set_output(
        transform=output
    )
    exported(model.fit(X, y), X)
    exported(model, X, sample=X[X.columns[::-1]][:1])


def test_categories_pass_through_a_column_transformer_that_gives_frames():
    X, y = shops(missing=0.1)
    columns = compose.make_column_transformer(
        (pre.RobustScaler(), NUMBERS), remainder="passthrough", verbose_feature_names_out=False
    )
    exported(make_pipeline(columns, lgbm()).set_output(transform="pandas").fit(X, y), X)


@pytest.mark.parametrize("step", [decomposition.PCA(3), pre.PolynomialFeatures(3), pre.Normalizer()], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_steps_after_one_that_cannot_fold_still_do(step, dtype):
    X, y = numbers(dtype)
    model = make_pipeline(pre.RobustScaler(), step, pre.QuantileTransformer(n_quantiles=20), lgbm()).fit(X, y)
    exported(model, numbers(dtype, seed=1)[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("settings", [{"degree": 4}, {"degree": (2, 3), "interaction_only": True}], ids=str)
def test_products_are_exact_to_the_bit(dtype, settings):
    X, y = numbers(dtype)
    model = make_pipeline(pre.PolynomialFeatures(**settings), xgb()).fit(X, y)
    exported(model, X)  # XGBoost's thresholds are values of the training rows


@pytest.mark.parametrize("last", [xgb, linear_model.Ridge])
def test_the_leaves_of_an_embedding(last):
    fitted_on, y, X = cents(np.float64)
    exported(make_pipeline(RandomTreesEmbedding(4, random_state=0), last()).fit(fitted_on, y), X)


def test_a_step_that_skl2onnx_converts_wrongly_is_refused():
    X, y = numbers()
    model = make_pipeline(decomposition.PCA(2), lgbm()).fit(X, y)
    model[0].transform = lambda rows: decomposition.PCA.transform(model[0], rows) + 5
    with pytest.raises(UnsupportedModelError, match=r"'pca'.*would not match"):
        to_onnx(model, X[:1])
