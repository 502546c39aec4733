"""A table with a column of every kind, and the comparison of a traced function's file with the function."""

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder
from support import INSTRUCTION_SETS, run

from skl2onnx_ext.accelerating import accelerate

TEXT_DTYPE = pd.Series(["text"]).dtype
_TOWNS = ["Oslo", "Rome", "São Paulo", " oslo\t", "ROME ", "new york", "Straße", "ΟΔΟΣ", "日本", "plus", "  "]
_NAMES = [
    "Braund, Mr. Owen Harris",
    "Cumings, Mrs. John (Florence)",
    "Heikkinen, Miss. Laina",
    " Søren,  Dr.\tK. ",
    "Rothes, the Countess. of, Lucy",
    "drum",
    "MR X",
]
_CODES = ["A17", "B/57", "C123", "7", "AB9/x", "zz", " ", "é5", "D/"]
_AMOUNTS = ["12", "-3.5", "$1,200.50", "1e3", "abc", " 7 ", "0", "inf", "1.2.3"]


def orders(rows=400, text=TEXT_DTYPE, seed=0):
    """The first row is clean. The others have missing values, zeros, and text that a half of them does not show."""
    rng = np.random.default_rng(seed)
    days = pd.Series(pd.to_datetime(rng.integers(-(10**9), 2 * 10**9, rows), unit="s"))
    days[1:9] = pd.date_range("2023-12-30", periods=4).append(pd.date_range("2024-02-28", periods=4))
    frame = pd.DataFrame(
        {
            "price": rng.gamma(2, 10, rows).round(2),
            "delta": np.where(rng.random(rows) < 0.3, rng.choice([0, 0.5, -1, 1], rows), rng.normal(size=rows)),
            "count": rng.integers(-1, 6, rows),
            "small": rng.integers(-100, 100, rows).astype(np.int8),
            "single": rng.normal(size=rows).round(1).astype(np.float32),
            "member": rng.random(rows) < 0.5,
            "visits": pd.array(rng.integers(6, size=rows), "Int64"),
            "tier": rng.choice(["basic", "plus"], rows),
            "size_class": pd.Categorical(rng.choice(list("SML"), rows), list("SML")),
            "day": days,
            "iso": days.dt.strftime("%Y-%m-%d").sample(frac=1, random_state=0).to_numpy(),
            "stamp": days.dt.strftime("%Y-%m-%dT%H:%M:%S.250"),
            "american": days.dt.strftime("%m/%d/%y %H:%M"),
            "logged": days.dt.strftime("%Y-%m-%d %H:%M:%S UTC"),
            "spelled": days.dt.strftime("%b-%Y"),
        }
    )
    for name, values in {"town": _TOWNS, "name": _NAMES, "code": _CODES, "amount": _AMOUNTS}.items():
        frame[name] = [values[0], *rng.choice(values, rows - 1)]
        frame.loc[rows - 20 :: 3, name] += " unseen"
    frame.loc[[20, 21], "stamp"] = ["2023-02-30T00:00:00.000", "soon"]
    for name in ("price", "delta", "single", "visits", "day", "iso", "stamp", "town", "name", "code", "amount"):
        frame.loc[1 + np.flatnonzero(rng.random(rows - 1) < 0.08), name] = np.nan
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool", "category", "datetime"]), text))


def side_by_side(function):
    """For a function that returns a list of columns, frames or arrays."""

    def features(X):
        parts = function(X.copy())
        frames = [pd.DataFrame(each).reset_index(drop=True) for each in (parts if isinstance(parts, list) else [parts])]
        frame = pd.concat(frames, axis=1)
        return frame.set_axis([f"f{i}" for i in range(frame.shape[1])], axis=1)

    return features


def feature_steps(function):
    """They give numbers: text as its code, with -1 for unseen and -2 for missing."""
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2)
    as_floats = FunctionTransformer(lambda X: X.astype(float))
    as_objects = FunctionTransformer(lambda X: X.astype(object).where(X.notna(), np.nan))
    return FunctionTransformer(side_by_side(function)), make_column_transformer(
        (as_floats, make_column_selector(dtype_include=["number", "bool", "boolean"])),
        (make_pipeline(as_objects, encoder), make_column_selector(dtype_exclude=["number", "bool", "boolean"])),
    )


def assert_same_features(function, X, tolerance=0.0):
    model = make_pipeline(*feature_steps(function)).fit(X[: len(X) * 3 // 4])
    onx = to_onnx(model, X[:1], options={"precision": "double"})
    expected = model.transform(X)
    standard = run(onx, X)[0]
    np.testing.assert_allclose(standard, expected, rtol=tolerance, atol=tolerance)
    if INSTRUCTION_SETS and (accelerated := accelerate(onx)) is not onx:
        np.testing.assert_array_equal(run(accelerated, X, INSTRUCTION_SETS[0])[0], standard)
    np.testing.assert_allclose(run(onx, X[7:8])[0], expected[7:8], rtol=tolerance, atol=tolerance)
    assert run(onx, X[:0])[0].shape == (0, expected.shape[1])
    return onx
