"""Every public transformer of feature-engine matches Python, or is refused by name."""

import importlib
import pkgutil

import numpy as np
import pandas as pd
import pytest
from ecosystem_support import (
    NUMBERS,
    TEXT,
    accepted_rows,
    assert_predicts_alike,
    assert_transforms_alike,
    listed_in_manual,
    orders,
    with_dates,
)
from skl2onnx import to_onnx
from sklearn import feature_selection, preprocessing
from sklearn.base import TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from support import classes, exported, lgbm, operators, xgb

from skl2onnx_ext import UnsupportedModelError

feature_engine = pytest.importorskip("feature_engine")

PACKAGES = [
    importlib.import_module(each.name)
    for each in pkgutil.walk_packages(feature_engine.__path__, "feature_engine.")
    if each.ispkg and "._" not in each.name
]
STEPS = {
    name: kind
    for package in PACKAGES
    for name in getattr(package, "__all__", ())
    if isinstance(kind := getattr(package, name), type) and issubclass(kind, TransformerMixin)
}
REFUSED = {
    *("DropMissingData", "OutlierTrimmer", "RandomSampleImputer", "StringSimilarityEncoder", "TextFeatures"),
    *("LagFeatures", "WindowFeatures", "ExpandingWindowFeatures"),
}
TREE = {"estimator": DecisionTreeClassifier(max_depth=2, random_state=0), "cv": 2}
SMALL_TREES = {"cv": 2, "param_grid": {"max_depth": [3]}, "random_state": 0}
IGNORE = {"missing_values": "ignore"}
#: What a class needs, and settings under which it takes missing values.
SETTINGS = {
    **dict.fromkeys(("CountFrequencyEncoder", "MeanEncoder", "OrdinalEncoder", "MatchCategories"), IGNORE),
    **dict.fromkeys(("RecursiveFeatureAddition", "RecursiveFeatureElimination", "ProbeFeatureSelection"), TREE),
    **dict.fromkeys(("SelectByShuffling", "SelectBySingleFeaturePerformance"), TREE),
    **dict.fromkeys(("DecisionTreeEncoder", "DecisionTreeDiscretiser", "DecisionTreeFeatures"), SMALL_TREES),
    **dict.fromkeys(("MatchVariables", "DatetimeFeatures", "DatetimeOrdinal"), IGNORE),
    "ArbitraryDiscretiser": {"binning_dict": {"price": [5, 10, 20.5, 40], "staff": [0, 3, 8, np.inf]}},
    "ArbitraryOutlierCapper": {"max_capping_dict": {"price": 30, "staff": 7.5}, "min_capping_dict": {"share": 0.2}},
    "ArcsinTransformer": {"variables": "share"},
    "DatetimeSubtraction": {"variables": "due", "reference": "sent", "drop_original": True, **IGNORE},
    "DropFeatures": {"features_to_drop": ["share"]},
    "DropHighPSIFeatures": {"threshold": 0.1},
    "GeoDistanceFeatures": {
        "lat1": "staff",
        "lon1": "price",
        "lat2": "share",
        "lon2": "staff",
        "validate_ranges": False,
    },
    "MathFeatures": {"variables": NUMBERS, "func": ["sum", "prod", "mean", "std", "min", "max"], **IGNORE},
    "MRMR": {"method": "FCD", "max_features": 2},
    "RareLabelEncoder": {"n_categories": 4, "tol": 0.1, **IGNORE},
    "RelativeFeatures": {
        "variables": ["price", "share"],
        "reference": ["staff"],
        "func": ["sub", "div", "mod"],
        **IGNORE,
    },
    "SelectByTargetMeanPerformance": {"variables": NUMBERS, "cv": 2},
    "SelectByInformationValue": {"variables": ["price", "tier"], "bins": 2, "strategy": "equal_frequency"},
    "SklearnTransformerWrapper": {"transformer": preprocessing.StandardScaler()},
    "TextFeatures": {"variables": "town"},
    "Winsorizer": {"tail": "both", "fold": 1, "add_indicators": True, **IGNORE},
    "WoEEncoder": {"fill_value": 0.1},
}


