"""A file that takes distinct texts and their positions gives what the file gives on the whole columns."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from own_code_support import feature_steps, orders
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from support import lgbm, session, shops, uninstalled

from skl2onnx_ext import feeds
from skl2onnx_ext.accelerating import Rewritten
from skl2onnx_ext.accelerating.distinct_values import with_distinct_values
from skl2onnx_ext.onnx_utils.rejections import cause_of

LOOKUP = 'codes = ai.onnx.ml.LabelEncoder <keys_strings = ["a", "b"], values_int64s = [1, 2], default_int64 = 0> (text)'
TEXTS = np.array(["b", "a", "b", "", "a", "b"], object).reshape(-1, 1)


def as_distinct(fed, positions):
    fed = dict(fed)
    for name, own in positions.items():
        distinct, found = np.unique(fed[name].ravel(), return_inverse=True)
        fed[name], fed[own] = distinct.reshape(-1, *fed[name].shape[1:]), found.astype(np.int64)
    return fed


def assert_same_answers(onx, fed, counts=(None, 1, 0)):
    """Returns the rewritten file."""
    rewritten = with_distinct_values(Rewritten(onx))
    onnx.checker.check_model(rewritten.model)
    plain, distinct = session(onx), session(rewritten.model)
    for count in counts:
        rows = {name: values[:count] for name, values in fed.items()}
        for own in [as_distinct(rows, rewritten.positions), *[rows] * (count == 1)]:
            for got, want in zip(distinct.run(None, own), plain.run(None, rows), strict=True):
                np.testing.assert_array_equal(got, want, strict=True)
    return rewritten


def parsed(nodes, result="int64[?, ?]"):
    header = '<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 2]>'
    return onnx.parser.parse_model(f"{header} g (string[N, 1] text) => ({result} y) {{ {LOOKUP}\n{nodes} }}")


def constant(name, shape, values):
    return f"{name} = Constant <value = int64{shape} {{{values}}}> ()\n"


@pytest.mark.parametrize("inputs", ["columns", "flat"])
def test_categories_are_looked_up_once(inputs):
    X, y = shops(missing=0.1)
    onx = to_onnx(lgbm().fit(X, y), X[:1], options={"inputs": inputs})
    assert list(assert_same_answers(onx, feeds(onx, X)).positions) == ["town", "tier"]


def test_feature_code_on_one_and_on_two_columns():
    def features(X):
        return [X.town.str.strip().str.lower(), X.name.str.len(), X.tier + "-" + X.code, X.name.str.split(",").str[0]]

    X = orders()[["town", "name", "tier", "code"]]
    onx = to_onnx(make_pipeline(*feature_steps(features)).fit(X), X[:1])
    assert len(assert_same_answers(onx, feeds(onx, X)).positions) == 4


def test_a_vectorizer_still_gets_every_row():
    X, y = shops(text=object)
    columns = make_column_transformer((CountVectorizer(), "town"), (OneHotEncoder(), ["town", "tier"]))
    onx = to_onnx(make_pipeline(columns, Ridge()).fit(X, y), X[:1])
    assert "town" in assert_same_answers(onx, feeds(onx, X)).positions


@pytest.mark.parametrize("encoder", [OneHotEncoder(sparse_output=False), OrdinalEncoder()], ids=type)
def test_a_file_of_skl2onnx(encoder):
    X = shops(text=object)[0][["town", "tier"]]
    with uninstalled():
        onx = to_onnx(make_column_transformer((encoder, ["town"]), (encoder, ["tier"])).fit(X), X[:1])
    assert len(assert_same_answers(onx, {name: X[[name]].to_numpy(object) for name in X}, (None, 1)).positions) == 2


def test_a_file_of_an_earlier_release():
    onx = onnx.load(Path(__file__).parents[2] / "released" / "0.2.0" / "categories.onnx")
    fed = {}
    for each in onx.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
        fed[each.name] = TEXTS if dtype.kind == "O" else np.arange(len(TEXTS)).reshape(-1, 1).astype(dtype)
    assert assert_same_answers(onx, fed).positions


def test_a_rejection_keeps_its_cause():
    X, y = shops(text=object)
    onx = to_onnx(make_pipeline(make_column_transformer((OneHotEncoder(), ["town"])), Ridge()).fit(X, y), X[:1])
    rewritten, fed = with_distinct_values(Rewritten(onx)), feeds(onx, X.replace("town 3", "nowhere"))
    with pytest.raises(Exception, match="Invalid row") as want:
        session(onx).run(None, fed)
    with pytest.raises(Exception, match="Invalid row") as got:
        session(rewritten.model).run(None, as_distinct(fed, rewritten.positions))
    assert cause_of(got.value) == cause_of(want.value)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Concat <axis = 0> (codes, codes)",
        "y = Concat <axis = -2> (codes, codes)",
        "count = Size (codes) y = Add (codes, count)",
        "count = Size (text) y = Add (codes, count)",
        constant("rows", "[2]", "3, 0") + "y = Gather (codes, rows)",
        constant("offsets", "[6, 1]", "1, 2, 3, 4, 5, 6") + "y = Add (codes, offsets)",
        constant("pairs", "[2]", "-1, 2") + "y = Reshape (codes, pairs)",
        constant("flat", "[1]", "-1") + "vector = Reshape (codes, flat) y = Add (codes, vector)",
        constant("flat", "[1]", "-1")
        + constant("column", "[2, 1]", "1, 2")
        + "v = Reshape (codes, flat) y = Add (v, column)",
        constant("flat", "[1]", "-1")
        + constant("t", "[1, 3]", "4, 5, 6")
        + "v = Reshape (codes, flat) y = Gather <axis = 1> (t, v)",
        constant("row", "[1, 6]", "1, 2, 3, 4, 5, 6") + "y = MatMul (row, codes)",
    ],
)
def test_a_node_that_mixes_rows_sees_them_all(nodes):
    assert assert_same_answers(parsed(nodes), {"text": TEXTS}, [None]).positions
