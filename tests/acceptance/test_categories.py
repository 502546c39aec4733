import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import DoubleTensorType, Int64TensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from support import (
    CLASSIFIERS,
    ML5,
    REGRESSORS,
    TENSORS,
    assert_same,
    cat,
    classes,
    exported,
    lgbm,
    needs,
    numbers,
    run,
    shops,
    xgb,
)

from skl2onnx_ext import InputError, OptionError

NATIVE = {"lgbm": {"cat_smooth": 1}, "xgb": {"enable_categorical": True}, "hgb": {"categorical_features": "from_dtype"}}
each_library = pytest.mark.parametrize("library", ["lgbm", "xgb", pytest.param("hgb", marks=needs(sklearn, "1.4"))])
TEXT = ["town", "tier"]


@each_library
@pytest.mark.parametrize("n_towns", [3, 120])
@pytest.mark.parametrize("opset", [None, 12, ML5], ids=str)
def test_text_categories_with_missing_values(library, n_towns, opset):
    X, y = shops(n_towns, missing=0.1)
    exported(CLASSIFIERS[library](**NATIVE[library]).fit(X, classes(y, 3)), X, target_opset=opset)


@each_library
def test_numbers_as_categories_go_in_as_their_values(library):
    X, y = shops()
    X["staff"] = pd.Categorical(X.staff * 100 - 7)
    exported(REGRESSORS[library](**NATIVE[library]).fit(X, y), X)


@pytest.mark.parametrize("library", ["lgbm", "xgb", "hgb"])
@pytest.mark.parametrize("trees", ["auto", "tensor"])
def test_codes_in_an_array(library, trees):
    X, y = numbers()
    X[:, 0] = np.arange(len(X)) % 30 * 2
    y = y + 3 * np.sin(X[:, 0])
    settings = {
        "xgb": {"enable_categorical": True, "feature_types": list("cqqqq")},
        "hgb": {"categorical_features": [0]},
    }
    model = REGRESSORS[library](**settings.get(library, {}))
    model.fit(X, y, **({"categorical_feature": [0]} if library == "lgbm" else {}))
    X[:7, 0] = [np.nan, -1, -0.5, 2.7, 1, 59, 200]
    exported(model, X, options={"trees": trees})


def test_ordered_and_binned_categories():
    X, y = shops()
    X = X.assign(tier=X.tier.cat.as_ordered(), staff=pd.cut(X.staff, 5).astype(str).astype("category"))
    exported(lgbm().fit(X, y), X)


def test_thousands_of_categories_make_a_file_of_the_size_of_the_sets():
    X, y = shops(3000, rows=12_000)
    onx = exported(lgbm(n_estimators=40, cat_smooth=1, max_bin=4000).fit(X, y), X)
    assert onx.ByteSize() < 400_000


def test_columns_in_another_order_are_matched_by_name():
    X, y = shops()
    for model in (lgbm(), xgb(enable_categorical=True), cat(cat_features=TEXT)):
        assert_same(model.fit(X, y), to_onnx(model, X[X.columns[::-1]][:1]), X)
    with pytest.raises(InputError, match="'staff'"):
        to_onnx(model, X.rename(columns={"staff": "people"}))


@pytest.mark.parametrize("library", ["cat", "hgb"])
def test_numbered_columns_in_another_order_are_read_as_python_reads_them(library):
    X, y = numbers()
    exported(REGRESSORS[library]().fit(pd.DataFrame(X), y), pd.DataFrame(X)[[4, 2, 0, 1, 3]])


def test_initial_types_need_no_sample():
    X, y = shops()
    X = X.drop(columns="open late")
    kinds = [DoubleTensorType, StringTensorType, Int64TensorType, StringTensorType]
    model = lgbm().fit(X, y)
    assert_same(
        model, convert_sklearn(model, initial_types=[(n, k([None, 1])) for n, k in zip(X, kinds, strict=True)]), X
    )


@needs(xgboost, "3.1")
def test_xgboost_names_that_are_stored_truncated_must_come_from_the_sample():
    X, y = shops()
    model = xgb(enable_categorical=True).fit(X, y)
    with pytest.raises(InputError, match=r"'tier'.*categories"):
        to_onnx(model, X.astype({"tier": object})[:1])
    assert_same(model, to_onnx(model, X.astype({"tier": object})), X)


def test_an_empty_category_beside_missing_values():
    X, y = shops(missing=0.2)
    X["town"] = X.town.cat.rename_categories({"town 1": ""})
    exported(lgbm().fit(X, y), X)


def test_float_precision_does_not_round_a_category_away():
    X, y = shops()
    X["staff"] = pd.Categorical(X.staff / 10)
    with pytest.raises(OptionError, match="'staff'"):
        to_onnx(lgbm().fit(X, y), X, options={"precision": "float"})


@pytest.mark.parametrize(
    "settings",
    [
        {"one_hot_max_size": 50},
        {"iterations": 320, "depth": 6},
        {"iterations": 220, "grow_policy": "Depthwise", "one_hot_max_size": 3},
        {"grow_policy": "Lossguide"},
        {"simple_ctr": ["Buckets:TargetBorderCount=3"]},
        {"simple_ctr": ["BinarizedTargetMeanValue:TargetBorderCount=4", "Counter:Prior=0.3"]},
        {"iterations": 220, "ctr_leaf_count_limit": 12},
    ],
    ids=str,
)
def test_catboost_ctrs_on_seen_and_unseen_categories(settings):
    X, y = shops(20, object)
    X["unit price"] = X["unit price"].mask(X.index % 9 == 0)
    model = cat(cat_features=[*TEXT, "staff", "open late"], **settings).fit(X, y)
    exported(model, shops(26, object, seed=1)[0], sample=X)


def test_catboost_categories_come_in_three_ways_and_integers_are_found():
    X, y = shops(12, object)
    model = CLASSIFIERS["cat"](cat_features=[*TEXT, "staff"]).fit(X, classes(y, 3))
    with pytest.raises(InputError, match=r"'town'.*sample.*`category`.*categories"):
        to_onnx(model, X[:1])
    exported(model, X, sample=X)
    assert_same(model, to_onnx(model, X.astype(dict.fromkeys(TEXT, "category"))[:1]), X)
    exported(model, X, options={"categories": {name: set(X[name]) for name in TEXT}, **TENSORS})


def test_catboost_behind_an_imputer_and_on_an_array_of_objects():
    X, y = shops(text=object, missing=0.1)
    columns = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value="?"), TEXT), remainder="passthrough"
    )
    exported(make_pipeline(columns, cat(cat_features=[0, 1])).fit(X, y), X, sample=X)
    array = X.fillna({"town": "?"}).drop(columns="open late").to_numpy()
    model = cat(cat_features=[1, 3]).fit(array, y)
    np.testing.assert_allclose(run(to_onnx(model, array), array)[0][:, 0], model.predict(array), rtol=1e-5)
