"""Serving imports no training library, no layer of the compiler, and no table library but the caller's."""

import json
import os
import pickle
import re
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from onnx import TensorProto, helper
from skl2onnx import to_onnx
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import CLASSIFIERS, TENSORS, classes, lgbm, numbers, shops

from skl2onnx_ext import InputError, feeds, load
from skl2onnx_ext.onnx_utils import metadata

X, Y = shops(missing=0.1)
X["opened"] = pd.date_range("2024-03-30", periods=len(X), freq="7h", tz="Europe/Oslo").where(X.staff > 2)
PLAIN = X.drop(columns="opened")
HEAVY = {"sklearn", "scipy", "skl2onnx", "pandas", "lightgbm"}
LIGHT_LAYERS = {"serving", "accelerating", "onnx_utils", "utils", "errors"}
READ = {
    "record": "json.load(open('rows.json'))[0]",
    "records": "json.load(open('rows.json'))",
    "array": "numpy.array([[row[name] for name in names] for row in json.load(open('rows.json'))], object)",
    "pyarrow": "__import__('pyarrow.parquet').parquet.ParquetFile('rows.parquet').read()",
    "polars": "__import__('polars').read_parquet('rows.parquet')",
}


def with_hour(frame):
    return frame.drop(columns="opened").assign(hour=frame["opened"].dt.hour)


def one_node(node, element, outputs=None):
    """A file as another converter would write it."""
    graph = helper.make_graph(
        [node],
        "other",
        [helper.make_tensor_value_info("staff", element, [None, 1])],
        [helper.make_tensor_value_info(name, kind, None) for name, kind in (outputs or {"same": element}).items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets)


def identity(element):
    return one_node(helper.make_node("Identity", ["staff"], ["same"]), element)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    regressor, classifier = lgbm().fit(PLAIN, Y), CLASSIFIERS["lgbm"]().fit(PLAIN, classes(Y))
    dated = make_pipeline(FunctionTransformer(with_hour), lgbm()).fit(X, Y + X.opened.dt.hour.fillna(0))
    jobs = {
        "text": (regressor, PLAIN, {}),
        "zipmap": (classifier, PLAIN, {}),
        "tensors": (classifier, PLAIN, TENSORS),
        "dates": (dated, X, {}),
        "matrix": (regressor, PLAIN, {"inputs": "matrix"}),
        "contributions": (regressor, PLAIN, {"contributions": True}),
        "offset": (regressor, PLAIN, {"offset": True}),
        "accelerated": (regressor, PLAIN, {"trees": "accelerated"}),
    }
    for name, (model, rows, options) in jobs.items():
        onnx.save(to_onnx(model, rows, options=options or None), folder / f"{name}.onnx")
    (folder / "expected.pickle").write_bytes(pickle.dumps({name: job[0].predict(job[1]) for name, job in jobs.items()}))
    text_dates = X.assign(opened=[None if pd.isna(each) else each.isoformat() for each in X.opened])
    (folder / "rows.json").write_text(json.dumps(text_dates.astype(object).where(X.notna(), None).to_dict("records")))
    X.assign(zero=0).to_parquet(folder / "rows.parquet")
    X.assign(zero=0).to_csv(folder / "rows.csv", index=False)
    X.staff.to_csv(folder / "staff.csv", index=False)
    linear = helper.make_node(
        "LinearClassifier",
        ["staff"],
        ["label", "scores"],
        domain="ai.onnx.ml",
        classlabels_strings=["few", "many"],
        coefficients=[-1.0, 1.0],
        intercepts=[5.5, -5.5],
    )
    outputs = {"label": TensorProto.STRING, "scores": TensorProto.FLOAT}
    onnx.save(one_node(linear, TensorProto.FLOAT, outputs), folder / "other.onnx")
    onnx.save(identity(TensorProto.FLOAT), folder / "identity.onnx")
    return folder


def imported_by(code, folder):
    """The packages and our layers that a new process has imported after `code`."""
    script = f"import json, pickle, sys, numpy, skl2onnx_ext\n{code}\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    modules = [name.split(".") for name in done.stdout.splitlines()[-1].split()]
    return {parts[0] for parts in modules}, {parts[1] for parts in modules if parts[0] == "skl2onnx_ext" and parts[1:]}


@pytest.mark.parametrize("container", READ)
def test_every_kind_of_file_answers_without_the_heavy_libraries(folder, container):
    if container == "polars":
        pytest.importorskip("polars")
    code = f"""
for name, want in pickle.load(open('expected.pickle', 'rb')).items():
    predictor = pickle.loads(pickle.dumps(skl2onnx_ext.load(name + '.onnx')))
    names = predictor.signature.column_names
    rows = {READ[container]}
    offset = None if name != 'offset' else rows['zero'] if hasattr(rows, 'columns') else 0
    got = predictor.predict(rows, offset=offset)
    assert len(got) == {1 if container == "record" else len(X)} and predictor.run(rows, offset=offset)
    if name != 'offset':
        numpy.testing.assert_allclose(got, want[: len(got)], atol=1e-4)
assert skl2onnx_ext.load('other.onnx').classes_.tolist() == ['few', 'many']
assert skl2onnx_ext.load('other.onnx').predict([[3], [9]]).tolist() == ['few', 'many']
"""
    packages, layers = imported_by(code, folder)
    assert not packages & {*HEAVY, "pyarrow", "polars"} - {container}
    assert layers <= LIGHT_LAYERS


def test_a_file_that_runs_as_it_is_does_not_import_onnx(folder):
    code = f"""
for name in 'text', 'tensors', 'dates', 'matrix', 'accelerated':
    skl2onnx_ext.load(name + '.onnx', accelerate=False).predict({READ["record"]})
skl2onnx_ext.load('identity.onnx').predict([[1.0]])
"""
    assert not imported_by(code, folder)[0] & {"onnx", "google"}


def test_a_name_of_the_compiler_says_what_to_install(folder):
    script = "import sys; sys.modules['skl2onnx'] = sys.modules['pandas'] = None; from skl2onnx_ext import verify"
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, check=False)
    assert "Install skl2onnx-ext in its place" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("absent", ["click", "pandas"])
