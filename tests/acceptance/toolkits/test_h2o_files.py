"""MOJOs that `make_mojos.py` has saved. These tests need neither H2O nor Java."""

import json
import re
import struct
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from damaged_files import damaged, export_or_refusal
from hypothesis import given
from hypothesis import strategies as st
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import DoubleTensorType
from support import TENSORS, keep_for_replay, needs_accelerator, operators, run

from skl2onnx_ext import ExportError, InputError, RejectedRowError, load, verify
from skl2onnx_ext.cli import main

FOLDER = Path(__file__).parent / "mojos"
NAMES = sorted(path.stem for path in FOLDER.glob("*.zip"))
ROWS = pd.read_csv(FOLDER / "rows.csv", float_precision="round_trip")


def exported(name, X=ROWS, **options):
    return to_onnx(FOLDER / f"{name}.zip", X[:1], options=options or None)


def of_h2o(name):
    return ROWS.filter(regex=f"^{name}:")


def assert_as_h2o(name, onx, X=ROWS):
    predictor, want = load(onx), of_h2o(name).to_numpy()
    *labels, scores = predictor.run(X, outputs=predictor.main_outputs).values()
    np.testing.assert_allclose(scores, want[:, len(labels) :].astype(float), atol=1e-5)
    assert not labels or labels[0].ravel().tolist() == want[:, 0].tolist()


@pytest.mark.parametrize("name", NAMES)
def test_a_mojo_predicts_as_h2o(name):
    keep_for_replay(onx := exported(name), ROWS)
    assert_as_h2o(name, onx)


@pytest.mark.parametrize("name", ["gbm", "stack"])
@pytest.mark.parametrize(
    "options", [{"precision": "double"}, {"precision": "float"}, {"inputs": "matrix"}, {"inputs": "flat"}], ids=str
)
def test_options(name, options):
    assert_as_h2o(name, exported(name, **options, **TENSORS))


@needs_accelerator
@pytest.mark.parametrize("name", ["gbm", "xgboost"])
def test_the_accelerator_runs_its_trees(name):
    assert load(exported(name)).is_accelerated
    assert_as_h2o(name, onx := exported(name, trees="accelerated"))
    assert onx.functions


def test_trees_as_tensors():
    assert_as_h2o("xgboost", onx := exported("xgboost", trees="tensor", inputs="matrix"))
    assert "TreeEnsembleRegressor" not in operators(onx)


def test_contributions_add_up_to_the_prediction():
    values = run(exported("xgboost", contributions=True), ROWS)[-1]
    np.testing.assert_allclose(values.sum(axis=1), of_h2o("xgboost").iloc[:, 0], atol=1e-5)


def test_columns_are_found_by_name_and_only_those_become_inputs():
    onx = exported("glm", ROWS.iloc[:, ::-1])
    assert [each.name for each in onx.graph.input] == ["visits", "age"]
    assert_as_h2o("glm", onx)
    with pytest.raises(InputError, match="column 'years'"):
        exported("gbm", ROWS.drop(columns="years"))


def test_initial_types_in_place_of_a_sample():
    onx = convert_sklearn(str(FOLDER / "glm.zip"), initial_types=[("X", DoubleTensorType([None, None]))])
    assert_as_h2o("glm", onx, ROWS[["age", "visits"]].to_numpy())


def test_only_a_model_of_numbers_takes_an_array():
    X = ROWS[["age", "visits"]].to_numpy()
    assert_as_h2o("glm", exported("glm", X), X)
    with pytest.raises(InputError, match="finds its columns by name"):
        exported("xgboost", np.zeros((1, 7)))


@pytest.mark.parametrize("dtypes", [{"shop": str, "member": str}, {"shop": float, "town": "category", "age": int}])
def test_a_level_is_matched_in_any_dtype(dtypes):
    X = ROWS.astype(dtypes)
    assert_as_h2o("deep", exported("deep", X), X)


@pytest.mark.parametrize(("name", "column", "value"), [("gbm", "years", np.nan), ("deep", "age", np.inf)])
def test_a_row_that_has_no_prediction_is_rejected(name, column, value):
    with pytest.raises(RejectedRowError, match=column):
        load(exported(name)).predict(ROWS.assign(**{column: value}))


