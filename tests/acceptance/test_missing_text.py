"""NaN, None and empty text: a frame gets Python's answer for each, and a plain session keeps the empty string."""

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import exported, lgbm, operators, session, xgb

from skl2onnx_ext import InputError, feeds, load

SPELLINGS = [np.nan, None, "", "nan"]


def towns(*others):
    values = np.array(["Oslo", "Bern", *others] * 40, object)
    return pd.DataFrame({"town": pd.Series(values, dtype=object)}), np.arange(len(values)) % (2 + len(others)) * 1.0


def one_hot(*steps):
    encode = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore", sparse_output=False))
    return make_pipeline(make_column_transformer((encode, ["town"])), lgbm())


def plain(onx, *texts):
    return session(onx).run(None, {"town": np.array(texts, object)[:, None]})[0][:, 0]


STEPS = {
    "encoder": list,
    "imputer": lambda: [SimpleImputer(strategy="constant", fill_value="gap")],
    "imputer of None": lambda: [SimpleImputer(missing_values=None, strategy="constant", fill_value="gap")],
    "lower": lambda: [FunctionTransformer(lambda X: X.assign(town=X.town.str.lower()))],
    "category": lambda: [FunctionTransformer(lambda X: X.astype("category"))],
}


@pytest.mark.parametrize("layout", ["columns", "matrix"])
@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize("trained", SPELLINGS, ids=repr)
def test_each_spelling_gets_pythons_answer(trained, steps, layout):
    if (steps, layout) == ("lower", "matrix") or (steps == "imputer of None" and trained is np.nan):
        pytest.skip("a matrix has no text to lower, and this imputer cannot be fitted on NaN")
    X, y = towns(trained)
    model, rows = one_hot(*STEPS[steps]()).fit(X, y), towns(*SPELLINGS)[0][:6]
    rows = rows.drop(index=2) if steps == "imputer of None" else rows
    got = load(to_onnx(model, X[:1], options={"inputs": layout})).predict(rows)
    np.testing.assert_allclose(got, model.predict(rows), atol=1e-5)


def test_a_model_may_know_them_all():
    X, y = towns(*SPELLINGS)
    exported(one_hot().fit(X, y), X)


@pytest.mark.parametrize("trained", SPELLINGS[:3], ids=repr)
def test_the_empty_string_stands_for_the_spelling_of_training(trained):
    X, y = towns(trained)
    model = one_hot().fit(X, y)
    onx = to_onnx(model, X[:1])
    np.testing.assert_allclose(plain(onx, "Oslo", "Bern", ""), model.predict(X[:3]), atol=1e-5)
    assert feeds(onx, X[:3])["town"].ravel().tolist() == ["Oslo", "Bern", ""]


@pytest.mark.parametrize("trained", [np.nan, "nan"], ids=repr)
@pytest.mark.parametrize("steps", ["encoder", "lower"])
def test_a_plain_session_reads_nan_as_missing_unless_that_is_a_category(steps, trained):
    X, y = towns(trained)
    model = one_hot(*STEPS[steps]()).fit(X, y)
    np.testing.assert_allclose(plain(to_onnx(model, X), "Oslo", "Bern", np.nan), model.predict(X[:3]), atol=1e-5)


def test_the_spellings_of_a_missing_category_share_one_test():
    complete, holed = (operators(to_onnx(one_hot().fit(*towns(each)), towns()[0][:1])) for each in ("Roma", np.nan))
    assert holed == complete


def test_code_tells_empty_text_from_missing_text():
    X, y = towns("", np.nan)
    exported(make_pipeline(FunctionTransformer(lambda X: X.town.str.len().to_frame()), xgb()).fit(X, y), X)


def test_a_spelling_that_the_code_treats_differently_is_rejected():
    X, y = towns(np.nan)
    lengths = FunctionTransformer(lambda X: X.town.apply(lambda town: len(str(town))).to_frame())
    predictor = load(exported(make_pipeline(lengths, xgb()).fit(X, y), X))
    with pytest.raises(InputError, match=r"Row 2 .*treats None differently.*'town'"):
        predictor.predict(towns(None)[0])
