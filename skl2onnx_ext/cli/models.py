"""Loads a model from joblib, pickle, a booster's own file, an MLflow folder or a module."""

import re
import sys
from pathlib import Path
from typing import Any

import joblib

from ..errors import InputError
from ..frontend.own_code.calling import is_function
from ..registry.lookup import require_single_model
from ..registry.table import toolkits
from ..registry.toolkit import Toolkit
from .imported import import_object, missing_package_error, split_reference
from .mlflow_models import MLMODEL, load_mlflow_model

_HEAD_BYTES = 4096
#: How pickle says that `__main__` lacks a name, before Python 3.14 and from then on.
_IN_SCRIPT = re.compile(r"(?=.*__(?:mp_)?main__').*attribute '(?P<name>[^']+)'")


def load_model(path: Path) -> Any:
    """A fitted model or a scoring function."""
    if path.is_dir() or (path.name == MLMODEL and path.exists()):
        model = load_mlflow_model(path if path.is_dir() else path.parent)
    elif not path.exists() and (reference := split_reference(path)):
        model = import_object(*reference)
    elif path.suffix == ".py":
        raise InputError(f"{path} is a module. Name the function in it, as in {path}:score.")
    elif path.parts[0] in ("models:", "runs:"):
        raise InputError(f"{path} is on a server. Get it with `mlflow artifacts download`, and give its folder.")
    else:
        model = _from_file(path)
    require_single_model(model)
    if not hasattr(model, "predict") and not hasattr(model, "transform") and not is_function(model):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model. Give a fitted estimator or a function.")
    return model


def _from_file(path: Path) -> Any:
    if str(Path.cwd()) not in sys.path:  # a pickle names the modules of its classes and functions
        sys.path.append(str(Path.cwd()))
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        toolkit = next((toolkit for toolkit in toolkits() if toolkit.recognizes_file(head)), None)
        return joblib.load(path) if toolkit is None else toolkit.load_file(path)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # unpickling can raise anything
        # To pickle, any text that starts with "c" or "i" names a module, as the header of a CSV may.
        if isinstance(error, ImportError) and not re.match(b"i|c(?!copy_reg\n)", head):
            raise missing_package_error(path, error) from error
        if isinstance(error, AttributeError) and (found := _IN_SCRIPT.search(str(error))):
            raise InputError(
                f"{path} needs {found['name']!r}, which was defined in the script or notebook that saved it. Move it "
                "to a module, import it from there, and save the model again. Or call `to_onnx` in that script."
            ) from error
        raise _unreadable_error(path, toolkit, error) from error


def _unreadable_error(path: Path, toolkit: Toolkit | None, error: Exception) -> InputError:
    *formats, last = "joblib", "pickle", *(each.name for each in toolkits() if each.registered_classes)
    tried, first_line = toolkit.name if toolkit else f"{', '.join(formats)} or {last}", str(error).partition("\n")[0]
    return InputError(
        f"{path} cannot be read as a {tried} model ({type(error).__name__}: {first_line[:200]}). "
        "It may be another kind of file, an incomplete one, or one from other releases of its libraries. Save the "
        "model again with the release that trained it, in that library's own format if it has one."
    )
