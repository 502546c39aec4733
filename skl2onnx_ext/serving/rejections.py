"""From a run that a guard has failed to the row at fault, and its values."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import InputError, short_message
from ..onnx_utils.rejections import cause_of
from ..utils.arrays import Array
from .coded import Coded


def first_rejected_row(
    run: Callable[[dict[str, Array | Coded]], Any], inputs: Mapping[str, Array | Coded], batch_size: int | None
) -> tuple[int, str | None]:
    """Its position and its cause, found by halving a batch that has one. `batch_size` is given if the file fixes it."""

    def failure(start: int, end: int) -> str | None:
        rows = np.resize(np.arange(start, end), batch_size) if batch_size else slice(start, end)
        try:
            run({name: tensor[rows] for name, tensor in inputs.items()})
        except Exception as error:  # onnxruntime's errors share no base class
            return cause_of(error)
        return None

    start, end = 0, len(next(iter(inputs.values())))
    while end - start > 1:
        middle = (start + end) // 2
        start, end = (start, middle) if failure(start, middle) else (middle, end)
    return start, failure(start, end)


@contextmanager
def naming_failures(rows: str = "these rows") -> Iterator[None]:
    """A file without guards, as of another converter, rejects a row by an error of onnxruntime."""
    try:
        yield
    except Exception as error:  # onnxruntime's errors share no base class
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise InputError(
            f"The file fails on {rows} ({short_message(error)}). "
            "Check for values that the model rejects, such as an unseen category."
        ) from error


def with_values(cause: str, row: Mapping[str, Any]) -> str:
    """Adds the values of the columns that the cause names."""
    plain = {name: each.item() if isinstance(each, np.number | np.str_) else each for name, each in row.items()}
    named = [f"{name!r} is {value!r:.200}" for name, value in plain.items() if repr(name) in cause]
    return f"{cause} ({', '.join(named)})" if named else cause
