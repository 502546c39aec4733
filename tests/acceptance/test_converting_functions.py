"""`convert` and `verify` for scoring functions: in modules, in pickles and in MLflow's folders."""

import importlib
import inspect
import json
import os
import pickle
import sys
from functools import partial
from pathlib import Path, PureWindowsPath

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from skl2onnx import to_onnx
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support import cat, lgbm, xgb

from skl2onnx_ext import InputError, load
from skl2onnx_ext.cli import main
from skl2onnx_ext.cli.imported import split_reference

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.integers(18, 80, 60), "debt": RNG.normal(size=60).round(3)})
Y = X["age"] / 20 + X["debt"]
MODEL = DecisionTreeRegressor(max_depth=3, random_state=0).fit(X.to_numpy(), Y)
DATA = X.assign(zip=RNG.choice(["100", "200"], 60))
WANT = MODEL.predict(X.to_numpy()) * np.where(DATA["zip"] == "100", 2, 1)

SOURCE = """
from dataclasses import dataclass
import joblib, numpy as np, pandas as pd

model = joblib.load("model.joblib")

def record(row):
    return {"risk": model.predict([[row["age"], row["debt"]]])[0] * (2 if row["zip"] == "100" else 1)}

def keywords(age, debt, zip, scale=1):
    return {"risk": record({"age": age, "debt": debt, "zip": zip})["risk"] * scale}

def table(rows):
    return {"risk": model.predict(rows[["age", "debt"]].to_numpy()) * rows["zip"].map({"100": 2, "200": 1})}

def records(rows):
    return [record(each) for each in rows]

def series(row: pd.Series):
    return {"risk": model.predict([[row.age, row.debt]])[0] * (2 if row.zip.startswith("1") else 1)}

@dataclass
class Customer:
    age: float
    debt: float
    zip: str

def instance(customer: Customer):
    return keywords(customer.age, customer.debt, customer.zip)

def nested(order):
    return keywords(order["customer"]["age"], order["debts"][0], order["customer"]["zip"])

def listed(values):
    return {"risk": model.predict([values])[0]}

def with_default(row):
    return {"risk": model.predict([[row["age"], 1.5 if row["debt"] is None else row["debt"]]])[0]}

class Service:
    def __call__(self, row):
        return record(row)

    def score(self, row):
        return record(row)

service = Service()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    joblib.dump(MODEL, "model.joblib")
    Path("scoring.py").write_text(SOURCE, encoding="utf-8")
    DATA.to_csv("data.csv", index=False)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)) if hasattr(module, "__dict__") else False:
            del sys.modules[name]


def command(line, status=0):
    result = CliRunner().invoke(main, [*line.split(), "--json"])
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def converted(model, sample="data.csv"):
    command(f"convert {model} --sample {sample} -o f.onnx")
    return load("f.onnx")


def assert_risks(predictor, data=DATA, want=WANT):
    np.testing.assert_allclose(predictor.predict(data)["risk"], want, rtol=1e-6)


@pytest.mark.parametrize("name", ["record", "keywords", "table", "records", "series", "instance"])
def test_convert_finds_what_a_function_takes_and_the_types_of_a_csv(name):
    predictor = converted(f"scoring:{name}")

    assert predictor.metadata["function"]["takes"] == name.replace("instance", "record")
    assert_risks(predictor)


@pytest.mark.parametrize("model", ["scoring.py:record", "scoring:service.score", "lib/code.py:service", "pack/s.py:f"])
@pytest.mark.slow
def test_a_function_is_named_by_its_module_or_its_file(model):
    for path, text in {
        "lib/code.py": SOURCE,
        "pack/__init__.py": SOURCE,
        "pack/s.py": "from . import record as f",
    }.items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(text, encoding="utf-8")
    Path("one.json").write_text(DATA[:1].to_json(orient="records")[1:-1], encoding="utf-8")

    assert_risks(converted(model, "one.json"))


def test_a_drive_letter_is_no_module():
    assert split_reference(PureWindowsPath("C:model.joblib")) is None
    assert split_reference(PureWindowsPath(r"C:\models\model.joblib")) is None
    assert split_reference(PureWindowsPath(r"C:\app\scoring.py:score")) == (r"C:\app\scoring.py", "score")


@pytest.mark.parametrize("kind", ["function", "partial", "object"])
@pytest.mark.slow
def test_a_pickled_callable_is_converted(kind, monkeypatch):
    with monkeypatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        scoring = importlib.import_module("scoring")
    callables = {"function": scoring.record, "partial": partial(scoring.keywords, scale=1), "object": scoring.service}
    Path("f.pkl").write_bytes(pickle.dumps(callables[kind]))
    del sys.modules["scoring"]
    DATA.to_parquet("data.parquet")

    assert_risks(converted("f.pkl", "data.parquet"))


def test_nested_records_come_from_json_and_are_verified_on_a_flat_table():
    orders = [{"customer": {"age": r["age"], "zip": r["zip"]}, "debts": [r["debt"]]} for r in DATA.to_dict("records")]
    Path("orders.json").write_text(json.dumps(orders), encoding="utf-16")
    DATA.set_axis(["customer.age", "debts.0", "customer.zip"], axis=1).to_csv("flat.csv", index=False)

    assert_risks(converted("scoring:nested", "orders.json"), orders)
    command("verify scoring:nested f.onnx flat.csv")


@pytest.mark.parametrize("sample", ["row.json", "rows.csv", "rows.npy"])
def test_a_function_of_a_list_takes_the_columns_in_order(sample):
    Path("row.json").write_text("[41, 0.5]", encoding="utf-8")
    X.to_csv("rows.csv", index=False, header=False)
    np.save("rows.npy", X.to_numpy())

    assert_risks(converted("scoring:listed", sample), X.to_numpy().tolist(), MODEL.predict(X.to_numpy()))
    command("verify scoring:listed f.onnx rows.csv")


def test_an_empty_cell_is_none_for_a_function_of_records():
    X.assign(debt=X["debt"].mask(X.index < 5)).to_csv("gaps.csv", index=False)

    predictor = converted("scoring:with_default", "gaps.csv")

    assert_risks(predictor, {"age": 41, "debt": None}, MODEL.predict(np.array([[41, 1.5]])))


def test_text_becomes_a_category_for_a_function_that_needs_one():
    frame = DATA.assign(zip="N" + DATA["zip"]).astype({"zip": "category"})
    joblib.dump(model := lgbm().fit(frame, WANT), "towns.joblib")
    frame.to_csv("data.csv", index=False)
    source = "import joblib\nmodel = joblib.load('towns.joblib')\ndef f(rows): return {'risk': model.predict(rows)}"
    Path("towns.py").write_text(source, encoding="utf-8")

    assert_risks(converted("towns:f"), frame, model.predict(frame))


def test_takes_says_how_to_call_the_function():
    report = command("convert scoring:record --sample data.csv -o f.onnx --takes series")

    assert "record was called with each row as a Series." in report["notes"]
    assert (
        "raises for them as table" in command("convert scoring:record --sample data.csv -o f --takes table", 2)["error"]
    )
    assert "is for a function" in command("convert model.joblib --sample data.csv -o f --takes table", 2)["error"]


@pytest.mark.slow
def test_verify_finds_a_function_that_has_changed():
    converted("scoring:record")
    Path("changed.py").write_text(SOURCE.replace("(2 if", "(3 if"), encoding="utf-8")

    command("verify scoring:record f.onnx data.csv")
    command("verify changed:record f.onnx data.csv", 1)
    assert "from the function record" in command("verify model.joblib f.onnx data.csv", 2)["error"]


def test_an_estimator_may_be_in_a_module_and_its_sample_in_json():
    Path("rows.json").write_text(X.to_json(orient="values"), encoding="utf-8")

    np.testing.assert_allclose(converted("scoring:model", "rows.json").predict(X), MODEL.predict(X.to_numpy()), 1e-6)


@pytest.mark.parametrize(
    ("model", "source", "message"),
    [
        ("nowhere.deep:score", "", "There is no module 'nowhere.deep'"),
        ("nowhere.py:score", "", "there is no such file"),
        ("scoring:scor", "", "scoring has no 'scor'. It defines record, keywords"),
        ("scoring:service.run", "", "scoring:service has no 'run'"),
        ("scoring:Service", "", "is a class. Make an instance"),
        ("scoring:Service.score", "", "is a class. Make an instance"),
        ("scoring.py", "", "as in scoring.py:score"),
        ("other:f", "import not_installed", "other needs the package 'not_installed'"),
        ("other:f", "def f(:", "Importing other fails with SyntaxError"),
        ("other:f", "raise SystemExit(3)", "exits when it is imported"),
        ("other:f", "f = 3", "not a model"),
        ("other:f", "def f(row): return row['height']", "KeyError: 'height'"),
        ("other:f", "def f(age, height): return age", "'height'"),
        (".", "", "no saved MLflow model"),
        ("models:/risk/1", "", "mlflow artifacts download"),
    ],
)
def test_a_model_that_cannot_be_found_or_called_gets_a_clear_error(model, source, message):
    Path("other.py").write_text(source, encoding="utf-8")

    assert message in command(f"convert {model} --sample data.csv -o f.onnx", 2)["error"]


@pytest.mark.parametrize("text", ["", "[]", "{}", '[{"age": 1}, [1]]', "[[1, 2], [1]]", '{"a": 1} 2'])
def test_json_without_records_is_refused(text):
    Path("bad.json").write_text(text, encoding="utf-8")

    error = command("convert scoring:record --sample bad.json -o f.onnx", 2)["error"]
    assert error.startswith(("Cannot read bad.json as JSON", "bad.json must hold one record"))


def test_a_dict_of_artifacts_gets_the_advice_to_write_a_function():
    artifacts = {"scaler": StandardScaler().fit(X), "tree": MODEL, "threshold": 0.4}
    joblib.dump(artifacts, "artifacts.pkl")
    example = "artifacts['tree'].predict(artifacts['scaler'].transform(rows))"

    assert example in command("convert artifacts.pkl --sample data.csv -o f.onnx", 2)["error"]
    with pytest.raises(InputError, match=r"Write the function.*to_onnx\(score, sample\)"):
        to_onnx(artifacts, X)
    with pytest.raises(InputError, match="Average"):
        to_onnx({"a": MODEL, "b": MODEL}, X)


PYTHON_MODEL = """
import joblib, mlflow

