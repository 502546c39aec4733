import csv
import decimal
import json
import os
import signal
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import onnx
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from click.testing import CliRunner
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import CLASSIFIERS, TENSORS, classes, forest, lgbm, numbers, shops, uninstalled

from skl2onnx_ext import MultiOutput
from skl2onnx_ext.cli import main
from skl2onnx_ext.cli.predicting import scoring
from skl2onnx_ext.cli.predicting.pipeline import map_in_order

X, Y = shops(missing=0.1)
X["town"] = X.town.cat.rename_categories(["007", "7", "12", "1.50", "0150", "3", "4"])
X["tier"] = X.tier.cat.rename_categories({"basic": "NA"})
X["unit price"] /= 7
LABELS = np.array(["=1+1", 'a "b", c', "Ältere"])[classes(Y, 3)]
MODEL = CLASSIFIERS["lgbm"]().fit(X, LABELS)
ONX = to_onnx(MODEL, X, options={**TENSORS, "precision": "double"})
DATA = X.assign(id=[f"{i:04}" for i in range(len(X))])
CLEAN = DATA.to_csv(index=False, lineterminator="\n")
HEADER = CLEAN.partition("\n")[0] + "\n"
PROBABILITIES = [f"probability_{label}" for label in MODEL.classes_]
ROWS, TARGETS = numbers(np.float32, targets=2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scoring, "CELLS_PER_BATCH", 1000)
    onnx.save(ONX, "model.onnx")
    write(CLEAN)
    return tmp_path


def write(text):
    Path("data.csv").write_text(text, encoding="utf-8", newline="")


def command(line, status=0):
    result = CliRunner().invoke(main, [*line.split(), "--json"])
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def predicted(arguments="data.csv"):
    command(f"predict model.onnx {arguments} -o out.parquet")
    return pd.read_parquet("out.parquet")


def error_of(arguments="data.csv -o out.csv"):
    before = sorted(os.listdir())
    message = command(f"predict model.onnx {arguments}", 2)["error"]
    assert sorted(os.listdir()) == before
    assert "Unexpected" not in message
    return message


def written_cells():
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def assert_predicts(result, frame=X):
    assert result.label.tolist() == MODEL.predict(frame).tolist()
    np.testing.assert_allclose(result[PROBABILITIES], MODEL.predict_proba(frame), rtol=1e-12)


@pytest.mark.parametrize("data", ["data.csv", "data.parquet"])
def test_both_formats_give_the_models_result_with_the_ids(data):
    DATA.to_parquet("data.parquet", row_group_size=150)
    result = predicted(f"{data} --keep id")
    assert list(result) == ["id", "label", *PROBABILITIES]
    assert result.id.tolist() == DATA.id.tolist()
    assert_predicts(result)
    assert command(f"predict model.onnx {data} -o out.csv --keep id")["rows"] == len(X)
    header, *rows = written_cells()
    assert header == list(result)
    assert [row[0] for row in rows] == DATA.id.tolist()
    assert [list(map(float, row[2:])) for row in rows] == result[PROBABILITIES].to_numpy().tolist()


