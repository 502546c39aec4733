"""A path in place of a model."""

import pickle
import re
import struct
import zipfile

import numpy as np
import pytest
from skl2onnx import to_onnx
from support import cat, lgbm, numbers, run, shops, xgb

from skl2onnx_ext import ExportError, InputError, verify

X, Y = numbers()


@pytest.mark.parametrize(
    ("make", "save"),
    [
        (lgbm, lambda model, path: model.booster_.save_model(path)),
        (xgb, lambda model, path: model.save_model(path)),
        (cat, lambda model, path: model.save_model(path)),
    ],
)
def test_the_file_of_a_booster(tmp_path, make, save):
    save(model := make().fit(X, Y), path := str(tmp_path / "model.ubj"))

    onx = to_onnx(path, X[:1])

    np.testing.assert_allclose(run(onx, X)[0][:, 0], model.predict(X), atol=1e-5)
    assert verify(path, onx, X, made_up_rows=False).ok
    assert "str" not in onx.graph.name


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "words"),
    [
        ("m.json", rb'("parents":\[\d+),0', rb"\1,-1", "outside its tree"),
        ("m.json", rb'("left_children":\[)1', rb"\g<1>0", "cycle"),
        ("m.json", rb'("split_indices":\[)\d', rb"\g<1>77", "unknown column"),
        ("m.json", rb'"id":1', rb'"id":0', "miscounted"),
        ("m.json", rb'("categories_nodes":\[)\d+', rb"\g<1>900", "sets do not match"),
        ("m.ubj", rb"L\0{7}\x07parents", b"L\0\0\0\0\x7f\0\0\x07parents", "length"),
        ("m.txt", rb"num_cat=\d+", b"num_cat=70", "other children, sets or linear terms"),
        ("m.txt", rb"\[seed:", b"[seed", "parameters"),
    ],
)
def test_a_file_that_would_crash_its_booster(tmp_path, name, pattern, replacement, words):
    frame, y = shops()
    model = lgbm().fit(frame, y).booster_ if name == "m.txt" else xgb(enable_categorical=True).fit(frame, y)
    model.save_model(path := tmp_path / name)
    assert to_onnx(path, frame[:1])
    path.write_bytes(re.sub(pattern, replacement, path.read_bytes(), count=1))
    with pytest.raises(ExportError, match=words):
        to_onnx(path, frame[:1])


def test_a_file_that_would_crash_catboost(tmp_path):
    cat(iterations=2, depth=2).fit(X, Y).save_model(path := tmp_path / "model")
    depths = struct.pack("<4i", 2, 2, 2, 4)  # with the number of splits, which follow
    at = (data := path.read_bytes()).rindex(depths) + len(depths)
    path.write_bytes(data[:at] + struct.pack("<i", 2**30) + data[at + 4 :])
    with pytest.raises(InputError, match="as a CatBoost model"):
        to_onnx(path, X[:1])


class Announces:
    def __reduce__(self):
        return pytest.fail, ("The pickle was run.",)


def test_a_pickle_is_not_run(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(Announces()))
    with pytest.raises(InputError, match="load that yourself"):
        to_onnx(tmp_path / "model.pkl", X[:1])


def test_a_path_that_does_not_exist(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        to_onnx(tmp_path / "absent", X[:1])


def with_declared_size(data, size):
    at = data.rindex(b"PK\x01\x02") + 24
    return data[:at] + struct.pack("<I", size) + data[at + 4 :]


@pytest.mark.parametrize(
    ("method", "damage", "words"),
    [
        (zipfile.ZIP_DEFLATED, lambda data: data[:-30], "truncated or damaged zip"),
        (zipfile.ZIP_DEFLATED, lambda data: with_declared_size(data, 3 * 2**30), "unpacks to 3.0 GB"),
        (zipfile.ZIP_DEFLATED, lambda data: with_declared_size(data, 10), "Bad CRC"),
        (zipfile.ZIP_BZIP2, bytes, "without a bound on its size"),
    ],
)
def test_a_bad_zip_is_refused(tmp_path, method, damage, words):
    with zipfile.ZipFile(path := tmp_path / "model.zip", "w", method) as archive:
        archive.writestr("model.ini", bytes(10**6))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=words):
        to_onnx(path, X[:1])
