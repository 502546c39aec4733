"""Looks computed text up among known keys, if possible without computing it.

Most text is made only to be looked up, by `map`, by `==` or by an encoder. The lookup then moves inwards: into both
branches of a choice, into the parts of joined text, onto the number that was spelled out, or into a pattern.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, Protocol

import numpy as np

from ....ir.expressions.expr import Expr, evaluate, in_order
from ....ir.expressions.text import case_table
from ....onnx_utils.builder import Graph, Value
from ....utils.arrays import I64, OBJECT, DType, astype_quiet
from .patterns import NoPatternError, has_preimage, preimage_pattern
from .strings import emit_number_from_bits

#: Beyond these, the text is computed: ways to cut the keys into the joined parts, and characters of all patterns.
_MAX_CUTS, _MAX_PATTERN_LENGTH = 50_000, 200_000


class Emits(Protocol):
    """The part of `Emitter` that is needed here."""

    graph: Graph

    @property
    def emit_leaf_codes(self) -> Callable[[Expr, Sequence[str]], Value]: ...

    def emit(self, expr: Expr) -> Value: ...

    def emit_lookup(self, x: Expr, keys: Sequence[Any], values: Sequence[Any], default: Any, dtype: DType) -> Value: ...


def emit_codes(emitter: Emits, text: Expr, keys: Sequence[str]) -> Value:
    """1 where the text is the first key and so on, and 0 for any other text."""
    graph, code = emitter.graph, {key: i for i, key in enumerate(keys, 1)}
    if text.is_constant:
        return graph.constant(code.get(text.parameter, 0), I64)
    if not text.operands:
        return emitter.emit_leaf_codes(text, keys)
    if text.op == "where":
        if (leaf := _leaf_with_same_codes(text, keys)) is not None:
            return emitter.emit_leaf_codes(leaf, keys)
        condition, yes, no = text.operands
        return graph.where(emitter.emit(condition), emit_codes(emitter, yes, keys), emit_codes(emitter, no, keys))
    if text.op == "lookup":
        inner_keys, values, default = text.parameter
        codes = [code.get(each, 0) for each in values]
        return emitter.emit_lookup(text.operands[0], inner_keys, codes, code.get(default, 0), I64)
    if text.op == "to_text":
        return _emit_number_codes(emitter, text.operands[0], code)
    found = _emit_joined_codes(emitter, text, code) if text.op == "concat" else _emit_by_pattern(emitter, text, keys)
    return graph.emit_string_codes(emitter.emit(text), keys, first=1) if found is None else found


def _leaf_with_same_codes(text: Expr, keys: Sequence[str]) -> Expr | None:
    """The input, if `text` only replaces some of its values by constants, and none of those or these is a key.

    Cleaning often does no more than that, and then needs no node.
    """
    leaves = [each for each in in_order([text]) if not each.operands and not each.is_constant]
    branches = [text]
    for each in branches:
        branches += [branch for branch in each.operands[1:] if each.op == "where" and branch not in branches]
    ends = [each for each in branches if each.op != "where"]
    if [each for each in ends if not each.is_constant] != leaves or len(leaves) != 1 or not keys:
        return None
    keeps_keys = evaluate([text], {leaves[0]: np.array(keys, OBJECT)})[0].tolist() == list(keys)
    return leaves[0] if keeps_keys and not any(each.is_constant and each.parameter in keys for each in ends) else None


def _emit_number_codes(emitter: Emits, number: Expr, code: dict[str, int]) -> Value:
    numbers = {value: each for key, each in code.items() if (value := _spelled_number(key, number.dtype)) is not None}
    found = emitter.emit_lookup(number, list(numbers) or [0], list(numbers.values()) or [0], 0, I64)
    if number.dtype.kind != "f":
        return found
    graph, x = emitter.graph, emitter.emit(number)
    if "0.0" in code or "-0.0" in code:
        zero = graph.where(x.emit("Reciprocal") > 0, code.get("0.0", 0), code.get("-0.0", 0), I64)
        found = graph.where(x.equal(0), zero, found)
    return graph.where(x.emit("IsNaN"), code["nan"], found) if "nan" in code else found


def _spelled_number(key: str, dtype: DType) -> Any:
    """The number of this dtype that Python spells as `key`, or None."""
    try:
        number: Any = astype_quiet(float(key) if dtype.kind == "f" else int(key), dtype)[()]
    except (ValueError, OverflowError):
        return None
    return number.item() if str(number) == key and number == number else None


def _emit_joined_codes(emitter: Emits, text: Expr, code: dict[str, int]) -> Value | None:
    """Each part is looked up among the pieces of the keys, and the combination of its codes is looked up in turn."""
    parts = list(_joined_parts(text))
    varying = [each for each in parts if not each.is_constant]
    cuts = list(islice(((pieces, each) for key, each in code.items() for pieces in _cuts(key, parts)), _MAX_CUTS))
    piece_codes = [
        {piece: n for n, piece in enumerate(dict.fromkeys(pieces[i] for pieces, _ in cuts), 1)}
        for i in range(len(varying))
    ]
    sizes = [len(each) + 1 for each in piece_codes]
    if len(cuts) == _MAX_CUTS or math.prod(sizes) > np.iinfo(I64).max or emitter.graph.target.ml_opset < 2:
        return None
    strides = [math.prod(sizes[:i]) for i in range(len(sizes))]
    terms = [
        emit_codes(emitter, each, list(own)) * n for each, own, n in zip(varying, piece_codes, strides, strict=True)
    ]
    combined = [
        sum(own[piece] * n for piece, own, n in zip(pieces, piece_codes, strides, strict=True)) for pieces, _ in cuts
    ]
    mapping = {"keys_int64s": combined or [0], "values_int64s": [each for _, each in cuts] or [0]}
    return emitter.graph.emit_ml("LabelEncoder", sum(terms[1:], terms[0]), I64, default_int64=0, **mapping)


def _joined_parts(text: Expr) -> Iterator[Expr]:
    if text.op != "concat":
        yield text
    else:
        for each in text.operands:
            yield from _joined_parts(each)


def _cuts(key: str, parts: Sequence[Expr]) -> Iterator[tuple[str, ...]]:
    """Every way in which the parts can make up `key`, as the texts of those that are not constant."""
    if not parts:
        yield from [] if key else [()]
    elif parts[0].is_constant:
        if key.startswith(parts[0].parameter):
            yield from _cuts(key[len(parts[0].parameter) :], parts[1:])
    else:
        for end in range(len(key) + 1) if len(parts) > 1 else [len(key)]:
            yield from ((key[:end], *rest) for rest in _cuts(key[end:], parts[1:]))


def _emit_by_pattern(emitter: Emits, text: Expr, keys: Sequence[str]) -> Value | None:
    """One pattern for each bit of the code, so the time grows only with the logarithm of the number of keys."""
    functions: list[Expr] = []
    while has_preimage(text):
        functions, text = [*functions, text], text.operands[0]
    try:
        patterns = [preimage_pattern(functions, key) for key in keys] if functions else []
    except NoPatternError:
        return None
    by_bit = [
        "|".join(f"(?:{each})" for code, each in enumerate(patterns, 1) if code >> bit & 1 and each is not None) or None
        for bit in range(len(patterns).bit_length())
    ]
    if not functions or sum(len(each or "") for each in by_bit) > _MAX_PATTERN_LENGTH:
        return None
    inner = emitter.emit(text)
    if not any(by_bit):
        return emitter.graph.emit_string_codes(inner, [])
    codes, methods = emit_number_from_bits(inner, by_bit), _as_methods(functions[::-1], keys)
    return codes if methods is None else emitter.graph.note_method("codes", inner, codes, methods, list(keys))


def _as_methods(functions: Sequence[Expr], keys: Sequence[str]) -> list[list[Any]] | None:
    """For the file's record. None if the case of a letter depends on its neighbours.

    A change of case lists only the letters that have a say in whether the result is a key.
    """
    letters = set("".join([*keys, *(each.parameter[0] for each in functions if each.op == "strip")]))
    methods = []
    for each in functions:
        if each.op != "case":
            methods.append([each.op, *each.parameter])
        elif each.parameter.method == "title" or letters & set("σς"):
            return None
        else:
            table = case_table(each.parameter)
            table = {old: new for old, new in table.items() if len(new) > 1 or letters & {old, new}}
            methods.append(["translate", "".join(table), list(table.values())])
    return methods
