"""The exceptions of the package. Each message names the step, the cause and what to do about it."""

from __future__ import annotations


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


class OptionError(ExportError, ValueError):
    """An option, an opset or a list of operators is unknown or cannot be honoured."""


def short_message(error: BaseException) -> str:
    """Another library's error message on one line, to be quoted in one of ours."""
    return " ".join(str(error).split())[:300]
