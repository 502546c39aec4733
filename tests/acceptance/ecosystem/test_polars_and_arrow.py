"""A table of polars or Arrow goes wherever a pandas frame does."""

import datetime
from decimal import Decimal
from itertools import product

import numpy as np
import onnx
import pyarrow as pa
import pytest
import xgboost
from ecosystem_support import NUMBERS, TEXT, orders, with_dates
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, SplineTransformer, StandardScaler
from support import cat, forest, hgb, lgbm, run, since, xgb

from skl2onnx_ext import InputError, UnsupportedModelError, feeds, insert_casts, verify

pl = pytest.importorskip("polars")
KINDS = {"polars": pl.from_pandas, "arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False)}
each_kind = pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)


def with_nulls(**arguments):
    """The first row has no null, so the sample does not show that integers and booleans can be missing."""
    X, y = orders(missing=0.1, **arguments)
    is_null = np.arange(len(X)) % 7 == 3
    staff, paid = X.staff.astype("Int16").mask(is_null), (X.share > 0.3).astype("boolean").mask(np.roll(is_null, 1))
    return X.assign(staff=staff, paid=paid, share=X.share.astype(np.float32)), y + 2 * is_null + X.town.isna()


def assert_exports(model, X, rows, sample=None):
    onx = to_onnx(model, X[:1] if sample is None else sample)
    np.testing.assert_allclose(run(onx, rows)[0][:, 0], model.predict(rows), rtol=1e-5, atol=1e-5)
    report = verify(model, onx, rows)
    assert report.ok, report
    assert not report.notes
    return onx


@each_kind
@pytest.mark.parametrize("make", [lgbm, xgb, hgb, forest])
def test_numbers_with_nulls(make, convert):
    (X, y), rows = with_nulls(), with_nulls(seed=1)[0]
    X, rows = (convert(each[[*NUMBERS, "paid"]]) for each in (X, rows))
    onx = assert_exports(make().fit(X, y), X, rows)
    types = [each.type.tensor_type.elem_type for each in onx.graph.input]
    assert types == [onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT, *[onnx.TensorProto.DOUBLE] * 2]


@each_kind
@pytest.mark.parametrize(
    "step", [StandardScaler(), SimpleImputer(strategy="most_frequent"), SplineTransformer()], ids=str
)
def test_a_step_computes_in_the_type_that_scikit_learn_gives_the_table(convert, step):
    X, y = orders()
    X = convert(X[["share", "staff"]].astype({"share": np.float32, "staff": np.int8}))
    assert_exports(make_pipeline(step, hgb()).fit(X, y), X, X)


@pytest.mark.parametrize(("kind", "text"), [("polars", "str"), ("polars", "category"), ("arrow", "str")])
@pytest.mark.parametrize("has_nulls", [True, False])
def test_text_with_nulls_through_an_imputer_and_an_encoder(kind, text, has_nulls):
    convert = KINDS[kind]
    X, y = with_nulls(text=text) if has_nulls else orders(text=text)
    encode = make_pipeline(
        SimpleImputer(strategy="constant", fill_value="town 0"), OneHotEncoder(handle_unknown="ignore")
    )
    model = make_pipeline(make_column_transformer((encode, TEXT), (StandardScaler(), NUMBERS)), xgb())
    rows = with_nulls(seed=1, unseen=0.1, text=text)[0][X.columns].fillna({"staff": 3}).astype({"staff": X.staff.dtype})
    assert_exports(model.fit(convert(X), y), convert(X), convert(rows))


@pytest.mark.parametrize(
    ("model", "dtype"),
    [
        *product([hgb(categorical_features="from_dtype"), xgb(enable_categorical=True)], ["enum", "categorical"]),
        *product([cat(cat_features=["town"])], ["enum", "text"]),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_native_categories_of_polars(model, dtype):
    if dtype == "categorical" and isinstance(model, xgboost.XGBModel) and since(xgboost, "3.4"):
        pytest.skip("this XGBoost takes only an Enum")
    X, y = orders()
    kind = {"enum": pl.Enum(sorted(set(X.town), reverse=True)), "categorical": pl.Categorical, "text": pl.String}[dtype]
    X = pl.from_pandas(X.drop(columns="tier")).cast({"town": kind})
    assert_exports(model.fit(X, y), X, X, sample=X if dtype == "text" else None)


def test_a_dictionary_column_of_arrow():
    X, y = orders(text="category")
    X = KINDS["arrow"](X[TEXT])
    assert_exports(make_pipeline(OneHotEncoder(handle_unknown="ignore"), lgbm()).fit(X, y), X, X)


def test_steps_that_return_polars():
    X, y = with_nulls()
    X = pl.from_pandas(X)
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer((encoder, TEXT), (SimpleImputer(), ["price"]), remainder="passthrough")
    model = make_pipeline(columns, StandardScaler(), lgbm()).set_output(transform="polars")
    assert_exports(model.fit(X, y), X, pl.from_pandas(with_nulls(seed=1, unseen=0.1)[0]))


def test_columns_that_are_only_dropped_may_have_any_type():
    X, y = orders()
    X = pl.from_pandas(X).with_columns(
        day=datetime.date(2024, 1, 1), cents=pl.lit(Decimal("1.25")), tags=pl.concat_list("town", "tier"), empty=None
    )
    assert_exports(make_pipeline(make_column_transformer(("passthrough", NUMBERS)), lgbm()).fit(X, y), X, X)


def test_a_series_of_documents():
    X, y = orders()
    texts = pl.Series("note", (X.town + " " + X.tier).tolist())
    assert_exports(make_pipeline(CountVectorizer(), forest()).fit(texts, y), texts, texts)


def test_own_code_is_traced_after_to_pandas():
    def features(table):
        X = table.to_pandas()
        return X[NUMBERS].assign(per_head=X["price"] / X["staff"], is_big=X["staff"] > 5, month=X["sent"].dt.month)

    X, y = with_nulls()
    X = pl.from_pandas(with_dates(X, missing=0.1))
    assert_exports(make_pipeline(FunctionTransformer(features), lgbm()).fit(X, y), X, X)


def test_polars_expressions_are_refused_with_the_way_out():
    X, y = orders()
    X = pl.from_pandas(X[NUMBERS])
    model = make_pipeline(FunctionTransformer(lambda X: X.with_columns(pl.col("price") * 2)), lgbm()).fit(X, y)
    with pytest.raises(UnsupportedModelError, match=r"polars data, which is traced only after `to_pandas\(\)`"):
        to_onnx(model, X[:1])


@each_kind
def test_feeds_and_insert_casts_take_them(convert):
    X, y = with_nulls()
    X = X[NUMBERS]
    model = lgbm().fit(convert(X), y)
    onx = to_onnx(model, convert(X)[:1], options={"precision": "float"})
    np.testing.assert_equal(feeds(onx, convert(X[NUMBERS[::-1]])), feeds(onx, X))
    rounded = insert_casts(model, convert(X), "float").predict(convert(X))
    np.testing.assert_allclose(run(onx, X)[0][:, 0], rounded, rtol=1e-5)


def test_a_lazy_frame_is_named():
    X, y = orders()
    with pytest.raises(InputError, match=r"LazyFrame.*collect"):
        to_onnx(lgbm().fit(X[NUMBERS], y), pl.from_pandas(X[NUMBERS]).lazy())
