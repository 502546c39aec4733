"""A session of onnxruntime that survives a fork, and that runs a large batch in parts."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from ..onnx_utils.rejections import no_answer
from ..utils.arrays import OBJECT, Array

#: The most that the widest tensor of one run takes. The runtime holds a few tensors at a time.
_BYTES_PER_RUN = 2**25
#: A row that is narrower than this takes about as much as its data does.
_NARROW_ROW_BYTES = 1024
#: Text is cut into a matrix as wide as its longest row, of strings that take this much each.
_BYTES_PER_TOKEN = 32
_SPLITTING_OPERATORS = (b"Tokenizer", b"StringSplit")
#: A batch this small is not worth measuring.
_MIN_ROWS = 16

_sessions: WeakSet[Session] = WeakSet()


class Session:
    def __init__(self, open: Callable[[bytes], Any], content: bytes, row_bytes: int, opened: Any = None) -> None:
        """`row_bytes` is that of the widest tensor. `opened` is what `open(content)` gives, if that is at hand."""
        self._open, self._content, self._row_bytes = open, content, row_bytes
        self._splits_text = any(each in content for each in _SPLITTING_OPERATORS)
        self._session = opened or open(content)
        inputs = self._session.get_inputs()
        self._has_fixed_rows = any(not each.shape or isinstance(each.shape[0], int) for each in inputs)
        self._row_axes = {each.name: _row_axis(each.shape) for each in self._session.get_outputs()}
        _sessions.add(self)

    @property
    def runtime(self) -> Any:
        """onnxruntime's own session. A forked process opens a new one."""
        if self._session is None:
            self._session = self._open(self._content)
        return self._session

    def run(self, names: Sequence[str], inputs: Mapping[str, Array]) -> list[Any]:
        session, count = self.runtime, len(next(iter(inputs.values())))
        if count <= _MIN_ROWS or self._has_fixed_rows or count <= (size := self._rows_per_run(inputs, count)):
            return session.run(names, inputs)
        parts = ({name: x[start : start + size] for name, x in inputs.items()} for start in range(0, count, size))
        return self.joined(names, [session.run(names, each) for each in parts])

    def joined(self, names: Sequence[str], results: Sequence[Sequence[Any]]) -> list[Any]:
        """The outputs of several runs, as those of one."""
        return [_joined(parts, self._row_axes[name]) for name, *parts in zip(names, *results, strict=True)]

    def spread(self, names: Sequence[str], results: Sequence[Any], is_kept: Array, labels: Sequence[Any]) -> list[Any]:
        """The outputs for some rows, as those for all, of which the others have no answer."""
        return [_spread(each, self._row_axes[name], is_kept, labels) for name, each in zip(names, results, strict=True)]

    def _rows_per_run(self, inputs: Mapping[str, Array], count: int) -> int:
        row_bytes = self._row_bytes
        for texts in (each for each in inputs.values() if each.dtype == OBJECT and self._splits_text):
            row_bytes = max(row_bytes, _BYTES_PER_TOKEN * max(map(len, texts.ravel().tolist())))
        return count if row_bytes < _NARROW_ROW_BYTES else rows_per_run(row_bytes)

    def abandon(self) -> None:
        """In a forked process, whose copy of the session would wait for its parent's threads when it is freed."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session = None


def rows_per_run(row_bytes: int) -> int:
    return max(_BYTES_PER_RUN // max(row_bytes, 1), _MIN_ROWS)


def _row_axis(shape: Sequence[Any]) -> int | None:
    """None for an output without rows, such as the list of classes."""
    return next((i for i, size in enumerate(shape) if not isinstance(size, int)), None if shape else 0)


def _joined(parts: Sequence[Any], axis: int | None) -> Any:
    if isinstance(parts[0], list):  # a matrix for each target, or their classes
        return [each[0] if each[0].ndim == 1 else np.concatenate(each) for each in zip(*parts, strict=True)]
    return parts[0] if axis is None else np.concatenate(parts, axis)


def _spread(values: Any, axis: int | None, is_kept: Array, labels: Sequence[Any]) -> Any:
    if isinstance(values, list):
        return [each if each.ndim == 1 else _spread(each, 0, is_kept, labels) for each in values]
    if axis is None:
        return values
    answers = np.moveaxis(values, axis, 0)
    result = np.full((len(is_kept), *answers.shape[1:]), no_answer(values.dtype, labels), values.dtype)
    result[is_kept] = answers
    return np.moveaxis(result, 0, axis)


def _abandon_all() -> None:
    for session in _sessions:
        session.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)
