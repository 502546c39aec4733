"""skrub's TableVectorizer and tabular_pipeline, and the steps that they are made of."""

import numpy as np
import pandas as pd
import pytest
from ecosystem_support import (
    NUMBERS,
    assert_predicts_alike,
    assert_transforms_alike,
    listed_in_manual,
    orders,
    with_dates,
)
from skl2onnx import to_onnx
from sklearn import preprocessing
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from support import cat, exported, forest, hgb, lgbm, operators, run, xgb

from skl2onnx_ext import UnsupportedModelError, load, verify
from skl2onnx_ext.registry.table import declared_entry

skrub = pytest.importorskip("skrub")


def messy(seed=0, **arguments):
    """As from a CSV: numbers and dates as text, and several spellings of a missing value."""
    X, y = orders(seed=seed, missing=0.1, **arguments)
    X = with_dates(X, seed, missing=0.1)
    y = y + X.due.dt.month / 4 + X.sent.dt.hour.fillna(30) / 10 + X.town.isna()
    X = X.assign(due=X.due.dt.strftime("%Y-%m-%d"), weight=(X.share * 100).round(1).astype(str), empty=np.nan)
    X.loc[5:8, "town"] = ["N/A", "  ", "?", "null"]
    X.loc[9, ["weight", "due"]] = "NA"
    return X.assign(paid=X.staff > 5, size=pd.Categorical(X.staff // 4)), y


def test_the_manual_lists_the_public_transformers():
    public = {name: getattr(skrub, name) for name in skrub.__all__ if hasattr(getattr(skrub, name), "transform")}
    found = {name: declared_entry(object.__new__(kind)) for name, kind in public.items() if "Search" not in name}
    assert all(entry.is_registered for entry in found.values())
    is_traced = {name: entry.is_traced(None) for name, entry in found.items()}
    exported_names, refused = listed_in_manual("skrub")
    assert is_traced == {**dict.fromkeys(exported_names, True), **dict.fromkeys(refused, False)}


def test_every_column_of_a_table_vectorizer():
    assert_transforms_alike(skrub.TableVectorizer().fit(messy()[0]), messy(1, unseen=0.1)[0])


@pytest.mark.parametrize(
    "model",
    [
        hgb(categorical_features="from_dtype"),
        *(pytest.param(each, marks=pytest.mark.slow) for each in (lgbm(), xgb(), forest(), cat())),
    ],
    ids=lambda model: type(model).__name__,
)
def test_tabular_pipeline(model):
    assert_predicts_alike(skrub.tabular_pipeline(model).fit(*messy()), messy(1, unseen=0.1)[0])


def test_plain_text_needs_only_its_lookup():
    X, y = orders()
    onx = exported(make_pipeline(skrub.TableVectorizer(), lgbm()).fit(X, y), orders(seed=1, missing=0.1, unseen=0.1)[0])
    assert "RegexFullMatch" not in operators(onx)
    assert operators(onx).count("LabelEncoder") == 2


@pytest.mark.slow
def test_a_polars_table():
    polars = pytest.importorskip("polars")
    (X, y), rows = messy(), messy(1, unseen=0.1)[0]
    X, rows = (polars.from_pandas(each.astype({"size": str})) for each in (X, rows))
    for model in (make_pipeline(skrub.TableVectorizer(), lgbm()), skrub.tabular_pipeline("regressor")):
        onx = to_onnx(model.fit(X, y), X[:1])
        np.testing.assert_allclose(run(onx, rows)[0][:, 0], model.predict(rows), rtol=1e-5)
    assert verify(model, onx, rows).ok


@pytest.mark.slow
@pytest.mark.parametrize(
    "step",
    [
        skrub.Cleaner(),
        skrub.DropCols(["share"]),
        skrub.SelectCols(["town", "price"]),
        skrub.DropSimilar(),
        skrub.ApplyToCols(StandardScaler(), NUMBERS),
        skrub.ApplyToCols(PolynomialFeatures(), ["share", "staff"], keep_original=True),
        skrub.ApplyToCols(skrub.SquashingScaler(), NUMBERS),
        skrub.ApplyToCols(skrub.CatEncoder(max_categories=4), "town"),
        skrub.ApplyToCols(skrub.ToFloat(decimal=",", thousand=".", parentheses=True), "debt"),
        skrub.ApplyToCols(skrub.DatetimeEncoder(add_weekday=True, periodic_encoding="circular"), "sent"),
        skrub.TableVectorizer(
            cardinality_threshold=4, high_cardinality=preprocessing.TargetEncoder(), numeric=StandardScaler()
        ),
        skrub.TableVectorizer(specific_transformers=[("drop", ["town"])], datetime=skrub.DatetimeEncoder("second")),
    ],
    ids=lambda step: type(step).__name__,
)
def test_other_steps(step):
    def table(seed):
        X, y = orders(seed=seed, missing=0.1, unseen=seed / 10)
        X = with_dates(X, seed, missing=0.1).assign(debt=np.resize(["1.200,5", "(3,25)", "7"], len(X)))
        return X.assign(wait=X.due - X.sent, local=X.due.dt.tz_localize("UTC")), y

    steps = make_pipeline(step, skrub.TableVectorizer()).fit(*table(0))
    assert_transforms_alike(steps, table(1)[0], rtol=1e-6)


def test_an_embedding_of_text_is_refused_with_its_column_and_a_replacement():
    X, y = orders()
    model = make_pipeline(skrub.TableVectorizer(cardinality_threshold=5), lgbm()).fit(X, y)
    with pytest.raises(UnsupportedModelError, match=r"'town' goes to StringEncoder.*high_cardinality=TargetEncoder"):
        to_onnx(model, X[:1])


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York"])
def test_dates_in_another_zone_are_converted_as_skrub_converts_them(zone):
    hours = pd.Series(pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(np.arange(200) * 43, "h"))
    X = pd.DataFrame({"at": hours.dt.tz_convert(zone), "size": np.arange(200.0)})
    vectorizer = skrub.TableVectorizer(datetime=skrub.DatetimeEncoder(add_total_seconds=False))
    model = make_pipeline(vectorizer, lgbm()).fit(X, hours.dt.hour)
    moved = X.assign(at=hours.dt.tz_convert("Asia/Tokyo"))

    np.testing.assert_allclose(load(to_onnx(model, X[:1])).predict(moved), model.predict(moved), atol=1e-5)
