"""The steps of one call, and their stored form."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import numpy_helper

from ...utils.arrays import DType

FORMAT_VERSION = 1


class Step(NamedTuple):
    name: str
    #: The numbers of earlier steps.
    operands: tuple[int, ...]
    integers: tuple[int, ...]
    texts: bytes


class Columns(NamedTuple):
    """A tensor with a row for each text."""

    dtype: DType
    #: The number of the step that gives each column.
    steps: tuple[int, ...]
    is_vector: bool = False


def type_name(dtype: DType) -> str:
    """The type in which steps hold such values."""
    return {"O": "text", "i": "integer", "f": "real", "b": "real"}[dtype.kind]


class Program:
    """A repeated step gives the existing one, and only the steps that a result needs are stored."""

    def __init__(self) -> None:
        self._numbers: dict[Step, int] = {}
        self._inputs: list[str] = []

    def add(self, name: str, *operands: int, parameters: Sequence[Any] = ()) -> int:
        """A parameter is an int, a float, a text, or a list of one of those."""
        integers, texts = list[int](), bytearray()
        for each in parameters:
            if is_list := isinstance(each, list | tuple):
                integers.append(len(each))
            for value in each if is_list else [each]:
                if isinstance(value, float):
                    integers += struct.unpack("<q", struct.pack("<d", value))
                elif isinstance(value, str | bytes):
                    texts += (encoded := value.encode() if isinstance(value, str) else value)
                    integers.append(len(encoded))
                else:
                    integers.append(value)
        return self._numbers.setdefault(Step(name, operands, tuple(integers), bytes(texts)), len(self._numbers))

    def constant(self, value: Any, dtype: DType) -> int:
        kind = type_name(dtype)
        return self.add(f"constant_{kind}", parameters=[float(value) if kind == "real" else value])

    def input(self, name: str, like: Columns) -> Columns:
        self._inputs += [name] * (name not in self._inputs)
        step, index = f"input_{type_name(like.dtype)}", self._inputs.index(name)
        return like._replace(steps=tuple(self.add(step, parameters=[index, i]) for i in range(len(like.steps))))

    def call(self, inputs: Sequence[str], outputs: Sequence[Columns]) -> dict[str, Any]:
        """The attributes of a node with these inputs and outputs."""
        steps, results = list(self._numbers), [step for each in outputs for step in each.steps]
        needed = set(results)
        for i in reversed(range(len(steps))):
            needed.update(steps[i].operands if i in needed else ())
        numbers, parameters = {old: new for new, old in enumerate(sorted(needed))}, list[int]()
        kept = [steps[i] for i in numbers]
        for name, operands, integers, _ in kept:
            is_input = name.startswith("input_")
            parameters += [inputs.index(self._inputs[integers[0]]), integers[1]] if is_input else integers
            parameters += [numbers[each] for each in operands]
        return {
            "format_version": FORMAT_VERSION,
            "steps": " ".join(each.name for each in kept),
            "parameters": parameters,
            "texts": numpy_helper.from_array(np.frombuffer(b"".join(each.texts for each in kept), np.uint8)),
            "results": [numbers[each] for each in results],
            "output_widths": [0 if each.is_vector else len(each.steps) for each in outputs],
        }
