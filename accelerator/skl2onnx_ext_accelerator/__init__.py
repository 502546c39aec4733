"""Finds the onnxruntime custom-operator library that `load` uses, and that speeds up `trees="accelerated"` files."""

from __future__ import annotations

import ctypes
from pathlib import Path

__all__ = ["instruction_sets", "library_path"]


def library_path() -> str:
    """The argument for `SessionOptions.register_custom_ops_library`."""
    (library,) = (Path(__file__).parent / "lib").iterdir()
    return str(library)


def instruction_sets() -> list[str]:
    """Those of "avx512", "avx2" and "portable" that this CPU can run, fastest first.

    A new session takes the first, or the one that the environment variable SKL2ONNX_EXT_INSTRUCTION_SET names.
    """
    names = ctypes.CDLL(library_path()).skl2onnx_ext_instruction_sets
    names.restype = ctypes.c_char_p
    return str(names().decode()).split(", ")