def test_the_command_line_says_what_to_install(folder, absent):
    (folder / f"without_{absent}").mkdir()
    (folder / f"without_{absent}" / "sitecustomize.py").write_text(f"import sys; sys.modules[{absent!r}] = None")
    path = os.pathsep.join([str(folder / f"without_{absent}"), *sys.path])
    words = [sys.executable, "-m", "skl2onnx_ext", "convert", "model.pkl", "--sample", "rows.csv", "-o", "out.onnx"]
    done = subprocess.run(words, cwd=folder, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 2
    assert re.fullmatch(f"Error: .* needs the package '{absent}'.* Install skl2onnx-ext in its place.*\n", done.stderr)


NAN, NOON = np.nan, 1_704_110_400_000
COLUMNS = {
    "integers with a null": (pa.array([9, 1, None], pa.int8()), [1, NAN], ["1", ""]),
    "booleans with a null": (pa.array([False, True, None]), [1, NAN], ["True", ""]),
    "float32": (pa.array([9, 0.5, NAN], pa.float32()), [0.5, NAN], ["0.5", ""]),
    "decimals": (pa.array([Decimal(9), Decimal("1.5"), None]), [1.5, NAN], ["1.5", ""]),
    "only nulls": (pa.nulls(3), [NAN, NAN], ["", ""]),
    "coded numbers": (pa.array([9, 7, None]).dictionary_encode(), [7, NAN], ["7", ""]),
    "coded text": (pa.array(["x", "Ä", None]).dictionary_encode(), None, ["Ä", ""]),
    "large text": (pa.array(["x", "Ä", None], pa.large_string()), None, ["Ä", ""]),
    "days": (pa.array([None, date(1970, 1, 2), None]), [86_400_000, NAN], None),
    "durations": (pa.array([None, timedelta(seconds=1.5), None]), [1500, NAN], None),
    "times": (pa.array([None, datetime(2024, 1, 1, 12), None]), [NOON, NAN], None),
    "a named zone": (pa.array([0, NOON, None], pa.timestamp("ms", "Europe/Oslo")), [NOON + 3_600_000, NAN], None),
    "a fixed offset": (pa.array([0, NOON, None], pa.timestamp("ms", "-03:00")), [NOON - 10_800_000, NAN], None),
}


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
@pytest.mark.parametrize("kind", COLUMNS)
def test_each_type_of_column_in_a_slice_of_several_chunks(kind, library):
    column, as_numbers, as_text = COLUMNS[kind]
    table = pa.table({"staff": pa.chunked_array([column[:2], column[2:]])})
    table = pytest.importorskip("polars").from_arrow(table) if library == "polars" else table
    for element, want in ((TensorProto.DOUBLE, as_numbers), (TensorProto.STRING, as_text)):
        if want is not None:
            np.testing.assert_array_equal(feeds(identity(element), table[1:])["staff"][:, 0], want)
            np.testing.assert_array_equal(feeds(identity(element), table[1:2])["staff"][:, 0], want[:1])
            assert feeds(identity(element), table[:0])["staff"].shape == (0, 1)


def test_external_data_is_read_from_beside_the_file(tmp_path):
    rows, y = numbers()
    model = lgbm().fit(rows, y)
    onx = to_onnx(model, rows, options={"trees": "tensor"})
    onnx.save(onx, tmp_path / "model.onnx", save_as_external_data=True, location="weights", size_threshold=64)
    predictor = load(tmp_path / "model.onnx")
    (tmp_path / "weights").unlink()
    np.testing.assert_allclose(pickle.loads(pickle.dumps(predictor)).predict(rows), model.predict(rows), atol=1e-5)
    with pytest.raises(InputError, match="external data"):
        load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: content[: len(content) // 2], "bad.onnx is not an ONNX file, or is truncated"),
        (lambda content: b"", "bad.onnx has no graph"),
        (lambda content: content.replace(b"staff", b"sta\xff\xff"), "bad.onnx has names that are not UTF-8"),
    ],
)
def test_a_damaged_file_is_named(folder, tmp_path, damage, words):
    (tmp_path / "bad.onnx").write_bytes(damage((folder / "text.onnx").read_bytes()))
    with pytest.raises(InputError, match=words):
        load(tmp_path / "bad.onnx")


