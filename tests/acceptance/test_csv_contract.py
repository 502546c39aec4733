"""A CSV as people save it gives the model's predictions, or a message that names the column and the cause."""

import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import onnx
import pandas as pd
import pytest
from click.testing import CliRunner
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import CLASSIFIERS, lgbm

from skl2onnx_ext.cli import main
from skl2onnx_ext.cli.predicting import scoring

N = 120
CODE = np.arange(N) % 3
HOURS = pd.Series(pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(np.arange(N) * 71, "h"))
BERLIN = HOURS.dt.tz_convert("Europe/Berlin")
COMMAND = [sys.executable, "-m", "skl2onnx_ext"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scoring, "CELLS_PER_BATCH", 100)


def command(line, status=0):
    result = CliRunner().invoke(main, [*line.split(), "--json"])
    assert result.exit_code == status, result.output
    assert "Unexpected" not in result.output
    return json.loads(result.stdout)


def save(data):
    Path("data.csv").write_text(data if isinstance(data, str) else data.to_csv(index=False), encoding="utf-8")


def exported(model, X, y, **options):
    onnx.save(to_onnx(model.fit(X, y), X[:1], options=options), "model.onnx")
    return model.predict(X)


def assert_predicts(data, expected, flags=""):
    """Returns the notes."""
    save(data)
    notes = command(f"predict model.onnx data.csv -o out.parquet {flags}")["notes"]
    np.testing.assert_allclose(pd.read_parquet("out.parquet")["prediction"], expected, atol=1e-6)
    return " ".join(notes)


def error_for(data):
    save(data)
    return command("predict model.onnx data.csv -o out.csv", 2)["error"]


def encoded(column, model=None, **settings):
    encoder = OneHotEncoder(**{"handle_unknown": "ignore", **settings})
    return make_pipeline(make_column_transformer((encoder, [column]), remainder="passthrough"), model or lgbm())


def after(function):
    return make_pipeline(FunctionTransformer(function), lgbm())


def jobs(separator, quote=""):
    rows = (
        f"{20 + i % 7}{separator}{quote}{('Private', 'State', 'Own')[each]}{quote}\n" for i, each in enumerate(CODE)
    )
    return "age,job\n" + "".join(rows)


@pytest.mark.parametrize("trained_on", [",", ", "])
def test_the_categories_decide_whether_spaces_belong_to_a_cell(trained_on):
    expected = exported(encoded("job"), pd.read_csv(io.StringIO(jobs(trained_on))), CODE)

    for text in (jobs(","), jobs(", "), jobs(" ,   "), jobs(",  ", '"'), jobs(", ").replace("\n", " \n")):
        assert not assert_predicts(text, expected)


def test_free_text_keeps_its_spaces_unless_the_whole_file_is_padded():
    X = pd.DataFrame({"age": 1.0, "note": np.array(["ab", " ab", "a, b"])[CODE]})
    expected = exported(after(lambda X: X.assign(note=X.note.str.len())), X, CODE)

    assert "'note': ' ab' was read with its spaces" in assert_predicts(X, expected)
    assert not assert_predicts('age , note\n1 , ab \n1 , "a, b"\n', expected[[0, 2]])


@pytest.mark.parametrize("layout", ["columns", "matrix"])
def test_a_category_named_na_is_not_missing_even_if_the_encoder_drops_it(layout):
    X = pd.DataFrame({"region": pd.Series(np.array(["NA", "US", np.nan], object)[CODE], dtype=object), "size": 1.0})

    assert_predicts(X, exported(encoded("region", drop="first"), X, CODE, inputs=layout))


def test_two_quotes_are_a_row_in_a_file_of_one_column():
    X = pd.DataFrame({"price": np.where(CODE == 1, np.nan, np.arange(N))})

    assert not assert_predicts(X, exported(lgbm(), X, CODE))


def test_an_unused_column_may_be_absent_or_hold_anything():
    X = pd.DataFrame({"id": np.arange(N), "price": CODE * 1.5})
    expected = exported(make_pipeline(make_column_transformer(("passthrough", ["price"])), lgbm()), X, CODE)

    assert_predicts(X[["price"]], expected)
    assert_predicts(X.assign(id="n/a?"), expected)


