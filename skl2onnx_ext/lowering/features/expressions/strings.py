"""Functions of a column of text, as `[rows, 1]`.

The standard operators can join, split at fixed text, and test a pattern. The functions that must look at single
characters or find a match need onnxruntime's Tokenizer.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import helper

from ....errors import OptionError
from ....ir.expressions.text import DIGITS, NUMBER, Case, case_table, cased_characters, sigma_contexts
from ....onnx_utils.builder import Value, value_info
from ....onnx_utils.control_flow import emit_if
from ....onnx_utils.tokenizer import emit_tokenizer, emit_typed
from ....utils.arrays import BOOL, I64, OBJECT, DType
from ....utils.regex import class_in_re2, one_of_in_re2

STRING_OPSET = 20
_END = 2**62
#: They have no common factor, so the remainders of a length tell it up to their product. No file holds such a text.
_LENGTH_MODULI = (512, 511, 255, 127)
#: No pattern that is accepted matches empty text, so this only has to be a character that no real text consists of.
_EXTRA_ROW = "\U0010ffff"


def _require_string_operators(text: Value) -> None:
    if text.graph.target.opset < STRING_OPSET:
        raise OptionError(
            f"the code works on text, which needs the string operators of opset {STRING_OPSET}. "
            f"Use a target_opset of {STRING_OPSET} or later."
        )


def emit_concat(first: Value, second: Value | str) -> Value:
    _require_string_operators(first)
    return first.graph.emit("StringConcat", first, second)


def emit_full_match(text: Value, pattern: str) -> Value:
    _require_string_operators(text)
    return text.emit("RegexFullMatch", dtype=BOOL, pattern=pattern)


def emit_number_from_bits(text: Value, patterns: Sequence[str | None]) -> Value:
    """Pattern `i` matches the texts whose number has bit `i`. None matches no text."""
    graph, used = text.graph, [(bit, each) for bit, each in enumerate(patterns) if each is not None]
    bits = graph.concat([emit_full_match(text, f"(?s){each}") for _, each in used]).cast(I64)
    return bits @ np.array([[2**bit] for bit, _ in used], I64)


def emit_length(text: Value) -> Value:
    """No operator counts characters, but a pattern can test one bit of the length modulo 2**k or 2**k - 1.

    The Chinese remainder theorem then gives the length from its remainders. Short texts need only the first.
    """
    is_long = emit_full_match(text, f"(?s).{{{_LENGTH_MODULI[0]},}}")
    length = emit_if_any(
        is_long, lambda: _emit_length(text, _LENGTH_MODULI), lambda: _emit_length(text, _LENGTH_MODULI[:1])
    )
    return text.graph.note_method("length", text, length)


def _emit_length(text: Value, moduli: Sequence[int]) -> Value:
    patterns, weights, product = [], [], math.prod(moduli)
    for modulus in moduli:
        n_bits, others = (modulus - 1).bit_length(), product // modulus
        for bit in range(n_bits):
            higher = f"(?:.{{{2 << bit}}}){{0,{2 ** (n_bits - bit - 1) - 1}}}"
            patterns.append(f"(?s)(?:.{{{modulus}}})*{higher}.{{{1 << bit},{(2 << bit) - 1}}}")
            weights.append([others * pow(others, -1, modulus) << bit])
    bits = text.graph.concat([emit_full_match(text, each) for each in patterns]).cast(I64)
    return text.graph.emit("Mod", bits @ np.array(weights, I64), product)


def emit_if_any(is_rare: Value, general: Callable[[], Value], usual: Callable[[], Value]) -> Value:
    """`usual` is right only for the rows that are not rare."""
    if not is_rare.graph.target.subgraphs:
        return general()
    return emit_if(is_rare.reshape(-1).emit("NonZero", dtype=I64).emit("Size", dtype=I64) > 0, general, usual)


def emit_to_number(text: Value, dtype: DType, known: bool | str) -> Value:
    """A Cast fails the whole batch on text that is no number. `known` says that there is none, or only `DIGITS`."""
    graph = text.graph
    text = text if known else graph.where(emit_full_match(text, NUMBER), text, "nan")
    number = text.cast(dtype) if known == DIGITS else _emit_in_any_locale(text, dtype)
    return graph.note_method("number", text, number, dtype.name)


def _emit_in_any_locale(text: Value, dtype: DType) -> Value:
    """A Cast follows the locale of the process, which may have a decimal comma. So each run first tries a point."""
    graph = text.graph
    first = graph.emit("Min", text.emit("Size", dtype=I64), 0)  # from the data, so that it is not computed at load
    is_misread = graph.emit("Less", first.gather_from(np.array(["0.5"], OBJECT)).cast(dtype), 0.5)
    without_point = partial(_emit_without_point, text, dtype)
    return emit_if(is_misread, without_point, lambda: text.cast(dtype)) if graph.target.subgraphs else without_point()


def _emit_without_point(text: Value, dtype: DType) -> Value:
    """Reads "1.25e3" as "125e1", which every locale rounds alike."""
    graph, tail = text.graph, emit_part(text, ".", 1, 1)
    fraction, exponent = tail, emit_concat(emit_part(tail, "e", 1, 1), emit_part(tail, "E", 1, 1))
    for ending in "eE \t\n\r":
        fraction = emit_part(fraction, ending, 1, 0)
    power = graph.where(exponent.equal(""), "0", exponent).cast(I64) - _emit_length(fraction, _LENGTH_MODULI[:1])
    digits = emit_concat(emit_part(text, ".", 1, 0), fraction)
    spelled = emit_concat(emit_concat(digits, "e"), power.cast(OBJECT))
    return graph.where(emit_full_match(text, r"(?s).*\..*"), spelled, text).cast(dtype)


def _emit_split(text: Value, separator: str, max_splits: int) -> tuple[Value, Value]:
    """The parts as `[rows, most parts]`, and their number. StringSplit gives empty text no part, and Python one."""
    parts, count = _emit_padded_split(text, separator, max_splits)
    return emit_without_extra_row(parts), emit_without_extra_row(count)


def emit_count_parts(text: Value, separator: str, max_splits: int) -> Value:
    count = _emit_split(text, separator, max_splits)[1]
    return text.graph.note_method("count_parts", text, count, separator, max_splits)


def emit_part(text: Value, separator: str, max_splits: int, index: int) -> Value:
    """Cuts the extra row off last, because copying strings takes most of the time."""
    part = emit_without_extra_row(_emit_nth(*_emit_padded_split(text, separator, max_splits), index))
    return text.graph.note_method("part", text, part, separator, max_splits, index)


def _emit_padded_split(text: Value, separator: str, max_splits: int) -> tuple[Value, Value]:
    _require_string_operators(text)
    graph, limit = text.graph, dict[str, Any]({} if max_splits < 0 else {"maxsplit": max_splits})

    def split() -> Value:
        names = [graph.name(), graph.name()]
        node = helper.make_node("StringSplit", [padded.name], names, delimiter=separator, **limit)
        return replace(graph.append(node, OBJECT, 1), as_vector=Value(graph, names[1], I64))

    padded = emit_with_extra_row(text)
    parts = graph.cached(("StringSplit", padded.name, separator, max_splits), split)
    assert parts.as_vector is not None
    return parts, graph.emit("Max", parts.as_vector.reshape(-1, 1), 1)


def _emit_nth(parts: Value, count: Value, index: int) -> Value:
    """Empty where a row has too few parts."""
    graph = parts.graph
    if not index:
        return graph.emit("Gather", parts, graph.indices([0]), axis=1)
    position = count + index if index < 0 else graph.emit("Min", count - 1, index)
    found = parts.gather_elements(graph.emit("Max", position, 0), axis=1)
    return found if index == -1 else graph.where(count > (index if index > 0 else -index - 1), found, "")


def emit_replace(text: Value, old: str, new: str) -> Value:
    parts, count = _emit_split(text, old, -1)
    if new:
        has_next = text.graph.emit("Less", _emit_positions(parts), count - 1)
        parts = text.graph.where(has_next, emit_concat(parts, new), parts)
    return text.graph.note_method("replace", text, emit_join(parts), old, -1, new)


def emit_rare_replace(text: Value, old: str, new: str) -> Value:
    """For a character that few batches hold."""

    def emit() -> Value:
        is_held = emit_full_match(text, f"(?s).*{one_of_in_re2(old)}.*")
        result = emit_if_any(is_held, lambda: emit_replace(text, old, new), lambda: text)
        return text.graph.note_method("replace", text, result, old, -1, new)

    return text.graph.cached(("replace", text.name, old, new), emit)


def emit_join(parts: Value) -> Value:
    """Each row's parts as one text. Every round of the loop joins neighbours, and so halves their number."""
    return parts.graph.cached(("join", parts.name), lambda: _emit_join_loop(parts))


