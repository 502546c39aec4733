import json
import os
import pickle
import re
import signal
import struct
import subprocess
import sys
import time
from functools import partial

import catboost
import joblib
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost
from click.testing import CliRunner
from skl2onnx import to_onnx
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import CLASSIFIERS, assert_same, cat, classes, lgbm, needs, numbers, run, shops, xgb

from skl2onnx_ext.cli import main
from skl2onnx_ext.cli.data import read_data
from skl2onnx_ext.cli.tables.sources import Source

X, Y = shops(missing=0.1)
X["town"] = X.town.cat.rename_categories(["007", "7", "12", "1.50", "0150", "3", "4"])
X["tier"] = X.tier.cat.rename_categories({"basic": "NA"})
X["unit price"] /= 7
MODEL = lgbm().fit(X, Y)
CLEAN = X.to_csv(index=False, lineterminator="\n")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    joblib.dump(MODEL, "model.joblib")
    (tmp_path / "data.csv").write_text(CLEAN, encoding="utf-8")
    return tmp_path


def command(line, status=0):
    result = CliRunner().invoke(main, [*line.split(), "--json"])
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


class Calendar(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return pd.DataFrame({"month": X["opened"].dt.month, "staff": X["staff"].astype(str).astype("category")})


@pytest.mark.parametrize("name", ["dates.csv", "dates.parquet"])
def test_own_code_that_takes_dates_and_integers(name):
    frame = X[["staff"]].assign(opened=pd.date_range("2024-01-01 08:30", periods=len(X)).where(X.staff > 2))
    model = make_pipeline(Calendar(), lgbm()).fit(frame, Y)
    joblib.dump(model, "model.joblib")
    if name.endswith("csv"):
        frame.to_csv(name, index=False)
    else:
        pytest.importorskip("pyarrow")
        frame.to_parquet(name)
    assert command(f"convert model.joblib --sample {name} -o out.onnx")["rows_given"] == len(X)
    assert_same(model, onnx.load("out.onnx"), frame)
    assert command(f"verify model.joblib out.onnx {name}")["ok"]


def test_dates_that_own_code_cannot_read_are_named(folder):
    frame = X[["staff"]].assign(opened=pd.date_range("2024-01-13", periods=len(X)))
    joblib.dump(make_pipeline(Calendar(), lgbm()).fit(frame, Y), "model.joblib")
    frame.to_csv("dates.csv", index=False, date_format="%d.%m.%Y")
    error = command("convert model.joblib --sample dates.csv -o out.onnx", status=2)["error"]
    assert "read as text: 'opened' (line 2 has '13.01.2024')" in error
    assert not (folder / "out.onnx").exists()


def test_convert_verify_doctor_and_inspect():
    assert command("convert model.joblib --sample data.csv -o out.onnx --precision double")["rows_given"] == len(X)
    assert_same(MODEL, onnx.load("out.onnx"), X, 1e-12)
    assert command("verify model.joblib out.onnx data.csv")["ok"]
    assert "onnxruntime" in command("doctor out.onnx --runtime 1.18")["versions"]
    first = command("inspect out.onnx")["inputs"][0]
    assert (first["columns"], first["cpp"], first["javascript"]) == (["unit price"], "double", "Float64Array")


SAVED_AS = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": X.to_csv(index=False, sep=";", decimal=","),
    "tabs": X.to_csv(index=False, sep="\t"),
    "title and blank lines": "Shops, by town\n\n" + CLEAN.replace("\n", "\n\n,,,,\n", 3),
    "index, extra and reordered columns": X[X.columns[::-1]].assign(note='a "b", c').to_csv(),
    "spaces after commas": CLEAN.replace(",", ", "),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_csv_as_people_save_it_reads_to_the_last_digit(name, folder):
    (folder / "odd.csv").write_text(SAVED_AS[name], encoding="utf-8", newline="")
    pd.testing.assert_frame_equal(
        read_data(Source("odd.csv", folder / "odd.csv", "csv"), MODEL, {}, None, pytest.fail),
        X,
        check_dtype=False,
        check_categorical=False,
        check_exact=True,
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("staff", "people", 1), "'staff'"),
        (CLEAN + "1.5,7,many,True,NA\n", "line 402, column 'staff': 'many'"),
        (CLEAN + "1,5,7,3,True,NA\n", "line 402: 6 cells"),
        ("unit price;town;staff;open late;tier\n1.234;7;3;True;NA\n", "--decimal"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "empty"),
    ],
    ids=lambda value: value[-12:],
)
def test_a_csv_that_cannot_be_read_names_the_cause(text, words, folder):
    (folder / "bad.csv").write_text(text, encoding="utf-8")
    assert words in command("convert model.joblib --sample bad.csv -o out.onnx", 2)["error"]
    assert not (folder / "out.onnx").exists()


