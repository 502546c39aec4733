"""`predict` in a batch job: the formats of its data, its streams, and the rows that it sets aside."""

import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import parquet
from served_files import ORDERS, as_json, served
from skl2onnx import to_onnx
from sklearn.linear_model import Ridge
from support import lgbm, shops

from skl2onnx_ext.cli import main
from skl2onnx_ext.cli.predicting import scoring

DATA = pd.concat([pd.DataFrame({"id": [f"={i:03}" for i in ORDERS.index]}), ORDERS], axis=1)
CSV = DATA.to_csv(index=False, lineterminator="\n")
JSONL = "".join(json.dumps(each) + "\n" for each in as_json(DATA))
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scoring, "CELLS_PER_BATCH", 600)
    onnx.save(served("pipeline")[0], "model.onnx")


def command(line, status=0, stdin=None):
    result = CliRunner().invoke(main, [*line.split(), "--json"], input=stdin)
    assert result.exit_code == status, result.output
    assert "Unexpected" not in result.output
    return json.loads(result.stdout)


def assert_predicts(result, rejected=()):
    want = pd.DataFrame([each["probabilities"] for each in served("pipeline")[2]])
    want.iloc[list(rejected)] = np.nan
    np.testing.assert_allclose(result.filter(like="probability"), want, atol=1e-6)
    assert np.flatnonzero(result.label.isna()).tolist() == list(rejected)


def write_parts(folder):
    """As Spark does. The gaps of one part have no type."""
    Path(folder).mkdir()
    Path(folder, "_SUCCESS").touch()
    for i, rows in enumerate(np.array_split(DATA.index, 12)):
        DATA.loc[rows].astype({"plan": object if i else "category"}).to_parquet(
            f"{folder}/part-{i}.parquet", index=False
        )
        Path(folder, f".part-{i}.parquet.crc").write_bytes(b"crc")


def write_zstd(name):
    with pa.output_stream(name) as file:
        file.write(CSV.encode())


def without_nulls():
    return "".join(json.dumps({k: v for k, v in each.items() if v is not None}) + "\n" for each in as_json(DATA))


WRITERS = {
    **{f"rows.csv.{each}": lambda name: DATA.to_csv(name, index=False) for each in ("gz", "bz2", "xz", "zip")},
    "rows.csv.zst": write_zstd,
    "rows.jsonl": lambda name: Path(name).write_bytes(JSONL.replace("\n", "\r\n\n").encode("utf-8-sig")),
    "rows.jsonl.gz": lambda name: Path(name).write_bytes(gzip.compress(JSONL.encode())),
    "spark.json": lambda name: Path(name).write_text(without_nulls()),
    "list.json": lambda name: Path(name).write_text(json.dumps(as_json(DATA), indent=1)),
    "parts": write_parts,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_models_result(name):
    WRITERS[name](name)
    command(f"predict model.onnx {name} -o out.parquet --keep id")
    assert_predicts(result := pd.read_parquet("out.parquet"))
    assert result.id.tolist() == DATA.id.tolist()


def test_the_folders_of_a_partitioned_table_give_their_values():
    columns = ["plan", "town", "count", "is_gift"]
    parquet.write_to_dataset(pa.Table.from_pandas(DATA, preserve_index=False), "table", partition_cols=columns)
    command("predict model.onnx table -o out.parquet --keep id --keep plan")
    assert_predicts(result := pd.read_parquet("out.parquet").sort_values("id"))
    assert result.plan.tolist() == DATA.plan.tolist()
    assert "would be read as a part" in command("predict model.onnx table -o table/out.parquet", 2)["error"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("rows.csv.gz", gzip.compress(CSV.encode())[:-99], "Cannot read rows.csv.gz: Compressed file ended"),
        ("rows.csv.zst", b"plain", "Cannot read rows.csv.zst"),
        ("rows.jsonl", b"", "rows.jsonl is empty"),
        ("rows.jsonl", JSONL.encode() + b"{", "rows.jsonl, line 201: it is not JSON"),
        ("rows.jsonl", JSONL.replace('"plan"', '"p"').encode(), "one column named 'plan'"),
        ("rows.jsonl", DATA.assign(placed=0).to_json(orient="records", lines=True).encode(), "in which time zone"),
        ("parts/README", b"text", "Cannot read parts/README as Parquet"),
        ("parts/_SUCCESS", b"", "has no Parquet files"),
        ("parts/_delta_log", b"", "is a Delta table"),
    ],
    ids=lambda each: each[:25] if isinstance(each, str) else "",
)
def test_what_cannot_be_read_is_named(name, content, words):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    assert words in command(f"predict model.onnx {Path(name).parts[0]} -o out.csv", 2)["error"]
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("content", [CSV, JSONL, DATA.to_parquet()], ids=["csv", "jsonl", "parquet"])
def test_standard_output_holds_only_the_table(content):
    result = CliRunner().invoke(main, ["predict", "model.onnx", "-", "--keep", "id", "--json"], input=content)
    assert result.stdout_bytes.startswith(b'"id","label"') and json.loads(result.stderr)["rows"] == len(DATA)
    assert_predicts(pd.read_csv(io.StringIO(result.stdout)))


