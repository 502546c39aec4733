"""Programs written against a release keep working, and what users stored with it still opens.

Each folder here was written by `record_release.py` under the release that it names. 0.1.0 is commit e5b4738, and
0.2.0 is commit 375fc18.
"""

import json
import pickle
from pathlib import Path

import lightgbm
import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from record_release import FRAME, JOBS, N_ROWS, X, export, interface, outputs_of

from skl2onnx_ext import diagnose, load, verify
from skl2onnx_ext.cli import main

RELEASES = [Path(__file__).parent / name for name in ("0.1.0", "0.2.0")]
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
each_job = pytest.mark.parametrize(
    ("release", "name"),
    [
        pytest.param(each, file.stem, id=f"{each.name}-{file.stem}")
        for each in RELEASES
        for file in sorted(each.glob("*.onnx"))
    ],
)


def expected(release):
    return json.loads((release / "expected.json").read_text(encoding="utf-8"))


@each_release
def test_nothing_has_left_the_interface(release):
    assert set((release / "interface.txt").read_text(encoding="utf-8").splitlines()) - interface() == set()


@each_job
def test_an_export_keeps_its_inputs_and_outputs(release, name):
    old, new = onnx.load(release / f"{name}.onnx").graph, export(name).graph
    assert (list(new.input), list(new.output)) == (list(old.input), list(old.output))


@each_job
def test_a_stored_file_is_fed_diagnosed_and_inspected(release, name):
    path = release / f"{name}.onnx"
    for got, want in zip(outputs_of(onnx.load(path), name), expected(release)["outputs"][name], strict=True):
        if np.asarray(want).dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())
        else:
            assert got == want
    assert diagnose(path).ok
    assert CliRunner().invoke(main, ["inspect", str(path)]).exit_code == 0
    inspected = json.loads(CliRunner().invoke(main, ["inspect", str(path), "--json"]).stdout)
    assert inspected["metadata"]["skl2onnx_ext"] == json.loads(onnx.load(path).metadata_props[0].value)


@each_job
def test_a_stored_file_is_loaded_as_a_predictor(release, name):
    want = np.squeeze(expected(release)["outputs"][name][0])
    got = load(release / f"{name}.onnx").predict(JOBS[name][1][: len(want)])
    assert got == pytest.approx(want, rel=1e-5) if want.dtype.kind == "f" else got.tolist() == want.tolist()


@each_release
def test_a_stored_file_is_verified_against_its_model(release):
    report = verify(lightgbm.Booster(model_file=release / "booster.txt"), release / "booster.onnx", X)
    assert report.ok
    assert report.rows_made_up


@each_release
def test_pickles_open_whole(release):
    objects = pickle.loads((release / "objects.pickle").read_bytes())
    assert objects.pop("cast").transform(FRAME)["unit price"].dtype == np.float32
    assert objects.keys() == expected(release)["objects"].keys()
    for name, want in expected(release)["objects"].items():
        np.testing.assert_allclose(objects[name].predict(X[:N_ROWS]), want, rtol=1e-5)
