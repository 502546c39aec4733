"""What a user gives as data."""

from __future__ import annotations

from typing import Any

from ..utils.frames import FrameKind, as_pandas, frame_kind
from .table import toolkits


def read_sample(X: Any, max_rows: int | None = None) -> tuple[Any, FrameKind]:
    """As an array or a pandas object, with its kind. Records are left alone: a frame would hide which keys they lack.

    `max_rows` limits what is fetched from a toolkit's own frame, which may be distributed.
    """
    for toolkit in toolkits():
        if (frame := toolkit.read_frame(X, max_rows)) is not None:
            return frame, FrameKind.PANDAS
    kind = frame_kind(X)
    return (X, FrameKind.PANDAS) if kind is FrameKind.RECORDS else (as_pandas(X), kind)