@slow
def test_a_real_pipe_whose_reader_leaves_early():
    words = [sys.executable, "-m", "skl2onnx_ext", "predict", str(Path("model.onnx").resolve()), "-"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write((CSV + CSV.partition("\n")[2] * 100).encode())
        process.stdin.close()
        assert process.stdout.readline().startswith(b'"label"')
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ids_are_escaped_unless_the_flag_says_otherwise():
    for flag, prefix in (("", "'"), ("--unescaped", "")):
        command(f"predict model.onnx - -o out.csv.gz --keep id {flag}", stdin=CSV)
        assert pd.read_csv("out.csv.gz").id.tolist() == (prefix + DATA.id).tolist()


def with_cell(line, column, text):
    cells = line.split(",")
    cells[DATA.columns.get_loc(column)] = text
    return ",".join(cells)


BAD_LINES = {
    0: (lambda line: with_cell(line, "unit price", "12 kr"), "column 'unit price': '12 kr' is not a plain number"),
    3: (lambda line: with_cell(line, "count", ""), "column 'count': '' does not fit"),
    4: (lambda line: with_cell(line, "plan", "gold"), "column 'plan' holds a category that OneHotEncoder has not"),
    5: (lambda line: line + ",more", "10 cells where 9 are expected"),
    6: (lambda line: line[:12], "cells where 9 are expected"),
    7: (lambda line: with_cell(line, "placed", "2024-02-30"), "column 'placed': '2024-02-30' is not a date"),
    8: (lambda line: with_cell(line, "placed", "2024-02-03T10:00Z"), "holds '2024-02-03T10:00Z', in another time zone"),
    9: (lambda line: with_cell(line, "placed", "2024-02-04T10:00Z"), "holds '2024-02-04T10:00Z', in another time zone"),
    70: (lambda line: with_cell(line, "town", '"Oslo'), "Check its quotes"),
    160: (lambda line: with_cell(line, "town", '"Os"lo'), "Check its quotes"),
    199: (lambda line: with_cell(line, "town", '"cut off'), "Check its quotes"),
}


@pytest.mark.parametrize("kind", ["pipeline", pytest.param("matrix", marks=slow)])
def test_each_bad_row_keeps_its_place_and_gets_its_own_cause(kind):
    onnx.save(served(kind)[0], "model.onnx")
    header, *lines = CSV.splitlines()
    for row, (change, _) in BAD_LINES.items():
        lines[row] = change(lines[row])
    Path("rows.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
    report = command("predict model.onnx rows.csv -o out.csv --keep id --unescaped --rejects bad.csv")
    assert_predicts(result := pd.read_csv("out.csv"), BAD_LINES)
    bad = pd.read_csv("bad.csv")
    assert report["rows_without_answer"] == len(BAD_LINES)
    assert (bad.row - 1).tolist() == (bad.line - 2).tolist() == list(BAD_LINES)
    assert all(words in cause for (_, words), cause in zip(BAD_LINES.values(), bad.cause, strict=True)), bad.cause
    assert result.id[:70].tolist() == DATA.id[:70].tolist() and (bad.id[2], bad.plan[2]) == ("=004", "gold")
    assert "--rejects FILE" in command("predict model.onnx rows.csv -o out.csv", 2)["error"]


def test_bad_lines_of_json():
    rows = as_json(DATA)
    changes = {
        1: {"count": "two"},
        2: {"town": ["Oslo"]},
        3: {"plan": "gold"},
        4: {"town": "\ud800"},
        5: {"count": 0.5},
    }
    lines = [json.dumps(row | changes.get(i, {})).encode() for i, row in enumerate(rows)]
    lines[0], lines[6], lines[7], lines[8] = lines[0][:-9], b"[1]", b"\xff", b"[" * 100_000
    Path("rows.jsonl").write_bytes(b"\n".join(lines))
    command("predict model.onnx rows.jsonl -o out.csv --rejects bad.csv")
    assert_predicts(pd.read_csv("out.csv"), range(9))
    words = ["not JSON", "'two'", "holds a list", "category", "surrogate", "0.5", "not an object", "utf-8", "nested"]
    assert all(each in cause for each, cause in zip(words, pd.read_csv("bad.csv").cause, strict=True))


def test_json_gets_notes_on_absent_keys_and_misspelled_categories():
    notes = command("predict model.onnx - -o out.csv", stdin=without_nulls().replace('"Oslo"', '"oslo "'))["notes"]
    assert any("'oslo ' is not the model's category 'Oslo'" in each for each in notes)
    assert "Some rows lack the key 'town', which was read as null there." in notes


def test_without_bad_rows_the_list_has_only_its_header():
    DATA.assign(cause=1).to_parquet("rows.parquet")
    command("predict model.onnx rows.parquet -o out.csv --keep cause --rejects bad.csv")
    assert pd.read_csv("bad.csv").shape[0] == 0
    assert pd.read_csv("bad.csv").columns[:4].tolist() == ["row", "cause", "cause_in", "unit price"]
    assert "of its own" in command("predict model.onnx rows.parquet -o out.csv --rejects out.csv", 2)["error"]


@slow
@pytest.mark.parametrize("options", [{}, {"on_invalid": "nan"}])
def test_the_cause_names_one_of_many_columns_without_names(options):
    X = np.random.default_rng(0).normal(size=(50, 40))
    onnx.save(to_onnx(Ridge().fit(X, X[:, 0]), X[:1], options=options or None), "model.onnx")
    X[[2, 5], [37, 1]] = np.nan
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, X.tolist())))
    command("predict model.onnx rows.jsonl -o out.csv --rejects bad.csv")
    words = ["no answer"] * 2 if options else ["column '37'", "column '1'"]
    assert all(each in cause for each, cause in zip(words, pd.read_csv("bad.csv").cause, strict=True))


