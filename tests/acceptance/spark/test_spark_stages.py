"""Each stage with each of its settings, ahead of a deep tree on random targets, which splits on nearly every value."""

import numpy as np
import pandas as pd
import pytest
from spark_support import assert_matches, spark_frame, transformed
from support import operators

# isort: split
from pyspark.ml import Pipeline, feature
from pyspark.ml.regression import DecisionTreeRegressor
from skl2onnx import to_onnx

from skl2onnx_ext import verify

pytestmark = pytest.mark.usefixtures("spark_session")

ROWS = 300
slow = pytest.mark.slow


def table(seed, **values):
    """Each column is drawn from a list or from a pandas array."""
    rng = np.random.default_rng(seed)
    columns = {name: pd.Series(each).take(rng.integers(len(each), size=ROWS)) for name, each in values.items()}
    return pd.DataFrame({name: each.reset_index(drop=True) for name, each in columns.items()})


def fitted(stages, train):
    tree = DecisionTreeRegressor(maxDepth=8, seed=0)
    targets = np.random.default_rng(0).normal(size=len(train))
    return Pipeline(stages=[*stages, tree]).fit(spark_frame(train.assign(label=targets)))


def assembled(*names, output="features", **params):
    return feature.VectorAssembler(inputCols=list(names), outputCol=output, **params)


def check(model, train, X, drops=False):
    want, onx = transformed(model, X), to_onnx(model, train)
    assert 0 < len(want) < len(X) if drops else len(want) == len(X)
    assert want.prediction.nunique() > 5
    assert_matches(onx, X, want)
    report = verify(model, onx, X)
    assert report.ok, report
    dropped = f"{len(X) - len(want)} of the given rows were not compared, because they get no answer."
    assert report.notes == [dropped] * drops
    return onx


@pytest.mark.parametrize("invalid", ["keep", pytest.param("skip", marks=slow), pytest.param("error", marks=slow)])
def test_string_indexer_and_index_to_string(invalid):
    known = {
        "town name": ["Oslo", "新", "Ältere", "1"],
        "floor": pd.array([-1, 0, 7, 2**40], "Int64"),
        "rate": [0.1, 1e10, 0.0, -3.0],
        "size": np.array([0.1, 2.5, 1e-5], np.float32),
    }
    unseen = {
        "town name": [*known["town name"], "Rome", None],
        "floor": pd.array([*known["floor"], 3, None], "Int64"),
        "rate": [*known["rate"], 0.2, np.nan],
        "size": np.array([*known["size"], 0.2, np.nan], np.float32),
    }
    indices = [f"{name} index" for name in known]
    stages = [
        feature.StringIndexer(inputCols=list(known), outputCols=indices, handleInvalid=invalid),
        feature.IndexToString(inputCol="floor index", outputCol="floor text"),
        feature.StringIndexer(
            inputCol="floor text", outputCol="again", stringOrderType="alphabetDesc", handleInvalid=invalid
        ),
        assembled(*indices[::2], indices[3], "again"),
    ]
    train = table(0, **known)
    check(fitted(stages, train), train, table(1, **(known if invalid == "error" else unseen)), drops=invalid == "skip")


@pytest.mark.parametrize(
    ("invalid", "drop_last"),
    [("keep", False), *(pytest.param(*each, marks=slow) for each in [("keep", True), ("error", True)])],
)
def test_one_hot_encoder(invalid, drop_last):
    train = table(0, a=[0.0, 1, 2, 3], b=pd.array([0, 1, 2], "Int64"), constant=[0], text=["x", "y", "z"])
    stages = [
        feature.StringIndexer(inputCol="text", outputCol="index", handleInvalid="keep"),
        feature.OneHotEncoder(
            inputCols=["a", "b", "constant", "index"],
            outputCols=list("ABCD"),
            handleInvalid=invalid,
            dropLast=drop_last,
        ),
        assembled(*"ABCD", handleInvalid="keep"),
    ]
    a = [0.0, -0.0, 1, 1.5, 2, 3.9, *([-0.5, 4, np.nan] * (invalid == "keep"))]
    b = pd.array([0, 1, 2, None, *([-1, 3] * (invalid == "keep"))], "Int64")
    check(fitted(stages, train), train, table(1, a=a, b=b, constant=[0], text=["x", "y", "z", "new", None]))


