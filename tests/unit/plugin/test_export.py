"""No model is parsed, folded or traced twice. A profiler counts the calls, so nothing is replaced."""

import cProfile

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from onnx import TensorProto
from skl2onnx import to_onnx
from sklearn.ensemble import VotingClassifier
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import CLASSIFIERS, ML5, TENSORS, classes, forest, lgbm, numbers

from skl2onnx_ext.cli import main
from skl2onnx_ext.passes.folding.fold import fold
from skl2onnx_ext.registry.table import toolkits
from skl2onnx_ext.registry.toolkit import TreeToolkit
from skl2onnx_ext.tracing.trace import trace

X, Y = numbers()


def parses_and_folds(work):
    with cProfile.Profile() as profile:
        work()
    calls = {entry.code: entry.callcount for entry in profile.getstats()}
    parsers = {type(each).parse.__code__ for each in toolkits() if isinstance(each, TreeToolkit)}
    return sum(calls.get(each, 0) for each in parsers), calls.get(fold.__code__, 0)


@pytest.mark.parametrize(
    ("model", "arguments", "n_models"),
    [
        (lgbm(), {}, 1),
        (forest(), {"options": {"decision_leaf": True, "decision_path": True}}, 1),
        (OneVsOneClassifier(CLASSIFIERS["lgbm"]()), {"options": TENSORS}, 3),
        (VotingClassifier([(name, CLASSIFIERS[name]()) for name in ("xgb", "forest")]), {"target_opset": ML5}, 2),
    ],
    ids=["alone", "with its leaves", "inside a converter of skl2onnx", "where ai.onnx.ml 5 does not suit"],
)
def test_an_export(model, arguments, n_models):
    model.fit(X, classes(Y, 3))
    assert parses_and_folds(lambda: to_onnx(model, X[:1], **arguments)) == (n_models, n_models)


def test_the_command_that_reads_a_csv_exports_and_verifies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X.astype(np.float64), columns=list("abcde"))
    frame.to_csv("data.csv", index=False)
    joblib.dump(lgbm().fit(frame, Y), "model.joblib")
    line = "convert model.joblib --sample data.csv -o out.onnx"
    assert parses_and_folds(lambda: CliRunner().invoke(main, line)) == (1, 1)
    assert (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("reads_the_date", [True, False])
def test_code_that_gets_a_date_is_traced_once(reads_the_date):
    frame = pd.DataFrame({"a": Y.astype(np.float64), "day": pd.date_range("2024-01-01", periods=len(Y))})
    step = FunctionTransformer(lambda X: X[["a"]].assign(month=X["day"].dt.month if reads_the_date else 1))
    model = make_pipeline(step, forest()).fit(frame, Y)
    with cProfile.Profile() as profile:
        onx = to_onnx(model, frame[:1], target_opset=ML5, options={"check": False})
    assert [entry.callcount for entry in profile.getstats() if entry.code is trace.__code__] == [1]
    expected = TensorProto.DOUBLE if reads_the_date else TensorProto.STRING
    assert onx.graph.input[1].type.tensor_type.elem_type == expected