def approve(loan):
    if loan["terms"]["months"] <= 0:
        raise ValueError("no term")
    return loan["amount"] / loan["terms"]["months"] < 10


@slow
def test_a_function_whose_results_cannot_show_a_rejection():
    rows = [{"amount": amount, "terms": {"months": months}} for amount, months in ((50, 10), (500, 10), (50, 0))]
    onnx.save(to_onnx(approve, rows[0]), "model.onnx")
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, [*rows, {"amount": 1}])))
    command("predict model.onnx rows.jsonl -o out.parquet --rejects bad.csv")
    assert parquet.read_table("out.parquet")["prediction"].to_pylist() == [True, False, None, None]
    assert "no key 'terms'" in pd.read_csv("bad.csv").cause[1]


@slow
def test_a_functions_missing_result_is_no_rejection():
    onnx.save(to_onnx(lambda loan: loan["amount"] * 2, {"amount": 1.5}), "model.onnx")
    assert (
        command("predict model.onnx - -o out.csv --rejects bad.csv", stdin='{"amount": NaN}')["rows_without_answer"]
        == 0
    )


@slow
@pytest.mark.parametrize("name", ["rows.csv.gz", "rows.jsonl", "table", "-"])
def test_convert_and_verify_take_the_same_data(name):
    X, y = shops(missing=0.1)
    joblib.dump(lgbm().fit(X, y), "model.joblib")
    X.to_csv("rows.csv.gz", index=False)
    X.to_json("rows.jsonl", orient="records", lines=True)
    X.to_parquet("table", partition_cols=["tier", "open late"])
    for line in (f"convert model.joblib --sample {name} -o new.onnx", f"verify model.joblib new.onnx {name}"):
        assert command(line, stdin=X.to_csv(index=False))["ok"]