@pytest.mark.parametrize("invalid", ["keep", pytest.param("skip", marks=slow), pytest.param("error", marks=slow)])
def test_bucketizer_and_assembler(invalid):
    splits = [[-np.inf, -0.5, 0, 0.1, np.inf], [0, 2, 5, 9], [-1, 0.1, 0.3, 1]]
    beside = [each for edge in (-0.5, 0, 0.1) for each in (np.nextafter(edge, -1), edge, np.nextafter(edge, 1))]
    has_nan = invalid != "error"
    a, b = [*beside, -0.0, -np.inf, np.inf, *[np.nan] * has_nan], pd.array([0, 1, 2, 5, 9], "Int64")
    c = np.array([-1, 0.1, 0.3, 0.2999, 1, *[np.nan] * has_nan], np.float32)
    stages = [
        feature.Bucketizer(inputCols=list("abc"), outputCols=list("ABC"), splitsArray=splits, handleInvalid=invalid),
        assembled(*"ABC", "d", "flag", handleInvalid=invalid),
    ]
    train = table(0, a=a, b=b, c=c, d=[1.0, 2, 3], flag=[True, False]).dropna().reset_index(drop=True)
    X = table(
        1,
        a=a,
        b=pd.array([*b, *[None] * has_nan], "Int64"),
        c=c,
        d=[1.5, 2.5, 7, *[np.nan] * has_nan],
        flag=pd.array([True, False, *[None] * has_nan], "boolean"),
    )
    check(fitted(stages, train), train.astype({"flag": "boolean"}), X, drops=invalid == "skip")


def test_imputers_cast_to_the_type_of_their_column():
    columns = {
        "whole": pd.array([1, 2, 3, 4, 9, None], "Int64"),
        "single": np.array([0.1, 0.2, 0.7, np.nan], np.float32),
        "coded": pd.array([-1, 1, 2, 8, None], "Float64"),
        "count": [-1, 2, 3, 11],
    }
    stages = [
        feature.Imputer(inputCols=["whole", "single"], outputCols=["whole", "S"]),
        feature.Imputer(inputCols=["coded", "count"], outputCols=["C", "N"], missingValue=-1.0),
        assembled("whole", "S", "C", "N"),
    ]
    train = table(0, **columns)
    onx = check(fitted(stages, train), spark_frame(train), table(1, **columns))
    assert [each.type.tensor_type.elem_type for each in onx.graph.input] == [11, 1, 11, 11]


def test_a_bucketizer_takes_missing_values_for_what_they_are_in_the_sample():
    stages = [
        feature.Bucketizer(inputCol="x", outputCol="X", splits=[-9, 1, 2, 9], handleInvalid="keep"),
        feature.OneHotEncoder(inputCol="X", outputCol="one hot", handleInvalid="keep"),
        assembled("one hot", "y", handleInvalid="keep"),
    ]
    with_nan = table(0, x=[0, 1, 2, np.nan], y=range(5))
    model, with_nulls = fitted(stages, with_nan), with_nan.astype({"x": "Float64"})
    want = transformed(model, with_nulls)
    assert not want.equals(transformed(model, with_nan))
    assert_matches(to_onnx(model, spark_frame(with_nulls)), with_nulls, want)
    assert not verify(model, to_onnx(model, with_nan), spark_frame(with_nulls), made_up_rows=False).ok


@pytest.mark.parametrize("invalid", ["keep", pytest.param("skip", marks=slow)])
def test_vector_indexer_leaves_the_zeros_of_a_sparse_vector(invalid):
    others = {name: [0.0, 0, *np.arange(1.0, 6)] for name in "xy"} | {"z": [0.0, 0, 1], "w": [0.0, 0, -1]}
    stages = [
        assembled("cylinders", "doors", *others, output="all"),
        feature.VectorIndexer(inputCol="all", outputCol="features", maxCategories=4, handleInvalid=invalid),
    ]
    train = table(0, cylinders=[4.0, 6, 8], doors=[2.0, 3, 5], **others)
    X = table(1, cylinders=[0, 0, 4, 6, 8, 4.5], doors=[0.0, 2, 3, 5], **others)
    check(fitted(stages, train), train, X, drops=invalid == "skip")


def test_scalers_fold_into_the_thresholds():
    scalers = [
        feature.StandardScaler(),
        feature.StandardScaler(withMean=True, withStd=False),
        feature.MinMaxScaler(min=-1.0, max=2.0),
        feature.MaxAbsScaler(),
        feature.RobustScaler(withCentering=True),
        feature.RobustScaler(withScaling=False),
    ]
    names, stages = [f"x{i}" for i in range(len(scalers))], []
    for name, scaler in zip(names, scalers, strict=True):
        stages += [assembled(name, "constant", output=f"{name} raw"), scaler]
        scaler.setInputCol(f"{name} raw").setOutputCol(f"{name} scaled")
    # Fitted on the even cents, every odd one is within rounding of a threshold.
    train = table(0, constant=[7.0], **dict.fromkeys(names, 1 + np.arange(0, 40, 2) / 100))
    model = fitted([*stages, assembled(*(f"{name} scaled" for name in names))], train)
    onx = check(model, train, table(1, constant=[7.0, 0], **dict.fromkeys(names, 1 + np.arange(40) / 100)))
    assert not {"Scaler", "Sub", "Mul", "Div"} & set(operators(onx))