class Risk(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        self.model = joblib.load(context.artifacts["model"])

    def predict(self, context, model_input, params=None):
        risk = self.model.predict(model_input.drop(columns="zip").to_numpy()) * model_input["zip"].str.len() / 3
        return model_input.assign(risk=risk.where(model_input["zip"] != "100", risk * params["factor"]))[["risk"]]

mlflow.models.set_model(Risk())
"""
FUNCTION_MODEL = f"""{SOURCE}
import mlflow

def predict(model_input):
    return pd.DataFrame(table(model_input))

mlflow.models.set_model(predict)
"""


@pytest.fixture
def mlflow(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    return pytest.importorskip("mlflow")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["pickled", "from code", "function"])
def test_the_folder_of_a_python_model_is_converted(kind, mlflow):
    Path("risk.py").write_text(FUNCTION_MODEL if kind == "function" else PYTHON_MODEL, encoding="utf-8")
    exec(PYTHON_MODEL, namespace := {"__name__": "__main__"})
    model = namespace["Risk"]() if kind == "pickled" else "risk.py"
    own = {
        "artifacts": {"model": "model.joblib"},
        "signature": mlflow.models.infer_signature(DATA, params={"factor": 2}),
    }
    mlflow.pyfunc.save_model("saved", python_model=model, pip_requirements=[], **({} if kind == "function" else own))
    DATA.assign(target=1).iloc[:, ::-1].to_csv("data.csv", index=False)
    before = set(os.listdir())

    assert_risks(converted("saved"))
    command("verify saved f.onnx data.csv")
    assert set(os.listdir()) - before <= {"f.onnx", "__pycache__"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("flavor", "make"), [("sklearn", lgbm), ("lightgbm", lgbm), ("xgboost", xgb), ("catboost", cat)]
)
@pytest.mark.slow
def test_the_folder_of_a_flavor_is_converted(flavor, make, mlflow):
    model, module = make().fit(X, Y), getattr(mlflow, flavor)
    has_formats = "serialization_format" in inspect.signature(module.save_model).parameters
    module.save_model(
        model, "saved", pip_requirements=[], **{"serialization_format": "cloudpickle"} if has_formats else {}
    )

    np.testing.assert_allclose(converted("saved").predict(X), model.predict(X), rtol=1e-5)


def test_a_folder_needs_mlflow(monkeypatch):
    Path("saved").mkdir()
    Path("saved/MLmodel").write_text("flavors: {}", encoding="utf-8")
    monkeypatch.setitem(sys.modules, "mlflow.pyfunc", None)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")

    assert "needs the package 'mlflow" in command("convert saved --sample data.csv -o f.onnx", 2)["error"]
