"""Every public transformer of category_encoders matches Python, or is refused by name."""

import inspect

import numpy as np
import pytest
from ecosystem_support import (
    NUMBERS,
    accepted_rows,
    assert_predicts_alike,
    assert_transforms_alike,
    listed_in_manual,
    orders,
)
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from support import classes, exported, lgbm, operators, xgb

from skl2onnx_ext import UnfittedModelError, UnsupportedModelError

ce = pytest.importorskip("category_encoders")
wrapper = pytest.importorskip("category_encoders.wrapper")

ENCODERS = {
    **{name: getattr(ce, name) for name in ce.__all__},
    **{
        name: each for name, each in inspect.getmembers(wrapper, inspect.isclass) if each.__module__ == wrapper.__name__
    },
}
REFUSED = {"HashingEncoder"}
EXPORTED = sorted(set(ENCODERS) - REFUSED)


def fitted(name, X, y, **settings):
    if name.endswith("Wrapper"):
        return ENCODERS[name](ce.TargetEncoder(**settings)).fit(X, classes(y, 3 if name.startswith("Poly") else 2))
    return ENCODERS[name](**settings).fit(X, classes(y))


def held_out(text="str"):
    return orders(seed=1, missing=0.1, unseen=0.1, text=text)[0]


def test_the_manual_lists_every_encoder():
    assert listed_in_manual("category_encoders") == (set(EXPORTED), REFUSED)


@pytest.mark.parametrize("name", EXPORTED)
def test_every_encoder_matches_python_on_unseen_and_missing_values(name):
    X, y = orders(missing=0.1)
    assert_transforms_alike(fitted(name, X, y), held_out())


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(EXPORTED) - {"GLMMEncoder"}))
@pytest.mark.parametrize(
    ("handle_unknown", "handle_missing", "missing", "text"),
    [
        ("value", "value", 0, "category"),
        ("return_nan", "return_nan", 0.1, object),
        ("error", "value", 0.1, "str"),
        ("value", "error", 0, "str"),
    ],
)
def test_the_settings_for_unseen_and_missing_values_hold(name, handle_unknown, handle_missing, missing, text):
    X, y = orders(missing=missing, text=text)
    encoder = fitted(name, X, y, handle_unknown=handle_unknown, handle_missing=handle_missing)
    assert_transforms_alike(encoder, accepted_rows(encoder.transform, held_out(text), X))


@pytest.mark.parametrize(
    "encoder",
    [
        ce.OneHotEncoder(handle_unknown="indicator", handle_missing="indicator", use_cat_names=True),
        ce.BinaryEncoder(cols=["town", "staff"], drop_invariant=True),
        ce.CountEncoder(cols=["town", "staff", "tier"], min_group_size=25, normalize=True, handle_unknown=-3),
        ce.TargetEncoder(cols=["town", "staff", "tier"], min_group_size=25, return_df=False),
        ce.TargetEncoder(
            cols=["town"],
            hierarchy={"town": {"a": ("town 0", "town 1", "lone"), "b": tuple(f"town {i}" for i in range(2, 9))}},
        ),
        ce.OrdinalEncoder(mapping=[{"col": "town", "mapping": {None: 0, "town 1": 5, "town 2": 3}}], cols=["town"]),
        ce.HelmertEncoder(return_df=False),
    ],
    ids=lambda encoder: type(encoder).__name__,
)
def test_rarer_settings(encoder):
    X, y = orders()
    model = make_pipeline(encoder, ce.OrdinalEncoder(), xgb()).fit(X, y)
    assert_predicts_alike(model, held_out().assign(staff=lambda rows: rows.staff + 1))


def test_items_between_delimiters():
    X = orders()[0]
    X["tier"] = np.resize(["a|b", "c", " b | a.c", None, "c||a"], len(X))
    encoder = ce.MultiHotEncoder(cols=["tier", "town"], handle_unknown="indicator").fit(X)
    assert_transforms_alike(encoder, X.assign(tier=np.resize(["b|c", "ab", "abc", "x|a", "a.c ", None, "|"], len(X))))


def test_an_encoder_adds_only_a_lookup_to_the_trees():
    X, y = orders(missing=0.1)
    onx = exported(make_pipeline(ce.CatBoostEncoder(), lgbm()).fit(X, y), held_out())
    assert operators(onx).count("LabelEncoder") == 2


def test_an_encoder_on_the_array_from_an_imputer():
    X, y = orders(missing=0.1)
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), ce.TargetEncoder())
    columns = make_column_transformer((text, ["town", "tier"]), ("passthrough", NUMBERS))
    assert_predicts_alike(make_pipeline(columns, lgbm()).fit(X, y), held_out())


@pytest.mark.parametrize(
    ("encoder", "words"),
    [
        (ce.HashingEncoder(max_process=1), "HashingEncoder.*hash.*Use BinaryEncoder"),
        (ce.OrdinalEncoder(handle_unknown=lambda value, mapping: len(value)), "`handle_unknown` is a function"),
        (ce.TargetEncoder(composite_cols=[("town", "tier")]), "composite_cols.*FunctionTransformer"),
    ],
)
def test_what_has_no_exact_form_is_refused_with_a_replacement(encoder, words):
    X, y = orders()
    with pytest.raises(UnsupportedModelError, match=words):
        to_onnx(make_pipeline(encoder, lgbm()).fit(X, y), X[:1])


def test_an_empty_category_beside_missing_values():
    X, y = orders(missing=0.1)
    X.loc[5:30, "town"] = ""
    exported(make_pipeline(ce.TargetEncoder(), lgbm()).fit(X, y), X, sample=X[5:6])


def test_an_unfitted_encoder_is_named():
    X, y = orders()
    with pytest.raises(UnfittedModelError, match="TargetEncoder"):
        to_onnx(make_pipeline(ce.TargetEncoder(), lgbm().fit(X[NUMBERS], y)), X[:1])
