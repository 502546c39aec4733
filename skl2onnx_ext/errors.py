"""The exceptions of the package. Each message names the step, the cause and what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager

#: What the full install has, and the slim one lacks.
_FULL_INSTALL = ("click", "joblib", "pandas", "pyarrow", "rich", "scipy", "skl2onnx", "sklearn")


class ExportError(RuntimeError):
    """The model cannot be exported correctly. `step` names the estimator at fault."""

    step: str | None = None

    def __str__(self) -> str:
        cause = super().__str__()
        return f"Cannot export {self.step}: {cause}" if self.step else cause


class UnsupportedModelError(ExportError):
    """The model uses a feature that has no exact ONNX equivalent in this release."""


class MismatchError(UnsupportedModelError):
    """The exported file predicts something other than the Python model."""


class InputError(ExportError, ValueError):
    """The sample, the data or the file does not match the model."""


class ColumnTypeError(InputError):
    """A column holds text where the model needs numbers, or (with `needs_text`) possibly the reverse."""

    def __init__(self, message: str, column: str = "", needs_text: bool = False) -> None:
        super().__init__(message)
        self.column, self.needs_text = column, needs_text


class RejectedRowError(InputError):
    """The model gives no answer for a row. `row` counts from 0, and `cause` names the column and the value."""

    def __init__(self, cause: str, row: int) -> None:
        super().__init__(cause, row)
        self.cause, self.row = cause, row

    def __str__(self) -> str:
        return (
            f"Row {self.row} gets no prediction: {self.cause}. "
            "Correct or remove it, or pass on_invalid='nan' to score the other rows."
        )


class OptionError(ExportError, ValueError):
    """An option, an opset or a list of operators is unknown or cannot be honoured."""


class SlimInstallError(ImportError):
    """Something was used that the slim install cannot do."""


@contextmanager
def needing_full_install(what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _FULL_INSTALL:
            raise
        raise SlimInstallError(
            f"{what} needs the package {error.name!r}, which skl2onnx-ext-slim leaves out. Install skl2onnx-ext in its "
            "place: `pip uninstall skl2onnx-ext-slim`, then `pip install .` in the repository."
        ) from error


def short_message(error: BaseException) -> str:
    """Another library's error message on one line, to be quoted in one of ours."""
    return " ".join(str(error).split())[:300]
