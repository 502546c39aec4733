"""Damage to a model's file, and what an export may make of it."""

from hypothesis import strategies as st
from skl2onnx import to_onnx

from skl2onnx_ext import ExportError

_PIECES = (b"", b"\0", b"\xff", b"-1", b"0", b"9999999999", b"nan", b"\n", b" ", b"\xff\xff\xff\x7f")


@st.composite
def damaged(draw, data):
    """`data` cut short, or with a few bytes replaced."""
    start = draw(st.integers(0, max(len(data) - 1, 0)))
    if draw(st.integers(0, 4)) == 0:
        return data[:start]
    piece = draw(st.sampled_from(_PIECES) | st.binary(max_size=4))
    return data[:start] + piece + data[start + draw(st.sampled_from([len(piece), 0, 1, 8])) :]


def export_or_refusal(path, sample):
    """A file that is still a model must pass the export's check. Any other must be refused by its cause."""
    try:
        return to_onnx(path, sample)
    except ExportError as error:
        assert "would not match" not in str(error)
        return error
