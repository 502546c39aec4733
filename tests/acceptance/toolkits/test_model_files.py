"""A path in place of a model."""

import pickle
import struct
import zipfile

import numpy as np
import pytest
from skl2onnx import to_onnx
from support import cat, lgbm, numbers, run, xgb

from skl2onnx_ext import InputError, verify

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
