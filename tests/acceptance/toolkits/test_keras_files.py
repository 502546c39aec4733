"""`.keras` files, whole and damaged."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from damaged_files import damaged, export_or_refusal
from hypothesis import given, settings
from hypothesis import strategies as st
from keras_support import assert_exports, keras, layers, network_of, randomized, rows, tensorflow
from skl2onnx import to_onnx

from skl2onnx_ext import verify
from skl2onnx_ext.errors import ExportError

pytestmark = pytest.mark.slow
CONFIG, WEIGHTS = "config.json", "model.weights.h5"


@pytest.fixture(scope="module")
def model():
    def build(x):
        inner = keras.Sequential([keras.Input((6,)), layers.Dense(6, "gelu", kernel_regularizer="l2")])
        return layers.Dense(2, name="last")(
            layers.BatchNormalization()(keras.activations.relu(inner(x), 0.1) + x * 2)[:, 1:]
        )

    found = network_of(build)
    found.compile("adam", "mse")
    return found


@pytest.fixture(scope="module")
def entries(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("keras") / "net.keras")
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(entries, folder):
    with zipfile.ZipFile(path := folder / "changed.bin", "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def test_a_file_is_known_by_its_content(model, entries, tmp_path):
    onx = assert_exports(model, rows(), given=zipped(entries, tmp_path))
    assert verify(tmp_path / "changed.bin", onx, rows()).ok


def test_a_registered_name_does_not_choose_the_class(model, entries, tmp_path):
    config = {**json.loads(entries[CONFIG]), "registered_name": ">Functional"}
    assert_exports(model, rows(), given=zipped({**entries, CONFIG: json.dumps(config)}, tmp_path))


def test_a_folder_with_a_learnt_vocabulary(tmp_path):
    X, tf = pd.DataFrame({"city": ["Oslo", "Köln", "Oslo", "Lima"]}), tensorflow()
    (lookup := layers.StringLookup(output_mode="one_hot")).adapt(tf.constant(["Köln", "Oslo", "Oslo"]))
    model = randomized(keras.Sequential([keras.Input((1,), dtype="string"), lookup, layers.Dense(2)]))
    model.save(tmp_path / "net", zipped=False)
    assert_exports(model, X, tf.constant(X.to_numpy()), given=tmp_path / "net")


def last_layer(config):
    return config["config"]["layers"][-1]


def reads_itself(config):
    last_layer(config)["inbound_nodes"][0]["args"][0]["config"]["keras_history"] = ["last", 0, 0]


def function(module, name):
    return {"module": module, "class_name": "function", "config": name, "registered_name": name}


CHANGES = {
    "Lambda": lambda config: last_layer(config).update(class_name="Lambda"),
    "TFSMLayer": lambda config: last_layer(config).update(class_name="TFSMLayer"),
    "'Dense', which is code": lambda config: last_layer(config).update(module="my_layers"),
    "get_file": lambda config: last_layer(config)["config"].update(activation=function("keras.utils", "get_file")),
    "another file": lambda config: last_layer(config)["config"].update(vocabulary="words.txt"),
    "limit": lambda config: last_layer(config)["config"].update(units=10**10),
    "stores only": lambda config: last_layer(config)["config"].update(units=10**7),
    "cannot be read": reads_itself,
}


@pytest.mark.parametrize("cause", CHANGES)
def test_code_paths_sizes_and_cycles_are_refused(cause, entries, tmp_path):
    CHANGES[cause](config := json.loads(entries[CONFIG]))
    with pytest.raises(ExportError, match=cause):
        to_onnx(zipped({**entries, CONFIG: json.dumps(config)}, tmp_path), rows())
    assert layers.Dense(1)(rows()).shape == (200, 1)  # no weight of the refused model is left for Keras to create


@pytest.mark.parametrize("cause", ["link", "plain array", "larger"])
def test_weights_from_elsewhere_are_refused(cause, entries, tmp_path):
    h5py, content = pytest.importorskip("h5py"), io.BytesIO(entries[WEIGHTS])
    with h5py.File(content, "r+") as file:
        if cause == "link":
            file["more"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "/")
        elif cause == "plain array":
            file.create_dataset("more", (1,), np.uint8, external=[(str(tmp_path / "other.bin"), 0, 1)])
        else:
            file.create_dataset("more", (10**12,), np.uint8)
    with pytest.raises(ExportError, match=cause):
        to_onnx(zipped({**entries, WEIGHTS: content.getvalue()}, tmp_path), rows())


def test_formats_that_may_run_code_name_the_way_out(model, tmp_path):
    (tmp_path / "saved_model.pb").touch()
    (tmp_path / "net.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    for path, way_out in ((tmp_path, "tf.saved_model.load"), (tmp_path / "net.h5", "keras.saving.load_model")):
        with pytest.raises(ExportError, match=way_out):
            to_onnx(path, rows())


@settings(max_examples=8)
@given(data=st.data(), name=st.sampled_from([CONFIG, WEIGHTS]))
def test_a_damaged_file_exports_or_gets_an_export_error(entries, tmp_path_factory, data, name):
    path = zipped({**entries, name: data.draw(damaged(entries[name]))}, tmp_path_factory.mktemp("damaged"))
    export_or_refusal(path, rows()[:1])
