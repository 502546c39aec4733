"""A file as an MLflow model. CI serves it from an environment that has only the model's own requirements."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest
from served_files import KINDS, ORDERS, ROWS, served
from servers import ask, server
from shared_cases import CASES
from shared_records import fault_in

from skl2onnx_ext import load, log_mlflow_model, save_mlflow_model

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def mlflow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # undoes what loading a model adds to the path
    pytest.importorskip("mlflow.pyfunc")
    return pytest.importorskip("mlflow")


def leaves(value):
    if isinstance(value, dict | list):
        return [leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in leaves(each)]
    return [value]


def assert_holds(result, want):
    pd.testing.assert_frame_equal(
        result.reset_index(drop=True).astype(object).infer_objects(),
        pd.DataFrame(map(leaves, want), columns=result.columns),
        atol=1e-5,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_any_file_gives_a_row_for_each_row(kind, mlflow):
    onx, rows, want = served(kind)
    save_mlflow_model(onx, "saved")
    model = mlflow.pyfunc.load_model("saved")
    is_matrix = model.metadata.get_input_schema().is_tensor_spec()
    assert_holds(result := model.predict(ROWS[: len(rows)] if is_matrix else pd.DataFrame(rows)), want)
    assert list(result.columns) == model.metadata.get_output_schema().input_names()


@pytest.mark.parametrize("kind", ["pipeline", "two targets"])
def test_it_takes_the_training_frame_as_it_is(kind, mlflow):
    onx, _, want = served(kind)
    frame = ORDERS if kind == "pipeline" else ORDERS.dropna()
    save_mlflow_model(onx, "saved")
    before = frame.copy()
    assert_holds(result := mlflow.pyfunc.load_model("saved").predict(frame), want)
    assert result.index.equals(frame.index) and frame.equals(before)


def test_rejected_rows_and_explanations(mlflow):
    onx, _, want = served("contributions")
    rows = ORDERS[:2].assign(plan=["gold", ORDERS.plan[1]])
    save_mlflow_model(onx, "strict")
    with pytest.raises(mlflow.MlflowException, match=r"Row 0.*'plan' is 'gold'"):
        mlflow.pyfunc.load_model("strict").predict(rows)
    save_mlflow_model(onx, "lenient", on_invalid="nan")
    result = mlflow.pyfunc.load_model("lenient").predict(rows, params={"explain": True})
    assert set(result.iloc[0]) == {None} and result.label[1] == want[1]["label"]
    assert result["contribution_top_count"][1] == load(onx).run(rows[1:])["contributions"][0, 2, 1]


def test_a_key_that_the_function_would_read_is_not_dropped(mlflow):
    onx, rows, _ = served("function")
    save_mlflow_model(onx, "saved")
    with pytest.raises(mlflow.MlflowException, match="has the key 'rate'"):
        mlflow.pyfunc.load_model("saved").predict(pd.DataFrame(rows).assign(rate=3))


def test_it_is_logged_to_a_run(mlflow, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    onx, _, want = served("pipeline")
    with mlflow.start_run():
        info = log_mlflow_model(onx, name="orders")
    assert_holds(mlflow.pyfunc.load_model(info.model_uri).predict(ORDERS), want)


def test_its_server_passes_the_records_of_every_client(tmp_path):
    case = CASES["orders"]()
    save_mlflow_model(case.file, "saved", extra_pip_requirements=["tzdata"])
    names = {line.partition("==")[0] for line in Path("saved/requirements.txt").read_text().splitlines()}
    assert names == {"mlflow", "numpy", "onnx", "onnxruntime", "pandas", "wrapt", "tzdata"}
    words = ["mlflow", "models", "serve", "--model-uri", "saved", "--env-manager", "local"]
    required = {name for name, spec in load(case.file).signature.columns if spec.contract[0].used}
    with server("MLFLOW_PYTHON", words, "/ping", tmp_path) as port:
        for request in case.requests:
            if not request.records or not all(required <= each.keys() for each in request.records):
                continue  # MLflow makes a frame of the records, and checks its names
            status, text = ask(port, "/invocations", {"dataframe_records": request.records})
            body = json.loads(text, parse_constant=pytest.fail)
            answer = (
                {"results": list(map(as_record, body["predictions"]))} if status == 200 else {"error": body["message"]}
            )
            assert status in (200, 400) and not (fault := fault_in(request, answer)), fault


def as_record(row):
    label = row.pop("label")
    return {"label": label, "probabilities": {name.removeprefix("probability_"): each for name, each in row.items()}}
