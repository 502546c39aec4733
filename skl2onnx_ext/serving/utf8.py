"""Texts as UTF-8 bytes and their offsets. The accelerator can read those in place, with no object for each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..utils.arrays import I64, OBJECT, U8, Array


@dataclass(frozen=True, eq=False)
class ArrowTexts:
    """Stands for an array of objects, which is made only if it is needed."""

    #: One array of Arrow's strings.
    array: Any
    #: The object that each of its nulls stands for.
    null: Any = None
    row_shape: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.array)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.array), *self.row_shape

    def __getitem__(self, rows: Array) -> ArrowTexts:
        from ..utils import arrow

        return replace(self, array=self.array.take(arrow.from_numpy(rows)))

    def reshape(self, shape: tuple[int, ...]) -> ArrowTexts:
        return replace(self, row_shape=shape[1:])

    def objects(self) -> Array:
        from ..utils import arrow

        values = arrow.to_objects(self.array)
        if self.array.null_count:
            values = np.where(arrow.to_numpy(self.array.is_null()), np.array([self.null], OBJECT), values)
        return values.reshape(len(values), *self.row_shape)

    def respelled(self, null: str, texts: Mapping[str, str]) -> ArrowTexts:
        from ..utils import arrow

        return ArrowTexts(arrow.replace_texts(self.array, null, texts), row_shape=self.row_shape)

    def may_hold(self, start: bytes) -> bool:
        """Whether a character starts with these bytes, which are not ASCII. True also if the UTF-8 is invalid."""
        data = as_bytes(self)[0]
        if data.max(initial=0) < 0x80:
            return False
        try:
            self.array.validate(full=True)
        except ValueError:
            return True
        return start in data.tobytes()


def as_bytes(texts: Array | ArrowTexts) -> tuple[Array, Array]:
    """The strings end to end, and the offsets at which they start and the last one ends."""
    if isinstance(texts, ArrowTexts):
        from ..utils import arrow

        return arrow.text_buffers(texts.array)
    items = texts.ravel().tolist()
    if (joined := "".join(items)).isascii():
        data = joined.encode()
    else:
        data = b"".join(items := list(map(str.encode, items)))
    offsets = np.zeros(len(items) + 1, I64)
    np.cumsum(np.fromiter(map(len, items), I64, len(items)), out=offsets[1:])
    return np.frombuffer(data, U8), offsets