def test_run_gives_the_outputs_that_are_asked_for(folder):
    predictor = load(folder / "contributions.onnx")
    (only,) = predictor.run(X, outputs=["contributions"]).values()
    np.testing.assert_array_equal(only, predictor.run(X)["contributions"])
    with pytest.raises(InputError, match="must list some of"):
        predictor.run(X, outputs=["reasons"])


def test_the_recorded_roles_tell_the_main_output_whatever_its_name_and_place():
    onx = identity(TensorProto.DOUBLE)
    onx.graph.node.append(helper.make_node("Neg", ["staff"], ["contributions"]))
    onx.graph.output.append(helper.make_tensor_value_info("contributions", TensorProto.DOUBLE, None))
    roles = [{"name": "same", "role": "decision_leaf"}, {"name": "contributions", "role": "variable"}]
    metadata.write(onx, versions={}, options={}, inputs=[], classes=None, outputs=roles)
    assert load(onx).predict([[2.0]]).tolist() == [-2.0]
    with pytest.raises(InputError, match="damaged"):
        metadata.parse(onx.metadata_props[0].value.replace('"variable"', "1"))


def test_the_slim_install_asks_for_the_same_releases_as_the_full_one():
    def dependencies(path):
        return set(path.read_text(encoding="utf-8").split("\ndependencies = [")[1].split("\n]")[0].split())

    root = Path(__file__).parents[2]
    assert dependencies(root / "slim" / "pyproject.toml") < dependencies(root / "pyproject.toml")


@pytest.mark.parametrize(("data", "output"), [("rows.csv", "out.parquet"), ("rows.parquet", "out.csv")])
def test_the_predict_command_needs_none_of_them_either(folder, data, output):
    code = f"""
from skl2onnx_ext.cli import main
flags = {{'offset': '--offset zero', 'contributions': '--contributions'}}
names = pickle.load(open('expected.pickle', 'rb'))
lines = [f"{{name}}.onnx {data} --keep town {{flags.get(name, '')}}" for name in names]
for line in [*lines, 'other.onnx staff.csv']:
    try:
        main(f"predict {{line}} -o {output}".split())
    except SystemExit as end:
        assert end.code == 0, line
"""
    packages, layers = imported_by(code, folder)
    assert not packages & HEAVY
    assert layers <= {*LIGHT_LAYERS, "cli"}
