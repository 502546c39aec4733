"""Small fitted models for scoring functions, and the comparison of a function's file with the function."""

import asyncio
import copy
import dataclasses
import enum
import inspect
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.preprocessing import LabelEncoder, StandardScaler
from support import CLASSIFIERS, keep_for_replay, lgbm, xgb

import skl2onnx_ext

NUMBERS = ["age", "income", "visits"]


def customers(rows=60, seed=1):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "income": rng.gamma(4, 10, rows).round(1),
            "visits": rng.integers(0, 9, rows).astype(float),
            "plan": pd.Series(rng.choice(["basic", "plus", "pro"], rows), dtype=object),
            "town": pd.Series(rng.choice(["Oslo", "Rome", "São Paulo"], rows), dtype=object),
            "member": rng.random(rows) < 0.5,
        }
    )


@cache
def fitted():
    """The models take `NUMBERS`, as an array."""
    train = customers(300, seed=0)
    X = train[NUMBERS].to_numpy(float)
    y = X[:, 0] / 20 + np.log(X[:, 1]) + np.sin(X[:, 2]) + np.random.default_rng(0).normal(size=len(X))
    is_high, grade = (y > np.median(y)).astype(int), pd.qcut(y, 3, labels=["low", "mid", "top"]).astype(str)
    return SimpleNamespace(
        train=train,
        y=y,
        is_high=is_high,
        scaler=StandardScaler().fit(X),
        plans=LabelEncoder().fit(train["plan"]),
        lgbm=lgbm().fit(X, y),
        xgb=xgb().fit(X, y),
        binary=CLASSIFIERS["xgb"]().fit(X, is_high),
        grades=CLASSIFIERS["lgbm"]().fit(X, np.asarray(grade)),
    )


def leaves(value):
    """Every value in the result for one row, in order, without the missing ones."""
    if hasattr(value, "model_dump") or dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, pd.DataFrame):
        value = [column.iloc[0] for _, column in value.items()]
    if isinstance(value, dict | list | tuple | pd.Series | np.ndarray):
        return [leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in leaves(each)]
    value = value.value if isinstance(value, enum.Enum) else value
    return [] if pd.isna(value) or (isinstance(value, str) and not value) else [value]


def assert_same_values(got, want):
    got, want = leaves(got), leaves(want)
    assert sorted(each for each in got if isinstance(each, str)) == sorted(e for e in want if isinstance(e, str))
    got, want = ([float(each) for each in own if not isinstance(each, str)] for own in (got, want))
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-7)


def called(function, row, takes):
    result = function(**row) if takes == "keywords" else function(copy.deepcopy(row))
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def exported_function(function, rows, sample=None, **arguments):
    """Each row gets the function's values, or no answer where it raises. `rows` are a table, or a list of records."""
    is_table = not isinstance(rows, list)
    onx = to_onnx(function, (rows[:1] if is_table else rows[0]) if sample is None else sample, **arguments)
    predictor = skl2onnx_ext.load(onx)
    if is_table:
        keep_for_replay(onx, rows[:1])
    elif sample is None and isinstance(rows[0], dict) and not predictor.metadata["function"]["keys"]:
        keep_for_replay(onx, pd.DataFrame(rows[:1]))
    for i in range(len(rows)):
        row = rows[i : i + 1] if is_table else rows[i]
        try:
            want = called(function, row, predictor.metadata["function"]["takes"])
        except Exception:
            with pytest.raises(skl2onnx_ext.InputError):
                predictor.predict(row)
        else:
            assert_same_values(predictor.predict(row), want)
    return onx


def outputs_of(onx):
    """The dtype and the width of each, by name."""
    types = {each.name: each.type.tensor_type for each in onx.graph.output}
    names = {1: "float", 7: "int64", 8: "text", 9: "bool", 11: "double"}
    return {name: (names[each.elem_type], each.shape.dim[1].dim_value) for name, each in types.items()}
