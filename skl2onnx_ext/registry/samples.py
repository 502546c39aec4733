"""What a user gives as data."""

from __future__ import annotations

from typing import Any

from ..toolkits.spark.frames import collected, is_spark_frame
from ..utils.frames import FrameKind, as_pandas, frame_kind


def read_sample(X: Any) -> tuple[Any, FrameKind]:
    """What a user gives as data, with its kind. Records are left alone: a frame would hide which keys they lack."""
    if is_spark_frame(X):
        return collected(X), FrameKind.PANDAS
    kind = frame_kind(X)
    return (X, FrameKind.PANDAS) if kind is FrameKind.RECORDS else (as_pandas(X), kind)