def test_a_header_in_capitals_is_read_and_a_misspelled_category_is_noted(folder):
    (folder / "odd.csv").write_text(CLEAN.replace("town", "TOWN", 1).replace("Ältere", "ältere", 1), encoding="utf-8")
    (note,) = command("convert model.joblib --sample odd.csv -o out.onnx")["notes"]
    assert "column 'tier': 'ältere'" in note


def test_each_boosters_own_file_and_each_kind_of_data():
    rows, y = numbers(np.float64)
    np.save("rows.npy", rows)
    np.savetxt("bare.csv", rows, delimiter=",")
    pd.DataFrame(rows).to_csv("numbered.csv", index=False, sep=";", decimal=",")
    pd.DataFrame(rows, columns=list("abcde")).to_parquet("rows.parquet")
    models = {
        "a.txt": lgbm().fit(rows, y).booster_,
        "b.ubj": CLASSIFIERS["xgb"]().fit(rows, classes(y)),
        "c.cbm": CLASSIFIERS["cat"]().fit(rows, classes(y, 3)),
        "d.json": xgb().fit(rows, y),
    }
    for (name, model), data in zip(
        models.items(), ["rows.npy", "bare.csv", "numbered.csv", "rows.parquet"], strict=True
    ):
        model.save_model(name)
        assert command(f"convert {name} --sample {data} -o out.onnx")["rows_given"] == len(rows)
        assert_same(model, onnx.load("out.onnx"), rows)
        assert not isinstance(run(onnx.load("out.onnx"), rows)[-1], list)


@pytest.mark.parametrize("kind", ["catboost", "pipeline", pytest.param("xgboost", marks=needs(xgboost, "3.1"))])
def test_text_and_numbers_as_categories_from_a_csv(kind):
    frame = X.fillna({"town": "3"}).astype(
        {"town": object, "tier": object} if kind != "xgboost" else {"staff": "category"}
    )
    columns = ["town", "tier", "staff"]
    encoded = make_pipeline(make_column_transformer((OneHotEncoder(), columns), remainder="passthrough"), lgbm())
    model = {"catboost": cat(cat_features=columns), "pipeline": encoded, "xgboost": xgb(enable_categorical=True)}[kind]
    joblib.dump(model.fit(frame, Y), "categories.joblib")
    frame.to_csv("categories.csv", index=False)
    command("convert categories.joblib --sample categories.csv -o out.onnx")
    assert_same(model, onnx.load("out.onnx"), frame)
    onnx.save(to_onnx(model, frame), "own.onnx")
    assert command("verify categories.joblib own.onnx categories.csv")["ok"]


def test_a_model_without_names_decides_the_types_below_a_header(folder):
    rows = np.array([["7", 1.5], ["12", 2.5], ["3", 0.5]] * 30, object)
    encoder = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    model = make_pipeline(encoder, lgbm()).fit(rows, [1, 20, 300] * 30)
    joblib.dump(model, "model.joblib")
    (folder / "data.csv").write_text("town,price\n7,1.5\n12,2.5\n")
    source = Source("data.csv", folder / "data.csv", "csv")
    assert read_data(source, model, {}, None, print).tolist() == rows[:2].tolist()
    (folder / "data.csv").write_text("town,price\n7,1.5\n12,low\n")
    assert "line 3, column 'price': 'low'" in command("convert model.joblib --sample data.csv -o o.onnx", 2)["error"]