SAVED_AS = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": DATA.to_csv(index=False, sep=";", decimal=","),
    "tabs and quotes": DATA.to_csv(index=False, sep="\t", quoting=csv.QUOTE_ALL),
    "title and blank lines": "Shops, by town\n\n" + CLEAN.replace("\n", "\n\n", 3),
    "index, extra and reordered columns": DATA[DATA.columns[::-1]].assign(note='a "b",\nc').to_csv(),
    "spaces and capitals": CLEAN.replace(",", ", ").replace("town", "TOWN").replace("True", "TRUE"),
    "a space before each quote": DATA.to_csv(index=False, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "spare commas on some lines": CLEAN.replace("0\n", "0,,\n"),
    "plus signs, and no last line break": DATA.to_csv(index=False, float_format="%+.17g").strip(),
    "carriage returns alone": CLEAN.replace("\n", "\r"),
    "missing as n/a": DATA.to_csv(index=False, na_rep="n/a"),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_csv_as_people_save_it_gives_the_same_result(name):
    write(SAVED_AS[name])
    result = predicted("data.csv --keep id")
    assert result.id.tolist() == DATA.id.tolist()
    assert_predicts(result)


def test_a_long_cell_and_one_that_ends_in_a_line_break():
    notes = ["a\n", *["b" * 200_000] * 3]
    write(X[:4].assign(note=notes).to_csv(index=False))
    result = predicted("data.csv --keep note")
    assert result.note.tolist() == notes
    assert_predicts(result, X[:4])


def test_lines_are_counted_across_cells_and_batches_with_line_breaks():
    write(X.assign(note="a\nb\nc").to_csv(index=False) + "1.5,7,many,True,NA,x\n")
    assert f"line {3 * len(X) + 2}, column 'staff': 'many'" in error_of()


def test_the_last_row_can_settle_the_decimal_mark_of_the_first():
    frame = X.assign(**{"unit price": [1.234] * (len(X) - 1) + [0.5]})
    write(frame.to_csv(index=False, sep=";", decimal=","))
    assert_predicts(predicted(), frame)
    write(frame[:-1].to_csv(index=False, sep=";", decimal=","))
    assert "line 2, column 'unit price': '1,234'" in error_of()
    assert_predicts(predicted("data.csv --decimal ,"), frame[:-1])


@pytest.mark.parametrize(
    ("last_line", "words"),
    [
        (b"1.5,7,many,True,NA,x", "line 402, column 'staff': 'many'"),
        (b"1_5,7,3,True,NA,x", "line 402, column 'unit price': '1_5'"),
        (b"1-5,7,3,True,NA,x", "line 402, column 'unit price': '1-5'"),
        (b'"1,5",7,3,True,NA,x', "with '.' as its decimal mark"),
        (b"1.5,7,2.5,True,NA,x", "'2.5' does not fit the file's input of type int64"),
        (b"1.5,7,9223372036854775808,True,NA,x", "does not fit"),
        (b"1.5,7,3,,NA,x", "column 'open late': '' does not fit"),
        (b"1,5,7,3,True,NA,x", "line 402: 7 cells"),
        (b'1.5,7,3,True,NA,"x', "Check its quotes"),
        (b'1.5,7,3,True,NA,"x\n1.5,7,3,True,NA,"y"', "Check its quotes"),
        (b"1.5,7,3,True,NA", "line 402: 5 cells"),
        (b"1.5,7,0x10,True,NA,x", "column 'staff': '0x10'"),
        (b"\xc4,7,3,True,NA,x", f"not UTF-8 (byte {len(CLEAN.encode())})"),
    ],
)
def test_a_bad_last_row_is_named_and_the_old_output_stays(last_line, words):
    Path("data.csv").write_bytes(CLEAN.encode() + last_line)
    Path("out.csv").write_text("old")
    assert words in error_of()
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("data.csv -o data.csv", "also an input"),
        ("data.csv -o out.xlsx", ".csv.gz or .parquet"),
        ("data.csv -o absent/out.csv", "does not exist"),
        ("absent.csv -o out.csv", "Cannot read absent.csv"),
        ("data.csv -o out.csv --keep key", "named 'key'"),
        ("data.parquet -o out.csv --keep key", "named 'key'"),
        ("data.csv -o out.csv --keep id --keep id", "twice"),
        ("data.parquet -o out.csv --keep label", "its own column 'label'"),
        ("data.parquet -o out.csv --keep tags", "Write Parquet"),
        ("data.csv -o out.csv --offset staff", "takes no offset"),
        ("data.csv -o out.csv --contributions", "no contributions"),
        ("cut.parquet -o out.csv", "as Parquet"),
        ("text.parquet -o out.csv", "row 1: Column 'staff'"),
    ],
)
def test_what_cannot_work_names_the_cause(arguments, words):
    X.assign(label=1, tags=[[1]] * len(X)).to_parquet("data.parquet")
    X.assign(staff="many").to_parquet("text.parquet")
    Path("cut.parquet").write_bytes(Path("data.parquet").read_bytes()[:-20])
    assert words in error_of(arguments)


