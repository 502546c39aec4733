"""Loads a model from joblib, pickle, or a booster's own file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import joblib

from ..converters.builtin import REGISTRY
from ..errors import InputError
from ..readers import LIBRARIES, is_classifier_class

_HEAD_BYTES = 4096


def load_model(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        library = next((library for library in LIBRARIES if library.recognizes_file(head)), None)
        model = joblib.load(path) if library is None else library.load_file(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except ImportError as error:
        raise InputError(f"{path} needs the package {error.name!r}. Install it.") from error
    except Exception as error:  # unpickling can raise anything
        *formats, last = "joblib", "pickle", *(library.name for library in LIBRARIES if library.registered_classes)
        reason = f"{type(error).__name__}: {str(error).splitlines()[0][:200] if str(error) else ''}"
        raise InputError(f"{path} is not a complete {', '.join(formats)} or {last} file ({reason}).") from error
    if not hasattr(model, "predict") and not hasattr(model, "transform"):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model. Save the fitted estimator by itself.")
    return model


def gives_labels(model: Any) -> bool:
    return is_classifier_class(type(REGISTRY.final_estimator(model)))
