"""A session of onnxruntime that survives a fork, and that runs a large batch in parts."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from ..onnx_utils import metadata
from ..onnx_utils.rejections import no_answer
from ..onnx_utils.runtime import run_unchecked
from ..utils.arrays import I64, OBJECT, Array
from .coded import Coded, expanded, values_of
from .threads import equal_parts, map_on_threads
from .utf8 import as_bytes

#: The most that the widest tensor of one run takes. The runtime holds a few tensors at a time.
_BYTES_PER_RUN = 2**25
#: A row that is narrower than this takes about as much as its data does.
_NARROW_ROW_BYTES = 1024
#: Text is cut into a matrix as wide as its longest row, of strings that take this much each.
_BYTES_PER_TOKEN = 32
_SPLITTING_OPERATORS = (b"Tokenizer", b"StringSplit")
#: A batch this small is not worth measuring.
_MIN_ROWS = 16
#: onnxruntime copies fewer strings in less time than two more inputs take.
_MIN_BUFFERED_TEXTS = 256

_sessions: WeakSet[Session] = WeakSet()


class Session:
    def __init__(
        self,
        open: Callable[[bytes], Any],
        content: bytes,
        *,
        row_bytes: int = 0,
        positions: Mapping[str, str] | None = None,
        buffers: Mapping[str, tuple[str, str]] | None = None,
        threads: int | None = None,
        why_not_accelerated: str | None = None,
    ) -> None:
        """`row_bytes`, `positions` and `buffers` are those of a `Rewritten` file."""
        self._open, self._content = open, content
        self._positions, self._buffers = positions or {}, buffers or {}
        #: How many runs of one batch may go on at once. None if onnxruntime has threads of its own.
        self.threads = threads
        self.why_not_accelerated = why_not_accelerated
        self._splits_text = any(each in content for each in _SPLITTING_OPERATORS)
        self._session = open(content)
        fields = metadata.read(self._session)
        recorded = fields.get("widest_row_bytes")
        self._row_bytes = max(row_bytes, recorded if isinstance(recorded, int) else 0)
        inputs = self._session.get_inputs()
        self._row_axes = {each.name: _row_axis(each.shape) for each in self._session.get_outputs()}
        # Other converters may declare one row for an output that has as many as the input.
        has_unknown_rows = not fields and None in self._row_axes.values()
        self._has_fixed_rows = has_unknown_rows or any(_row_axis(each.shape) != 0 or not each.shape for each in inputs)
        _sessions.add(self)

    @property
    def runtime(self) -> Any:
        """onnxruntime's own session. A forked process opens a new one."""
        if self._session is None:
            self._session = self._open(self._content)
        return self._session

    def run_tensors(self, names: Sequence[str], tensors: dict[str, Array]) -> list[Any]:
        """They are fed as they are. A single row needs no positions."""
        return run_unchecked(self._session or self.runtime, names, tensors)

    def run(self, names: Sequence[str], inputs: Mapping[str, Array | Coded], threads: int = 1) -> list[Any]:
        count = len(next(iter(inputs.values())))
        if count <= _MIN_ROWS or self._has_fixed_rows:
            return self._run_once(names, inputs)
        if count > (size := self._rows_per_run(inputs, count)):
            parts = [slice(start, start + size) for start in range(0, count, size)]
        elif threads > 1:
            parts = equal_parts(count, threads)
        else:
            return self._run_once(names, inputs)

        def run_part(rows: slice) -> list[Any]:
            return self._run_once(names, {name: _part_of(each, rows) for name, each in inputs.items()})

        return self.joined(names, map_on_threads(run_part, parts, threads))

    def _run_once(self, names: Sequence[str], inputs: Mapping[str, Array | Coded]) -> list[Any]:
        tensors = {}
        for name, column in inputs.items():
            if (added := self._positions.get(name)) is None:
                tensors[name] = expanded(column)
                continue
            coded = column if isinstance(column, Coded) else Coded(column, np.arange(len(column), dtype=I64))
            tensors[added] = coded.positions
            if name in self._buffers and len(coded.values) >= _MIN_BUFFERED_TEXTS:
                tensors.update(zip(self._buffers[name], as_bytes(coded.values), strict=True))
                tensors[name] = np.empty((0, *coded.values.shape[1:]), OBJECT)
            else:
                tensors[name] = values_of(coded)
        return self.run_tensors(names, tensors)

    def joined(self, names: Sequence[str], results: Sequence[Sequence[Any]]) -> list[Any]:
        """The outputs of several runs, as those of one."""
        return [_joined(parts, self._row_axes[name]) for name, *parts in zip(names, *results, strict=True)]

    def spread(self, names: Sequence[str], results: Sequence[Any], is_kept: Array, labels: Sequence[Any]) -> list[Any]:
        """The outputs for some rows, as those for all, of which the others have no answer."""
        return [_spread(each, self._row_axes[name], is_kept, labels) for name, each in zip(names, results, strict=True)]

    def _rows_per_run(self, inputs: Mapping[str, Array | Coded], count: int) -> int:
        row_bytes = self._row_bytes
        for values in map(values_of, inputs.values()) if self._splits_text else ():
            if values.dtype == OBJECT:
                row_bytes = max(row_bytes, _BYTES_PER_TOKEN * max(map(len, values.ravel().tolist())))
        return count if row_bytes < _NARROW_ROW_BYTES else rows_per_run(row_bytes)

    def abandon(self) -> None:
        """In a forked process, whose copy of the session would wait for its parent's threads when it is freed."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session = None


def rows_per_run(row_bytes: int) -> int:
    return max(_BYTES_PER_RUN // max(row_bytes, 1), _MIN_ROWS)


def _part_of(column: Array | Coded, rows: slice) -> Array | Coded:
    """Parts share a few distinct values. One that fails a part would fail the batch anyway."""
    if isinstance(column, Coded) and len(column.values) <= rows.stop - rows.start:
        return Coded(column.values, column.positions[rows])
    return column[rows]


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
