"""From what the user gives as a model, which may be a path, to the object that is exported."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import ExportError, InputError
from ..utils.model_file import ModelFile
from .lookup import require_single_model, wrapping_toolkit_of
from .table import toolkits
from .toolkit import Toolkit


def as_model(given: Any) -> Any:
    """From a model, or from the path of a toolkit's own file."""
    if not isinstance(given, str | os.PathLike):
        return exportable(given)
    if (model := load_toolkit_file(Path(given))) is None:
        raise InputError(
            f"{given} is not a model of {file_formats()}. A pickle runs code when it is read, so load that yourself, "
            "as with `joblib.load`, and give the model."
        )
    return exportable(model)


def exportable(model: Any) -> Any:
    """Wraps an object that has no `predict` to check a file against, and refuses a list of models."""
    if toolkit := wrapping_toolkit_of(model):
        with _as_input_errors(f"the {type(model).__name__}", toolkit):
            model = toolkit.wrap(model)
    require_single_model(model)
    return model


def load_toolkit_file(path: Path) -> Any:
    """The model in a file or folder of some toolkit's own format, known by its content. None for any other."""
    file = ModelFile(path)
    with _as_input_errors(str(path), None):
        toolkit = next((each for each in toolkits() if each.recognizes_file(file)), None)
    with _as_input_errors(str(path), toolkit):
        return toolkit and toolkit.load_file(file)


def file_formats() -> str:
    *others, last = sorted((each.name for each in toolkits() if each.reads_files), key=str.lower)
    return f"{', '.join(others)} or {last}"


def unreadable_error(source: str, formats: str, error: Exception) -> InputError:
    first_line = str(error).partition("\n")[0]
    return InputError(
        f"{source} cannot be read as a {formats} model ({type(error).__name__}: {first_line[:200]}). "
        "It may be another kind of file, an incomplete one, or one from other releases of its libraries. Save the "
        "model again with the release that trained it, in that library's own format if it has one."
    )


@contextmanager
def _as_input_errors(source: str, toolkit: Toolkit | None) -> Iterator[None]:
    try:
        yield
    except ExportError as error:
        if toolkit and source not in str(error):
            error.step = error.step or f"{source} as a {toolkit.name} model"
        raise
    except Exception as error:  # each library has its own exception classes
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {source}: {error.strerror}.") from error
        if isinstance(error, ImportError):
            raise InputError(f"{source} needs the package {error.name!r}. Install it.") from error
        raise unreadable_error(source, toolkit.name if toolkit else file_formats(), error) from error