def table(name, is_regression=True, **arguments):
    X, y = orders(**arguments)
    if name.startswith("Datetime"):
        X = with_dates(X, arguments.get("seed", 0), arguments.get("missing", 0))
    return X, y if name.startswith("DecisionTree") and is_regression else classes(y)


def with_encoder(step, X, y):
    """The step, and an encoder for the text that it leaves."""
    result = step.fit_transform(X, y)
    text = [name for name, column in result.items() if column.dtype.kind == "O"]
    encoder = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = ColumnTransformer([("text", encoder, text)], remainder="passthrough")
    return make_pipeline(step, columns.fit(result))


def assert_step_matches(name, text="str", **settings):
    missing = 0.1 if name.endswith(("Imputer", "Indicator")) else 0
    X, y = table(name, settings.get("regression", True), missing=missing, text=text)
    steps = with_encoder(STEPS[name](**settings), X, y)
    rows = accepted_rows(steps.transform, table(name, seed=1, missing=0.1, unseen=0.1, text=text)[0], X)
    # The first row is the sample. In a column of objects, only a missing value shows whether that is NaN or None.
    assert_transforms_alike(steps, rows.iloc[np.argsort(rows.filter(["town"]).notna().all(axis=1), kind="stable")])


def test_the_manual_lists_every_transformer():
    assert listed_in_manual("feature-engine") == (set(STEPS) - REFUSED, REFUSED)


@pytest.mark.parametrize("name", sorted(set(STEPS) - REFUSED))
def test_every_transformer_matches_python_on_unseen_and_missing_values(name):
    assert_step_matches(name, **SETTINGS.get(name, {}))


@pytest.mark.parametrize("name", sorted(REFUSED))
def test_the_others_are_refused_by_name_with_a_way_out(name):
    X, y = table(name)
    step = STEPS[name](**SETTINGS.get(name, {})).fit(X, y)
    with pytest.raises(UnsupportedModelError, match=rf"{name}\): .*([uU]se|Compute) "):
        to_onnx(make_pipeline(step, lgbm().fit(X[NUMBERS], y)), X[:1])