def _emit_join_loop(parts: Value) -> Value:
    graph = parts.graph

    def every_second(x: Value, start: int, end: int) -> Value:
        return graph.emit("Slice", x, *(graph.constant([each], I64) for each in (start, end, 1, 2)))

    padding = parts.broadcast_rows(graph.constant([[""]], OBJECT))
    with graph.subgraph() as finish:
        trip, keep_going, current = (Value(graph, graph.name(), dtype) for dtype in (I64, BOOL, OBJECT))
        padded = graph.concat([current, padding])
        joined = emit_concat(every_second(padded, 0, -1), every_second(padded, 1, _END))
        inputs = [value_info(trip, []), value_info(keep_going, []), value_info(current, [None, None])]
        body = finish(inputs, [(_emit_width(joined) > 1, []), (joined, [None, None])])
    start = [graph.constant(_END, I64), graph.constant(True), parts]
    return graph.emit_node("Loop", start, OBJECT, 1, body=body).reshape(-1, 1)


def emit_matches(text: Value, pattern: str) -> tuple[Value, Value]:
    """The matches as `[rows, most matches]`, and their number."""
    tokens = _as_rows(_emit_search(text, pattern))
    is_padding = (
        tokens.equal("") if text.graph.target.opset >= 19 else text.graph.emit_string_codes(tokens, [""], 1) > 0
    )
    return tokens, (~is_padding).cast(I64).sum()


