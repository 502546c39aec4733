"""Small Keras networks. Keras is imported on first use, and not at collection, because that takes seconds."""

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from support import keep_for_replay, run


class _OnFirstUse:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        if name.startswith("_") or name.startswith("pytest"):
            raise AttributeError(name)
        return getattr(pytest.importorskip(self._module), name)


keras, layers, ops = _OnFirstUse("keras"), _OnFirstUse("keras.layers"), _OnFirstUse("keras.ops")


def tensorflow():
    if keras.config.backend() != "tensorflow":
        pytest.skip("needs the TensorFlow back end")
    return pytest.importorskip("tensorflow")


def randomized(model):
    """Fresh weights are zeros and ones, which would hide a term that is left out."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.dtype.startswith("float"):
            values = rng.normal(0, 0.6, weight.shape)
            weight.assign(np.abs(values) + 0.1 if "variance" in weight.name else values)
    return model


def network_of(build, width=6, dtype="float32"):
    x = keras.Input((width,), dtype=dtype)
    return randomized(keras.Model(x, build(x)))


def rows(width=6, dtype=np.float32):
    return np.random.default_rng(1).normal(0, 2, (200, width)).astype(dtype)


def assert_exports(model, X, inputs=None, given=None, **arguments):
    onx = to_onnx(given or model, X[:1], **arguments)
    keep_for_replay(onx, X)
    onnx.checker.check_model(onx, full_check=True)
    outputs = keras.tree.flatten(model(X if inputs is None else inputs))
    want = np.hstack([ops.convert_to_numpy(each).reshape(len(X), -1) for each in outputs])
    np.testing.assert_allclose(run(onx, X)[0], want, rtol=2e-5, atol=2e-6 * np.abs(want).max())
    return onx
