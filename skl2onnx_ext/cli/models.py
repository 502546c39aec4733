"""Loads a model from joblib, pickle, a toolkit's own file, an MLflow folder or a module."""

import re
import sys
from pathlib import Path
from typing import Any

import joblib

from ..errors import InputError
from ..frontend.own_code.calling import is_function
from ..registry.model_files import exportable, file_formats, load_toolkit_file, unreadable_error
from ..utils.model_file import ModelFile
from .imported import import_object, missing_package_error, split_reference
from .mlflow_models import MLMODEL, load_mlflow_model

#: How pickle says that `__main__` lacks a name, before Python 3.14 and from then on.
_IN_SCRIPT = re.compile(r"(?=.*__(?:mp_)?main__').*attribute '(?P<name>[^']+)'")


def load_model(path: Path) -> Any:
    """A fitted model or a scoring function."""
    if path.name == MLMODEL and path.exists():
        model = load_mlflow_model(path.parent)
    elif not path.exists() and (reference := split_reference(path)):
        model = import_object(*reference)
    elif path.suffix == ".py":
        raise InputError(f"{path} is a module. Name the function in it, as in {path}:score.")
    elif path.parts[:1] in (("models:",), ("runs:",)):
        raise InputError(f"{path} is on a server. Get it with `mlflow artifacts download`, and give its folder.")
    elif (model := load_toolkit_file(path)) is None:
        model = load_mlflow_model(path) if path.is_dir() else _unpickled(path)
    model = exportable(model)
    if not hasattr(model, "predict") and not hasattr(model, "transform") and not is_function(model):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model. Give a fitted estimator or a function.")
    return model


def _unpickled(path: Path) -> Any:
    if str(Path.cwd()) not in sys.path:  # a pickle names the modules of its classes and functions
        sys.path.append(str(Path.cwd()))
    try:
        return joblib.load(path)
    except Exception as error:  # unpickling can raise anything
        # To pickle, any text that starts with "c" or "i" names a module, as the header of a CSV may.
        if isinstance(error, ImportError) and not re.match(b"i|c(?!copy_reg\n)", ModelFile(path).head):
            raise missing_package_error(path, error) from error
        if isinstance(error, AttributeError) and (found := _IN_SCRIPT.search(str(error))):
            raise InputError(
                f"{path} needs {found['name']!r}, which was defined in the script or notebook that saved it. Move it "
                "to a module, import it from there, and save the model again. Or call `to_onnx` in that script."
            ) from error
        raise unreadable_error(str(path), f"joblib, pickle, {file_formats()}", error) from error
