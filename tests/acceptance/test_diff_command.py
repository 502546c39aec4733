import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from click.testing import CliRunner
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import CLASSIFIERS, TENSORS, classes, lgbm, shops

from skl2onnx_ext import MultiOutput
from skl2onnx_ext.cli import main

X, Y = shops()
LABELS = np.array(["$low$", "mid", "top"])[classes(Y, 3)]
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def regressor(frame=X, **options):
    return to_onnx(lgbm().fit(frame, Y[frame.index]), frame, options=options or None)


def classifier(labels=LABELS, **options):
    return to_onnx(CLASSIFIERS["lgbm"]().fit(X, labels), X, options={**TENSORS, **options})


def one_hot(frame=X, final=None, unknown="error"):
    frame = frame.astype({"town": object, "tier": object})
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown=unknown), ["town", "tier"]), remainder="passthrough"
    )
    return to_onnx(make_pipeline(columns, final or lgbm()).fit(frame, Y[frame.index]), frame)


def dated(zone):
    frame = pd.DataFrame({"opened": pd.date_range("2024-01-01", periods=len(X), freq="h", tz=zone)})
    hours = FunctionTransformer(lambda rows: rows["opened"].dt.hour.to_frame())
    return to_onnx(make_pipeline(hours, lgbm()).fit(frame, Y), frame)


def targets(*names):
    return to_onnx(MultiOutput({name: lgbm().fit(X, Y) for name in names}), X)


def with_town(name):
    town = X.town.astype(object).mask(X.index % 8 == 0, name)
    return X.assign(town=town.astype("category"))


def without_a_town():
    rows = X[X.town != "town 3"]
    return rows.assign(town=rows.town.cat.remove_unused_categories())


def diff(old, new, words="", status=0):
    onnx.save(old, "old.onnx")
    onnx.save(new, "new.onnx")
    line = ["diff", "old.onnx", "new.onnx", *words.split()]
    shown, result = (CliRunner().invoke(main, each) for each in (line, [*line, "--json"]))
    assert shown.exit_code == result.exit_code == status, shown.output
    assert "Unexpected" not in shown.output
    return json.loads(result.stdout, parse_constant=pytest.fail), shown.output


MATRIX = {"inputs": "matrix"}
BREAKING = {
    "a gap in integers": (regressor, lambda: regressor(X.assign(staff=X.staff.mask(X.index == 3))), "input", "staff"),
    "a new column": (regressor, lambda: regressor(X.assign(extra=Y)), "input", "extra"),
    "a lost column": (regressor, lambda: regressor(X.drop(columns="staff")), "input", "staff"),
    "another order": (regressor, lambda: regressor(X.iloc[:, ::-1]), "column", None),
    "shifted codes": (lambda: regressor(**MATRIX), lambda: regressor(with_town("A"), **MATRIX), "codes", "town"),
    "a lost category": (one_hot, lambda: one_hot(without_a_town()), "rejections", "town"),
    "a stricter encoder": (lambda: one_hot(unknown="ignore"), one_hot, "rejections", "town"),
    "no more gaps": (one_hot, lambda: one_hot(final=Ridge()), "rejections", "unit price"),
    "another zone": (lambda: dated("UTC"), lambda: dated("Europe/Oslo"), "column", "opened"),
    "another class": (classifier, lambda: classifier(np.where(LABELS == "mid", "zed", LABELS)), "classes", None),
    "booleans": (lambda: classifier(classes(Y)), lambda: classifier(classes(Y) > 0), "classes", None),
    "raw scores": (classifier, lambda: classifier(raw_scores=True), "output", None),
    "a ZipMap": (classifier, lambda: classifier(zipmap=True), "output", "label"),
    "swapped targets": (lambda: targets("a", "b"), lambda: targets("b", "a"), "output", None),
    "a lost output": (lambda: regressor(contributions=True), regressor, "output", "contributions"),
}
HARMLESS = {
    "fewer rows": (regressor, lambda: regressor(X[50:]), []),
    "a new category": (regressor, lambda: regressor(with_town("A")), ["categories"]),
    "a last code": (lambda: regressor(**MATRIX), lambda: regressor(with_town("z"), **MATRIX), ["codes", "categories"]),
    "an ignored category": (
        lambda: one_hot(unknown="ignore"),
        lambda: one_hot(without_a_town(), unknown="ignore"),
        ["categories"],
    ),
    "a last output": (regressor, lambda: regressor(contributions=True), ["output"]),
}