def emit_nth_match(text: Value, pattern: str, index: int) -> Value:
    match = _emit_nth(*emit_matches(text, pattern), index)
    return text.graph.note_method("match", text, match, _emit_search(text, pattern).name, index)


def emit_count_matches(text: Value, pattern: str) -> Value:
    count = emit_matches(text, pattern)[1]
    return text.graph.note_method("count_matches", text, count, _emit_search(text, pattern).name)


def emit_replace_matches(text: Value, pattern: str, new: str) -> Value:
    """With a replacement, each token is a match or a single other character."""
    graph = text.graph
    if new:
        tokens = emit_matches(text, f"{pattern}|(?s:.)")[0]
        found = emit_full_match(tokens, pattern)
        parts = graph.where(found, new, tokens)
    else:  # the rest has no column if the pattern also removes the extra row
        found = emit_tokenizer(emit_with_extra_row(text), separators=[pattern])
        parts = graph.concat([_as_rows(found), text.broadcast_rows(graph.constant([[""]], OBJECT))])
    return graph.note_method("replace_matches", text, emit_join(parts), found.name, new)


def emit_strip(text: Value, characters: str, left: bool, right: bool) -> Value:
    kept = "[^" + one_of_in_re2(characters).strip("[]") + "]"
    pattern = f"{kept}(?:.*{kept})?" if left and right else f"{kept}.*" if left else f".*{kept}"
    return text.graph.note_method("strip", text, emit_nth_match(text, f"(?s:{pattern})", 0), characters, left, right)


def emit_slice(text: Value, start: int | None, stop: int | None) -> Value:
    graph = text.graph
    characters, length = emit_matches(text, "(?s:.)")
    bounds = start or 0, _END if stop is None else stop
    first, end = (length + each if each < 0 else graph.constant(each, I64) for each in bounds)
    return graph.note_method("slice", text, _emit_between(characters, first, end), start, stop)