def test_a_misspelled_category_and_skipped_rows_get_one_note_each():
    write(CLEAN.replace("Ältere", "ältere") + ",,,,,\n\n,,,,,\n")
    misspelled, skipped = command("predict model.onnx data.csv -o out.parquet")["notes"]
    assert "column 'tier': 'ältere'" in misspelled
    assert "2, the first on line 402" in skipped


def test_na_is_a_category_only_in_the_column_that_knows_it():
    rows = np.array([["NA", "a"], ["EU", None], ["EU", "a"], [None, "b"]] * 20, object)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), forest()).fit(rows, [1, 20, 300, 4000] * 20)
    onnx.save(to_onnx(model, rows), "model.onnx")
    write("NA,a\nEU,NA\n,b\n")
    np.testing.assert_allclose(predicted().prediction, model.predict(rows[[0, 1, 3]]), rtol=1e-6)
    notes = command("predict model.onnx data.csv -o out.csv")["notes"]
    assert "first line was read as a row" in notes[0]


def test_text_is_never_a_formula_and_numbers_stay_numbers():
    ids = ["=A1", "+1", "-x", "@a", "\tb", "\rc", " =1", "-5", "-1.5", "007", "", "a\nb"]
    write(X[: len(ids)].assign(**{"=id": ids}).to_csv(index=False, quoting=csv.QUOTE_ALL))
    notes = command("predict model.onnx data.csv -o out.csv --keep =id")["notes"]
    header, *rows = written_cells()
    assert header[0] == "'=id"
    assert [row[0] for row in rows] == [*(f"'{each}" for each in ids[:7]), *ids[7:]]
    assert {row[1] for row in rows} == {"'=1+1", 'a "b", c', "Ältere"}
    content = Path("out.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    assert b'\n-5,"' in content
    assert b'\n"007","' in content
    assert any("column 'label' got an apostrophe" in note for note in notes)
    assert predicted("data.csv --keep =id")["=id"].tolist() == ids


def test_kept_columns_of_parquet_keep_their_types():
    kept = {
        "big": pyarrow.array([-(2**62) - 1, None]),
        "price": pyarrow.array([decimal.Decimal("-1.50"), None]),
        "day": pyarrow.array([0, None], pyarrow.date32()),
        "code": pyarrow.array(["-1", None]).dictionary_encode(),
    }
    table = pyarrow.Table.from_pandas(X[:2])
    pyarrow.parquet.write_table(pyarrow.table({**{name: table[name] for name in X}, **kept}), "data.parquet")
    flags = " ".join(f"--keep {name}" for name in kept)
    predicted(f"data.parquet {flags}")
    assert pyarrow.parquet.read_table("out.parquet", columns=list(kept)).equals(pyarrow.table(kept))
    command(f"predict model.onnx data.parquet -o out.csv {flags}")
    assert [row[:4] for row in written_cells()[1:]] == [[str(-(2**62) - 1), "-1.50", "1970-01-01", "'-1"], [""] * 4]


@pytest.mark.parametrize("data", ["data.csv", "data.parquet"])
def test_data_without_rows_gives_the_columns_without_rows(data):
    write(HEADER)
    DATA[:0].astype({"id": "string"}).to_parquet("data.parquet")
    assert command(f"predict model.onnx {data} -o out.csv --keep id")["rows"] == 0
    assert written_cells() == [["id", "label", *PROBABILITIES]]
    assert predicted(f"{data} --keep id").shape == (0, 5)


def with_probabilities(model):
    scores = model.predict_proba(ROWS)
    return np.column_stack([model.predict(ROWS), *(scores if isinstance(scores, list) else [scores])])


def predictions(model):
    return model.predict(ROWS)


A, B = TARGETS.T
TWO = np.c_[classes(A), 5 + classes(B, 3)]
OF_TWO = "label_0 label_1 probability_0_0 probability_0_1 probability_1_5 probability_1_6 probability_1_7"
KINDS = {
    "regressor": (lambda: lgbm().fit(ROWS, A), {}, "prediction", predictions),
    "two targets": (
        lambda: MultiOutputRegressor(lgbm()).fit(ROWS, TARGETS),
        {},
        "prediction_0 prediction_1",
        predictions,
    ),
    "named targets": (
        lambda: MultiOutput({"a": lgbm().fit(ROWS, A), "b": lgbm().fit(ROWS, B)}),
        {},
        "prediction_a prediction_b",
        predictions,
    ),
    "ZipMap and booleans": (
        lambda: CLASSIFIERS["lgbm"]().fit(ROWS, A > 0),
        {},
        "label probability_False probability_True",
        with_probabilities,
    ),
    "an output for each class, and leaves": (
        lambda: CLASSIFIERS["forest"]().fit(ROWS, classes(A) - 1),
        {"zipmap": "columns", "decision_leaf": True},
        "label probability_-1 probability_0",
        with_probabilities,
    ),
    "raw scores": (
        lambda: CLASSIFIERS["gb"]().fit(ROWS, classes(A, 3)),
        {"raw_scores": True},
        "label score_0 score_1 score_2",
        lambda model: np.c_[model.predict(ROWS), model.decision_function(ROWS)],
    ),
    "forest of two targets": (lambda: CLASSIFIERS["forest"]().fit(ROWS, TWO), TENSORS, OF_TWO, with_probabilities),
    "two classifiers": (
        lambda: MultiOutputClassifier(CLASSIFIERS["lgbm"]()).fit(ROWS, TWO),
        TENSORS,
        OF_TWO,
        with_probabilities,
    ),
    "multilabel": (
        lambda: CLASSIFIERS["xgb"]().fit(ROWS, TARGETS > 0),
        TENSORS,
        "label_0 label_1 probability_0 probability_1",
        with_probabilities,
    ),
    "no probabilities": (
        lambda: VotingClassifier([("a", CLASSIFIERS["forest"]())], flatten_transform=False).fit(ROWS, classes(A, 3)),
        TENSORS,
        "label",
        predictions,
    ),
    "outliers": (
        lambda: IsolationForest(n_estimators=5, random_state=0).fit(ROWS),
        {},
        "label score",
        lambda model: np.c_[model.predict(ROWS), model.decision_function(ROWS)],
    ),
    "skl2onnx's classifier": (
        lambda: LogisticRegression().fit(ROWS, 3 + classes(A)),
        {},
        "label probability_3 probability_4",
        with_probabilities,
    ),
    "skl2onnx's regressor": (
        lambda: LinearRegression().fit(ROWS, TARGETS),
        {},
        "prediction_0 prediction_1",
        predictions,
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_columns_of_each_kind_of_model(kind):
    fit, options, names, expected = KINDS[kind]
    model = fit()
    onnx.save(to_onnx(model, ROWS, options=options or None), "model.onnx")
    np.savetxt("data.csv", ROWS, delimiter=",")
    result = predicted()
    assert list(result) == names.split()
    np.testing.assert_allclose(result.astype(float), np.reshape(expected(model), result.shape), atol=1e-4)
    command("predict model.onnx data.csv -o out.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv", dtype=dict(result.dtypes)), result, rtol=1e-14, atol=0)


@pytest.mark.parametrize("data", ["data.csv", "data.parquet"])
def test_a_model_without_names_takes_the_columns_beside_the_kept_ones(data):
    model = lgbm().fit(ROWS, A)
    onnx.save(to_onnx(model, ROWS), "model.onnx")
    frame = pd.DataFrame(ROWS, columns=list("edcba"), index=np.arange(len(ROWS)) ** 2)
    frame.insert(2, "id", DATA.id[: len(ROWS)].tolist())
    frame.to_csv("data.csv", index=False)
    frame.to_parquet("data.parquet")
    result = predicted(f"{data} --keep id")
    assert result.id.tolist() == frame.id.tolist()
    np.testing.assert_allclose(result.prediction, model.predict(ROWS), atol=1e-5)
    assert "has 6 columns, and the model takes 5" in error_of(f"{data} -o out.csv")


@pytest.mark.parametrize(
    "text",
    [
        "1.5,,,,\n1,2,3,4,5\n1,2,3,4,5\n",
        "nan,nan,nan,nan,nan\n1,2,3,4,5\n1,2,3,4,5\n",
        "a,b,c,d,e\n" + "1,2,3,4,\n" * 3,
    ],
)
def test_missing_values_make_no_title_header_or_narrower_file(text):
    onnx.save(to_onnx(lgbm().fit(ROWS, A), ROWS), "model.onnx")
    write(text)
    assert len(predicted()) == 3


def test_a_bad_cell_is_named_by_the_header_if_the_model_has_no_names():
    onnx.save(to_onnx(lgbm().fit(ROWS, A), ROWS), "model.onnx")
    write("a,b,c,d,e\n1,2,x,4,5\n")
    assert "line 2, column 'c': 'x'" in error_of()


def test_a_frame_for_a_file_from_skl2onnx_alone():
    frame = X[["tier", "staff"]].astype({"tier": object}).rename(columns={"tier": "price tier"})
    model = make_pipeline(make_column_transformer((OneHotEncoder(), [0, 1])), LinearRegression()).fit(frame, Y)
    with uninstalled():
        onnx.save(to_onnx(model, frame), "model.onnx")
    write(frame[frame.columns[::-1]].to_csv(index=False))
    np.testing.assert_allclose(predicted().prediction, model.predict(frame), atol=1e-4)
    write("price tier,staff\nunseen,3\n")
    assert "line 2: The file fails on these rows" in error_of()


def hour_of(frame):
    return pd.DataFrame({"hour": frame["opened"].dt.hour})


def test_iso_dates_are_read_on_their_own_clock():
    frame = pd.DataFrame({"opened": pd.date_range("2024-03-30", periods=96, freq="h", tz="+05:30")})
    frame.loc[5, "opened"] = pd.NaT
    model = make_pipeline(FunctionTransformer(hour_of), lgbm()).fit(frame, frame.opened.dt.hour.fillna(50))
    onnx.save(to_onnx(model, frame), "model.onnx")
    frame.to_csv("data.csv")
    frame.to_parquet("data.parquet")
    for data in ("data.csv", "data.parquet"):
        np.testing.assert_allclose(predicted(data).prediction, model.predict(frame), rtol=1e-5)
    write("opened\n01/02/2024\n")
    assert "line 2, column 'opened': '01/02/2024' is not a date" in error_of()


def test_threads_change_neither_the_result_nor_the_fault_that_is_named(monkeypatch):
    lines = (HEADER + CLEAN.removeprefix(HEADER) * 3).splitlines(keepends=True)
    for line in (400, 650, 900):
        lines[line] = "x" + lines[line]
    lines[500] = ",,,,,\n"
    write("".join(lines))
    outcomes = []
    for threads in "14":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        summary = command("predict model.onnx data.csv -o out.csv --keep id --on-invalid nan")
        outcomes.append((summary, Path("out.csv").read_bytes(), error_of()))
    assert outcomes[0] == outcomes[1]
    assert (summary["rows_without_answer"], "line 401" in error_of()) == (3, True)


def test_the_threads_read_only_one_batch_each_ahead():
    taken = []
    for done in map_in_order(abs, (taken.append(i) or i for i in range(50)), threads=3):
        assert len(taken) <= done + 4
    assert done == 49


def test_ten_times_the_rows_take_no_more_memory(monkeypatch):
    """On one thread, because with more the peak depends on how their batches happen to overlap.

    A batch is large enough to send each distinct text once. onnxruntime 1.18 never frees a string that it is fed.
    """
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(scoring, "CELLS_PER_BATCH", 30_000)

    def peak(copies):
        write(HEADER + CLEAN.removeprefix(HEADER) * copies)
        tracemalloc.start()
        try:
            command("predict model.onnx data.csv -o out.csv --keep id")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # which imports what the command needs
    assert peak(240) < 1.2 * peak(24)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGHUP, 129)])