def test_a_fault_has_status_1_and_a_repair_is_written():
    other = to_onnx(lgbm().fit(X, -Y), X)
    onnx.save(other, "other.onnx")
    assert command("verify model.joblib other.onnx data.csv", 1)["rows_differing"]
    other.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(other, "broken.onnx")
    assert not command("doctor broken.onnx", 1)["loads"]
    assert command("doctor broken.onnx --fix fixed.onnx")["repair"]["changes"]
    assert run(onnx.load("fixed.onnx"), X)[0].dtype == np.float32


def test_nothing_is_written_unless_it_is_verified(folder):
    assert command("convert model.joblib --sample data.csv -o out.onnx --tolerance 0", 1)["output"] is None
    assert sorted(path.name for path in folder.iterdir()) == ["data.csv", "model.joblib"]


@pytest.mark.parametrize(
    "line",
    [
        "convert absent.joblib --sample data.csv -o out.onnx",
        "convert data.csv --sample data.csv -o out.onnx",
        "convert model.joblib --sample model.joblib -o out.onnx",
        "convert model.joblib --sample data.csv -o model.joblib",
        "convert model.joblib --sample data.csv -o absent/out.onnx",
        "convert model.joblib --sample data.csv -o out.onnx --opset 9",
        "convert model.joblib --sample data.csv -o out.onnx --categories data.csv",
        "doctor data.csv",
        "inspect absent.onnx",
    ],
)
def test_unusable_input_has_status_2(line):
    assert "Unexpected" not in command(line, 2)["error"]


def test_the_plain_output_keeps_names_as_text():
    rows, y = numbers()
    onnx.save(to_onnx(CLASSIFIERS["lgbm"]().fit(rows, np.where(y > 0, "[bold]yes", "no")), rows), "labels.onnx")
    done = subprocess.run(
        [sys.executable, "-m", "skl2onnx_ext", "inspect", "labels.onnx"], capture_output=True, text=True, check=True
    )
    assert "['[bold]yes', 'no']" in done.stdout
    assert "Float32Array" in done.stdout


def test_inspect_prints_each_plan_with_its_reason():
    rows, y = numbers(targets=2)
    model = make_pipeline(StandardScaler(), MultiOutputRegressor(cat(iterations=450))).fit(rows, y)
    onnx.save(to_onnx(model, rows), "planned.onnx")
    (plan,) = command("inspect planned.onnx")["plans"]
    assert (plan["step"], plan["models"]) == ("multioutputregressor__estimator", 2)
    printed = " ".join(CliRunner().invoke(main, "inspect planned.onnx").stdout.split())
    assert "Plan for step 'multioutputregressor__estimator' (2 models): symmetric_row_major" in printed
    assert "large batches: symmetric_column_major" in printed
    assert f"reason: {plan['reason']}" in printed


def test_the_flags():
    flags = {name: " ".join(each.opts[-1] for each in command.params) for name, command in main.commands.items()}
    assert flags == {
        "convert": "model --sample --takes --output --precision --trees --inputs --contributions --reasons "
        "--reasons-for --explain --offset --opset --ml-opset --categories --on-invalid "
        "--decimal --tolerance --json",
        "verify": "model file data --expected --decimal --tolerance --json",
        "predict": "file data --output --keep --unescaped --offset --contributions --reasons --rejects "
        "--on-invalid --decimal --json",
        "diff": "old new data --keep --offset --plot --decimal --json",
        "doctor": "file --fix --runtime --json",
        "inspect": "file --schema --json",
    }


