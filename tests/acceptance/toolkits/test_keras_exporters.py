"""Networks with layers that only the back end's own exporter knows."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from keras_support import assert_exports, keras, layers, network_of, ops, randomized, rows, tensorflow
from skl2onnx import to_onnx
from support import run

from skl2onnx_ext.errors import UnsupportedModelError

pytestmark = pytest.mark.slow


def package():
    return {"tensorflow": "tf2onnx", "jax": "jax2onnx", "torch": "onnxscript"}[keras.config.backend()]


def convolution(x):
    scaled = layers.Normalization(mean=np.arange(6), variance=np.arange(1, 7))(x)
    found = layers.Conv1D(3, 2, activation="relu", name="filters")(layers.Reshape((3, 2))(scaled))
    return layers.Dense(2)(layers.Concatenate()([layers.Flatten()(found), scaled, x]))


def test_without_the_exporter_the_refusal_names_it():
    if find_spec(package()):
        pytest.skip("the exporter is installed")
    with pytest.raises(UnsupportedModelError, match=rf"'filters' \(Conv1D\).*install {package()}"):
        to_onnx(network_of(convolution), rows())


def own_call():
    class Scorer(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(2)

        def call(self, x):
            return ops.tanh(self.dense(x)) * 3

    (model := Scorer())(rows())
    return model


def masked_mean(x):
    return layers.GlobalAveragePooling1D()(layers.Embedding(3, 2, mask_zero=True)(x))


NETWORKS = {
    "convolution": lambda: (network_of(convolution), rows()),
    "lambda": lambda: (network_of(lambda x: layers.Lambda(lambda y: y * y, (3,))(layers.Dense(3)(x))), rows()),
    "own_call": lambda: (own_call(), rows()),
    "mask": lambda: (network_of(masked_mean, 3, "int32"), np.array([[1, 0, 0], [1, 2, 0], [2, 2, 1]], np.int32)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_exporter_converts_the_rest(name):
    pytest.importorskip(package())
    assert_exports(*NETWORKS[name]())


def test_a_function_calls_a_subclass():
    pytest.importorskip(package())
    model = own_call()
    onx = to_onnx(lambda X: model.predict(X + 1, verbose=0), rows()[:5])
    np.testing.assert_allclose(run(onx, rows())[0], model.predict(rows() + 1, verbose=0), atol=1e-5)


def test_images():
    pytest.importorskip(package())
    steps = [layers.Rescaling(0.5), layers.Conv2D(2, 3), layers.Flatten(), layers.Dense(3)]
    assert_exports(randomized(keras.Sequential([keras.Input((6, 6, 1)), *steps])), rows(36).reshape(-1, 6, 6, 1))


def test_lookups_ahead_of_attention():
    pytest.importorskip(package())
    X, tf = pd.DataFrame({"from": ["a", "b", "x"], "to": ["b", "b", "a"]}), tensorflow()
    inputs = {name: keras.Input((1,), dtype="string", name=name) for name in X}
    lookup = layers.StringLookup(vocabulary=["a", "b"])
    tokens = layers.Embedding(3, 4)(layers.Concatenate()([lookup(each) for each in inputs.values()]))
    model = randomized(keras.Model(inputs, layers.MultiHeadAttention(2, 2)(tokens, tokens)))
    assert_exports(model, X, {name: tf.constant(X[[name]].to_numpy()) for name in X})


def test_a_loaded_saved_model(tmp_path):
    tf, model, X = tensorflow(), network_of(lambda x: layers.Dense(2, "tanh")(x)), rows()
    pytest.importorskip("tf2onnx")
    model.export(tmp_path, verbose=False)
    np.testing.assert_allclose(run(to_onnx(tf.saved_model.load(tmp_path), X[:1]), X)[0], model(X), atol=1e-6)