def test_a_terminal_shows_progress_and_a_signal_leaves_nothing_behind(number, status):
    write(HEADER + CLEAN.removeprefix(HEADER) * 2000)
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "skl2onnx_ext", "predict", "model.onnx", "data.csv", "-o", "out.csv"],
        stderr=terminal,
        env={**os.environ, "TERM": "xterm", "OMP_NUM_THREADS": "2"},
        start_new_session=True,
        preexec_fn=partial(signal.signal, number, signal.SIG_DFL),  # a job in the background may ignore it
    ) as process:
        os.close(terminal)  # so that reading fails if the command ends early
        shown = b""
        while b"%" not in shown and (more := os.read(screen, 4096)):
            shown += more
        os.killpg(process.pid, number)
    os.close(screen)
    assert b" rows" in shown
    assert process.returncode == status
    assert sorted(os.listdir()) == ["data.csv", "model.onnx"]


@pytest.mark.parametrize("layout", ["matrix", "flat"])
def test_the_commands_follow_a_file_with_another_layout_an_offset_and_contributions(layout):
    exposure = np.log(X.staff / 10)
    model = lgbm(objective="poisson").fit(X, np.exp(Y / 3), init_score=exposure)
    joblib.dump(model, "model.joblib")
    write(DATA.assign(exposure=exposure).to_csv(index=False))

    command(f"convert model.joblib --sample data.csv -o model.onnx --inputs {layout} --offset --contributions")
    assert command("verify model.joblib model.onnx data.csv")["ok"]
    result, shown = (
        predicted("data.csv --offset exposure --contributions"),
        CliRunner().invoke(main, "inspect model.onnx"),
    )

    want = model.predict(X, pred_contrib=True) + np.outer(exposure, np.eye(6)[-1])
    assert list(result) == ["prediction", *(f"contribution_{name}" for name in X), "base_value"]
    np.testing.assert_allclose(result, np.column_stack([np.exp(want.sum(axis=1)), want]), rtol=1e-5, atol=1e-6)
    assert "Contributions, in order" in shown.output
    assert ("Codes of 'town'" in shown.output) == (layout == "matrix")


def test_the_commands_give_reasons_and_tell_when_their_meaning_changes():
    model = make_pipeline(CLASSIFIERS["lgbm"]()).fit(X, classes(Y))
    joblib.dump(model, "model.joblib")
    write(DATA.to_csv(index=False))

    for name, toward in (("other", 1), ("model", 0)):
        flags = f"--reasons 3 --reasons-for {toward} --explain lgbmclassifier"
        command(f"convert model.joblib --sample data.csv -o {name}.onnx {flags}")
    result, values = predicted("data.csv --reasons 2"), model.predict(X, pred_contrib=True)[:, :-1]

    assert list(result)[-4:] == ["reason_1", "reason_1_value", "reason_2", "reason_2_value"]
    assert result.reason_1.fillna("").tolist() == np.where(values.min(1) < 0, X.columns[values.argmin(1)], "").tolist()
    np.testing.assert_allclose(result.reason_1_value, values.min(1).clip(max=0), atol=1e-5)
    assert "convert --reasons 4" in CliRunner().invoke(main, "predict model.onnx data.csv --reasons 4").output
    changed = CliRunner().invoke(main, "diff model.onnx other.onnx")
    assert changed.exit_code == 1 and "reasons for '1'" in " ".join(changed.output.split())
