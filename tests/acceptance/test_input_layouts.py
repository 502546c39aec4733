"""The option `inputs`. The tests build the tensors from the metadata alone, as a service in another language does."""

import json

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from support import CLASSIFIERS, cat, classes, exported, lgbm, numbers, operators, session, shops, xgb

from skl2onnx_ext import InputError, OptionError, feeds, load, verify

MATRIX, FLAT = {"inputs": "matrix"}, {"inputs": "flat"}
TEXT = ["town", "tier"]


def declared(onx):
    return [(each.name, each.type, each.shape) for each in session(onx).get_inputs()]


def as_matrix(onx, X):
    (entry,) = json.loads(onx.metadata_props[0].value)["inputs"]

    def coded(values, categories):
        if categories is None:
            return values
        return [np.nan if pd.isna(each) else categories.index(each) if each in categories else -1 for each in values]

    return np.column_stack(
        [coded(X[name], each) for name, each in zip(entry["columns"], entry["categories"], strict=True)]
    )


def one_hot(model=None):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((encoder, TEXT), remainder=StandardScaler()), model or lgbm())


MODELS = {
    "one-hot": (one_hot, object),
    "lgbm": (lgbm, "category"),
    "xgb": (lambda: xgb(enable_categorical=True), "category"),
    "cat": (lambda: cat(cat_features=[*TEXT, "staff"]), object),
}


