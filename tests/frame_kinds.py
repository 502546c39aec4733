"""The tables that can stand for a pandas frame. The oldest supported stack has no polars."""

from importlib import import_module
from importlib.util import find_spec

import pyarrow

#: Each converts a pandas frame.
OTHER_FRAMES = [pyarrow.table, *([import_module("polars").from_pandas] if find_spec("polars") else [])]


def as_other_frames(frame):
    return [convert(frame) for convert in OTHER_FRAMES]