@pytest.mark.parametrize(
    ("name", "columns"), [("gbm", [0]), ("gbm", [2]), ("gbm", [0, 2]), ("gbm", [1, 2]), ("drf", [0, 1, 2, 3])]
)
def test_verify_takes_expected_predictions(name, columns):
    path, onx, expected = FOLDER / f"{name}.zip", exported(name), of_h2o(name).iloc[:, columns]

    right, wrong = (verify(path, onx, ROWS, made_up_rows=False, expected=each) for each in (expected, expected[::-1]))

    assert right.ok
    assert "own reading of the MOJO" in str(right)
    assert wrong.rows_differing
    assert "differs from the expected prediction" in str(wrong)


def test_expected_predictions_must_suit_the_file():
    for expected, words in ((ROWS.age[:3], "3 expected predictions for 40 rows"), (ROWS[["age", "visits"]], "2 col")):
        with pytest.raises(InputError, match=words):
            verify(FOLDER / "glm.zip", exported("glm"), ROWS, made_up_rows=False, expected=expected)


def test_the_command_line_knows_a_mojo_by_its_content(tmp_path):
    def command(*words):
        return json.loads(CliRunner().invoke(main, [*map(str, words), "--json"]).stdout)

    zipfile.ZipFile(FOLDER / "isolation.zip").extractall(model := tmp_path / "unpacked")
    ROWS.to_parquet(tmp_path / "rows")
    ROWS.to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)

    assert command("convert", model, "--sample", FOLDER / "rows.csv", "-o", out := tmp_path / "out.onnx")["ok"]
    for rows in (tmp_path / "rows", tmp_path / "rows.csv"):
        assert command("verify", model, out, rows, "--expected=isolation:predict", "--expected=isolation:score")["ok"]
    assert command("verify", model, out, rows, "--expected=years")["rows_differing"]
    assert "'nothing'" in command("verify", model, out, rows, "--expected=nothing")["error"]


def entries_of(name):
    with zipfile.ZipFile(FOLDER / f"{name}.zip") as archive:
        return {each: archive.read(each) for each in archive.namelist()}


def zipped(path, entries):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


TREE = "trees/t00_000.bin"


@pytest.mark.parametrize(
    ("name", "entry", "pattern", "replacement", "words"),
    [
        ("gbm", "model.ini", rb"mojo_version = 1.40", b"mojo_version = 1.50", "MOJO version 1.50"),
        ("gbm", "model.ini", rb"init_f", b"bend = 2\ninit_f", "setting 'bend'"),
        ("gbm", "model.ini", rb"= bernoulli", b"= cauchy", "distribution 'cauchy'"),
        ("gbm", "model.ini", rb"n_trees = 3", b"n_trees = 2000000000", "no entry 'trees/t00_003.bin'"),
        ("gbm", "model.ini", rb"n_trees = 3", b"n_trees = 2", "another number of trees"),
        ("gbm", "model.ini", rb"\[domains\].*", b"", "lacks a section"),
        ("gbm", "model.ini", rb"3.46.0.7(.*)offset_column = years", rb"3.24.0.1\1", "is an offset, if any"),
        ("gbm", "domains/d000.txt", rb"town 1\n", b"", "does not have"),
        ("gbm", TREE, rb"..\Z", b"", "truncated"),
        ("gbm", TREE, rb"\A(.)..", b"\\1\x90\x01", "column or a direction that does not exist"),
        ("xgboost", "boosterBytes", rb"(?<=.{700}).*", b"", "truncated"),
        ("xgboost", "boosterBytes", re.escape(struct.pack("<iii", -1, 1, 2)), struct.pack("<iii", -1, 0, 2), "cycle"),
        ("glm", "model.ini", rb"beta = \[", b"beta = [1, ", "'beta' is not 3 finite numbers"),
        ("stack", "model.ini", rb"submodel_dir_1 = \S+", b"submodel_dir_1 =", "algo 'stackedensemble'"),
    ],
)
def test_a_damaged_mojo_is_refused(tmp_path, name, entry, pattern, replacement, words):
    entries = entries_of(name)
    entries[entry] = re.sub(pattern, replacement, entries[entry], count=1, flags=re.DOTALL)
    with pytest.raises(ExportError, match=words):
        to_onnx(zipped(tmp_path / "m.zip", entries), ROWS[:1])


@given(st.sampled_from(NAMES), st.data())
def test_any_damage_gives_a_checked_file_or_a_refusal(tmp_path, name, data):
    entries = entries_of(name)
    entry = data.draw(st.sampled_from(sorted(entries)))
    entries[entry] = data.draw(damaged(entries[entry]))
    assert export_or_refusal(zipped(tmp_path / "m.zip", entries), ROWS[:1])
