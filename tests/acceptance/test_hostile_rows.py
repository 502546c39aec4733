"""Random pipelines on hostile rows: each row gets Python's answer, or is rejected by the name of its column."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skl2onnx import to_onnx
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from support import CLASSIFIERS, REGRESSORS, TENSORS, classes

from skl2onnx_ext import InputError, load

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS, TEXTS = ["price", "weight"], ["town", "tier"]
HOSTILE_NUMBERS = [np.nan, np.inf, -np.inf, 0.0, -0.0, -3.5, 1e-30, 3e9, 1e39, -1e39]
HOSTILE_TEXTS = [np.nan, None, "", " ", "nan", "None", "NA", "unseen", "BASIC", " basic", "İ", "a\nb"]


def checked(X):
    if (X["price"] < 0).any():
        raise ValueError("negative")
    return X


def tier_codes(X):
    return X.assign(town=X.town.str.len(), tier=X.tier.apply(lambda tier: {"basic": 0, "gold": 1, "Früh": 2}[tier]))


NUMBER_STEPS = {
    "none": lambda: ["passthrough"],
    "scaler": lambda: [pre.StandardScaler()],
    "imputer": lambda: [SimpleImputer(add_indicator=True), pre.MinMaxScaler()],
    "log": lambda: [pre.FunctionTransformer(np.log)],
    "box-cox": lambda: [pre.PowerTransformer("box-cox")],
    "bins": lambda: [pre.KBinsDiscretizer(4, encode="ordinal", strategy="uniform")],
    "pca": lambda: [PCA(2)],
    "ratio": lambda: [pre.FunctionTransformer(lambda X: X.assign(price=X.price / X.weight))],
    "whole": lambda: [pre.FunctionTransformer(lambda X: X.clip(-1e6, 1e6).astype({"price": int}))],
    "checked": lambda: [pre.FunctionTransformer(checked)],
}
TEXT_STEPS = {
    "strict": lambda: [pre.OneHotEncoder(sparse_output=False)],
    "lenient": lambda: [pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False)],
    "ordinal": lambda: [pre.OrdinalEncoder(encoded_missing_value=-2)],
    "unknown": lambda: [
        pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2)
    ],
    "imputed": lambda: [SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(sparse_output=False)],
    "lower": lambda: [
        pre.FunctionTransformer(lambda X: X.assign(town=X.town.str.lower(), tier=X.tier.str.strip())),
        pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    ],
    "filled": lambda: [pre.FunctionTransformer(lambda X: X.fillna("gap")), pre.OrdinalEncoder()],
    "code": lambda: [pre.FunctionTransformer(tier_codes), SimpleImputer()],
}


def table(gap, dtype, rows=200):
    rng = np.random.default_rng(0)
    town, tier = rng.integers(4, size=rows), rng.integers(3, size=rows)
    texts = {"town": np.array(["Oslo", "Bern", "Roma", gap], object)[town]}
    texts["tier"] = np.array(["basic", "gold", "Früh"], object)[tier]
    X = pd.DataFrame({name: rng.gamma(2, 10, rows).astype(dtype) for name in NUMBERS})
    X = X.assign(**{name: pd.Series(values, dtype=object) for name, values in texts.items()})
    return X, np.log(X.price) + X.weight / 20 + np.array([0, 1, 2, 5])[town] - tier


def hostile_pairs(X):
    """An ordinary row and a hostile one, because pandas takes a column of one missing value for numbers."""
    for names, values in ((NUMBERS, HOSTILE_NUMBERS), (TEXTS, HOSTILE_TEXTS)):
        for name in names:
            for i, value in enumerate(values):
                pair = X[X.town == "Oslo"].iloc[[0, i + 1]].reset_index(drop=True)
                column = pair[name].to_numpy(copy=True)
                column[1] = value
                yield name, pair.assign(**{name: pd.Series(column, dtype=column.dtype)})


@settings(max_examples=settings.default.max_examples // 3)
@given(
    numbers=st.sampled_from(list(NUMBER_STEPS)),
    texts=st.sampled_from(list(TEXT_STEPS)),
    trees=st.sampled_from(list(REGRESSORS)),
    is_classifier=st.booleans(),
    gap=st.sampled_from(["Lyon", np.nan, None, "", "nan"]),
    dtype=st.sampled_from([np.float64, np.float32]),
    layout=st.sampled_from(["columns", "flat", "matrix"]),
)
def test_a_row_gets_pythons_answer_or_is_rejected_by_name(numbers, texts, trees, is_classifier, gap, dtype, layout):
    X, y = table(gap, dtype)
    steps = [(make_pipeline(*NUMBER_STEPS[numbers]()), NUMBERS), (make_pipeline(*TEXT_STEPS[texts]()), TEXTS)]
    model = make_pipeline(make_column_transformer(*steps), (CLASSIFIERS if is_classifier else REGRESSORS)[trees]())
    model.fit(X, classes(y) if is_classifier else y)
    layout = "columns" if layout == "matrix" and texts in ("lower", "code") else layout  # those need the text itself
    onx = to_onnx(model, X[X.town == "Oslo"][:1], options={"inputs": layout, **(TENSORS if is_classifier else {})})
    method = "predict_proba" if is_classifier else "predict"
    python, strict, lenient = (getattr(each, method) for each in (model, load(onx), load(onx, on_invalid="nan")))

    np.testing.assert_allclose(strict(X), python(X), atol=1e-4)
    for name, pair in hostile_pairs(X):
        try:
            want = python(pair)
        except Exception:
            with pytest.raises(InputError, match=f"(?s)Row 1.*'{name}'"):
                strict(pair)
            assert np.isnan(lenient(pair)).reshape(2, -1).all(axis=1).tolist() == [False, True]
        else:
            np.testing.assert_allclose(strict(pair), want, atol=1e-4, err_msg=str(pair))