def test_a_row_of_totals_is_skipped_and_one_that_only_looks_like_it_is_not():
    X = pd.DataFrame({"job": np.array(list("abc"))[CODE], "pay": np.arange(N) / 4})
    expected = exported(encoded("job"), X, X.pay)
    text = X.to_csv(index=False)

    assert "holds totals" in assert_predicts(f"{text}Total,{X.pay.sum()}\n\n", expected)
    assert "holds totals" in assert_predicts(f"{text}Summe,1785.0".replace(",", ";").replace(".", ","), expected)
    assert "holds no sums" in assert_predicts(f"{text}Total,0\n", [*expected, expected[0]])


def days(X):
    return X.assign(day=pd.to_datetime(X["day"], format="%Y-%m-%d", errors="coerce").dt.month)


def test_dates_that_a_spreadsheet_has_respelled_are_named_although_the_code_coerces():
    X = pd.DataFrame({"day": HOURS.dt.strftime("%Y-%m-%d"), "size": 1.0})
    model = after(days)
    expected, one_odd = exported(model, X, HOURS.dt.month), X.assign(day=X.day.mask(X.index == 9, "1/2/2024"))

    assert not assert_predicts(X.assign(day=" " + X.day), expected)
    assert "line 2, column 'day': '01/01/2024' is not a date in the format %Y-%m-%d" in error_for(
        X.assign(day=HOURS.dt.strftime("%m/%d/%Y"))
    )
    assert "line 11, column 'day'" in assert_predicts(one_odd, model.predict(one_odd))


def utc_hour(X):
    return X.assign(at=pd.to_datetime(X["at"], utc=True).dt.hour)


def tokyo_hour(X):
    return X.assign(at=X["at"].dt.tz_convert("Asia/Tokyo").dt.hour)


def local_hour(X):
    return X.assign(at=X["at"].dt.hour)