def first_is_quick(cases):
    return [pytest.param(name, marks=[slow] * bool(i)) for i, name in enumerate(cases)]


@pytest.mark.parametrize("case", first_is_quick(BREAKING))
def test_a_change_that_breaks_a_caller_fails(case):
    old, new, kind, name = BREAKING[case]
    report, shown = diff(old(), new(), status=1)
    assert (kind, name) in [(each["kind"], each["name"]) for each in report["changes"] if each["breaks"]]
    assert "BREAKS" in shown


@pytest.mark.parametrize("case", first_is_quick(HARMLESS))
def test_other_changes_are_only_listed(case):
    old, new, kinds = HARMLESS[case]
    assert [each["kind"] for each in diff(old(), new())[0]["changes"]] == kinds


def test_the_moves_are_those_of_the_python_models():
    old, new = (CLASSIFIERS["lgbm"]().fit(X[rows], LABELS[rows]) for rows in (slice(200), slice(150, None)))
    X.assign(id=X.index + 100).to_csv("rows.csv", index=False)
    files = (to_onnx(each, X, options={"precision": "double", **TENSORS}) for each in (old, new))
    data = diff(*files, "rows.csv --keep id")[0]["data"]
    moves = new.predict_proba(X) - old.predict_proba(X)
    want = [moves[:, 2].mean(), *np.quantile(np.abs(moves[:, 2]), [0.5, 0.9, 0.99, 1]), 0]
    np.testing.assert_allclose(list(data["moves"]["probability_top"].values()), want, atol=1e-12)
    assert data["flips"]["label"]["count"] == (old.predict(X) != new.predict(X)).sum() > 0
    most = data["moved_most"][0]
    assert abs(most["new"] - most["old"]) == pytest.approx(np.abs(moves).max())
    assert np.abs(moves[most["row"] - 1]).max() == np.abs(moves).max()
    assert (most["place"], most["kept"]) == (f"line {most['row'] + 1}", {"id": str(most["row"] + 99)})


@slow
def test_rows_that_only_the_old_file_answers_are_counted():
    X.to_parquet("rows.parquet")
    report, shown = diff(one_hot(), one_hot(without_a_town()), "rows.parquet", 1)
    lost = report["data"]["unanswered_by_new"]
    assert (lost["count"], lost["first"]["row"]) == ((X.town == "town 3").sum(), (X.town == "town 3").argmax() + 1)
    assert "'town' holds a category" in lost["first"]["cause"]
    assert "now rejects 'town 3'" in shown


@slow
def test_data_that_fits_one_file_does_not_hide_the_changes():
    X.to_csv("rows.csv", index=False)
    report, _ = diff(regressor(), regressor(X.assign(extra=Y)), "rows.csv", 1)
    assert report["data"] is None and "'extra'" in report["notes"][0]
    X[["town"]].to_csv("rows.csv", index=False)
    assert "must have a header" in diff(regressor(), regressor(X.assign(extra=Y)), "rows.csv", 2)[0]["error"]


@slow
def test_two_scoring_functions():
    def decide(limit):
        return lambda shop: {"points": shop["staff"] * limit, "is_large": shop["staff"] > limit}

    rows = [{"staff": each} for each in range(10)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = diff(to_onnx(decide(3), rows[0]), to_onnx(decide(5), rows[0]), "rows.jsonl")[0]["data"]
    assert data["flips"] == {"is_large": {"count": 2, "most_common": [{"old": True, "new": False, "count": 2}]}}
    assert data["moves"]["points"]["max"] == 18


@slow
@pytest.mark.parametrize("name", ["moves.png", "moves.svg"])
def test_the_plot_is_written(name):
    pytest.importorskip("matplotlib")
    X.to_csv("rows.csv", index=False)
    assert diff(classifier(), classifier(np.roll(LABELS, 1)), f"rows.csv --plot {name}")[0]["plot"] == name
    assert Path(name).read_bytes().startswith((b"\x89PNG", b"<?xml"))
    assert "Give DATA" in diff(classifier(), classifier(), f"--plot {name}", 2)[0]["error"]


@slow
def test_the_files_of_earlier_releases_equal_themselves():
    for file in (Path(__file__).parents[1] / "released").glob("*/*.onnx"):
        assert diff(onnx.load(file), onnx.load(file))[0]["changes"] == []
