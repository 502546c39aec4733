"""`.keras` files. Keras never sees the given file, only a new one that is made of its validated parts."""

import json
import math
import re
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ...errors import InputError, UnsupportedModelError
from ...utils.child_process import failure_in_child
from ...utils.model_file import ModelFile
from .network import keras

_CONFIG, _METADATA, _WEIGHTS = "config.json", "metadata.json", "model.weights.h5"
_ASSET = re.compile(r"assets(/\w[\w.-]*)+")
#: numpy would also take the name of a type that holds a large array.
_DTYPE = re.compile(r"[<|]?(?!.*\d{6})[A-Za-z]\w*")
#: The most values in one row of a tensor, and the largest setting.
_MAX_SIZE = 2**24
_MAX_WEIGHT_SECONDS = 30
#: The settings whose numbers are no sizes.
_DATA = ("seed", "salt", "shared_object_id", "vocabulary", "mask_token", "oov_token", "mask_value", "value", "args")

_PLAIN_DATA = ("__keras_tensor__", "__tuple__", "__numpy__", "__tensor__", "__slice__", "__ellipsis__")
_MODULES = (
    *("keras.layers", "keras.initializers", "keras.regularizers", "keras.constraints", "keras.dtype_policies"),
    *("keras.src.ops.numpy", "keras.src.ops.nn", "keras.src.ops.math"),
)
_CLASSES = (
    *("keras.Sequential", "keras.DTypePolicy", "keras.FloatDTypePolicy", "keras.src.models.functional.Functional"),
    *(f"keras.src.layers.preprocessing.feature_space.{name}" for name in ("TFDConcat", "TFDIdentity")),
    *(f"keras.src.activations.activations.{name}" for name in ("ReLU", "Mish")),
    *(f"keras.src.ops.core.{name}" for name in ("Cast", "Slice", "Unstack", "StopGradient")),
)
_HOLD_CODE = ("Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer")
_LOAD_IT = "If you trust the file, load it with `{}` and give the model."
_LOAD_WITH_KERAS = _LOAD_IT.format("keras.saving.load_model")


def recognizes(file: ModelFile) -> bool:
    is_old_format = file.head.startswith(b"\x89HDF\r\n")
    return {_CONFIG, _METADATA} <= file.names or "saved_model.pb" in file.names or is_old_format


def load(file: ModelFile) -> Any:
    if "saved_model.pb" in file.names:
        raise InputError(f"a SavedModel is a program, which loading runs. {_LOAD_IT.format('tf.saved_model.load')}")
    if _CONFIG not in file.names:
        raise InputError(f"of Keras's formats, only `.keras` is read, and this is HDF5. {_LOAD_WITH_KERAS}")
    metadata, config = json.loads(file.read(_METADATA)), json.loads(file.read(_CONFIG))
    if not (version := str(metadata["keras_version"])).startswith("3."):
        raise UnsupportedModelError(f"it comes from Keras {version[:20]}, and only 3 is known. {_LOAD_WITH_KERAS}")
    config, weights = _validated(config), file.read(_WEIGHTS)
    keras()  # imported here, and not in the other thread
    with ThreadPoolExecutor(1) as thread, tempfile.TemporaryDirectory() as folder:
        thread.submit(_require_sizes, json.dumps(config), len(weights)).result()
        with zipfile.ZipFile(path := Path(folder, "model.keras"), "w") as archive:
            archive.writestr(_CONFIG, json.dumps(config))
            archive.writestr(_METADATA, json.dumps({"keras_version": version}))
            archive.write(_copied_weights(weights, Path(folder)), _WEIGHTS)
            for name in filter(_ASSET.fullmatch, _entries(file)):
                archive.writestr(name, file.read(name))
        return keras().saving.load_model(path, compile=False, safe_mode=True)


def _entries(file: ModelFile) -> list[str]:
    """A model that was saved with `zipped=False` is a folder."""
    paths = (each for each in file.path.glob("assets/**/*") if each.is_file())
    return sorted((each.relative_to(file.path).as_posix() for each in paths) if file.path.is_dir() else file.names)


def _validated(value: Any, key: str = "", is_data: bool = False) -> Any:
    """A copy without the optimizer and the losses. Refuses code, paths and large sizes."""
    is_data = is_data or key in _DATA
    if isinstance(value, dict):
        if "class_name" in value:
            _require_built_in(value)
            value = {**value, "registered_name": None}  # it could name another class, and scikeras gives built-ins one
        if isinstance(value.get("vocabulary"), str):
            raise UnsupportedModelError(f"a vocabulary names another file. {_LOAD_WITH_KERAS}")
        if isinstance(dtype := value.get("dtype"), str) and not _DTYPE.fullmatch(dtype):
            raise ValueError(f"it has the dtype {dtype!r:.60}")
        return {name: _validated(each, name, is_data) for name, each in value.items() if name != "compile_config"}
    if isinstance(value, list):
        if key.endswith("shape"):
            _require_size(math.prod(each for each in value[1:] if isinstance(each, int)), key)
        return [_validated(each, key, is_data) for each in value]
    if isinstance(value, int) and not is_data and key not in ("mean", "variance", "bin_boundaries"):
        _require_size(value, key)
    return value


def _require_built_in(config: dict[str, Any]) -> None:
    name, module = config["class_name"], config.get("module")
    if name == "function":
        name = config["config"]
        is_known = module in ("builtins", "keras.activations") and name in dir(keras().activations)
        is_known = is_known and name not in ("get", "serialize", "deserialize")
    else:
        is_known = name in _PLAIN_DATA or f"{module}.{name}" in _CLASSES or module in _MODULES
        is_known = is_known and (name in _PLAIN_DATA or (name[:1].isupper() and name not in _HOLD_CODE))
    if not is_known:
        raise UnsupportedModelError(f"it holds {name!r:.60}, which is code and no built-in layer. {_LOAD_WITH_KERAS}")


def _require_size(size: int, what: str) -> None:
    if abs(size) > _MAX_SIZE:
        raise InputError(f"its {what} is {size}, and the limit for a file is {_MAX_SIZE}. {_LOAD_WITH_KERAS}")


def _require_sizes(config: str, weight_bytes: int) -> None:
    """Builds the model without values for its weights. Call it in a new thread, where Keras will queue those."""
    with keras().StatelessScope(initialize_variables=False):
        model = keras().saving.deserialize_keras_object(json.loads(config), safe_mode=True)
    if not isinstance(model, keras().Model):
        raise ValueError(f"it holds a {type(model).__name__}, and no model")
    if (n_weights := sum(math.prod(each.shape) for each in model.weights)) > weight_bytes:
        raise ValueError(f"its layers have {n_weights} weights, but it stores only {weight_bytes} bytes")
    for op in (op for layer in model._flatten_layers() for op in getattr(layer, "operations", ())):
        for tensor in (each for node in op._inbound_nodes for each in node.outputs):
            _require_size(math.prod(filter(None, tensor.shape[1:])), f"layer {op.name!r}")


def _copied_weights(weights: bytes, folder: Path) -> Path:
    source, target = folder / "given.h5", folder / _WEIGHTS
    source.write_bytes(weights)
    script = Path(__file__).with_name("copy_weights.py")
    if failure := failure_in_child([*map(str, (script, source, target, len(weights)))], _MAX_WEIGHT_SECONDS):
        raise ValueError(f"its weights cannot be read: {failure}")
    return target