def test_offsets_in_a_csv_and_zones_in_parquet_are_converted():
    X = pd.DataFrame({"at": HOURS.mask(CODE == 2), "size": 1.0})
    expected, moved = exported(after(tokyo_hour), X, HOURS.dt.hour), X.assign(at=BERLIN.mask(CODE == 2))

    assert_predicts(moved, expected)
    moved.to_parquet("data.parquet")
    command("predict model.onnx data.parquet -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], expected, atol=1e-6)
    assert "line 2: Column 'at' holds 2024-01-01T00:00:00" in error_for(X.assign(at=HOURS.dt.tz_localize(None)))


def test_offsets_of_another_zone_are_refused_where_local_times_are_read():
    X = pd.DataFrame({"at": BERLIN, "size": 1.0})

    assert_predicts(X, exported(after(local_hour), X, HOURS.dt.hour))
    assert "another time zone than Europe/Berlin" in error_for(X.assign(at=HOURS))


def test_inspect_shows_zones_formats_and_unused_columns():
    X = pd.DataFrame({"at": BERLIN, "day": HOURS.dt.strftime("%Y-%m-%d"), "id": 1})
    exported(after(lambda X: days(local_hour(X))[["at", "day"]]), X, CODE)

    shown = CliRunner().invoke(main, ["inspect", "model.onnx"]).output
    assert all(each in shown for each in ("will do: ['id']", "{'at': 'Europe/Berlin'}", "{'day': '%Y-%m-%d'}"))


def test_durations_are_read_as_pandas_writes_them():
    X = pd.DataFrame({"wait": (HOURS - HOURS[9] + pd.Timedelta("1.5s")).mask(CODE == 2), "size": 1.0})

    assert_predicts(X, exported(after(lambda X: X.assign(wait=X.wait.dt.total_seconds())), X, np.arange(N)))
    assert "column 'wait': '5' is not a duration" in error_for("wait,size\n5,1\n")


def mapped_code(X):
    return X.assign(at=X["at"].map({"10115": 1, "20095": 2}))


def compared_code(X):
    return X.assign(at=X["at"] == "20095")


def sliced_code(X):
    return X.assign(at=X["at"].str[:1] == "1")


POSTCODES = pd.Series(np.array(["10115", "20095", "80331"])[CODE])


@pytest.mark.parametrize(
    ("function", "column"),
    [
        (utc_hour, BERLIN.astype(str)),
        (tokyo_hour, BERLIN),
        (local_hour, BERLIN),
        (mapped_code, POSTCODES),
        (compared_code, POSTCODES),
        (sliced_code, POSTCODES.mask(np.arange(N) == 5)),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_convert_reads_a_sample_as_the_code_takes_it(function, column):
    X = pd.DataFrame({"at": column, "size": np.arange(N) % 2})
    model = after(function).fit(X, function(X)["at"].astype(float).fillna(9))
    joblib.dump(model, "model.joblib")
    save(X)

    command("convert model.joblib --sample data.csv -o model.onnx")
    command("verify model.joblib model.onnx data.csv")
    assert_predicts(X, model.predict(X))


JOBS = pd.read_csv(io.StringIO(jobs(",")))
FAULTY = JOBS.astype(object).assign(job=JOBS.job.mask(JOBS.index == 100, "Pilot"))


def test_a_rejected_row_is_named_by_its_line_in_the_whole_file():
    exported(encoded("job", handle_unknown="error"), JOBS, CODE)

    message = error_for(FAULTY)
    assert all(each in message for each in ("line 102:", "'job'", "'Pilot'", "--on-invalid nan"))
    FAULTY.to_parquet("data.parquet")
    assert "row 101:" in command("predict model.onnx data.parquet -o out.csv", 2)["error"]


@pytest.mark.parametrize("when", ["convert", "predict"])
@pytest.mark.parametrize("labels", [CODE, np.array(list("abc"))[CODE], CODE > 0], ids=["int", "text", "bool"])
def test_on_invalid_nan_scores_the_other_rows(labels, when):
    model = encoded("job", CLASSIFIERS["lgbm"](), handle_unknown="error").fit(JOBS, labels)
    flags = {"convert": "", "predict": "", when: "--on-invalid nan"}
    joblib.dump(model, "model.joblib")
    save(JOBS)
    command(f"convert model.joblib --sample data.csv -o model.onnx {flags['convert']}")
    bad = JOBS.index.isin([0, 7, *range(30, 70), 100])
    save(FAULTY.assign(age=FAULTY.age.mask(bad & (JOBS.index < 100), "old")))

    for output, read in (("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)):
        report, result = command(f"predict model.onnx data.csv -o {output} {flags['predict']}"), read(output)
        assert report["rows_without_answer"] == bad.sum()
        assert "43 of 120, the first on line 2" in report["notes"][0]
        assert "column 'age': 'old'" in report["notes"][1]
        assert result[bad].isna().all(axis=None)
        assert result["label"][~bad].tolist() == model.predict(JOBS[~bad]).tolist()
        np.testing.assert_allclose(result.iloc[~bad, 1:], model.predict_proba(JOBS[~bad]), atol=1e-6)


def test_a_file_without_rows_has_its_columns_although_the_model_rejects_a_made_up_row():
    X = pd.DataFrame({"day": HOURS.dt.strftime("%Y-%m-%d"), "size": 1.0})
    exported(after(lambda X: X.assign(day=pd.to_datetime(X.day).dt.month.astype(int))), X, CODE)

    assert "no rows" in assert_predicts(X[:0], [])


def test_a_function_from_a_script_must_move_to_a_module():
    Path("model.joblib").write_bytes(b"\x80\x02c__main__\ndoubled\n.")
    save(JOBS)

    words = [*COMMAND, "convert", "model.joblib", "--sample", "data.csv", "-o", "model.onnx"]
    done = subprocess.run(words, capture_output=True, text=True, env=ENVIRONMENT, check=False)
    assert "'doubled', which was defined in the script" in done.stderr


def test_a_killed_command_writes_nothing_afterwards():
    exported(encoded("job"), JOBS, CODE)
    save("age,job\n" + "20,Own\n" * 3_000_000)
    Path("out.csv").write_text("old")
    before = sorted(os.listdir())
    words = [*COMMAND, "predict", "model.onnx", "data.csv", "-o", "out.csv"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=ENVIRONMENT) as process:
        while sorted(os.listdir()) == before and process.poll() is None:
            time.sleep(0.005)
        process.kill()
        process.stdout.read()  # it ends when the child has ended too

    assert (sorted(os.listdir()), Path("out.csv").read_text()) == (before, "old")