@pytest.mark.parametrize("options", [MATRIX, FLAT], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_every_layout_predicts_as_the_model(name, options):
    make, text = MODELS[name]
    X, y = shops(text=text, missing=0 if name == "cat" else 0.1)
    onx = exported(make().fit(X, y), X, sample=X, options=options)

    if options == FLAT:
        types = ["double", "string", "int64", "bool", "string"]
        assert declared(onx) == [(name, f"tensor({each})", [None]) for name, each in zip(X, types, strict=True)]
    else:
        assert declared(onx) == [("X", "tensor(double)", [None, 5])]


def test_a_matrix_has_nan_for_missing_and_minus_one_for_unseen():
    X, y = shops(text=object, missing=0.1)
    model = one_hot().fit(X, y)
    onx = to_onnx(model, X, options=MATRIX)
    X = X.assign(town=X.town.mask(X.index % 5 == 0, "elsewhere"), staff=X.staff.mask(X.index % 7 == 0))
    matrix = as_matrix(onx, X)

    np.testing.assert_array_equal(feeds(onx, X)["X"], matrix)
    np.testing.assert_allclose(load(onx).predict(matrix), model.predict(X), rtol=1e-5)
    for unseen in (-1, -2, 7, 1e30, np.inf):
        matrix[::5, 1] = unseen
        np.testing.assert_allclose(session(onx).run(None, {"X": matrix})[0][:, 0], model.predict(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("dtypes", "precision", "expected"),
    [
        ({"unit price": "float32", "staff": "int16"}, "auto", "float"),
        ({"unit price": "float32"}, "auto", "double"),
        ({}, "float", "float"),
        ({"staff": "Int16"}, "float", "float"),
        ({"unit price": "float32", "staff": "int16"}, "double", "double"),
    ],
)
def test_a_matrix_is_as_wide_as_the_precision_needs(dtypes, precision, expected):
    X, y = shops()
    X = X.astype(dtypes)
    model = lgbm().fit(X, y)
    onx = to_onnx(model, X[:1], options={**MATRIX, "precision": precision})

    assert declared(onx) == [("X", f"tensor({expected})", [None, 5])]
    assert verify(model, onx, X).ok


def test_a_matrix_needs_no_operator_of_ai_onnx_ml():
    X, y = shops()
    onx = exported(lgbm().fit(X, y), X, options={**MATRIX, "trees": "tensor"})

    assert [each.domain for each in onx.opset_import] == [""]
    assert "LabelEncoder" not in operators(onx)


def own_features(X):
    return pd.DataFrame({"odd": X["staff"] % 2, "day": X["opened"].dt.dayofweek, "basic": X["tier"] == "basic"})


@pytest.mark.parametrize("options", [MATRIX, FLAT], ids=str)
def test_own_code_with_integers_dates_and_text(options):
    X, y = shops(text=object)
    X["opened"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(X.index * 7, "h")
    model = make_pipeline(FunctionTransformer(own_features), lgbm()).fit(X, y)
    predictor = load(exported(model, X, sample=X, options=options))
    record = {**X.iloc[3].to_dict(), "opened": "2024-01-01T21:00:00"}

    np.testing.assert_allclose(predictor.predict(record), model.predict(X[3:4]), rtol=1e-5)
    with pytest.raises(InputError, match="'staff' holds nan"):
        predictor.predict({**record, "staff": None})


@pytest.mark.parametrize("options", [MATRIX, FLAT], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.int64, str])
def test_an_array(dtype, options):
    X, y = numbers(np.int64 if dtype is str else dtype)
    X = np.sign(X).astype(str).astype(object) if dtype is str else X
    model = make_pipeline(OrdinalEncoder() if dtype is str else SimpleImputer(), lgbm()).fit(X, y)
    onx = exported(model, X, options=options)

    assert [name for name, _, _ in declared(onx)] == (["X"] if options == MATRIX else ["x0", "x1", "x2", "x3", "x4"])


def test_a_model_without_trees_and_a_fixed_number_of_rows():
    X, y = numbers()
    model = Ridge().fit(X, y)
    onx = to_onnx(model, initial_types=[("input", FloatTensorType([2, 5]))], options=FLAT)

    assert declared(onx)[0] == ("x0", "tensor(float)", [2])
    np.testing.assert_allclose(load(onx).predict(X[:2]), model.predict(X[:2]), rtol=1e-5)


def test_flat_inputs_keep_any_name():
    X, y = numbers()
    X = pd.DataFrame(X, columns=["a b", "a_b", "v1", "größe/m²", "v7"])
    model = make_pipeline(StandardScaler(), lgbm()).fit(X, y)

    assert [name for name, _, _ in declared(exported(model, X, options=FLAT))] == list(X.columns)


def test_what_a_layout_cannot_hold_is_refused():
    X, y = shops(text=object)
    words = make_pipeline(make_column_transformer((CountVectorizer(), "town"), sparse_threshold=0), lgbm()).fit(X, y)
    named = X[["staff", "unit price"]].set_axis(["label", "price"], axis=1)
    classifier = CLASSIFIERS["lgbm"]().fit(named, classes(y))

    with pytest.raises(OptionError, match=r"needs the text of column 'town' itself.*inputs='columns'"):
        to_onnx(words, X, options=MATRIX)
    with pytest.raises(OptionError, match=r"input named 'label'.*final_types"):
        to_onnx(classifier, named, options={**FLAT, "zipmap": False})
    with pytest.raises(OptionError, match="'staff' holds integers beyond 16777216"):
        to_onnx(words, X.assign(staff=10**8), options={**MATRIX, "precision": "float"})
    with pytest.raises(OptionError, match="applies to the whole model"):
        to_onnx(words, X, options={"lgbmregressor__inputs": "flat"})
    with pytest.raises(OptionError, match="'columns', 'matrix', 'flat'"):
        to_onnx(words, X, options={"inputs": "rows"})


@pytest.mark.parametrize("zipmap", [True, "columns"])
def test_mlflow_saves_loads_and_predicts(zipmap, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    mlflow = pytest.importorskip("mlflow")
    X, y = shops(text=object, missing=0.1)
    model = one_hot(CLASSIFIERS["lgbm"]()).fit(X, np.array(["low", "mid", "high"])[classes(y, 3)])
    onx = to_onnx(model, X, options={**FLAT, "zipmap": zipmap})

    mlflow.onnx.save_model(onx, tmp_path / "model", pip_requirements=["onnxruntime"])
    result = mlflow.pyfunc.load_model(tmp_path / "model").predict(X.fillna({"town": ""}))

    probabilities = pd.DataFrame(list(result.output_probability)) if zipmap is True else result.iloc[:, 1:]
    assert list(result.output_label) == list(model.predict(X))
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-6)