def test_the_output_keeps_its_link_and_its_mode(folder):
    (folder / "private.onnx").touch(0o600)
    (folder / "current.onnx").symlink_to("private.onnx")
    command("convert model.joblib --sample data.csv -o current.onnx")
    assert (folder / "current.onnx").is_symlink()
    assert (folder / "private.onnx").stat().st_mode & 0o777 == 0o600
    assert_same(MODEL, onnx.load("private.onnx"), X)


@pytest.mark.parametrize("header", ["city,price", "id", "town"])
def test_a_csv_in_place_of_the_model_asks_for_no_package(folder, header):
    (folder / "rows.csv").write_text(f"{header}\nx\n1\n")
    message = command("convert rows.csv --sample data.csv -o out.onnx", 2)["error"]
    assert "another kind of file" in message
    assert "Install" not in message


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"leaf_value=.*\n", ""),
        (r"threshold=.*\n", ""),
        (r"left_child=\S+", "left_child=0"),
        (r"split_feature=\d+", "split_feature=99999999"),
        (r"(?s)Tree=5.*", ""),
    ],
)
def test_a_broken_lightgbm_file(folder, pattern, replacement):
    (folder / "broken.txt").write_text(re.sub(pattern, replacement, MODEL.booster_.model_to_string(), count=1))
    assert "as a LightGBM model" in command("convert broken.txt --sample data.csv -o out.onnx", 2)["error"]


def test_a_file_in_the_layout_of_lightgbm_2(folder):
    rows, y = numbers()
    booster = lgbm().fit(rows, y).booster_
    text = re.sub(r"end of trees\n|tree_sizes=.*\n", "", booster.model_to_string()).replace("version=v4", "version=v2")
    (folder / "old.txt").write_text(text.replace("feature_importances:", "feature importances:"))
    np.save("rows.npy", rows)
    command("convert old.txt --sample rows.npy -o out.onnx")
    assert_same(booster, onnx.load("out.onnx"), rows)


@needs(xgboost, "3.1")
def test_an_old_xgboost_binary_gets_the_advice_to_save_it_again(folder):
    names = b"".join(struct.pack("<Q", len(name)) + name for name in (b"reg:squarederror", b"gbtree"))
    (folder / "old.model").write_bytes(struct.pack("<fI", 0.5, 5).ljust(136, b"\0") + names + bytes(200))
    assert re.search("old binary.*save it again", command("convert old.model --sample data.csv -o o.onnx", 2)["error"])


@pytest.mark.parametrize("loss", ["RMSE", "MultiClassOneVsAll"])
def test_a_file_of_summed_catboost_models(loss):
    rows, y = numbers()
    kind = catboost.CatBoostRegressor if loss == "RMSE" else catboost.CatBoostClassifier
    folds = [cat(kind, loss_function=loss, depth=depth).fit(rows, classes(y, 3)) for depth in (2, 3)]
    catboost.sum_models(folds).save_model("sum.cbm")
    np.save("rows.npy", rows)
    command("convert sum.cbm --sample rows.npy -o out.onnx")
    assert_same(kind().load_model("sum.cbm"), onnx.load("out.onnx"), rows)


class CallsOnLoad:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


CONVERT = [sys.executable, "-m", "skl2onnx_ext", "convert", "model.pkl", "--sample", "data.csv", "-o", "out.onnx"]


def test_a_library_that_crashes_gives_a_message_and_status_2(folder):
    (folder / "model.pkl").write_bytes(pickle.dumps(CallsOnLoad(os.abort)))
    done = subprocess.run([*CONVERT, "--json"], capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "crashed" in json.loads(done.stdout)["error"]


def test_ctrl_c_gives_status_130(folder):
    (folder / "model.pkl").write_bytes(pickle.dumps([CallsOnLoad(os.mkdir, "loading"), CallsOnLoad(time.sleep, 60)]))
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a job in the background ignores it
    with subprocess.Popen(CONVERT, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as process:
        while not (folder / "loading").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].strip() == "Interrupted."
    assert process.returncode == 130
    assert not (folder / "out.onnx").exists()
