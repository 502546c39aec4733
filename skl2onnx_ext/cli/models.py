"""Loads a model from joblib, pickle, or a booster's own file."""

import re
from pathlib import Path
from typing import Any

import joblib

from ..errors import InputError
from ..registry.lookup import require_single_model
from ..registry.table import toolkits
from ..registry.toolkit import Toolkit

_HEAD_BYTES = 4096
#: How pickle says that `__main__` lacks a name, before Python 3.14 and from then on.
_IN_SCRIPT = re.compile(r"(?=.*__(?:mp_)?main__').*attribute '(?P<name>[^']+)'")


def load_model(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        toolkit = next((toolkit for toolkit in toolkits() if toolkit.recognizes_file(head)), None)
        model = joblib.load(path) if toolkit is None else toolkit.load_file(path)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # unpickling can raise anything
        # To pickle, any text that starts with "c" or "i" names a module, as the header of a CSV may.
        if isinstance(error, ImportError) and not re.match(b"i|c(?!copy_reg\n)", head):
            raise InputError(
                f"{path} needs the package {error.name!r}. Install it, or add its folder to PYTHONPATH."
            ) from error
        if isinstance(error, AttributeError) and (found := _IN_SCRIPT.search(str(error))):
            raise InputError(
                f"{path} needs {found['name']!r}, which was defined in the script or notebook that saved it. Move it "
                "to a module, import it from there, and save the model again. Or call `to_onnx` in that script."
            ) from error
        raise _unreadable_error(path, toolkit, error) from error
    require_single_model(model)
    if not hasattr(model, "predict") and not hasattr(model, "transform"):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model. Save the fitted estimator by itself.")
    return model


def _unreadable_error(path: Path, toolkit: Toolkit | None, error: Exception) -> InputError:
    *formats, last = "joblib", "pickle", *(each.name for each in toolkits() if each.registered_classes)
    tried, first_line = toolkit.name if toolkit else f"{', '.join(formats)} or {last}", str(error).partition("\n")[0]
    return InputError(
        f"{path} cannot be read as a {tried} model ({type(error).__name__}: {first_line[:200]}). "
        "It may be another kind of file, an incomplete one, or one from other releases of its libraries. Save the "
        "model again with the release that trained it, in that library's own format if it has one."
    )
