"""The steps that compute a method of text, whose nodes the file has recorded as a `Region`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from ...onnx_utils.protos import attribute_values
from ...utils.arrays import F32, I64, OBJECT, DType
from ...utils.regex import one_of_in_re2
from .automata import Automaton, for_full_match, for_search
from .nodes import require
from .program import Columns, Program

_NO_LIMIT = np.iinfo(I64).max
#: Those that may follow each field of a date in ISO 8601.
_ISO_SEPARATORS = ("-", "-", "T ", ":", ":")


@dataclass(frozen=True, eq=False)
class Method:
    program: Program
    #: The step that gives its text.
    text: int
    #: The region's nodes, by their outputs. A parameter names one of them instead of repeating a large attribute.
    nodes: Mapping[str, onnx.NodeProto]

    def step(self, name: str, dtype: DType, *parameters: Any) -> Columns:
        return Columns(dtype, (self.program.add(name, self.text, parameters=parameters),))

    def of(self, text: Columns) -> "Method":
        return Method(self.program, text.steps[0], self.nodes)

    def attributes(self, name: str) -> dict[str, Any]:
        require(name in self.nodes)
        return attribute_values(self.nodes[name])

    def pattern(self, name: str) -> str:
        fields = self.attributes(name)
        return bytes(fields.get("pattern") or fields.get("tokenexp") or fields["separators"][0]).decode()

    def search(self, name: str) -> Automaton:
        return for_search(self.pattern(name))

    def letters(self, name: str | None) -> list[int]:
        fields = {"keys_strings": []} if name is None else self.attributes(name)
        require("keys_strings" in fields)
        return [ord(each.decode()) for each in fields["keys_strings"]]

    def table(self, name: str | None) -> tuple[list[int], list[bytes]]:
        return self.letters(name), [] if name is None else self.attributes(name)["values_strings"]


def _split(name: str, dtype: DType) -> Callable[..., Columns]:
    def rule(method: Method, separator: str, *others: Any) -> Columns:
        require(separator)
        return method.step(name, dtype, separator, *others)

    return rule


def _in_dtype(method: Method, name: str, dtype: str) -> Columns:
    result = method.step(name, np.dtype(dtype))
    return method.of(result).step("real_to_float", F32) if result.dtype == F32 else result


def _slice(method: Method, start: int | None, stop: int | None) -> Columns:
    return method.step("slice", OBJECT, start or 0, _NO_LIMIT if stop is None else stop)


def _strip(method: Method, characters: str, left: bool, right: bool) -> Columns:
    text = Columns(OBJECT, (method.text,))
    for name in ["strip_left"] * left + ["strip_right"] * right:
        text = method.of(text).step(name, OBJECT, *for_full_match(one_of_in_re2(characters)))
    return text


def _case(
    method: Method, table: str, sigma: Sequence[str], in_word: str | None = None, word: str | None = None
) -> Columns:
    contexts = [each for name in sigma for each in for_full_match(method.pattern(name))]
    tables = *method.table(table), *method.table(in_word), method.letters(word)
    return method.step("case", OBJECT, *tables, int(bool(sigma)), *contexts)


def _translate(method: Method, old: str, new: Sequence[str]) -> Columns:
    return method.step("case", OBJECT, [ord(each) for each in old], new, [], [], [], 0)


def _codes(method: Method, functions: Sequence[Sequence[Any]], keys: Sequence[str]) -> Columns:
    for name, *parameters in functions:
        method = method.of(METHOD_RULES[name](method, *parameters))
    return method.step("find_text", I64, keys)


def _from_iso_field(method: Method, position: int) -> Method:
    for separators in _ISO_SEPARATORS[:position]:
        method = method.of(method.step("next_field", OBJECT, separators))
    return method


#: Each takes the region's parameters, and raises `NotNativeError` if it cannot translate them.
METHOD_RULES: dict[str, Callable[..., Columns]] = {
    "before_offset": lambda method, dtype: _in_dtype(method, "before_offset", dtype),
    "case": _case,
    "codes": _codes,
    "count_matches": lambda method, node: method.step("count_matches", I64, *method.search(node)),
    "count_parts": _split("count_parts", I64),
    "iso_field": lambda method, position, dtype: _in_dtype(_from_iso_field(method, position), "field", dtype),
    "iso_offset": lambda method, dtype: _in_dtype(_from_iso_field(method, 4), "utc_offset", dtype),
    "length": lambda method: method.step("length", I64),
    "match": lambda method, node, index: method.step("match", OBJECT, *method.search(node), index),
    "number": lambda method, dtype: _in_dtype(method, "number", dtype),
    "part": _split("part", OBJECT),
    "replace": _split("replace", OBJECT),
    "replace_matches": lambda method, node, new: method.step("replace_matches", OBJECT, *method.search(node), new),
    "slice": _slice,
    "strip": _strip,
    "translate": _translate,
    "utc_offset": lambda method, dtype: _in_dtype(method, "utc_offset", dtype),
}