def emit_slice_at(text: Value, start: Value, stop: Value) -> Value:
    """With bounds of each row's own."""
    characters, length = emit_matches(text, "(?s:.)")
    return _emit_between(characters, *(text.graph.where(each >= 0, each, length + each) for each in (start, stop)))


def _emit_between(characters: Value, first: Value, end: Value) -> Value:
    graph, position = characters.graph, _emit_positions(characters)
    return emit_join(graph.where((position >= first) & graph.emit("Less", position, end), characters, ""))


def emit_case(text: Value, case: Case) -> Value:
    graph, characters = text.graph, emit_matches(text, "(?s:.)")[0]

    def changed(own: Case) -> tuple[Value, str]:
        table = case_table(own)
        mapping = {"keys_strings": list(table), "values_strings": list(table.values())}
        found = graph.emit_ml("LabelEncoder", characters, OBJECT, default_string="", **mapping)
        return graph.where(found.equal(""), characters, found), found.name

    (result, table), title_tables, contexts = changed(case), [], []
    if case.method == "title":
        is_cased = graph.emit_string_lookup(characters, cased_characters(), [1] * len(cased_characters()), 0)
        before = graph.emit("Slice", _emit_padded(is_cased), *(graph.constant([each], I64) for each in (0, -2, 1)))
        is_in_word, (lower, lower_table) = before > 0, changed(replace(case, method="lower"))
        result, title_tables = graph.where(is_in_word, lower, result), [lower_table, is_cased.name]
    if case(["ΑΣ"])[0].endswith("ς"):
        contexts = [emit_full_match(characters, class_in_re2(each)) for each in sigma_contexts()]
        result = graph.where(characters.equal("Σ") & _emit_ends_word(*contexts), "ς", result)
    return graph.note_method("case", text, emit_join(result), table, [each.name for each in contexts], *title_tables)


def _emit_ends_word(cased: Value, skipped: Value) -> Value:
    """Whether a cased character comes before each, and none after it. Such characters as dots and accents are skipped.

    The others are moved together, each to the column of its rank. Column 0 takes the skipped ones, which are not cased.
    """
    graph, counts = cased.graph, (~skipped).cast(I64)
    is_cased, rank = cased.cast(I64), graph.emit("CumSum", counts, 1)
    by_rank = graph.emit("ScatterElements", _emit_padded(is_cased) * 0, rank * counts, is_cased, axis=1)
    before, after = (by_rank.gather_elements(each, axis=1) > 0 for each in (graph.emit("Max", rank - 1, 0), rank + 1))
    return before & ~after


def _emit_padded(x: Value) -> Value:
    """With a column of zeros on each side."""
    return x.graph.emit("Pad", x, x.graph.constant([0, 1, 0, 1], I64))


def _emit_search(text: Value, pattern: str) -> Value:
    return emit_tokenizer(emit_with_extra_row(text), tokenexp=f"{pattern}|{one_of_in_re2(_EXTRA_ROW)}")


def _as_rows(tokens: Value) -> Value:
    """A Tokenizer's result as `[rows, most tokens]`."""
    return emit_without_extra_row(emit_typed(tokens))


def emit_with_extra_row(text: Value) -> Value:
    """As a vector. The extra row has a part, so that the result has a column even if no real row has any."""
    return text.graph.concat([text.reshape(-1), text.graph.constant([_EXTRA_ROW], OBJECT)], axis=0)


def emit_without_extra_row(x: Value) -> Value:
    return x.graph.emit("Slice", x, x.graph.constant([0], I64), x.graph.constant([-1], I64), width=x.width)


def _emit_width(parts: Value) -> Value:
    """As a scalar."""
    return parts.graph.emit("Gather", parts.emit("Shape", dtype=I64), 1)


def _emit_positions(parts: Value) -> Value:
    """0, 1, 2 and so on, for each column."""
    return parts.graph.emit("Range", 0, _emit_width(parts), 1)