ALL_RELATIONS = ["add", "mul", "sub", "div", "truediv", "floordiv", "mod", "pow"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("CategoricalImputer", {"text": "category"}),
        ("CategoricalImputer", {"text": object, "imputation_method": "frequent"}),
        ("CategoricalImputer", {"variables": "price", "ignore_format": True, "fill_value": 0, "return_object": True}),
        ("MeanEncoder", {"text": "category", "unseen": "encode", "smoothing": "auto"}),
        ("OrdinalEncoder", {"unseen": "raise", "variables": [*TEXT, "staff"], "ignore_format": True}),
        ("OneHotEncoder", {"top_categories": 2, "text": "category"}),
        ("OneHotEncoder", {"drop_last": True, "variables": "staff", "ignore_format": True}),
        ("RareLabelEncoder", {"n_categories": 2, "max_n_categories": 3, "text": "category"}),
        ("MatchVariables", {"match_dtypes": True, "text": "category", "verbose": False}),
        ("EqualWidthDiscretiser", {"return_boundaries": True}),
        ("EqualFrequencyDiscretiser", {"return_object": True}),
        ("DecisionTreeDiscretiser", {"regression": False, "scoring": "roc_auc", "precision": 2, **SMALL_TREES}),
        ("DecisionTreeDiscretiser", {"bin_output": "bin_number", **SMALL_TREES}),
        ("DecisionTreeDiscretiser", {"bin_output": "boundaries", "precision": 3, **SMALL_TREES}),
        ("DecisionTreeFeatures", {"regression": False, "scoring": "roc_auc", "drop_original": True, **SMALL_TREES}),
        ("Winsorizer", {"tail": "left", "capping_method": "quantiles", "add_indicators": True}),
        ("LogTransformer", {"base": "10"}),
        ("LogCpTransformer", {"C": 2.5}),
        ("MathFeatures", {"variables": NUMBERS, "func": "median", "new_variables_names": ["middle"]}),
        ("MathFeatures", {"variables": NUMBERS, "func": [np.sum, np.mean]}),
        ("RelativeFeatures", {"variables": ["staff"], "reference": ["share"], "func": ALL_RELATIONS, "fill_value": 7}),
        ("GeoDistanceFeatures", {**SETTINGS["GeoDistanceFeatures"], "method": "euclidean", "output_unit": "feet"}),
        ("GeoDistanceFeatures", {**SETTINGS["GeoDistanceFeatures"], "method": "manhattan", "output_unit": "miles"}),
        ("DatetimeFeatures", {"features_to_extract": "all"}),
        ("DatetimeFeatures", {"features_to_extract": ["semester", "weekend", "month_end", "quarter"], **IGNORE}),
        ("DatetimeOrdinal", {"start_date": "2020-05-01"}),
        (
            "SklearnTransformerWrapper",
            {"transformer": preprocessing.OneHotEncoder(sparse_output=False), "variables": TEXT},
        ),
        ("SklearnTransformerWrapper", {"transformer": preprocessing.PolynomialFeatures()}),
        ("SklearnTransformerWrapper", {"transformer": SimpleImputer(strategy="most_frequent")}),
        ("SklearnTransformerWrapper", {"transformer": feature_selection.SelectKBest(k=1)}),
    ],
)
def test_rarer_settings(name, settings):
    assert_step_matches(name, **settings)


def test_a_chain_of_steps_is_folded_into_the_trees():
    X, y = orders(missing=0.1)
    model = feature_engine.pipeline.make_pipeline(
        STEPS["MeanMedianImputer"](),
        STEPS["CategoricalImputer"](),
        STEPS["RareLabelEncoder"](n_categories=2, tol=0.1),
        STEPS["Winsorizer"](variables="price"),
        STEPS["YeoJohnsonTransformer"](),
        STEPS["MeanEncoder"](),
        lgbm(),
    )
    onx = exported(model.fit(X, y), orders(seed=1, missing=0.1, unseen=0.1)[0])
    assert not {"Pow", "Log", "Exp", "IsNaN", "Where"} & set(operators(onx))


def test_bins_and_rare_numbers_as_categories():
    X, y = orders()
    model = make_pipeline(
        STEPS["EqualFrequencyDiscretiser"](variables="price", return_object=True),
        STEPS["EqualWidthDiscretiser"](variables="share", return_boundaries=True),
        STEPS["RareLabelEncoder"](max_n_categories=6, n_categories=2),
        STEPS["RareLabelEncoder"](variables="staff", ignore_format=True, max_n_categories=5, n_categories=2),
        STEPS["CountFrequencyEncoder"](),
        xgb(),
    )
    assert_predicts_alike(model.fit(X, y), orders(seed=1, unseen=0.1)[0])


def test_steps_on_an_array():
    X, y = orders(missing=0.1)
    X = X[NUMBERS].to_numpy(np.float32)
    steps = STEPS["AddMissingIndicator"](), STEPS["EndTailImputer"](), STEPS["MeanNormalizationScaler"]()
    exported(make_pipeline(*steps, lgbm()).fit(X, y), X)


def test_dates_in_the_index_are_refused():
    X, y = orders()
    X = X[NUMBERS].set_axis(pd.date_range("2024-01-01", periods=len(X)))
    with pytest.raises(UnsupportedModelError, match="reads the index"):
        to_onnx(make_pipeline(STEPS["DatetimeFeatures"](variables="index"), lgbm()).fit(X, y), X[:1])
